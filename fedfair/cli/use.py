"""The commands that put a finished run to use. Heavy imports wait inside them."""

from pathlib import Path
from typing import Annotated

import typer

from fedfair.base.text import counted, printable
from fedfair.cli import options
from fedfair.cli.options import option

use = typer.Typer()

Run = Annotated[Path, typer.Argument(metavar="RUN", help="The folder of a finished run.")]
NewRows = Annotated[Path, option("PATH", "The table of new rows.")]


@use.command()
def predict(
    run: Run,
    data: NewRows,
    out: Annotated[Path, option("FILE", "The CSV, TSV or Parquet file to write.")],
    model: options.ModelInUse = None,
    party: Annotated[
        str | None,
        option(
            "NAME",
            "The party that the rows belong to, or the column that names each row's party. "
            "Default: the run's party column.",
        ),
    ] = None,
    assignments: options.Assignments = None,
) -> None:
    """Give each new row a score and a decision, and warn of rows that should not be trusted."""
    import fedfair
    from fedfair.config.loading import parse_assignments

    settings = parse_assignments(assignments or [])
    rows = fedfair.predict(run, data, model=model, party=party, set=settings, out=out)
    for note in rows.attrs["notes"]:
        print(printable(f"- {note}"))
    doubted = (rows["warning"] != "").sum()
    print(f"Wrote {counted(len(rows), 'row')} to {out}.", end=" ")
    print(
        f"Do not trust {doubted:,} of them: the column `warning` says why."
        if doubted
        else "None has a warning."
    )


@use.command()
def evaluate(
    run: Run,
    data: NewRows,
    model: options.ModelInUse = None,
    party: options.Party = None,
    period: options.Period = None,
    all_new: options.AllNew = False,
    assignments: options.Assignments = None,
    out: options.Out = None,
) -> None:
    """Audit a run's models again on later rows, which they did not learn from."""
    import fedfair
    from fedfair.config.loading import parse_assignments
    from fedfair.report.terminal import print_summary

    settings = parse_assignments(assignments or [])
    print_summary(
        fedfair.evaluate(
            run,
            data,
            model=model,
            party=party,
            period=period,
            all_new=all_new,
            set=settings,
            out=out,
        )
    )


@use.command()
def compare(
    runs: Annotated[
        list[Path],
        typer.Argument(metavar="DIR DIR...", help="The folders of two or more finished runs."),
    ],
    out: Annotated[
        Path, option("DIR", "The folder to write the comparison to.", shown=True)
    ] = Path("runs/comparison"),
) -> None:
    """Compare runs with the first one, and say which changes are more than chance."""
    import fedfair
    from fedfair.report.terminal import print_changes

    print_changes(fedfair.compare(*runs, out=out))


@use.command()
def export(
    run: Run,
    out: Annotated[Path, option("FILE", "The ONNX file to write.")],
    model: options.ModelInUse = None,
    party: Annotated[
        str | None,
        option("NAME", "The party whose threshold, and any repair, the exported model has."),
    ] = None,
) -> None:
    """Write a run's model as an ONNX file, which turns raw columns into a score and a decision."""
    import fedfair

    print(f"Wrote {fedfair.export(run, out, model=model, party=party)}.")
