"""`fedfair deploy merge`: combine several sites' drafts into one list of columns."""

import json
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from fedfair.config.data import OF_THE_OUTCOME, Data
from fedfair.config.loading import resolve
from fedfair.config.reading import READING, reading_settings
from fedfair.data.columns.cells import folded, plain
from fedfair.data.flaws.codes import coded_otherwise, has_two_values
from fedfair.deploy.draft import as_yaml
from fedfair.errors import InputError

AGREED = "source", "label", "predicted", "sensitive", "unit"
WORTH = {"favourable": "good", "adverse": "bad"}

Drafts = dict[str, Data]  # by path, the first one first
Kinds = dict[str, dict[str, Any]]  # by column and by draft: its kind, or its categories


def merge(paths: Sequence[str]) -> str:
    """YAML with the columns that every draft has, and every category that any draft has.

    The label and the sensitive columns are kept even if a draft lacks one. Other settings are those
    of the first draft.
    """
    experiments = {path: resolve(path, {}) for path in paths}
    drafts = {path: each.data for path, each in experiments.items()}
    _require_agreement(drafts)
    first, kinds = drafts[paths[0]], Kinds()
    for path, data in drafts.items():
        for name, kind in data.columns.items():
            kinds.setdefault(_as_first_spelled(name, kinds), {})[path] = kind
    # The audit is about these, so they stay even if a draft lacks one.
    parts = (part for name in first.sensitive for part in (name, *name.split("+")))
    needed = {_as_first_spelled(name, kinds) for name in (str(first.label), *parts)}
    columns = {
        name: _kind(name, each)
        for name, each in kinds.items()
        if len(each) == len(drafts) or name in needed
    }
    tree = experiments[paths[0]].model_dump(
        mode="json", exclude_unset=True, exclude={"name": True, "data": {"path", *READING}}
    )
    bands = (each for data in reversed(drafts.values()) for each in data.bands.items())
    merged = {
        "drop": list(dict.fromkeys(name for data in drafts.values() for name in data.drop)),
        "bands": {_as_first_spelled(name, kinds): cuts for name, cuts in bands},
        "quantities": _quantities(drafts, columns),
        "columns": columns,
    }
    for key in (*merged, *["positive"] * bool(worth := _worth(drafts))):
        tree["data"].pop(key, None)
    tree["data"] |= worth | {key: value for key, value in merged.items() if value}
    remarks = _remarks(drafts, kinds, columns, needed)
    return "".join(f"# {each}\n" for each in remarks) + as_yaml(tree)


def _require_agreement(drafts: Drafts) -> None:
    first_path, first = next(iter(drafts.items()))
    for path, data in drafts.items():
        if not data.columns:
            raise InputError(f"{path} has no data.columns. `fedfair deploy schema` drafts them.")
        for key in (*AGREED, *OF_THE_OUTCOME):
            if _spelled(getattr(data, key)) != _spelled(getattr(first, key)):
                raise InputError(
                    f"The drafts differ in their {key}: {getattr(first, key)} in {first_path}, and "
                    f"{getattr(data, key)} in {path}."
                )


def _worth(drafts: Drafts) -> dict[str, str]:
    """The setting that says whether the outcome is good, if any draft has one."""
    stated = {key: path for path, data in drafts.items() for key in WORTH if getattr(data, key)}
    if len(stated) > 1:
        said = " and ".join(f"{WORTH[key]} in {path} ({key})" for key, path in stated.items())
        raise InputError(f"The drafts disagree on the outcome: it is {said}. Correct one.")
    return {key: getattr(drafts[path], key) for key, path in stated.items()}


def _quantities(drafts: Drafts, columns: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """One unit for each number, and a range that holds every draft's."""
    merged: dict[str, dict[str, Any]] = {}
    for path, data in drafts.items():
        for name, quantity in data.quantities.items():
            own = merged.setdefault(_as_first_spelled(name, columns), {})
            if quantity.unit and folded(own.setdefault("unit", quantity.unit)) != folded(
                quantity.unit
            ):
                raise InputError(
                    f"'{name}' is in {quantity.unit} in {path}, and in {own['unit']} in an earlier "
                    "draft. Convert it at one site, with data.factor in its table.yaml."
                )
            if quantity.range:
                ends = [*own.get("range", ()), *quantity.range]
                own["range"] = [min(ends), max(ends)]
    return {name: each for name, each in merged.items() if name in columns}


def _remarks(
    drafts: Drafts, kinds: Kinds, columns: dict[str, Any], needed: set[str]
) -> Iterator[str]:
    first = next(iter(drafts.values()))
    for path, data in drafts.items():
        if own := reading_settings(data):
            yield f"Left out, for the table.yaml of {json.dumps(path)}'s site: {', '.join(own)}"
    if left_out := [name for name in kinds if name not in columns]:
        yield f"Left out, as some drafts lack them: {json.dumps(left_out, ensure_ascii=False)}"
    if len({json.dumps(list(data.bands.values())) for data in drafts.values()}) > 1:
        yield "The drafts' bands differ. These are the first one's."
    for name in columns:
        if lacking := [path for path in drafts if path not in kinds[name]]:
            yield f"Every site needs {json.dumps(name)}, and {json.dumps(lacking)} lacks it."
        listed = {path: kind for path, kind in kinds[name].items() if isinstance(kind, list)}
        held = {path: frozenset(map(_spelled, kind)) for path, kind in listed.items()}
        is_label = folded(name) == folded(str(first.label))
        odd = coded_otherwise(
            held, has_two_values(name, [*frozenset().union(*held.values())], is_label)
        )
        if odd and name in needed and not any(name in each.own_codes for each in drafts.values()):
            said = "; ".join(f"{'/'.join(kind[:6])} in {path}" for path, kind in listed.items())
            raise InputError(
                f"The drafts code '{name}' in different ways: {said}. Recode it with data.recode "
                "in a site's table.yaml. If the values truly differ, draft it with data.own_codes."
            )
        alone = [a for a in held.values() if sum(bool(a & b) for b in held.values()) == 1]
        if len(held) > 1 and (odd or alone):
            yield f"Check {json.dumps(name)}: one draft's categories are not those of the rest."


def _as_first_spelled(name: str, known: Iterable[str]) -> str:
    return next((each for each in known if folded(each) == folded(name)), name)


def _kind(name: str, by_draft: dict[str, Any]) -> str | list[str]:
    listed = {path: kind for path, kind in by_draft.items() if isinstance(kind, list)}
    if not listed:
        return "flag" if {*by_draft.values()} == {"flag"} else "number"
    for path in (path for path, kind in by_draft.items() if kind == "number"):
        raise InputError(
            f"'{name}' is a number in {path}, and has categories in {next(iter(listed))}. Draft it "
            "again with data.numeric or data.categorical."
        )
    found: dict[Any, str] = {}
    for kind in by_draft.values():
        for category in ("0", "1") if kind == "flag" else kind:
            found.setdefault(_spelled(category), category)
    return list(found.values())


def _spelled(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_spelled, value))
    return None if value is None else folded(plain(value))
