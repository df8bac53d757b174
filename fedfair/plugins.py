"""Find code by name: strategies by entry point, and anything as `module:attribute`."""

import pkgutil
import sys
from functools import cache
from importlib import machinery
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

from fedfair.errors import InputError, suggest

SERVER_APP = "fedfair_strategies.app:app"
CLIENT_APP = "fedfair_clients.app:app"

_added_folders: set[str] = set()


class _CodeFinder(machinery.FileFinder):
    """Passes over folders without code, or a run called `coverage` would pass for that library."""

    def find_spec(self, name: str, target: Any = None) -> machinery.ModuleSpec | None:
        found = super().find_spec(name, target)
        if found and not found.loader and not any(Path(self.path, name).rglob("*.py")):
            return None
        return found


def import_from(folder: str) -> None:
    sys.path_importer_cache[folder] = _CodeFinder(
        folder,
        (machinery.ExtensionFileLoader, machinery.EXTENSION_SUFFIXES),
        (machinery.SourceFileLoader, machinery.SOURCE_SUFFIXES),
    )
    if folder not in sys.path:  # last, so that a file there cannot shadow an installed package
        sys.path.append(folder)
        _added_folders.add(folder)


def inherited_path() -> list[str]:
    """`sys.path` for a child process, which adds the user's folder for itself."""
    return [entry for entry in sys.path if entry not in _added_folders]


def load_object(reference: str) -> Any:
    """Import `module:attribute`, from what is installed or from the working directory."""
    import_from(str(Path.cwd()))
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
