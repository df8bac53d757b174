"""Find an experiment by name or path, and lay the user's overrides on it."""

import re
from collections.abc import Iterable, Mapping
from importlib.resources import files
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError

from fedfair.base.settings import Settings
from fedfair.base.text import as_typed, suggest
from fedfair.config import sweeps
from fedfair.config.experiment import Experiment
from fedfair.config.yaml_text import parse_yaml
from fedfair.errors import InputError

S = TypeVar("S", bound=Settings)


# YAML would cut these at a #, and make a mapping of a colon.
PROSE = re.compile(r"name|description|data\.outcome|(card|data\.titles)\..+")


def built_in() -> dict[str, Path]:
    """The file of each built-in experiment, by its name."""
    folder = Path(str(files("fedfair_experiments")))
    return {path.stem: path for path in sorted(folder.glob("*.yaml"))}


def parse_assignments(assignments: Iterable[str]) -> dict[str, Any]:
    """Read KEY=VALUE pairs, each value as YAML unless it is prose."""
    parsed: dict[str, Any] = {}
    for assignment in assignments:
        key, equals, text = as_typed(assignment).partition("=")
        if not (key and equals):
            raise InputError(f"--set takes KEY=VALUE, such as rounds=20, not '{assignment}'.")
        is_prose = PROSE.fullmatch(key := key.strip()) and not re.fullmatch(r"(['\"]).*\1", text)
        value = text if is_prose else parse_yaml(text, f"--set {key}")
        # A second data.drop reads as one more column, and would bring the first back as an input.
        if key.startswith("data.") and parsed.get(key, value) != value:
            raise InputError(f"--set {key} is given twice. Give it once, with commas in a list.")
        parsed[key] = value
    return parsed


def with_given(overrides: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """The `--set` overrides with the named options laid over them, except those that are None."""
    return {**overrides, **{key: value for key, value in given.items() if value is not None}}


def resolve(source: str | Path | Experiment | None, overrides: Mapping[str, Any]) -> Experiment:
    """The experiment at `source` (none: the defaults), with dotted keys overridden."""
    if isinstance(source, Experiment):
        tree, origin = source.model_dump(exclude_unset=True), source.name
    elif source is None:
        tree, origin = {}, "settings"
    else:
        tree, origin = _read(str(source)), str(source)
    for key, value in overrides.items():
        _assign(tree, key, value)
    if isinstance(tree.get("data"), dict) and isinstance(tree["data"].get("path"), str | Path):
        tree["data"]["path"] = Path(tree["data"]["path"]).expanduser().absolute()
    experiment = validated(Experiment, tree, origin)
    # A file's settings may outlast a narrower --strategy. Any others would be ignored in silence.
    checked: dict[str, Any] = {} if "strategies" in overrides else tree
    for key, value in overrides.items() if "strategies" in overrides else ():
        _assign(checked, key, value)
    swept = sweeps.by_section(checked.get("sweep", {})).keys() - sweeps.SECTIONS
    for section, names in (("settings", checked.get("settings", {}).keys()), ("sweep", swept)):
        for name in names - {*experiment.strategies}:
            raise InputError(
                f"{section}.{name} is set, but is not in the run. Add it with --strategy."
            )
    return experiment.with_intersections()


def validated(kind: type[S], tree: Mapping[str, Any], origin: str) -> S:
    """Check settings, turning every complaint into a line that names the key."""
    try:
        return kind.model_validate(tree)
    except ValidationError as error:
        lines = []
        for problem in error.errors():
            key = ".".join(map(str, problem["loc"]))
            message = problem["msg"].removeprefix("Value error, ")
            if problem["type"] != "value_error":
                message += f", not {problem['input']!r}."
            if problem["type"].endswith("_parsing") and "," in str(problem["input"]):
                message = (
                    f"takes one value, not {problem['input']!r}. A decimal needs a point, as in "
                    "0.1, and `sweep.` before the key tries each of several."
                )
            lines.append(": ".join(part for part in (origin, key, message) if part))
        raise InputError("\n".join(lines)) from None


def _read(name: str) -> dict[str, Any]:
    known = built_in()
    path = known.get(name, Path(name).expanduser())
    if not path.is_file():
        raise InputError(
            f"'{name}' is neither a YAML file nor a built-in experiment. {suggest(name, known)}"
        )
    tree = parse_yaml(path.read_bytes(), name)
    if not isinstance(tree, dict):
        raise InputError(f"{name} must hold YAML keys and values. To audit a table, use --data.")
    tree.setdefault("name", as_typed(path.stem))
    if isinstance(tree.get("data"), dict) and isinstance(tree["data"].get("path"), str):
        tree["data"]["path"] = path.parent / Path(tree["data"]["path"]).expanduser()
    return tree


def model_paths(source: str | Path | Experiment | None, overrides: Mapping[str, Any]) -> Path:
    """The folder that model files are relative to: an experiment file's own, if it names them."""
    named_there = isinstance(source, str | Path) and not {"score", "baseline"} & {*overrides}
    return Path(str(source)).expanduser().parent if named_there else Path()


def _assign(tree: dict[str, Any], key: str, value: Any) -> None:
    try:
        sweeps.assign(tree, key, value)
    except ValueError as error:
        raise InputError(str(error)) from None
