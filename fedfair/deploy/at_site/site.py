"""A site's steps: make its key, and keep its node joined."""

import os
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from fedfair.base.text import suggest
from fedfair.config.loading import validated
from fedfair.config.privacy import Privacy
from fedfair.deploy import consent, credentials
from fedfair.deploy.allowance import ONE_RUN, Extent
from fedfair.deploy.at_site.news import News
from fedfair.deploy.at_site.reaching import for_grpc, obstacle
from fedfair.deploy.at_site.site_limits import limits_in_words, tried
from fedfair.deploy.at_site.terms import in_words
from fedfair.deploy.daemon import POLL_SECONDS, daemon, in_charge_of
from fedfair.deploy.folders import (
    FORMAT_VERSION,
    SITE_VARIABLE,
    Invitation,
    SiteFolder,
    SiteSettings,
    read_json,
    write_json,
)
from fedfair.deploy.site_file import in_force, reading_of, write_template
from fedfair.errors import InputError
from fedfair.protocol.roster import fingerprint, key_fingerprint

RETRY_SECONDS = 5


def make_key(folder: SiteFolder, name: str, public: Path) -> str:
    """Make the site's folder and key, write the `public` file, and return the key's fingerprint."""
    folder.path.mkdir(mode=0o700, parents=True, exist_ok=True)
    line = f"{credentials.site_public_key(folder.private_key).decode()} {name}\n"
    if public.exists() and public.read_bytes() != line.encode():
        raise InputError(f"{public} holds something else. Choose another --public-key.")
    public.write_text(line, "utf-8")
    write_template(folder)
    return key_fingerprint(line)


def site_settings(
    name: str,
    data: Path | None,
    floor: int,
    assignments: Mapping[str, Any],
    images: Path | None = None,
    keep_verdict: bool = False,
    cap: tuple[float, float] | None = None,
) -> SiteSettings:
    """Check the options of `join` or `check`, and gather them with absolute paths.

    Args:
        name: The site's name.
        data: Its table.
        floor: The fewest people that a count may describe and still be shown.
        assignments: Settings for reading the table, from `--set`.
        images: Its folder of images, if that is not the table's folder.
        keep_verdict: Whether it keeps its verdicts to itself.
        cap: The most epsilon, and its delta, that all its runs together may spend.
    """
    if data and not data.is_file():
        raise InputError(f"There is no file at {data}.")
    if images and not images.is_dir():
        raise InputError(f"There is no folder at {images}.")
    if cap:
        validated(Privacy, {"epsilon": cap[0], "delta": cap[1]}, "the cap")
    reading = reading_of(assignments, "--set")
    table, folder = (str(path.absolute()) if path else None for path in (data, images))
    return SiteSettings(FORMAT_VERSION, name, table, floor, reading, folder, keep_verdict, cap)


def own_fingerprint(folder: SiteFolder, name: str) -> str:
    """The fingerprint of the site's key. It raises `InputError` if the folder has no key."""
    if not folder.private_key.exists():
        others = [key.parent.name for key in folder.path.parent.glob("*/key")]
        hint = f"{suggest(name, others)} " if others else ""
        raise InputError(
            f"{folder.path} holds no key. {hint}Give the site's --folder if it is elsewhere. "
            "For a new site, `fedfair deploy key` makes one."
        )
    return key_fingerprint(credentials.site_public_key(folder.private_key).decode())


def settle(
    folder: SiteFolder,
    settings: SiteSettings,
    studies: Sequence[str],
    near: Path,
    extent: Extent,
    say: Callable[[str], None],
    final: bool = False,
) -> None:
    """Store the site's settings, and approve the studies once its table is seen to fit them all."""
    key, fitting = own_fingerprint(folder, settings.name), []
    write_json(folder.settings_file, settings)  # first, so that a refused study drops no limit
    say(limits_in_words(folder, settings := in_force(folder, settings)))
    for source in studies:
        if (study := consent.read_study(source, {}, [Path(source).parent, near])).sites:
            consent.require_listed(study, settings.name, key)
            tried(folder, study, settings)
            fitting.append(consent.with_final(study) if final else study)
        else:
            say(
                f"{source} lists no sites' keys, so its run will wait for `fedfair deploy approve`."
            )
    for study in fitting:
        earlier = consent.approved(folder)
        if consent.approve_on_joining(folder, study, extent):
            say(in_words(study, earlier, settings.keep_verdict, extent) + "\nApproved.")
        else:
            say(f"{consent.standing(folder, study)} Joining again renews nothing.")


def join(
    folder: SiteFolder,
    settings: SiteSettings,
    invitation_path: Path,
    studies: Sequence[str],
    say: Callable[[str], None],
    extent: Extent = ONE_RUN,
    final: bool = False,
) -> None:
    """Approve the `studies`, and keep the site's node connected until this process is stopped.

    A node that dies, or that the coordinator turns away, is started again.
    """
    own_fingerprint(folder, settings.name)
    invitation = read_json(invitation_path, Invitation, "Ask the coordinator for its invitation.")
    os.environ["FEDFAIR_CACHE"] = str(folder.cache)
    environment = {SITE_VARIABLE: str(folder.path), **for_grpc(invitation.address)}
    with in_charge_of(folder.path, "join"):
        settle(folder, settings, studies, invitation_path.parent, extent, say, final)
        (folder.path / "ca.crt").write_text(invitation.authority)
        say(f"Coordinator {invitation.address}, fingerprint {fingerprint(invitation.authority)}")
        news, log = News(folder, say), folder.path / "node.log"
        while True:
            if why := obstacle(invitation):
                news.state(f"Waiting for the coordinator at {invitation.address} ({why}).")
            else:
                with daemon(
                    folder.path, environment, log, "fedfair.deploy.at_site.node", invitation.address
                ) as node:
                    while node.poll() is None:
                        time.sleep(POLL_SECONDS)
                        news.follow()
                if news.node_ended():
                    continue
            time.sleep(RETRY_SECONDS)
