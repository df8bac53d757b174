"""A site's steps: make its key, and keep its SuperNode joined."""

import socket
import ssl
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from fedfair.data.settings import Data
from fedfair.deploy import credentials
from fedfair.deploy.coordinator import host_and_port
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
from fedfair.errors import InputError, suggest
from fedfair.experiments import validated
from fedfair.flower_runtime import free_port

READING = ("decimal", "delimiter", "encoding", "header_row", "missing", "sheet")
RETRY_SECONDS = 5


def make_key(folder: SiteFolder, name: str, public: Path) -> str:
    """Returns its fingerprint."""
    folder.path.mkdir(mode=0o700, parents=True, exist_ok=True)
    line = f"{credentials.site_public_key(folder.private_key).decode()} {name}\n"
    if public.exists() and public.read_bytes() != line.encode():
        raise InputError(f"{public} holds something else. Choose another --public-key.")
    public.write_text(line, "utf-8")
    return credentials.fingerprint(line.split()[1])


def site_settings(
    name: str, data: Path | None, floor: int, assignments: Mapping[str, Any]
) -> SiteSettings:
    if data and not data.is_file():
        raise InputError(f"There is no file at {data}.")
    allowed = [f"data.{key}" for key in READING]
    for key in assignments.keys() - allowed:
        raise InputError(f"A site cannot set {key}. {suggest(key, allowed)}")
    given = {key.removeprefix("data."): value for key, value in assignments.items()}
    reading = validated(Data, given, "--set").model_dump(exclude_unset=True)
    return SiteSettings(
        FORMAT_VERSION, name, str(data.absolute()) if data else None, floor, reading
    )


def join(
    folder: SiteFolder, settings: SiteSettings, invitation_path: Path, say: Callable[[str], None]
) -> None:
    """Until it is stopped. A SuperNode that dies, or is turned away, tries again."""
    if not folder.private_key.exists():
        others = [key.parent.name for key in folder.path.parent.glob("*/key")]
        hint = f"{suggest(settings.name, others)} " if others else ""
        raise InputError(f"{folder.path} holds no key. {hint}`fedfair deploy key` makes one.")
    invitation = read_json(invitation_path, Invitation, "Ask the coordinator for its invitation.")
    authority, log = folder.path / "ca.crt", folder.path / "node.log"
    with in_charge_of(folder.path, "join"), ExitStack() as leaving:
        leaving.callback(folder.forget_rows)
        write_json(folder.path / "site.json", settings)
        authority.write_text(invitation.authority)
        fingerprint = credentials.fingerprint(invitation.authority)
        say(f"Coordinator {invitation.address}, fingerprint {fingerprint}")
        news = _News(folder, say)
        while True:
            if _trusted(invitation):
                with daemon(
                    *(folder.path, SITE_VARIABLE, log),
                    *("flower-supernode", "--superlink", invitation.address),
                    *("--root-certificates", authority),
                    *("--auth-supernode-private-key", folder.private_key),
                    *("--host", "127.0.0.1", "--port", str(free_port())),
                ) as node:
                    while node.poll() is None:
                        time.sleep(POLL_SECONDS)
                        news.follow()
                news.node_ended()
            else:
                news.state(f"Waiting for the coordinator at {invitation.address}.")
            time.sleep(RETRY_SECONDS)


def _trusted(invitation: Invitation) -> bool:
    """False if it cannot be reached. gRPC would retry a wrong certificate for ever, in silence."""
    host, port = host_and_port(invitation.address)
    try:
        context = ssl.create_default_context(cadata=invitation.authority)
    except (ssl.SSLError, ValueError) as error:
        raise InputError("The invitation is damaged. Ask the coordinator for it again.") from error
    context.set_alpn_protocols(["h2"])
    try:
        with (
            socket.create_connection((host, port), RETRY_SECONDS) as plain,
            context.wrap_socket(plain, server_hostname=host),
        ):
            return True
    except ssl.SSLCertVerificationError as error:
        raise InputError(
            f"The server at {invitation.address} is not the invitation's coordinator "
            f"({error.verify_message}). Nothing was sent."
        ) from error
    except OSError:
        return False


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
        if "SuperNode ID" in self._gained("node.log"):
            self._joined = True
            self.state("Joined. Stop with Ctrl-C.")
        for line in self._gained("sent.log").splitlines():
            self._say(f"Sent {line}")
            if " closing: " in line:
                self._say(f"Report: {self._folder.run(line.split()[2]) / 'report.html'}")
        if errors := self._gained("errors.log"):
            self._say(f"Kept here: {errors.rstrip()}")

    def node_ended(self) -> None:
        self.state(
            "The SuperNode stopped. Starting it again."
            if self._joined
            else "Refused: this key is not admitted, or was in use in the last minute. Retrying."
        )
        self._joined = False

    def _gained(self, name: str) -> str:
        with (self._folder.path / name).open("a+b") as log:
            log.seek(self._read_to.get(name, 0))
            gained, self._read_to[name] = log.read(), log.tell()
        return gained.decode(errors="replace")
