"""The ClientApp for `--engine ray`. Flower loads it just before it sizes its pool of actors."""

import os

from fedfair.base import flower_api
from fedfair.engines.runtime import CLIENTS_VARIABLE

from .app import app

__all__ = ["app"]

flower_api.limit_actors(int(os.environ[CLIENTS_VARIABLE]))
