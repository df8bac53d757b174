"""Find code by name: strategies by entry point, and anything as `module:attribute`."""

import pkgutil
import sys
from functools import cache
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

from fedfair.errors import InputError, suggest

SERVER_APP = "fedfair_strategies.app:app"
CLIENT_APP = "fedfair_clients.app:app"


def load_object(reference: str) -> Any:
    """Import `module:attribute`, from what is installed or from the working directory."""
    # Last on the path, so that a file there cannot shadow an installed package.
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    try:
        return pkgutil.resolve_name(reference)
    except Exception as error:
        raise InputError(
            f"Cannot load '{reference}' ({type(error).__name__}: {error}). Write it as "
            "module:name, with the module installed or in the working directory."
        ) from error


@cache
def registered_strategies() -> dict[str, str]:
    return {point.name: point.value for point in entry_points(group="fedfair.strategies")}


def find_strategy(name: str) -> Any:
    known = registered_strategies()
    if name not in known and ":" not in name:
        raise InputError(
            f"There is no strategy '{name}'. {suggest(name, sorted(known))} "
            "Name your own as module:Class."
        )
    return load_object(known.get(name, name))
