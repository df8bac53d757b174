"""The `fedfair` command. Heavy imports wait inside the commands, so that help is instant."""

import atexit
import codecs
import gc
import io
import sys
import unicodedata
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.console import Console
from rich.table import Table
from rich.text import Text

from fedfair import __version__
from fedfair.base.files import writing
from fedfair.base.processes import HELPER, YOUNG_OBJECTS, head_start, usable_cores
from fedfair.cli import options
from fedfair.cli.arguments import WithArgumentHelp
from fedfair.cli.deploy import deploy
from fedfair.cli.options import ENGINES, option
from fedfair.cli.use import use
from fedfair.errors import InputError, RunError

app = typer.Typer(
    cls=WithArgumentHelp,
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode="markdown",  # which fills each paragraph to the terminal's width
)
app.add_typer(use)
app.add_typer(deploy, name="deploy")

EARLY_HELPERS = 3  # more may never be needed
SIGNS = {"\N{MINUS SIGN}": "-", "\N{MULTIPLICATION SIGN}": "x", "\N{PLUS-MINUS SIGN}": "+/-"}
CHECK = """See how an audit would read your table, without training or writing anything.

It takes the options of `audit`. It prints each decision about the table, each party's rows and
events by group, and which verdicts have enough rows.
"""


class Engine(StrEnum):
    """The choices of `--engine`."""

    local = "local"
    ray = "ray"


def _show_version(asked: bool) -> None:
    if asked:
        print(f"fedfair {__version__}")
        raise typer.Exit


@app.callback()
def root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Print the version.")
    ] = False,
) -> None:
    """Audit and repair group fairness in federated learning.

    To see it work, run `fedfair audit demo`. For a table of your own, start with `fedfair check`.
    """


@app.command("check", help=CHECK)
@app.command()
def audit(
    context: typer.Context,
    experiment: Annotated[
        str | None,
        typer.Argument(
            help="An experiment file in YAML, or a name from `fedfair list`. With neither this nor "
            "--data, the demo is used."
        ),
    ] = None,
    data: Annotated[
        Path | None,
        option(
            "PATH",
            "Your table, a folder with one table for each party, or a built-in experiment's data.",
        ),
    ] = None,
    party: options.Party = None,
    label: options.Label = None,
    sensitive: options.Sensitive = None,
    above: options.Above = None,
    time: options.Time = None,
    horizon: options.Horizon = None,
    competing: options.Competing = None,
    weight: options.Weight = None,
    strategy: options.Strategies = None,
    seeds: options.Seeds = None,
    rounds: options.Rounds = None,
    influence: options.Influence = None,
    without: options.Without = None,
    metric: options.Metric = None,
    threshold: options.Threshold = None,
    score: options.Score = None,
    baseline: options.Baseline = None,
    final: options.Final = False,
    model: options.Model = None,
    period: options.Period = None,
    engine: Annotated[
        Engine,
        typer.Option(
            help="Simulate the parties in local processes, or on Ray.", rich_help_panel=ENGINES
        ),
    ] = Engine.local,
    workers: Annotated[
        int | None,
        option(
            "N",
            "How many processes to use. Default: one for each core, up to two for each GPU in use.",
            panel=ENGINES,
        ),
    ] = None,
    ray_address: Annotated[
        str | None,
        option("HOST:PORT", "On Ray: use this cluster, in place of starting one.", panel=ENGINES),
    ] = None,
    client_cpus: Annotated[
        int, option("N", "On Ray: the CPUs for each client. Default: 1.", panel=ENGINES)
    ] = 1,
    client_gpus: Annotated[
        float | None, option("X", "On Ray: the GPUs for each client, such as 0.25.", panel=ENGINES)
    ] = None,
    assignments: options.Assignments = None,
    out: options.Out = None,
    on_round: Annotated[
        str | None,
        option(
            "MODULE:NAME",
            "A function of yours to call after each round, for example to log the loss.",
        ),
    ] = None,
) -> None:
    """Find out what joining a federation does to each party's groups, and write a report.

    It trains a model at each party alone, one on all rows together, and a federated one, and
    compares them group by group. With --score, it audits a model that exists, and trains nothing.

    Repeating a command resumes its run, and trains only what is missing.
    """
    if context.info_name == "audit" and engine is Engine.local and not score:
        helpers = min((workers or usable_cores()) - 1, EARLY_HELPERS)
        context.with_resource(head_start(HELPER, helpers))
    from fedfair import api
    from fedfair.cli.checked import print_checked
    from fedfair.config.loading import parse_assignments
    from fedfair.report.terminal import print_answers, print_report_path

    command: Any = api.check if context.info_name == "check" else api.audit
    result = command(
        experiment,
        data=data,
        party=party,
        label=label,
        sensitive=sensitive,
        above=above,
        time=time,
        horizon=horizon,
        competing=competing,
        weight=weight,
        strategy=strategy,
        seeds=seeds,
        rounds=rounds,
        influence=influence.value if influence else None,
        without=without,
        metric=metric,
        threshold=threshold,
        score=score,
        baseline=baseline,
        final=final or None,
        model=model.value if model else None,
        period=period,
        engine=engine.value,
        workers=workers,
        ray_address=ray_address,
        client_cpus=client_cpus,
        client_gpus=client_gpus,
        set=parse_assignments(assignments or []),
        out=out,
        on_round=on_round,
        on_answers=print_answers,
    )
    print_checked(result) if command is api.check else print_report_path(result)


