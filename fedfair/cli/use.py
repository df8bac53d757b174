"""The commands that put a finished run to use. Heavy imports wait inside them."""

from pathlib import Path
from typing import Annotated

import typer

from fedfair.base.text import counted, printable
from fedfair.cli import options
from fedfair.cli.options import option

use = typer.Typer()

Run = Annotated[Path, typer.Argument(metavar="RUN", help="A finished run.")]
NewRows = Annotated[Path, option("PATH", "The new table.")]


@use.command()
def predict(
    run: Run,
    data: NewRows,
    out: Annotated[Path, option("FILE", "The CSV, TSV or Parquet file to write.")],
    model: options.ModelInUse = None,
    party: Annotated[
        str | None, option("NAME", "Whose rows they are, or the column that says.")
    ] = None,
    assignments: options.Assignments = None,
) -> None:
    """Give each new row a score and a decision, and mark those that are not to be trusted."""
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
    """Audit a run's models on the rows of a table that they did not learn from."""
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
    runs: Annotated[list[Path], typer.Argument(metavar="DIR DIR...", help="Finished runs.")],
    out: Annotated[Path, option("DIR", "Where to write.", shown=True)] = Path("runs/comparison"),
) -> None:
    """Set runs beside the first, with intervals on what changed."""
    import fedfair
    from fedfair.report.terminal import print_changes

    print_changes(fedfair.compare(*runs, out=out))


@use.command()
def export(
    run: Run,
    out: Annotated[Path, option("FILE", "The ONNX file to write.")],
    model: options.ModelInUse = None,
    party: Annotated[str | None, option("NAME", "The party whose cut and repair it has.")] = None,
) -> None:
    """Write a run's model as ONNX, from raw columns to score and decision."""
    import fedfair

    print(f"Wrote {fedfair.export(run, out, model=model, party=party)}.")
