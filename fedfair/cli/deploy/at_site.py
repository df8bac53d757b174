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
Table = Annotated[Path | None, option("FILE", "The site's own table.")]
Images = Annotated[
    Path | None, option("DIR", "The folder of the site's images. Default: the table's folder.")
]
Floor = Annotated[
    int | None,
    typer.Option(
        min=1,
        metavar="N",
        help="The site withholds any count of people that is smaller than this. At first it is 10.",
    ),
]
Reading = Annotated[
    list[str] | None,
    option(
        "KEY=VALUE",
        "Say how the table is read, as a line of the site's table.yaml would. You can repeat this.",
        "--set",
    ),
]
KeepVerdict = Annotated[
    bool | None,
    typer.Option(
        help="Do not tell the coordinator this site's verdicts, gaps or threshold. The result of "
        "its source test is still sent.",
        show_default=False,
    ),
]
Runs = Annotated[int, typer.Option(min=1, metavar="N", help="How many runs the approval covers.")]
Until = Annotated[
    datetime | None,
    typer.Option(
        formats=["%Y-%m-%d"],
        metavar="YYYY-MM-DD",
        help="The last day of the approval. Default: in 30 days.",
    ),
]
AlsoFinal = Annotated[
    bool, typer.Option("--final", help="Let the approval cover a later `run --final` too.")
]


@commands.command()
def key(
    name: Name,
    public_key: Annotated[
        Path | None,
        option(
            "FILE", "Where to write the public key, to send to the coordinator. Default: NAME.pub."
        ),
    ] = None,
    folder: AtSite = None,
) -> None:
    """Site: make the key that identifies this site. The private half never leaves its folder."""
    from fedfair.deploy.at_site import site

    own, public_key = site_at(name, folder), public_key or Path(f"{name}.pub")
    with writing():
        fingerprint = site.make_key(own, name, public_key)
    say(f"If your table has headings, codes or units of its own, say so in {own.table_file}")
    say(f"Send {public_key} to the coordinator. Its fingerprint is {fingerprint}")


@commands.command()
def check(
    study: Annotated[str, option("FILE", "The study's YAML file, from the coordinator.")],
    name: Annotated[str | None, typer.Argument(help="The site's name.")] = None,
    data: Table = None,
    images: Images = None,
    floor: Floor = None,
    keep_verdict: KeepVerdict = None,
    assignments: Reading = None,
    out: Annotated[
        Path | None,
        option(
            "DIR", "Write every number that the site would send to this folder, for you to inspect."
        ),
    ] = None,
    folder: AtSite = None,
) -> None:
    """Site: try your table against a study, offline, and see what would be sent."""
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
    study: Annotated[
        list[str] | None, option("FILE", "Approve the study in this file. You can repeat this.")
    ] = None,
    runs: Runs = 1,
    until: Until = None,
    final: AlsoFinal = False,
    images: Images = None,
    invitation: InvitationFile = INVITATION,
    floor: Floor = None,
    keep_verdict: KeepVerdict = None,
    max_epsilon: Annotated[
        float | None,
        option(
            "E",
            "A cap on the privacy budget that the site spends over all its runs. Studies with "
            "no budget are then refused.",
        ),
    ] = None,
    max_delta: Annotated[
        float | None, option("D", "The delta of that cap. At first it is 1e-5.")
    ] = None,
    no_cap: Annotated[
        bool, typer.Option("--no-cap", help="Lift the cap that --max-epsilon set.")
    ] = False,
    assignments: Reading = None,
    folder: AtSite = None,
) -> None:
    """Site: connect to the coordinator, and take part in approved studies until you stop it.

    The values of --floor, --max-epsilon and --keep-verdict stay in force from one start to the
    next, unless you give new ones.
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
        str | None,
        typer.Argument(
            help="The site's name. It is needed only if there are several under sites/."
        ),
    ] = None,
    runs: Runs = 1,
    until: Until = None,
    final: AlsoFinal = False,
    yes: Annotated[
        bool, typer.Option("--yes", "-y", help="Approve without asking for confirmation.")
    ] = False,
    folder: AtSite = None,
) -> None:
    """Site: read the study that the coordinator is waiting to run, and approve it."""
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
