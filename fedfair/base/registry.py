"""Finds a strategy, metric, analysis or scorer by its entry-point name, or as `module:name`."""

import pkgutil
import sys
from functools import cache
from importlib import machinery
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any, Literal

from fedfair.base.text import suggest
from fedfair.errors import InputError

SERVER_APP = "fedfair_strategies.server.app:app"
CLIENT_APP = "fedfair_clients.app:app"

Kind = Literal["strategy", "metric", "analysis", "scorer"]
GROUPS: dict[Kind, str] = {
    "strategy": "fedfair.strategies",
    "metric": "fedfair.metrics",
    "analysis": "fedfair.analyses",
    "scorer": "fedfair.scorers",
}

named_packages: set[str] = set()  # from which this process has loaded something by name
_added_folders: set[str] = set()
LENT = "(given)"  # in place of a module, for code that only this process has
_lent: dict[str, tuple[Any, str]] = {}


class _CodeFinder(machinery.FileFinder):
    """Passes over folders without code, or a run called `coverage` would pass for that library."""

    def find_spec(self, name: str, target: Any = None) -> machinery.ModuleSpec | None:
        found = super().find_spec(name, target)
        if found and not found.loader and not any(Path(self.path, name).rglob("*.py")):
            return None
        return found


def import_from(folder: str) -> None:
    """Make the modules in a user's folder importable, without hiding any installed package."""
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


def lend(name: str, code: Any, digest: str) -> str:
    """Register code that has no importable module, such as a notebook's, and return a reference.

    The reference works only in this process. `digest` stands in for a digest of its source file.
    """
    _lent[f"{LENT}:{name}"] = code, digest
    return f"{LENT}:{name}"


def lent(reference: str) -> tuple[Any, str]:
    """The code that `lend` registered under this reference, and its digest."""
    if reference not in _lent:
        raise InputError(
            f"'{reference.partition(':')[2]}' was given in Python. Give it again there."
        )
    return _lent[reference]


def load_object(reference: str) -> Any:
    """Import `module:attribute`, from what is installed or from the working directory."""
    if reference.startswith(f"{LENT}:"):
        return lent(reference)[0]
    import_from(str(Path.cwd()))
    named_packages.add(reference.replace(":", ".").partition(".")[0])
    try:
        return pkgutil.resolve_name(reference)
    except Exception as error:
        raise InputError(
            f"Cannot load '{reference}' ({type(error).__name__}: {error}). Write it as "
            "module:name, with the module installed or in the working directory."
        ) from error


@cache
def _entry_points() -> Any:
    return entry_points()


@cache
def registered(kind: Kind) -> dict[str, str]:
    """The `module:name` of every installed part of this kind, by its entry-point name."""
    return {point.name: point.value for point in _entry_points().select(group=GROUPS[kind])}


def find(kind: Kind, name: str) -> Any:
    """Load a part of this kind, by its entry-point name or as `module:name`."""
    known = registered(kind)
    if name not in known and ":" not in name:
        hint = f"{suggest(name, sorted(known))} " if known else ""
        raise InputError(f"There is no {kind} '{name}'. {hint}Name your own as module:name.")
    return load_object(known.get(name, name))
