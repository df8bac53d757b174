"""docs/reference/configuration.md: every setting, from the classes that check them."""

import inspect
import json
from collections.abc import Iterator
from typing import Any, get_args

from docstrings import field_description
from markdown_page import Page, either, item, prose
from pydantic import BaseModel

from fedfair.base.registry import find, registered
from fedfair.config.experiment import Experiment
from fedfair.methods.method import assemble

OPENING = """\
# Settings

This page lists every setting of an audit, for when you need to look one up. You can write a setting
in an [experiment file](experiment-files.md), or give it on the command line by its dotted name, as
in `--set training.batch_size=64`. The [glossary](glossary.md) explains the terms. Built-in
experiments change some of these defaults."""
STRATEGIES = """\
Each strategy's settings go under `settings` and the strategy's name, as in `--set
settings.fedprox.mu=0.1`. [Strategies](strategies.md) says how each one works."""
NOUNS = {
    "string": ("text", "names"),
    "integer": ("a whole number", "whole numbers"),
    "number": ("a number", "numbers"),
}
BOUNDS = {
    "minimum": "of at least",
    "exclusiveMinimum": "above",
    "maximum": "at most",
    "exclusiveMaximum": "below",
}


def settings_page() -> Page:
    """The audit's own settings by section, and then each built-in strategy's."""
    page = Page(OPENING)
    page.add("## General", "These settings stand at the top level of an experiment file.")
    for name in Experiment.model_fields:
        if not _is_section(Experiment, name):
            page.add(_entry(page, Experiment, name, ""))
    for key, section in sorted(_sections(Experiment), key=_most_used_first):
        page.add(f"{'###' if '.' in key else '##'} {key.removesuffix('.COLUMN').split('.')[-1]}")
        page.add(prose(page.required(inspect.cleandoc(section.__doc__ or ""), key)))
        page.add(*(_entry(page, section, name, f"{key}.") for name in section.model_fields))
    page.add("## Strategies", STRATEGIES)
    for name, reference in sorted(registered("strategy").items()):
        if reference.startswith("fedfair_strategies."):
            _add_strategy(page, name)
    return page


def strategy_settings(name: str) -> type[BaseModel]:
    """The class that checks what is set under `settings.NAME`."""
    return type(assemble(find("strategy", name), {}, name).strategy.settings)


def _add_strategy(page: Page, name: str) -> None:
    settings, summary = strategy_settings(name), find("strategy", name).__doc__.partition("\n")[0]
    page.add(f"### {name}", prose(summary + " It has no settings." * (not settings.model_fields)))
    page.add(*(_entry(page, settings, key, f"settings.{name}.") for key in settings.model_fields))


def _sections(kind: type[BaseModel], prefix: str = "") -> Iterator[tuple[str, type[BaseModel]]]:
    """Each group of settings inside `kind`, at any depth, with its dotted key."""
    for name, field in kind.model_fields.items():
        for inner in (field.annotation, *get_args(field.annotation)):
            if inspect.isclass(inner) and issubclass(inner, BaseModel):
                key = prefix + name + ".COLUMN" * (field.default == {})
                yield key, inner
                yield from _sections(inner, f"{key}.")


def _most_used_first(section: tuple[str, type[BaseModel]]) -> bool:
    return section[0] in ("card", "start_from", "evaluates")


def _is_section(kind: type[BaseModel], name: str) -> bool:
    return isinstance(kind.model_fields[name].default, BaseModel)


def _entry(page: Page, kind: type[BaseModel], name: str, prefix: str) -> str:
    field, schema = kind.model_fields[name], kind.model_json_schema()["properties"][name]
    text = page.required(field.description or field_description(kind, name), prefix + name)
    # Where the default depends on the table or on other settings, the description ends with it.
    text, _, default = text.partition("\n\nDefault: ")
    if field.is_required():
        default = "It must be given."
    else:
        default = "Default: " + (default or _default(field.get_default(call_default_factory=True)))
    return item(f"**`{prefix}{name}`**", f"({_takes(schema)}). {default}\n\n{text}")


def _default(value: Any) -> str:
    if value is None or value in ("", [], {}):
        return "not set."
    if isinstance(value, float):
        return f"`{value:g}`."
    return f"`{value if isinstance(value, str) else json.dumps(value)}`."


def _takes(schema: dict[str, Any]) -> str:
    """The values that a JSON schema allows, in words."""
    kind = schema.get("type", "object")
    if "anyOf" in schema:
        return ", or ".join(_takes(each) for each in schema["anyOf"] if each.get("type") != "null")
    if choices := schema.get("enum") or ("const" in schema and [schema["const"]]):
        return either([f"`{choice}`" for choice in choices])
    if kind == "boolean":
        return "`true` or `false`"
    if kind == "array":
        return (
            f"a list of {NOUNS[schema['items']['type']][1]}" if "items" in schema else "two numbers"
        )
    if kind == "object":
        each = schema.get("additionalProperties")
        values = _takes(each) if isinstance(each, dict) else "a mapping"
        return "a mapping" if values.startswith("a mapping") else f"a mapping to {values}"
    if schema.get("format") == "path":
        return "a path"
    bounds = [f"{words} {schema[key]:,.10g}" for key, words in BOUNDS.items() if key in schema]
    return f"{NOUNS[kind][0]} {' and '.join(bounds)}".strip()
