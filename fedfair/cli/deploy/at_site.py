"""A site's commands."""

from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer

from fedfair.base.text import counted, printable
from fedfair.cli.deploy.common import (
    INVITATION,
    AtSite,
    InvitationFile,
    say,
    site_at,
    sites_here,
    writing,
)
from fedfair.cli.options import option
from fedfair.errors import InputError

commands = typer.Typer()

Name = Annotated[str, typer.Argument(help="The site's name.")]
Table = Annotated[Path | None, option("FILE", "The site's table.")]
Images = Annotated[Path | None, option("DIR", "The site's images. Default: the table's folder.")]
Floor = Annotated[
    int | None,
    typer.Option(min=1, metavar="N", help="Counts under this are never shown. At first it is 10."),
]
Reading = Annotated[
    list[str] | None, option("KEY=VALUE", "In place of a line of its table.yaml.", "--set")
]
KeepVerdict = Annotated[
    bool | None,
    typer.Option(help="Send no verdict, gap or cut; only its source test.", show_default=False),
]
Runs = Annotated[int, typer.Option(min=1, metavar="N", help="How many runs to approve.")]
Until = Annotated[
    datetime | None,
    typer.Option(
        formats=["%Y-%m-%d"], metavar="YYYY-MM-DD", help="Its last day. Default: in 30 days."
    ),
]
AlsoFinal = Annotated[
    bool, typer.Option("--final", help="Let the approval cover a later `run --final` too.")
]


@commands.command()
def key(
    name: Name,
    public_key: Annotated[
        Path | None, option("FILE", "Where to put it. Default: NAME.pub.")
    ] = None,
    folder: AtSite = None,
) -> None:
    """Site: make its key. The private half never leaves its folder."""
    from fedfair.deploy.at_site import site

    own, public_key = site_at(name, folder), public_key or Path(f"{name}.pub")
    with writing():
        fingerprint = site.make_key(own, name, public_key)
    say(f"If your table has headings, codes or units of its own, say so in {own.table_file}")
    say(f"Send {public_key} to the coordinator. Its fingerprint is {fingerprint}")


@commands.command()
def check(
    study: Annotated[str, option("FILE", "The study.")],
    name: Annotated[str | None, typer.Argument(help="The site's name.")] = None,
    data: Table = None,
    images: Images = None,
    floor: Floor = None,
    keep_verdict: KeepVerdict = None,
    assignments: Reading = None,
    out: Annotated[Path | None, option("DIR", "Keep every number that would be sent.")] = None,
    folder: AtSite = None,
) -> None:
    """Site: try its table against a study, offline, and see what would be sent."""
    from fedfair.config.loading import parse_assignments
    from fedfair.deploy import consent
    from fedfair.deploy.at_site import site
    from fedfair.deploy.at_site.rehearsal import UNNAMED, rehearse
    from fedfair.deploy.at_site.site_limits import limits_of
    from fedfair.deploy.site_file import in_force

    own, reading = site_at(name := name or UNNAMED, folder), parse_assignments(assignments or [])
    floor, keep_verdict, cap = limits_of(own, floor, keep_verdict)
    settings = site.site_settings(name, data, floor, reading, images, keep_verdict, cap)
    settings = in_force(own, settings)
    for line in rehearse(consent.read_study(study, {}, [Path(study).parent]), own, settings, out):
        say(line)


@commands.command()
def join(
    name: Name,
    data: Table = None,
    study: Annotated[list[str] | None, option("FILE", "Approve this study. Repeatable.")] = None,
    runs: Runs = 1,
    until: Until = None,
    final: AlsoFinal = False,
    images: Images = None,
    invitation: InvitationFile = INVITATION,
    floor: Floor = None,
    keep_verdict: KeepVerdict = None,
    max_epsilon: Annotated[
        float | None, option("E", "A cap over all its runs. Studies with no budget are refused.")
    ] = None,
    max_delta: Annotated[
        float | None, option("D", "That cap's delta. At first it is 1e-5.")
    ] = None,
    no_cap: Annotated[bool, typer.Option("--no-cap", help="Lift the cap.")] = False,
    assignments: Reading = None,
    folder: AtSite = None,
) -> None:
    """Site: take part in the studies that it approves, until stopped.

    Its floor, its cap and --keep-verdict stay as they last were, unless they are given.
    """
    from fedfair.config.loading import parse_assignments
    from fedfair.deploy.allowance import ONE_RUN, Extent
    from fedfair.deploy.at_site import site
    from fedfair.deploy.at_site.site_limits import limits_of

    own, extent = site_at(name, folder), Extent(runs, until.date() if until else None)
    if (extent != ONE_RUN or final) and not study:
        raise InputError("--runs, --until and --final are about an approval. Name its --study.")
    floor, keep_verdict, cap = limits_of(own, floor, keep_verdict, max_epsilon, max_delta, no_cap)
    reading = parse_assignments(assignments or [])
    settings = site.site_settings(name, data, floor, reading, images, keep_verdict, cap)
    site.join(own, settings, invitation, study or [], say, extent, final)


@commands.command()
def approve(
    name: Annotated[
        str | None, typer.Argument(help="The site's name, if there are several here.")
    ] = None,
    runs: Runs = 1,
    until: Until = None,
    final: AlsoFinal = False,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")] = False,
    folder: AtSite = None,
) -> None:
    """Site: read the study that is waiting, and approve it."""
    from fedfair.deploy import consent
    from fedfair.deploy.allowance import Extent
    from fedfair.deploy.at_site import site
    from fedfair.deploy.at_site.site_limits import (
        cost_in_words,
        limits_in_words,
        on_own_terms,
        telling_the_operator,
        tried,
    )
    from fedfair.deploy.at_site.terms import in_words
    from fedfair.deploy.site_file import in_force

    here = sites_here()
    if not (name or folder or len(here) == 1):
        raise InputError(f"Name the site. Here are: {', '.join(here) or 'none'}.")
    own = site_at(name or ("site" if folder else here[0]), folder)
    key, settings = site.own_fingerprint(own, own.path.name), in_force(own, own.settings())
    name = settings.name
    if not (study := consent.waiting(own)):
        raise InputError(
            f"No study is waiting at '{name}'. One arrives when the coordinator runs it."
        )
    extent = Extent(runs, until.date() if until else None)
    study = consent.with_final(study) if final else study
    say(in_words(study, consent.approved(own), settings.keep_verdict, extent))
    consent.require_listed(study, name, key)
    say(limits_in_words(own, settings))
    say(f"So far: {consent.standing(own, study)}")
    with telling_the_operator(study):
        on_own_terms(study, settings)
    # Under a budget a run cannot stop at a bad cell without giving that away.
    if study.mode.budget or study.evaluates or study.start_from:
        table = tried(own, study, settings)[1]
        say(f"The table fits the study: {counted(len(table.parties[name].labels), 'row')}.")
        for note in table.notes:
            say(printable(f"  - {note}"))
    if study.mode.budget:
        say(cost_in_words(own, settings, study))
    if not (yes or typer.confirm("Approve this study?")):
        raise typer.Exit(1)
    consent.approve(own, study, extent)
    say(f"Approved. To withdraw, delete {consent.file_of(own, study)}")
