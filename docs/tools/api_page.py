"""docs/reference/api.md: every name that users import, from its signature and its docstring."""

import inspect
from collections.abc import Iterator
from typing import Any

from docstrings import entries, field_description, lineage, sections, source_of
from markdown_page import Page, code, item, prose, table

import fedfair
import fedfair.flower

OPENING = """\
# Python API

This page lists every name that you can import from `fedfair` and `fedfair.flower`, for those who
run audits from Python or [write parts of their own](../how-to/extending.md). Names in other modules
may change without notice."""
# The page's order. A name that is not here is listed last.
TOPICS = {
    "Running an audit": "audit check load Result Experiment Round InputError RunError",
    "Using a model": "predict evaluate compare export load_model Predictor",
    "Adding a metric": "Metric Rate Average",
    "Adding a strategy": "Strategy State Update Objective Query LocalRule PostProcessor Fitted "
    "Settings Mitigation",
    "Adding an analysis": "Analysis Sample Statistic Additive GroupSums Histogram Mean Vector",
    "Auditing your own Flower app": "Audited audited",
}
LISTS = {"parameters": "Parameters", "returns": "Returns", "yields": "Yields", "raises": "Raises"}
LONGEST_LINE = 88


def exported() -> dict[str, Any]:
    """Each class and function that users import, by its full name."""
    modules = fedfair, fedfair.flower
    return {f"{m.__name__}.{name}": getattr(m, name) for m in modules for name in m.__all__}


def api_page() -> Page:
    """A table of the names under each topic, and then each name in full."""
    page, things = Page(OPENING), exported()
    left = {name.rpartition(".")[2]: name for name in things}
    topics = {topic: [left.pop(name) for name in names.split()] for topic, names in TOPICS.items()}
    for topic, names in (topics | {"Other names": list(left.values())}).items():
        if names:
            rows = [(_link(name), _summary(things[name])) for name in names]
            page.add(f"## {topic}", table(["Name", "What it is"], rows))
        for name in names:
            page.add(f"### {_heading(name)}")
            page.required(_summary(things[name]), name)
            if inspect.isclass(things[name]):
                _add_class(page, name, things[name])
            else:
                _add_function(page, name, source_of(things[name]))
    return page


def _add_function(page: Page, name: str, source: Any) -> None:
    page.add(code(_signature(name, source), "text"), *_docstring(source))
    described = entries(source, "parameters")
    for parameter in source.parameters:
        page.required(described.get(parameter.name), f"{name}: parameter {parameter.name}")
    if str(source.returns) != "None":
        results = [each for each in sections(source) if each.kind.value in ("returns", "yields")]
        page.required((results and results[0].value[0].description) or "", f"{name}: its result")


def _add_class(page: Page, name: str, kind: type) -> None:
    source, members = source_of(kind), dict(_members(kind))
    constructor = members.pop("__init__", None)
    parts = _parameters(constructor) if constructor else _fields_as_parameters(kind)
    page.add(code(_call(f"class {name}", parts) if parts else f"class {name}", "text"))
    page.add(*_docstring(source), *_docstring(constructor) if constructor else ())
    bases = [_link(full) for full, each in exported().items() if each in lineage(kind)[1:]]
    page.add(f"It also has the members of {' and '.join(bases)}." if bases else "")
    described = entries(constructor, "parameters") if constructor else {}
    for each in list(constructor.parameters)[1:] if constructor else ():
        found = described.get(each.name) or field_description(kind, each.name)
        page.required(found, f"{name}: parameter {each.name}")

    fields = []
    for key, member in members.items():
        if member.is_attribute and not (kind is fedfair.Experiment and key in kind.model_fields):
            text = field_description(kind, key)
            # What a constructor keeps for itself is public only if it is described.
            if text or member.labels != {"instance-attribute"} or member.value is None:
                fields.append(item(_declaration(member), page.required(text, f"{name}.{key}")))
    page.add(*["**Attributes**", *fields] if fields else ())
    for key, member in members.items():
        if member.is_function:
            owners = (source_of(each).members.get(key) for each in lineage(kind))
            documented = next((each for each in owners if each and each.docstring), None)
            if documented:  # if not, it overrides a method of Flower's, which describes it
                page.add(f"#### {kind.__name__}.{key}", code(_signature(key, member), "text"))
                page.add(*_docstring(documented))
            elif not any(hasattr(each, key) for each in {*kind.__mro__} - {*lineage(kind)}):
                page.required(None, f"{name}.{key}")


