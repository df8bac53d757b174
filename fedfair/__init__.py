"""Audit and repair group fairness in federated learning.

import fedfair

result = fedfair.audit("demo")
result.verdicts
"""

import os
from importlib import import_module
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

# Flower reads these as it is imported, and would otherwise call its makers' servers.
os.environ.setdefault("FLWR_TELEMETRY_ENABLED", "0")
os.environ.setdefault("FLWR_DISABLE_UPDATE_CHECK", "1")

__version__ = version("fedfair")

if TYPE_CHECKING:
    from fedfair.api import audit, load
    from fedfair.config import Experiment
    from fedfair.errors import InputError, RunError
    from fedfair.flower_interface import State
    from fedfair.models.predictor import Predictor, load_model
    from fedfair.results import Result
    from fedfair.settings import Settings
    from fedfair.strategy import Strategy
    from fedfair.wire import Objective, Update

__all__ = [
    "Experiment",
    "InputError",
    "Objective",
    "Predictor",
    "Result",
    "RunError",
    "Settings",
    "State",
    "Strategy",
    "Update",
    "audit",
    "load",
    "load_model",
]


def __getattr__(name: str) -> Any:
    """Import on first use, so that `fedfair --help` and each worker start quickly."""
    if name in __all__:
        for module in (
            "errors",
            "config",
            "wire",
            "strategy",
            "results",
            "models.predictor",
            "api",
        ):
            if found := getattr(import_module(f"fedfair.{module}"), name, None):
                return found
    raise AttributeError(f"module 'fedfair' has no attribute '{name}'")
