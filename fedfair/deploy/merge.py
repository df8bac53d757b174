"""Join the drafts that several sites made of their own tables."""

import json
from collections.abc import Sequence
from typing import Any

from fedfair.config.loading import resolve
from fedfair.config.reading import READING, reading_settings
from fedfair.data.columns.cells import folded, plain
from fedfair.deploy.draft import as_yaml
from fedfair.errors import InputError

AGREED = "source", "label", "predicted", "sensitive", "unit"


def merge(paths: Sequence[str]) -> str:
    """The columns that all have, with everyone's categories. Other settings are the first's."""
    drafts = {path: resolve(path, {}) for path in paths}
    first, others = drafts[paths[0]].data, {path: each.data for path, each in drafts.items()}
    for path, data in others.items():
        if not data.columns:
            raise InputError(f"{path} has no data.columns. `fedfair deploy schema` drafts them.")
        for key in (
            key for key in AGREED if _spelled(getattr(data, key)) != _spelled(getattr(first, key))
        ):
            raise InputError(
                f"The drafts differ in their {key}: {getattr(first, key)} in {paths[0]}, and "
                f"{getattr(data, key)} in {path}."
            )
    kinds: dict[str, dict[str, Any]] = {}
    for path, data in others.items():
        for name, kind in data.columns.items():
            known = next((each for each in kinds if folded(each) == folded(name)), name)
            kinds.setdefault(known, {})[path] = kind
    tree = drafts[paths[0]].model_dump(
        mode="json", exclude_unset=True, exclude={"name": True, "data": {"path", *READING}}
    )
    columns = {name: _kind(name, each) for name, each in kinds.items() if len(each) == len(others)}
    if dropped := list(dict.fromkeys(name for data in others.values() for name in data.drop)):
        tree["data"]["drop"] = dropped
    tree["data"]["columns"] = columns
    remarks = [
        f"Left out, for the site of {json.dumps(path)} to give with `join --set`: {', '.join(own)}"
        for path, data in others.items()
        if (own := reading_settings(data))
    ]
    if left_out := [name for name in kinds if name not in columns]:
        remarks.append(
            f"Left out, as some drafts lack them: {json.dumps(left_out, ensure_ascii=False)}"
        )
    if any(data.bands != first.bands for data in others.values()):
        remarks.append("The drafts' bands differ. These are the first one's.")
    for name, by_draft in kinds.items():
        sets = [
            {_spelled(each) for each in kind}
            for kind in by_draft.values()
            if isinstance(kind, list)
        ]
        if (
            name in columns
            and len(sets) > 1
            and any(sum(bool(a & b) for b in sets) == 1 for a in sets)
        ):
            if name in (first.label, *first.sensitive) and min(map(len, sets)) > 1:
                raise InputError(
                    f"The drafts code '{name}' in different ways. Recode it at those sites."
                )
            remarks.append(f"Check {json.dumps(name)}: one draft shares no category with the rest.")
    return "".join(f"# {each}\n" for each in remarks) + as_yaml(tree)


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
    return value and folded(plain(value))
