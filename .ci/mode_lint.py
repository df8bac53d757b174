"""Fail if any package but `config` and `aggregation` reads the settings that choose the mode."""

import ast
import re
import sys
from collections.abc import Iterator
from pathlib import Path

SETTINGS = ("privacy", "silos")
SOURCE = ("fedfair", "clients", "strategies")
MAY_READ = ("fedfair/config/", "fedfair/aggregation/")
IN_TEMPLATE = re.compile(rf"\w\.({'|'.join(SETTINGS)})\b(?!\.csv)")


def lines_that_read(path: Path) -> Iterator[int]:
    """The numbers of the lines of a module or a template that read one of the settings."""
    text = path.read_text("utf-8")
    if path.suffix == ".html":
        yield from (at for at, line in enumerate(text.splitlines(), 1) if IN_TEMPLATE.search(line))
    else:
        nodes = (node for node in ast.walk(ast.parse(text)) if isinstance(node, ast.Attribute))
        yield from (node.lineno for node in nodes if node.attr in SETTINGS)


if __name__ == "__main__":
    paths = (p for top in SOURCE for p in Path(top).rglob("*") if p.suffix in (".py", ".html"))
    faults = [
        f"{path}:{line}: ask what `experiment.mode` offers, or leave it to the aggregator"
        for path in sorted(paths)
        if not path.as_posix().startswith(MAY_READ)
        for line in lines_that_read(path)
    ]
    sys.exit("\n".join(faults) or None)
