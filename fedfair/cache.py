"""Where downloads and decoded images are kept between runs."""

import os
from pathlib import Path

from platformdirs import user_cache_path


def cache_folder() -> Path:
    return Path(os.environ.get("FEDFAIR_CACHE") or user_cache_path("fedfair")).absolute()