@app.command()
def report(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="The folder of a finished run.")],
    strategy: Annotated[
        str | None,
        option("NAME", "The strategy that the report is about. Default: the run's first."),
    ] = None,
    metric: Annotated[
        str | None,
        option("GAP", "The gap that the report is about, such as eo_gap. Default: the run's own."),
    ] = None,
    card: Annotated[
        bool,
        typer.Option(
            "--card",
            help="Write a model card, card.html, about the report's strategy and gap. If you name "
            "others, the report is written again to match.",
        ),
    ] = False,
) -> None:
    """Write a run's report and figures again from its tables, and print its summary."""
    from fedfair.report.pages.writing import write_card, write_report
    from fedfair.report.terminal import print_summary
    from fedfair.workflow.result import Result

    result = Result(folder)
    with result.in_use():
        if card:
            print(f"Card: {write_card(result, strategy, metric)}")
            return
        write_report(result, strategy, metric)
        print_summary(result, strategy, metric)


@app.command("list")
def list_built_in() -> None:
    """List the built-in experiments and the installed strategies."""
    from fedfair.base.registry import find, registered
    from fedfair.config.loading import built_in, resolve

    listings = {
        "Experiment": {name: resolve(name, {}).description for name in built_in()},
        "Strategy": {name: find("strategy", name).__doc__ or "" for name in registered("strategy")},
    }
    for heading, entries in listings.items():
        table = Table(heading, "", box=None)
        for name, description in sorted(entries.items()):
            table.add_row(Text(name, "cyan"), Text(description.partition("\n")[0]))
        Console().print(table, "")


def _nearest(error: UnicodeError) -> tuple[bytes, int]:
    """A sign as it is typed, a letter without its accent, and else a question mark."""
    assert isinstance(error, UnicodeEncodeError)
    letter = error.object[error.start]
    plain = "-" if unicodedata.category(letter) == "Pd" else unicodedata.normalize("NFKD", letter)
    return SIGNS.get(letter, plain[0]).encode("ascii", "replace"), error.start + 1


def main() -> None:
    """Run the command. Bad input exits with status 2, and a run that failed with status 1."""
    gc.set_threshold(YOUNG_OBJECTS)
    atexit.register(gc.freeze)  # or Python collects every library on its way out
    if isinstance(sys.stdout, io.TextIOWrapper):  # the locale may have no letter for a name
        codecs.register_error("nearest", _nearest)
        sys.stdout.reconfigure(errors="nearest")
    try:
        with writing():
            app()
    except (InputError, RunError) as error:
        Console(stderr=True).print(Text.assemble(("Error: ", "red"), str(error)), soft_wrap=True)
        sys.exit(2 if isinstance(error, InputError) else 1)
