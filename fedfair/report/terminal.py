"""The closing summary."""

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from rich import box
from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from fedfair.base.text import paragraph, printable
from fedfair.report.answers.answer import Answer
from fedfair.report.answers.together import answers
from fedfair.report.sentences.shortfalls import unjudged
from fedfair.report.sentences.usefulness import convergence_notice
from fedfair.report.tables.display_table import DisplayTable
from fedfair.report.tables.leaderboard import leaderboard
from fedfair.report.tables.summary import summary
from fedfair.report.view import ReportView, grid_views, report_views
from fedfair.runs.finished import FinishedRun

if TYPE_CHECKING:
    from fedfair.report.changes.page import Compared

MOST_UNJUDGED = 6
TONES = {"worse": "bold red", "better": "bold blue"}


def print_summary(
    result: FinishedRun, strategy: str | None = None, metric: str | None = None
) -> None:
    console = Console(highlight=False, markup=False, emoji=False)
    if "site" in result.manifest:
        console.print(f"Report: {result.report}", soft_wrap=True)
        return
    if result.runs:
        first, board = grid_views(result, metric)[0], result.tables.get("leaderboard")
        for world in () if board is None else board["condition"].unique():
            _print_leaderboard(console, first, world)
    else:
        _print_run(console, *report_views(result, strategy, metric))
    console.print(f"Report: {result.report}", soft_wrap=True)


def _print_run(console: Console, first: ReportView, *others: ReportView) -> None:
    table = summary(first, spread=False)
    title = f"{table.title}, in percent" + (" (synthetic data)" if first.result.synthetic else "")
    console.print("", Text(title, "bold"), _table(table), "", sep="\n")
    _print_leaderboard(console, first, "")
    for answer in _worth_printing([first, *others]):
        lead = printable(answer.lead), TONES.get(answer.tone, "bold")
        console.print(Text.assemble(printable(answer.question), " ", lead))
        figure = f"{answer.figure.value} {answer.figure.about}." * bool(answer.figure.value)
        step = f"Next: {answer.step}" + f" Add {answer.options}" * bool(answer.options)
        lines = answer.sentence, figure, step, answer.detail
        console.print(
            Padding("\n".join(map(printable, filter(None, lines))), (0, 0, 1, 2), expand=False)
        )
    if short := unjudged(first)[:MOST_UNJUDGED]:
        console.print(
            printable(paragraph(f"Parties with no verdict by {first.name}:", *short)) + "\n"
        )
    for caveat in filter(
        None, (convergence_notice(first), printable(first.participation), first.caveat)
    ):
        console.print(f"{caveat}\n")


def _worth_printing(views: list[ReportView]) -> Iterator[Answer]:
    """The first attribute's four answers. Of the others, sources and remedies that are news."""
    said = set()
    for at, view in enumerate(views):
        for question, answer in answers(view).items():
            usual = not at or question in ("served", "gap")
            quiet = answer.code in ("not needed", "cannot tell") or (question, answer.code) == (
                "sources",
                "none",
            )
            if usual or not (quiet or answer.sentence in said):
                said.add(answer.sentence)
                yield answer


def _print_leaderboard(console: Console, view: ReportView, condition: str) -> None:
    """Without the intervals, which the report has room for."""
    if (table := leaderboard(view, condition)).rows:
        rows = [[row[0], *(cell.partition(" (")[0] for cell in row[2:-2])] for row in table.rows]
        brief = table._replace(header=[table.header[0], *table.header[2:-2]], text_columns=1)
        chosen = [printable(f"Chosen for {row[0]}: {row[1]}") for row in table.rows if row[1]]
        drawn = _table(brief._replace(rows=rows))
        console.print(Text(printable(table.title), "bold"), drawn, *chosen, "", sep="\n")


def print_changes(compared: "Compared") -> None:
    console = Console(highlight=False, markup=False, emoji=False)
    for note in compared.notes:
        console.print(printable(f"- {note}"), soft_wrap=True)
    for heading, (headline, (everyone, doubts, *_)) in compared.chapters.items():
        console.print(
            "",
            Text(printable(heading), "bold"),
            printable(headline.sentence),
            *(printable(f"- {finding}") for finding in headline.findings),
            "",
            _table(everyone),
            sep="\n",
        )
        if doubts.rows:
            console.print("", Text(doubts.title, "bold"), _table(doubts), sep="\n")
    console.print(f"\nReport: {compared.report}", soft_wrap=True)


def _table(table: DisplayTable) -> Table:
    drawn = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for at, heading in enumerate(table.header):
        stacked = re.sub(r" (?=\w+ gap$)", "\n", printable(heading))  # the attribute over its gap
        drawn.add_column(
            stacked, justify="left" if at < table.text_columns else "right", overflow="fold"
        )
    for row in table.rows:
        drawn.add_row(*map(printable, row))
    return drawn
