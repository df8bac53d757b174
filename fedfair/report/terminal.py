"""The closing summary."""

import re

from rich import box
from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from fedfair.report import sheets
from fedfair.report.answers import answers, harm
from fedfair.report.focus import focuses
from fedfair.report.words import printable, seeds_caveat
from fedfair.results import Result

TONES = {"worse": "bold red", "better": "bold blue"}


def print_summary(result: Result, strategy: str | None = None, metric: str | None = None) -> None:
    console = Console(highlight=False, markup=False, emoji=False)
    if "site" in result.manifest:
        console.print(f"Report: {result.report}", soft_wrap=True)
        return
    first, *others = focuses(result, strategy, metric)
    sheet = sheets.summary(first, spread=False)
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for at, heading in enumerate(sheet.header):
        stacked = re.sub(r" (?=\w+ gap$)", "\n", printable(heading))  # the attribute over its gap
        table.add_column(stacked, justify="right" if at else "left", overflow="fold")
    for row in sheet.rows:
        table.add_row(*row)
    title = f"{sheet.title}, in percent" + (" (synthetic data)" if result.synthetic else "")
    console.print("", Text(title, "bold"), table, "", sep="\n")
    for answer in [*answers(first), *map(harm, others)]:
        lead = printable(answer.lead), TONES.get(answer.tone, "bold")
        console.print(Text.assemble(printable(answer.question), " ", lead))
        console.print(Padding(printable(answer.detail), (0, 0, 1, 2), expand=False))
    if caveat := seeds_caveat(result.experiment.seeds):
        console.print(f"{caveat}\n")
    console.print(f"Report: {result.report}", soft_wrap=True)
