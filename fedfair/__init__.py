"""Audit and repair group fairness in federated learning.

`audit` trains a shared model across the parties of a table, and reports whom it serves worse than a
party's own model would. `check` reads the table without training, and `load` opens a finished run.
`predict`, `evaluate`, `export` and `compare` put a run's models to use. Most of the other names are
base classes for a metric, a strategy or an analysis of your own.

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
    from fedfair.analyses.base import Analysis
    from fedfair.api import audit, check, load
    from fedfair.base.settings import Settings
    from fedfair.config.experiment import Experiment
    from fedfair.data.sample import Sample
    from fedfair.errors import InputError, RunError
    from fedfair.methods.local_rule import LocalRule
    from fedfair.methods.part import Mitigation
    from fedfair.methods.postprocessor import Fitted, PostProcessor
    from fedfair.methods.strategy import Strategy
    from fedfair.metrics.metric import Average, Metric, Rate
    from fedfair.protocol.messages import Objective, Query
    from fedfair.protocol.rounds import State, Update
    from fedfair.protocol.statistics import Additive, GroupSums, Histogram, Mean, Statistic, Vector
    from fedfair.runs.journal import Round
    from fedfair.runs.predictor import Predictor, load_model
    from fedfair.use import compare, evaluate, export, predict
    from fedfair.workflow.result import Result

_EXPORTS = {
    "api": "audit check load",
    "analyses.base": "Analysis",
    "base.settings": "Settings",
    "config.experiment": "Experiment",
    "data.sample": "Sample",
    "errors": "InputError RunError",
    "methods.local_rule": "LocalRule",
    "methods.part": "Mitigation",
    "methods.postprocessor": "Fitted PostProcessor",
    "methods.strategy": "Strategy",
    "metrics.metric": "Average Metric Rate",
    "protocol.messages": "Objective Query",
    "protocol.rounds": "State Update",
    "protocol.statistics": "Additive GroupSums Histogram Mean Statistic Vector",
    "runs.journal": "Round",
    "runs.predictor": "Predictor load_model",
    "workflow.result": "Result",
    "use": "compare evaluate export predict",
}
_HOMES = {name: module for module, names in _EXPORTS.items() for name in names.split()}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    """Import on first use, so that `fedfair --help` and each worker start quickly."""
    if name not in _HOMES:
        raise AttributeError(f"module 'fedfair' has no attribute '{name}'")
    return getattr(import_module(f"fedfair.{_HOMES[name]}"), name)
