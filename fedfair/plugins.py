"""Find code by name: strategies by entry point, and anything as `module:attribute`."""

import pkgutil
import sys
from dataclasses import dataclass
from functools import cache
from importlib.machinery import ModuleSpec, PathFinder
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

from fedfair.errors import InputError, suggest

SERVER_APP = "fedfair_strategies.app:app"
CLIENT_APP = "fedfair_clients.app:app"


@dataclass
class OwnModules:
    """Imports the user's code from a folder, after all that is installed.

    Were the folder on `sys.path`, a run called `coverage` would pass for the library of that name.
    """

    folder: str

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if path is None and (found := PathFinder.find_spec(name, [self.folder])):
            return found if found.origin or any(Path(self.folder, name).rglob("*.py")) else None
        return None


def load_object(reference: str) -> Any:
    """Import `module:attribute`, from what is installed or from the working directory."""
    if (finder := OwnModules(str(Path.cwd()))) not in sys.meta_path:
        sys.meta_path.append(finder)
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
