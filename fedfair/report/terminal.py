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
from fedfair.report.sentences.period import period_sentence
from fedfair.report.sentences.shortfalls import unjudged
from fedfair.report.sentences.sweeps import outside_sentence, rule_of_choice
from fedfair.report.sentences.usefulness import convergence_notice
from fedfair.report.tables.choices import CHOSEN, choices
from fedfair.report.tables.display_table import DisplayTable
from fedfair.report.tables.leaderboard import leaderboard
from fedfair.report.tables.summary import summary
from fedfair.report.view import ReportView, grid_views, report_views
from fedfair.runs.finished import FinishedRun

if TYPE_CHECKING:
    from fedfair.report.changes.page import Compared

MOST_UNJUDGED = 6
LONGEST_NAME = 30  # that leaves room for the numbers on a line of 80 characters
TONES = {"worse": "bold red", "better": "bold blue"}


def print_summary(
    result: FinishedRun, strategy: str | None = None, metric: str | None = None
) -> None:
    """Print what `print_answers` does, and then where the report is."""
    print_answers(result, strategy, metric)
    print_report_path(result)


def print_report_path(result: FinishedRun) -> None:
    """Print where the run's report is."""
    console = Console(highlight=False, markup=False, emoji=False)
    console.print(f"Report: {result.report}", soft_wrap=True)


def print_answers(
    result: FinishedRun, strategy: str | None = None, metric: str | None = None
) -> None:
    """Print a run's answers, or a grid's leaderboards. A real site's own folder has neither.

    `strategy` and `metric` choose the model and the gap, as they do for the report.
    """
    console = Console(highlight=False, markup=False, emoji=False)
    if "site" in result.manifest:
        return
    if result.runs:
        first, board = grid_views(result, metric)[0], result.tables.get("leaderboard")
        for world in () if board is None else board["condition"].unique():
            _print_leaderboard(console, first, world)
    else:
        _print_run(console, *report_views(result, strategy, metric))


def _print_run(console: Console, first: ReportView, *others: ReportView) -> None:
    if period := period_sentence(first):
        console.print("", printable(f"Period: {period}"), sep="\n")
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
    """A sweep's chosen models and how they were chosen. Only the report has room for intervals."""
    if (table := leaderboard(view, condition)).rows:
        rows = [[row[0], *(cell.partition(" (")[0] for cell in row[1:-2])] for row in table.rows]
        drawn = _table(table._replace(header=table.header[:-2], rows=rows))
        console.print(Text(printable(table.title), "bold"), drawn, "", sep="\n")
    if (tried := choices(view, condition)).rows:
        rule = printable(rule_of_choice(view, condition))
        console.print(Text(printable(tried.title), "bold"), rule, sep="\n")
        for model, outcome, attribute, accuracy, gap in tried.rows:
            if outcome == CHOSEN:
                said = f"validation accuracy {accuracy}%, gap by {attribute} {gap} points"
                console.print(printable(f"- Chose {model}: {said}."))
        if outside := outside_sentence(view, condition):
            console.print(printable(f"- {outside}"))
        console.print("The report and sweep.csv have every model that was tried.\n")


def print_changes(compared: "Compared") -> None:
    """Print what `fedfair compare` found: each headline, and the table over everyone's rows."""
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
        drawn.add_row(*(_folded(printable(cell)) for cell in row))
    return drawn


def _folded(cell: str) -> str:
    """Breaks a swept model's long name between its settings, so that no number is split."""
    is_long = "=" in cell and len(cell) > LONGEST_NAME
    return re.sub(r"(?<=\S[(,])(?=[\w.]+=)", "\n ", cell) if is_long else cell
