"""Audit a Flower app of your own, by wrapping its ClientApp and its strategy.

    app = audited(app, measure)                      # in client_app.py
    strategy = Audited(FedAvg(), out="/runs/mine")   # in server_app.py

This package also holds the adapter that runs one of Flower's strategies in a fedfair audit.
"""

import pkgutil
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fedfair_clients.audited import audited
    from fedfair_strategies.audited.strategy import Audited

# Each half lives with its own app, and is imported only on the side that uses it.
_HOMES = {"audited": "fedfair_clients.audited", "Audited": "fedfair_strategies.audited.strategy"}
__all__ = ["Audited", "audited"]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'fedfair.flower' has no attribute '{name}'")
    return pkgutil.resolve_name(f"{_HOMES[name]}:{name}")
