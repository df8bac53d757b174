"""A site's steps: make its key, and keep its node joined."""

import os
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from fedfair.base.text import suggest
from fedfair.config.data import Data
from fedfair.config.loading import validated
from fedfair.config.privacy import Privacy
from fedfair.config.reading import READING
from fedfair.deploy import consent, credentials
from fedfair.deploy.allowance import ONE_RUN, Extent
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
from fedfair.deploy.ledger import NOT_APPROVED
from fedfair.deploy.node import JOINED
from fedfair.deploy.own_terms import limits_in_words, tried
from fedfair.deploy.reaching import for_grpc, obstacle
from fedfair.deploy.terms import in_words
from fedfair.errors import InputError
from fedfair.protocol.roster import fingerprint, key_fingerprint

RETRY_SECONDS = 5


def make_key(folder: SiteFolder, name: str, public: Path) -> str:
    """Returns its fingerprint."""
    folder.path.mkdir(mode=0o700, parents=True, exist_ok=True)
    line = f"{credentials.site_public_key(folder.private_key).decode()} {name}\n"
    if public.exists() and public.read_bytes() != line.encode():
        raise InputError(f"{public} holds something else. Choose another --public-key.")
    public.write_text(line, "utf-8")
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
    if data and not data.is_file():
        raise InputError(f"There is no file at {data}.")
    if images and not images.is_dir():
        raise InputError(f"There is no folder at {images}.")
    allowed = [f"data.{key}" for key in READING]
    for key in assignments.keys() - allowed:
        raise InputError(f"A site cannot set {key}. {suggest(key, allowed)}")
    if cap:
        validated(Privacy, {"epsilon": cap[0], "delta": cap[1]}, "the cap")
    given = {key.removeprefix("data."): value for key, value in assignments.items()}
    reading = validated(Data, given, "--set").model_dump(exclude_unset=True)
    table, folder = (str(path.absolute()) if path else None for path in (data, images))
    return SiteSettings(FORMAT_VERSION, name, table, floor, reading, folder, keep_verdict, cap)


def own_fingerprint(folder: SiteFolder, name: str) -> str:
    if not folder.private_key.exists():
        others = [key.parent.name for key in folder.path.parent.glob("*/key")]
        hint = f"{suggest(name, others)} " if others else ""
        raise InputError(f"{folder.path} holds no key. {hint}`fedfair deploy key` makes one.")
    return key_fingerprint(credentials.site_public_key(folder.private_key).decode())


def settle(
    folder: SiteFolder,
    settings: SiteSettings,
    studies: Sequence[str],
    near: Path,
    extent: Extent,
    say: Callable[[str], None],
) -> None:
    """Store the site's settings, and approve the studies once its table is seen to fit them all."""
    key, fitting = own_fingerprint(folder, settings.name), []
    write_json(folder.settings_file, settings)  # first, so that a refused study drops no limit
    say(limits_in_words(folder, settings))
    for source in studies:
        if (study := consent.read_study(source, {}, [Path(source).parent, near])).sites:
            consent.require_listed(study, settings.name, key)
            tried(study, settings)
            fitting.append(study)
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
) -> None:
    """Until it is stopped. A node that dies, or is turned away, tries again."""
    own_fingerprint(folder, settings.name)
    invitation = read_json(invitation_path, Invitation, "Ask the coordinator for its invitation.")
    os.environ["FEDFAIR_CACHE"] = str(folder.cache)
    environment = {SITE_VARIABLE: str(folder.path), **for_grpc(invitation.address)}
    with in_charge_of(folder.path, "join"):
        settle(folder, settings, studies, invitation_path.parent, extent, say)
        (folder.path / "ca.crt").write_text(invitation.authority)
        say(f"Coordinator {invitation.address}, fingerprint {fingerprint(invitation.authority)}")
        news, log = _News(folder, say), folder.path / "node.log"
        while True:
            if why := obstacle(invitation):
                news.state(f"Waiting for the coordinator at {invitation.address} ({why}).")
            else:
                with daemon(
                    folder.path, environment, log, "fedfair.deploy.node", invitation.address
                ) as node:
                    while node.poll() is None:
                        time.sleep(POLL_SECONDS)
                        news.follow()
                if news.node_ended():
                    continue
            time.sleep(RETRY_SECONDS)


class _News:
    """Tells the site's operator what its logs have gained."""

    def __init__(self, folder: SiteFolder, say: Callable[[str], None]) -> None:
        self._folder, self._say, self._state, self._joined = folder, say, "", False
        self._read_to: dict[str, int] = {}
        for name in ("node.log", "sent.log", "errors.log"):
            self._gained(name)

    def state(self, text: str) -> None:
        if text != self._state:
            self._say(text)
        self._state = text

    def follow(self) -> None:
        if JOINED in self._gained("node.log"):
            self._joined = True
            self.state("Joined. Stop with Ctrl-C.")
        for line in self._gained("sent.log").splitlines():
            self._say(f"Sent {line}")
            if line.endswith(NOT_APPROVED) and (study := consent.waiting(self._folder)):
                self._say(
                    f"A study is waiting. {consent.standing(self._folder, study)} To read it, "
                    "run `fedfair deploy approve` here."
                )
            if " closing: " in line:
                self._say(f"Report: {self._folder.run(line.split()[2]) / 'report.html'}")
        if errors := self._gained("errors.log"):
            self._say(f"Kept here: {errors.rstrip()}")

    def node_ended(self) -> bool:
        """Whether it had joined."""
        joined, self._joined = self._joined, False
        self.state(
            "The node stopped. Starting it again."
            if joined
            else "Refused: this key is not admitted, or is in use elsewhere. Retrying."
        )
        return joined

    def _gained(self, name: str) -> str:
        with (self._folder.path / name).open("a+b") as log:
            log.seek(self._read_to.get(name, 0))
            gained, self._read_to[name] = log.read(), log.tell()
        return gained.decode(errors="replace")
