"""A page of the reference as it is being written."""

import re
import textwrap
from collections.abc import Iterable, Sequence

WIDTH = 120
NOTICE = "<!-- `make reference` writes this page from the code. Edit the code, not the page. -->"


class Page:
    """Blocks of Markdown, and a list of the things on the page that the code does not describe."""

    def __init__(self, opening: str) -> None:
        title, _, introduction = opening.partition("\n\n")
        self._blocks = [title, NOTICE, introduction]  # MkDocs takes a title only from the top
        self.undescribed: list[str] = []

    def add(self, *blocks: str) -> None:
        """Append paragraphs, headings or tables. Empty ones are passed over."""
        self._blocks += filter(None, blocks)

    def required(self, description: str | None, subject: str) -> str:
        """The description of `subject`. If there is none, that is noted in `undescribed`."""
        if not description:
            self.undescribed.append(subject)
        return description or ""

    def __str__(self) -> str:
        return "\n\n".join(self._blocks) + "\n"


def prose(text: str, indent: str = "") -> str:
    """A docstring's text as Markdown: paragraphs are refilled, and lists and code are kept."""
    blocks = []
    for block in re.split(r"\n\s*\n", text.strip()):
        if re.search(r"^(\s|[-*|] |\d+\. |```)", block, re.MULTILINE):
            blocks.append(textwrap.indent(block, indent))
        else:
            blocks.append(_filled(block, indent, indent))
    return "\n\n".join(blocks)


def item(heading: str, text: str) -> str:
    """An entry of a list, whose further paragraphs are indented under the first."""
    first, _, rest = text.partition("\n\n")
    return "\n\n".join(
        filter(None, [_filled(f"{heading} {first}", "- ", "  "), prose(rest, " " * 4)])
    )


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """A table with a line for each row."""
    lines = [headings, ["---"] * len(headings), *rows]
    return "\n".join(f"| {' | '.join(' '.join(c.split()) for c in line)} |" for line in lines)


def code(text: str, language: str) -> str:
    """A fenced block."""
    return f"```{language}\n{text}\n```"


def either(choices: Sequence[str]) -> str:
    """As in "a, b or c"."""
    return " or ".join(filter(None, [", ".join(choices[:-1]), choices[-1]]))


def _filled(text: str, first: str, rest: str) -> str:
    """Docstrings name a page of the manual by its path, which here becomes a link."""
    linked = re.sub(r"`?\bdocs/([\w/-]+\.md)(#[\w-]+)?`?", r"[\1](../\1\2)", " ".join(text.split()))
    # A line that began with a sign or a number might be read as the start of a list.
    glued = re.sub(r" (?=[-+*>#]|\d+\.)", "\0", linked)
    return textwrap.fill(
        glued,
        WIDTH,
        initial_indent=first,
        subsequent_indent=rest,
        break_long_words=False,
        break_on_hyphens=False,
    ).replace("\0", " ")
