"""The commands that a coordinator and a site may each give."""

from pathlib import Path
from typing import Annotated

import typer

from fedfair.base.text import printable
from fedfair.cli import options
from fedfair.cli.deploy.common import FEDERATION, AtSite, federation_at, say, site_at, sites_here
from fedfair.cli.options import option
from fedfair.errors import InputError

commands = typer.Typer()


@commands.command()
def schema(
    data: Annotated[
        Path, option("FILE", "One site's table, or a made-up sample with the same columns.")
    ],
    name: Annotated[
        str | None, typer.Argument(help="The site whose table.yaml says how to read the table.")
    ] = None,
    label: options.Label = None,
    sensitive: options.Sensitive = None,
    party: options.Party = None,
    above: options.Above = None,
    time: options.Time = None,
    horizon: options.Horizon = None,
    competing: options.Competing = None,
    weight: options.Weight = None,
    assignments: options.Assignments = None,
    folder: AtSite = None,
) -> None:
    """Anyone: print a draft experiment that declares a table's columns and categories."""
    from fedfair.config.loading import parse_assignments, resolve, with_given
    from fedfair.deploy.draft import draft

    given = {
        "data.path": data,
        "data.label": label,
        "data.sensitive": sensitive,
        "data.party": party,
        "data.above": above,
        "data.time": time,
        "data.horizon": horizon,
        "data.competing": competing,
        "data.weight": weight,
    }
    own = site_at(name or "site", folder) if name or folder else None
    if own and not own.path.is_dir():
        raise InputError(f"There is no site's folder at {own.path}. `fedfair deploy key` makes it.")
    experiment = resolve(None, with_given(parse_assignments(assignments or []), given))
    print(draft(experiment, own), end="")


@commands.command()
def merge(
    drafts: Annotated[
        list[str], typer.Argument(metavar="DRAFT...", help="The drafts that `schema` printed.")
    ],
) -> None:
    """Anyone: merge several sites' drafts, and print one experiment that fits them all."""
    from fedfair.deploy.merge import merge

    print(merge(drafts), end="")


@commands.command()
def status(
    name: Annotated[
        str | None, typer.Argument(help="The site's name. Leave it out at the coordinator.")
    ] = None,
    folder: Annotated[
        Path | None, option("DIR", "The federation's folder, or the site's.", "--folder")
    ] = None,
) -> None:
    """Anyone: see who is connected and has approved, each run's progress, and the budget spent."""
    from fedfair.deploy import status
    from fedfair.deploy.at_site import site

    if not name and ((folder or FEDERATION) / "federation.json").exists():
        lines = status.at_coordinator(federation_at(folder or FEDERATION))
    elif name or folder or len(sites_here()) == 1:
        own = site_at(name or ("site" if folder else sites_here()[0]), folder)
        site.own_fingerprint(own, own.path.name)
        lines = status.at_site(own)
    else:
        raise InputError(
            f"There is no {FEDERATION}/ here. Name its --folder, or a site. Here are: "
            f"{', '.join(sites_here()) or 'none'}."
        )
    for line in lines:
        say(printable(line))
