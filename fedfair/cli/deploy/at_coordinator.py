"""The coordinator's commands."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from fedfair.cli import options
from fedfair.cli.deploy.common import (
    FEDERATION,
    INVITATION,
    InvitationFile,
    federation_at,
    say,
    writing,
)
from fedfair.cli.options import option
from fedfair.errors import InputError

commands = typer.Typer()

AtCoordinator = Annotated[
    Path,
    option(
        "DIR",
        "The folder with the coordinator's certificates and admitted keys.",
        "--folder",
        shown=True,
    ),
]
Source = Annotated[
    str,
    typer.Argument(
        metavar="EXPERIMENT",
        help="The study's YAML file, or the built-in experiment heart or demo.",
    ),
]
Wait = Annotated[
    float,
    typer.Option(
        min=0,
        metavar="SECONDS",
        help="How long to wait for a site that is away, or has not approved, before stopping.",
    ),
]
Leave = Annotated[
    str | None,
    option(
        "SITE[,SITE]",
        "Go on without these sites, which have left. Training resumes from its last checkpoint.",
    ),
]
StartFrom = Annotated[
    Path | None, option("RUN", "Start from the shared models of this finished run.", "--from")
]


@commands.command()
def init(
    address: Annotated[
        str,
        typer.Argument(
            help="HOST or HOST:PORT at which sites will reach the coordinator. The default port is "
            "9092."
        ),
    ],
    invitation: InvitationFile = INVITATION,
    folder: AtCoordinator = FEDERATION,
) -> None:
    """Coordinator: start a federation, by making its certificates and an invitation for sites."""
    from fedfair.deploy import coordinator

    with writing():
        fingerprint = coordinator.init(federation_at(folder), address, invitation)
    say(f"Send {invitation} to each site. Its fingerprint is {fingerprint}")


@commands.command()
def admit(
    keys: Annotated[
        list[Path], typer.Argument(metavar="KEY...", help="The .pub files that the sites sent you.")
    ],
    folder: AtCoordinator = FEDERATION,
) -> None:
    """Coordinator: admit sites by their public keys."""
    from fedfair.deploy import coordinator

    for path in keys:
        name, fingerprint = coordinator.admit(federation_at(folder), path)
        say(f"Admitted {name}, whose fingerprint is {fingerprint}")


@commands.command()
def serve(
    listen: Annotated[
        str | None,
        option(
            "HOST:PORT",
            "Where to listen for sites, if that is not the address given to `init`, as behind a "
            "load balancer.",
        ),
    ] = None,
    control_port: Annotated[
        int | None,
        typer.Option(
            min=1,
            max=65535,
            metavar="PORT",
            help="The port by which `run` reaches this server, on the same machine. It is "
            "remembered.",
        ),
    ] = None,
    folder: AtCoordinator = FEDERATION,
) -> None:
    """Coordinator: run the server that admitted sites connect to, until you stop it."""
    from fedfair.deploy import coordinator

    coordinator.serve(federation_at(folder), say, listen, control_port)


@commands.command()
def study(
    experiment: Annotated[
        str | None,
        typer.Argument(
            metavar="EXPERIMENT",
            help="An experiment file, or the built-in heart or demo. Default: the settings of the "
            "run that --from names.",
        ),
    ] = None,
    start_from: StartFrom = None,
    assignments: options.Assignments = None,
    folder: AtCoordinator = FEDERATION,
) -> None:
    """Coordinator: print a study for the sites to approve: an experiment with their keys."""
    from fedfair.config.loading import parse_assignments, with_given
    from fedfair.deploy.launch import study_text

    if not (experiment or start_from):
        raise InputError("Name an experiment, or with --from a finished run to go on from.")
    overrides = with_given(parse_assignments(assignments or []), {"start_from.path": start_from})
    print(study_text(federation_at(folder), experiment, overrides), end="")


@commands.command()
def run(
    experiment: Source,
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
    start_from: StartFrom = None,
    leave: Leave = None,
    wait: Wait = 600,
    assignments: options.Assignments = None,
    out: options.Out = None,
    folder: AtCoordinator = FEDERATION,
) -> None:
    """Coordinator: audit the admitted sites. Repeating a command resumes its run."""
    from fedfair.config.loading import parse_assignments, with_given
    from fedfair.deploy import launch
    from fedfair.report.terminal import print_summary

    given = {"strategies": strategy, "seeds": seeds, "rounds": rounds, "without": without}
    given |= {
        "metric": metric,
        "threshold": threshold,
        "score": score,
        "baseline": baseline,
        "final": final or None,
        "model.kind": model.value if model else None,
        "data.period": period,
        "start_from.path": str(start_from) if start_from else None,
        "left": leave,
        "influence": influence.value if influence else None,
    }
    overrides = with_given(parse_assignments(assignments or []), given)
    print_summary(launch.run(federation_at(folder), experiment, overrides, out, wait))


@commands.command()
def evaluate(
    run: Annotated[
        Path, typer.Argument(metavar="RUN", help="The folder of a finished run of real sites.")
    ],
    model: options.ModelInUse = None,
    period: options.Period = None,
    all_new: options.AllNew = False,
    leave: Leave = None,
    wait: Wait = 600,
    assignments: options.Assignments = None,
    out: options.Out = None,
    folder: AtCoordinator = FEDERATION,
) -> None:
    """Coordinator: have the sites audit a run's models again on their later rows."""
    from fedfair.config.loading import parse_assignments, with_given
    from fedfair.deploy import launch
    from fedfair.report.terminal import print_summary
    from fedfair.runs.in_use import model_in_use
    from fedfair.workflow.result import Result

    given = {"data.period": period, "left": leave}
    overrides = with_given(parse_assignments(assignments or []), given)
    used = model_in_use(Result(run), model)
    result = launch.evaluate(federation_at(folder), used, overrides, all_new, out, wait)
    print_summary(result)
    say(f"To see what changed: {shlex.join(['fedfair', 'compare', str(run), str(result.path)])}")
