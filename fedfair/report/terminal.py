"""The closing summary."""

from rich import box
from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from fedfair.report import sheets
from fedfair.report.answers import answers
from fedfair.report.focus import focuses
from fedfair.results import Result

TONES = {"worse": "bold red", "better": "bold blue"}


def print_summary(result: Result, strategy: str | None = None, metric: str | None = None) -> None:
    console = Console(highlight=False, markup=False, emoji=False)
    first, *others = focuses(result, strategy, metric)
    sheet = sheets.summary(first, spread=False)
    title = f"{sheet.title}, in percent" + (" (synthetic data)" if result.synthetic else "")
    table = Table(title=title, title_justify="left", box=box.SIMPLE_HEAD)
    for at, heading in enumerate(sheet.header):
        table.add_column(heading, justify="right" if at else "left", overflow="fold")
    for row in sheet.rows:
        table.add_row(*row)
    console.print("", table)
    told = answers(first) + [
        answers(focus)[0]._replace(question=f"Less fair by {focus.attribute}?") for focus in others
    ]
    for answer in told:
        console.print(
            Text.assemble(answer.question, " ", (answer.lead, TONES.get(answer.tone, "bold")))
        )
        console.print(Padding(answer.detail, (0, 0, 1, 2), expand=False))
    console.print(f"Report: {result.report}", soft_wrap=True)
