"""`fedfair deploy`: one command for each step. Heavy imports wait inside them."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fedfair import options
from fedfair.errors import InputError
from fedfair.options import option

if TYPE_CHECKING:
    from fedfair.deploy.folders import FederationFolder, SiteFolder

deploy = typer.Typer(no_args_is_help=True, help="Audit real sites, each on its own machine.")

AtCoordinator = Annotated[Path, option("DIR", "The federation's folder.", "--folder", shown=True)]
AtSite = Annotated[
    Path | None, option("DIR", "The site's folder. Default: sites/NAME.", "--folder")
]
Name = Annotated[str, typer.Argument(help="The site's name.")]
InvitationFile = Annotated[Path, option("FILE", "The federation's invitation.", shown=True)]
FEDERATION, INVITATION = Path("federation"), Path("invitation.json")


@deploy.command()
def init(
    address: Annotated[str, typer.Argument(help="HOST or HOST:PORT, as sites will reach it.")],
    invitation: InvitationFile = INVITATION,
    folder: AtCoordinator = FEDERATION,
) -> None:
    """Coordinator: start a federation, with its certificates and an invitation."""
    from fedfair.deploy import coordinator

    with _writing():
        fingerprint = coordinator.init(_federation(folder), address, invitation)
    _say(f"Send {invitation} to each site. Its fingerprint is {fingerprint}")


@deploy.command()
def key(
    name: Name,
    public_key: Annotated[
        Path | None, option("FILE", "Where to put it. Default: NAME.pub.")
    ] = None,
    folder: AtSite = None,
) -> None:
    """Site: make its key. The private half never leaves its folder."""
    from fedfair.deploy import member

    site, public_key = _site(name, folder), public_key or Path(f"{name}.pub")
    with _writing():
        fingerprint = member.make_key(site, name, public_key)
    _say(f"Send {public_key} to the coordinator. Its fingerprint is {fingerprint}")


@deploy.command()
def admit(
    keys: Annotated[list[Path], typer.Argument(metavar="KEY...", help="Sites' .pub files.")],
    folder: AtCoordinator = FEDERATION,
) -> None:
    """Coordinator: admit sites by their public keys."""
    from fedfair.deploy import coordinator

    for path in keys:
        name, fingerprint = coordinator.admit(_federation(folder), path)
        _say(f"Admitted {name}, whose fingerprint is {fingerprint}")


@deploy.command()
def serve(folder: AtCoordinator = FEDERATION) -> None:
    """Coordinator: listen for the admitted sites, until stopped."""
    from fedfair.deploy import coordinator

    coordinator.serve(_federation(folder), _say)


@deploy.command()
def join(
    name: Name,
    data: Annotated[Path | None, option("FILE", "The site's table.")] = None,
    invitation: InvitationFile = INVITATION,
    floor: Annotated[
        int, typer.Option(min=1, metavar="N", help="Counts under this are never sent.")
    ] = 10,
    assignments: Annotated[
        list[str] | None,
        option("KEY=VALUE", "How its file is written: data.encoding=cp1252.", "--set"),
    ] = None,
    folder: AtSite = None,
) -> None:
    """Site: take part in the federation's runs, until stopped."""
    from fedfair.deploy import member
    from fedfair.experiments import parse_assignments

    settings = member.site_settings(name, data, floor, parse_assignments(assignments or []))
    member.join(_site(name, folder), settings, invitation, _say)


@deploy.command()
def schema(
    data: Annotated[Path, option("FILE", "One site's table, or a sample like it.")],
    label: options.Label = None,
    sensitive: options.Sensitive = None,
    party: options.Party = None,
    assignments: options.Assignments = None,
) -> None:
    """Anyone: print an experiment with the columns and categories of a table."""
    from fedfair.deploy.draft import draft
    from fedfair.experiments import parse_assignments, resolve, with_given

    given = {
        "data.path": data,
        "data.label": label,
        "data.sensitive": sensitive,
        "data.party": party,
    }
    print(draft(resolve(None, with_given(parse_assignments(assignments or []), given))), end="")


@deploy.command()
def run(
    experiment: Annotated[str, typer.Argument(help="A YAML file, heart or demo.")],
    strategy: options.Strategies = None,
    seeds: options.Seeds = None,
    rounds: options.Rounds = None,
    influence: options.Influence = None,
    without: options.Without = None,
    wait: Annotated[
        float, typer.Option(min=0, metavar="SECONDS", help="How long a site may be away.")
    ] = 600,
    assignments: options.Assignments = None,
    out: options.Out = None,
    folder: AtCoordinator = FEDERATION,
) -> None:
    """Coordinator: audit the admitted sites. Repeating a command resumes its run."""
    from fedfair.deploy import launch
    from fedfair.experiments import parse_assignments, with_given
    from fedfair.report.terminal import print_summary

    given = {"strategies": strategy, "seeds": seeds, "rounds": rounds, "without": without}
    given["influence"] = influence.value if influence else None
    overrides = with_given(parse_assignments(assignments or []), given)
    print_summary(launch.run(_federation(folder), experiment, overrides, out, wait))


def _federation(path: Path) -> "FederationFolder":
    from fedfair.deploy.folders import FederationFolder

    return FederationFolder(path.absolute())


def _site(name: str, path: Path | None) -> "SiteFolder":
    from fedfair.deploy.folders import SiteFolder, require_site_name

    require_site_name(name)
    return SiteFolder((path or Path("sites", name)).absolute())


def _say(text: str) -> None:
    print(text, flush=True)


@contextmanager
def _writing() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot write {error.filename}: {error.strerror}.") from error
