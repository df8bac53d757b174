"""The `fedfair` command. Heavy imports wait inside the commands, so that help is instant."""

import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console
from rich.table import Table
from rich.text import Text

from fedfair import __version__, options
from fedfair.children import usable_cores
from fedfair.deploy.commands import deploy
from fedfair.errors import InputError, RunError
from fedfair.options import option

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
app.add_typer(deploy, name="deploy")


class Engine(StrEnum):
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
    """Audit and repair group fairness in federated learning."""


@app.command()
def audit(
    experiment: Annotated[
        str | None,
        typer.Argument(help="A YAML file or a name from `fedfair list`. Without --data: demo."),
    ] = None,
    data: Annotated[Path | None, option("PATH", "Your table, or the experiment's data.")] = None,
    party: options.Party = None,
    label: options.Label = None,
    sensitive: options.Sensitive = None,
    strategy: options.Strategies = None,
    seeds: options.Seeds = None,
    rounds: options.Rounds = None,
    influence: options.Influence = None,
    without: options.Without = None,
    engine: Annotated[Engine, typer.Option(help="Where parties are simulated.")] = Engine.local,
    workers: Annotated[int | None, option("N", "Processes to use. Default: one a core.")] = None,
    ray_address: Annotated[str | None, option("HOST:PORT", "Attach to this Ray cluster.")] = None,
    client_cpus: Annotated[int, option("N", "On Ray: CPUs for each client.")] = 1,
    client_gpus: Annotated[float, option("X", "On Ray: GPUs for each client, such as 0.25.")] = 0,
    assignments: options.Assignments = None,
    out: options.Out = None,
) -> None:
    """Train alone, pooled and federated, and report what joining did to each party.

    Repeating a command resumes its run.
    """
    from fedfair import api
    from fedfair.experiments import parse_assignments
    from fedfair.report.terminal import print_summary

    result = api.audit(
        experiment,
        data=data,
        party=party,
        label=label,
        sensitive=sensitive,
        strategy=strategy,
        seeds=seeds,
        rounds=rounds,
        influence=influence.value if influence else None,
        without=without,
        engine=engine.value,
        workers=workers,
        ray_address=ray_address,
        client_cpus=client_cpus,
        client_gpus=client_gpus,
        set=parse_assignments(assignments or []),
        out=out,
    )
    print_summary(result)


@app.command()
def report(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A finished run.")],
    strategy: Annotated[str | None, option("NAME", "The strategy to explain.")] = None,
    metric: Annotated[str | None, option("GAP", "dp_gap, eo_gap or accuracy_gap.")] = None,
) -> None:
    """Write a run's report and figures again from its tables, and print its summary."""
    from fedfair.report.page import write_report
    from fedfair.report.terminal import print_summary
    from fedfair.results import Result

    result = Result(folder)
    write_report(result, usable_cores(), strategy, metric)
    print_summary(result, strategy, metric)


@app.command("list")
def list_built_in() -> None:
    """List the built-in experiments and the installed strategies."""
    from fedfair.experiments import built_in, resolve
    from fedfair.plugins import find_strategy, registered_strategies

    listings = {
        "Experiment": {name: resolve(name, {}).description for name in built_in()},
        "Strategy": {name: find_strategy(name).__doc__ or "" for name in registered_strategies()},
    }
    for heading, entries in listings.items():
        table = Table(heading, "", box=None)
        for name, description in sorted(entries.items()):
            table.add_row(Text(name, "cyan"), Text(description.partition("\n")[0]))
        Console().print(table, "")


def main() -> None:
    try:
        app()
    except (InputError, RunError) as error:
        Console(stderr=True).print(Text.assemble(("Error: ", "red"), str(error)), soft_wrap=True)
        sys.exit(2 if isinstance(error, InputError) else 1)
