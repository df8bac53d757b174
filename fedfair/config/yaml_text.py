"""YAML as an experiment is written in it, within limits that keep a bad file from running on."""

from collections import Counter
from typing import Any

import yaml

from fedfair.base.limits import MAX_YAML_DEPTH, MAX_YAML_VALUES
from fedfair.errors import InputError

TOO_DEEP = f"it is nested more than {MAX_YAML_DEPTH} deep, which is the limit."


class _Loader(yaml.SafeLoader):
    """Leaves scalars as text for pydantic to type, so a party `007` or `NO` keeps its name."""

    def construct_document(self, node: yaml.Node) -> Any:
        _require_small(node)
        return super().construct_document(node)

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        keys = (key.value for key, _ in node.value if isinstance(key, yaml.ScalarNode))
        for key, count in Counter(keys).items():  # before `<<` merges any in
            if count > 1:
                raise yaml.YAMLError(f"the key '{key}' is given twice{node.start_mark}")
        return super().construct_mapping(node, deep)


for _kind in ("bool", "int", "float", "timestamp"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_kind}", lambda _, node: node.value)


def parse_yaml(text: str | bytes, origin: str) -> Any:
    """The values in `text`, with every scalar as text. `origin` names it in an error."""
    try:
        return yaml.load(text, _Loader)
    except yaml.YAMLError as error:
        raise InputError(f"{origin} is not valid YAML: {error}") from None
    except RecursionError:
        raise InputError(f"{origin} is not valid YAML: {TOO_DEEP}") from None


def _require_small(root: yaml.Node) -> None:
    """Ten lines of aliases can stand for billions of values, so each is counted as it is used."""
    level, count = [root], 1
    for _ in range(MAX_YAML_DEPTH):
        nested = [node for node in level if isinstance(node, yaml.CollectionNode)]
        if (count := count + sum(len(node.value) for node in nested)) > MAX_YAML_VALUES:
            raise yaml.YAMLError(
                f"with its aliases it has more than the limit of {MAX_YAML_VALUES:,} values."
            )
        items = (item for node in nested for item in node.value)
        level = [node for item in items for node in (item if isinstance(item, tuple) else [item])]
    if level:
        raise yaml.YAMLError(TOO_DEEP)
