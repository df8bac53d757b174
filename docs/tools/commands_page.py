"""docs/reference/commands.md: every command and option, from the help that the command prints."""

import inspect
import re
from collections.abc import Iterator
from typing import Any

import typer
from markdown_page import Page, code, either, prose, table

from fedfair.cli.main import app

OPENING = """\
# Commands

This page lists every command with its options, for when you need to look one up. The same text is
printed by `fedfair COMMAND --help`, and `fedfair --version` prints the version.
[Experiment files](experiment-files.md) says which setting each option changes, and what a command's
exit status means."""


def commands(group: Any = None, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Each command under the words that call it, such as `deploy join`, in the help's order."""
    parent: Any = group or typer.main.get_command(app)
    for name, command in parent.commands.items():
        yield prefix + name, command
        if hasattr(command, "commands"):
            yield from commands(command, f"{prefix}{name} ")


def commands_page() -> Page:
    """A list of the commands, and then each one's usage, description and options."""
    page, found = Page(OPENING), dict(commands())
    helps = {n: page.required(inspect.cleandoc(c.help or ""), n) for n, c in found.items()}
    summaries = [
        (f"[`{name}`](#{name.replace(' ', '-')})", _marked(text.partition("\n\n")[0]))
        for name, text in helps.items()
    ]
    page.add(table(["Command", "What it does"], summaries))
    shown: list[list[tuple[str, str]]] = []
    for name, command in found.items():
        page.add(f"{'###' if ' ' in name else '##'} {name}")
        page.add(code(_usage(name, command), "text"), prose(_marked(helps[name])))
        rows = [(_written(each), _meaning(page, name, each)) for each in command.params]
        if rows and rows not in shown:  # `check` says that it has those of `audit`
            page.add(table(["Argument or option", "Meaning"], rows))
            shown.append(rows)
    return page


def _usage(name: str, command: Any) -> str:
    if hasattr(command, "commands"):
        return f"fedfair {name} COMMAND"
    words = [
        _written(each).strip("`") if each.required else f"[{_written(each).strip('`')}]"
        for each in command.params
        if each.required or each.param_type_name == "argument"
    ]
    return " ".join(["fedfair", name, *words, *["[OPTIONS]"] * (len(words) < len(command.params))])


def _written(parameter: Any) -> str:
    """An argument or an option as it is typed."""
    value = parameter.metavar or parameter.name.upper()
    if parameter.param_type_name == "argument":
        return f"`{value}`"
    if parameter.is_flag:
        return ", ".join(f"`{name}`" for name in (*parameter.opts, *parameter.secondary_opts))
    return f"`{parameter.opts[0]} {value}`"


def _meaning(page: Page, command: str, parameter: Any) -> str:
    text = _marked(page.required(parameter.help, f"{command} {parameter.opts[0]}"))
    if choices := getattr(parameter.type, "choices", None):
        text += f" Write {either([f'`{choice}`' for choice in choices])}."
    if parameter.show_default and parameter.default and not parameter.required:
        text += f" Default: `{parameter.default}`."
    return text


def _marked(text: str) -> str:
    """Help names other options bare, and here they are set as code."""
    return re.sub(r"`[^`]*`|(--[a-z-]+)", lambda it: f"`{it[1]}`" if it[1] else it[0], text)