def _members(kind: type) -> Iterator[tuple[str, Any]]:
    """The public members and the constructor, with those inherited from unexported classes."""
    others = [each for each in lineage(kind)[1:] if each in exported().values()]
    elsewhere, seen = {ancestor for each in others for ancestor in lineage(each)}, {"model_config"}
    for owner in (each for each in lineage(kind) if each not in elsewhere):
        for name, member in source_of(owner).members.items():
            if name not in seen and (name[0] != "_" or name in ("__init__", "__call__")):
                seen.add(name)
                yield name, member


def _signature(name: str, function: Any) -> str:
    return _call(name, _parameters(function), f" -> {_type(function.returns)}")


def _call(name: str, parts: list[str], result: str = "") -> str:
    if len(line := f"{name}({', '.join(parts)}){result}") <= LONGEST_LINE:
        return line
    return "\n".join([f"{name}(", *(f"    {part}," for part in parts), f"){result}"])


def _parameters(function: Any) -> list[str]:
    parts: list[str] = []
    for each in function.parameters:
        stars = {"var_positional": "*", "var_keyword": "**"}.get(each.kind.name, "")
        if each.kind.name == "keyword_only" and not any(part[0] == "*" for part in parts):
            parts.append("*")
        if each.name not in ("self", "cls"):
            default = f" = {each.default}" if each.default and not stars else ""
            parts.append(f"{stars}{each.name}: {_type(each.annotation)}{default}")
    return parts


def _fields_as_parameters(kind: type) -> list[str]:
    """A record has no `__init__` in its source. Its fields' types and defaults are listed below."""
    if not hasattr(kind, "__match_args__"):
        return []
    parameters = inspect.signature(kind).parameters.values()
    return [each.name + "=..." * (each.default is not each.empty) for each in parameters]


def _declaration(member: Any) -> str:
    """A field's name, with its type and its default if it has them."""
    has_default = member.value is not None and "class-attribute" in member.labels
    details = [f"`{_type(member.annotation)}`"] * bool(member.annotation)
    details += [f"default `{member.value}`"] * has_default
    return f"**`{member.name}`**" + (f" ({', '.join(details)}):" if details else ":")


def _type(annotation: Any) -> str:
    """Without what `Annotated` and `ClassVar` add, which is for fedfair's own use."""
    while str(getattr(annotation, "left", "")) in ("Annotated", "ClassVar"):
        inner = annotation.slice
        annotation = inner.elements[0] if str(annotation.left) == "Annotated" else inner
    return str(annotation)


def _docstring(source: Any) -> Iterator[str]:
    """Its sections as Markdown. `Attributes:` is left out, since fields are listed apart."""
    for section in sections(source):
        kind = section.kind.value
        if kind == "text":
            yield prose(section.value)
        elif kind == "admonition":
            yield from (f"**{section.title}**", *_with_examples(section.value.description))
        elif kind == "examples":
            yield "**Examples**"
            yield from (part for _, text in section.value for part in _with_examples(text))
        elif kind in LISTS:
            yield f"**{LISTS[kind]}**"
            for entry in section.value:
                label = entry.annotation if kind == "raises" else entry.name
                yield (
                    item(f"**`{label}`**:", entry.description)
                    if label
                    else prose(entry.description)
                )


def _with_examples(text: str) -> Iterator[str]:
    """Paragraphs, of which those that start with a prompt are set as one session of Python."""
    session: list[str] = []
    for block in [*text.split("\n\n"), ""]:
        before, prompt, rest = block.partition(">>>")
        if session and (before or not prompt):
            yield code("\n\n".join(session), "pycon")
            session = []
        yield prose(before)
        session += [prompt + rest] * bool(prompt)


def _summary(thing: Any) -> str:
    docstring = source_of(thing).docstring
    return docstring.value.partition("\n\n")[0] if docstring else ""


def _heading(name: str) -> str:
    """Anchors ignore case, so a function that is named like a class says that it is a function."""
    short = name.rpartition(".")[2]
    twin = short.islower() and name.removesuffix(short) + short.title() in exported()
    return f"{short} function" if twin else short


def _link(name: str) -> str:
    return f"[`{name}`](#{_heading(name).lower().replace(' ', '-')})"
