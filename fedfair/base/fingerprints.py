"""Digests of a user's own source code, so that edited code never reuses stored results."""

import ast
import hashlib
import importlib
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import suppress
from importlib import machinery, util
from pathlib import Path

from fedfair.base.registry import LENT, find, import_from, lent, registered
from fedfair.errors import InputError

OURS = ("fedfair", "fedfair_clients", "fedfair_strategies", "flwr")
LIBRARIES = (
    *(sysconfig.get_path(kind) for kind in ("stdlib", "purelib", "platlib")),
    *(entry for entry in sys.path if entry.endswith(("site-packages", "dist-packages"))),
)

_seen: dict[str, str] = {}  # each module's digest when this process last looked


def fingerprint(reference: str) -> list[str]:
    """A digest for the module of `module:name`, and for each of the user's that it imports.

    Call it before loading the reference. If this process holds an older version, that is dropped.
    """
    root = reference.partition(":")[0]
    if root == LENT:
        return [lent(reference)[1]]
    if root == "__main__":
        raise InputError(f"'{reference}' must be in a module that other processes can import.")
    import_from(str(Path.cwd()))
    importlib.invalidate_caches()
    files: dict[str, Path] = {}
    _follow(root, root.partition(".")[0], files)
    digests = {name: hashlib.sha256(path.read_bytes()).hexdigest() for name, path in files.items()}
    if any(_seen.get(name, digest) != digest for name, digest in digests.items()):
        for name, path in files.items():
            sys.modules.pop(name, None)
            # Python trusts its cache after an edit that keeps the size, within the same second.
            with suppress(OSError):
                Path(util.cache_from_source(str(path))).unlink()
    _seen.update(digests)
    return sorted(digests.values())


def strategy_fingerprint(name: str) -> list[str]:
    """The digests of a strategy's code, and of any local rule or post-processor that it names."""
    known = registered("strategy")
    digests = fingerprint(known.get(name, name))
    parts = [getattr(find("strategy", name), role, None) for role in ("local", "post")]
    named = (fingerprint(known.get(part, part)) for part in parts if isinstance(part, str))
    return [*digests, *(digest for each in named for digest in each)]


def _follow(name: str, own_package: str, files: dict[str, Path]) -> None:
    """Libraries are passed over, but for the one that the part itself is in."""
    top, places = name.partition(".")[0], None
    for depth in range(name.count(".") + 1) if top not in OURS else ():
        module = ".".join(name.split(".")[: depth + 1])
        if not (spec := _locate(module, places)):
            return
        places, path = list(spec.submodule_search_locations or ()), Path(spec.origin or "")
        if top != own_package and str(spec.origin or places[0]).startswith(LIBRARIES):
            return
        if spec.has_location and module not in files:
            files[module] = path
            for imported in _imports(path, spec.parent or ""):
                _follow(imported, own_package, files)


def _locate(module: str, places: list[str] | None) -> machinery.ModuleSpec | None:
    """Without running any of it."""
    finders = sys.meta_path if places is None else [machinery.PathFinder]
    last = module.rpartition(".")[2]
    spec = next(filter(None, (finder.find_spec(last, places) for finder in finders)), None)
    if spec:
        spec.name = module
    return spec


def _imports(path: Path, package: str) -> Iterator[str]:
    """Those inside functions too. A file that is no Python source has none that can be seen."""
    with suppress(SyntaxError, ValueError, ImportError):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                base = util.resolve_name("." * node.level + (node.module or ""), package)
                yield from (f"{base}.{alias.name}" for alias in node.names)
