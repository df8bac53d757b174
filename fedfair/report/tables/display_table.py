"""A table as text cells, which HTML, LaTeX and the terminal each escape."""

from typing import NamedTuple

from fedfair.base.text import printable
from fedfair.report.text.words import (
    MISSING,
)

_LATEX = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "\N{MINUS SIGN}": "$-$",
    "\N{PLUS-MINUS SIGN}": r"$\pm$",
    "\N{RIGHTWARDS ARROW}": r"$\to$",
    MISSING: "--",
    **{character: f"\\{character}" for character in "&%$#_{}"},
    **{character: f"{{{character}}}" for character in "[*"},  # which `\\` would take as options
}


class DisplayTable(NamedTuple):
    """A table whose cells are already worded. One without rows is left off the page."""

    name: str  # of its LaTeX file, and its class on the page
    title: str
    reading: str  # how to read it
    header: list[str]
    rows: list[list[str]]
    text_columns: int = 1  # the rest are numbers
    bold: frozenset[tuple[int, int]] = frozenset()  # by row and column
    name_columns: int = 1  # which say what a row is about, and stay in view while it scrolls

    def latex(self) -> str:
        """The table as a `tabular` for the booktabs package, with its caption in comments."""

        def line(cells: list[str], row: int = -1) -> str:
            texts = (printable(cell).translate(str.maketrans(_LATEX)) for cell in cells)
            return " & ".join(
                f"\\textbf{{{t}}}" if (row, at) in self.bold else t for at, t in enumerate(texts)
            )

        alignment = ("l" * self.text_columns).ljust(len(self.header), "r")
        body = "".join(f"{line(row, at)} \\\\\n" for at, row in enumerate(self.rows))
        return (
            f"% {line([self.title])}. Needs the booktabs package.\n% {line([self.reading])}\n"
            f"\\begin{{tabular}}{{{alignment}}}\n\\toprule\n{line(self.header)} \\\\\n"
            f"\\midrule\n{body}\\bottomrule\n\\end{{tabular}}\n"
        )
