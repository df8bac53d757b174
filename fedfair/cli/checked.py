"""What `fedfair check` prints."""

import pandas as pd
from rich import box
from rich.console import Console
from rich.table import Table

from fedfair.base.text import listed, printable
from fedfair.workflow.check import Checked
from fedfair.workflow.progress import task_line


def print_checked(checked: Checked) -> None:
    """Print the decisions about the table, and then each party's groups for each attribute."""
    console, schema = Console(highlight=False, markup=False, emoji=False), checked.schema
    for line in (task_line(checked.experiment, schema, 2000), *(f"- {n}" for n in checked.notes)):
        console.print(printable(line), soft_wrap=True)
    if checked.device:
        console.print(printable(checked.device), soft_wrap=True)
    for attribute, groups in checked.groups.groupby("attribute", sort=False):
        counts = "Rows" if schema.classes else f"Rows (events, with {schema.outcome})"
        console.print("", printable(f"{counts} by {attribute}"), sep="\n", style="bold")
        verdicts = checked.verdicts[checked.verdicts["attribute"] == attribute]
        table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
        for heading in ("Party", "Group", "Rows", "Verdicts that the rows support"):
            table.add_column(heading, overflow="fold")
        for party, own in groups.groupby("party", sort=False):
            asked = verdicts[verdicts["party"] == party].set_index("metric")["supported"]
            sizes = map(_size, own["rows"], own["events"], own["short"])
            names = "\n".join(map(printable, own["group"]))
            table.add_row(printable(party), names, "\n".join(sizes), _support(asked))
        console.print(table)
    console.print(
        "\nA gap needs two groups that each have enough test rows (groups.min_rows). A group "
        "marked * has too few of one label or both, and is left out of the gaps that need them. "
        'A verdict that is supported can still be "unclear". Nothing was trained or written.'
    )


def _size(rows: int, events: float, short: bool) -> str:
    return (f"{rows:,}" if pd.isna(events) else f"{rows:,} ({events:,.0f})") + " *" * short


def _support(asked: pd.Series) -> str:
    if asked.all() or not asked.any():
        return "all" if asked.all() else "none"
    return f"{listed(asked.index[asked])}; not {listed(asked.index[~asked])}"
