"""The pages of the manual, and the fenced blocks of code in them."""

from pathlib import Path
from typing import NamedTuple

from markdown_it import MarkdownIt
from support import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


class Block(NamedTuple):
    page: Path
    line: int
    text: str

    def __str__(self):
        return f"{self.page.name}:{self.line}"


def page(name):
    (path,) = (each for each in PAGES if each.stem == name)
    return path


def blocks(language, pages=PAGES):
    """Those inside lists too, without their indentation."""
    return [
        Block(path, token.map[0] + 1, token.content)
        for path in pages
        for token in MarkdownIt().parse(path.read_text())
        if token.type == "fence" and token.info == language
    ]


def python_with(words, name):
    """The one block of Python on a page that has these words."""
    (found,) = (each.text for each in blocks("python", [page(name)]) if words in each.text)
    return found
