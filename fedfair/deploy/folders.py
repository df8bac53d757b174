"""What a coordinator and a site each keep on disk."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from fedfair.base.files import atomic
from fedfair.errors import InputError
from fedfair.party.budget import Budget
from fedfair.runs.plan import Deployment

# Flower's daemons pass these on to the apps that they start.
FEDERATION_VARIABLE, SITE_VARIABLE = "FEDFAIR_FEDERATION", "FEDFAIR_SITE"
FORMAT_VERSION = 1  # of the invitation, federation.json, site.json and an approval
WAIT_SECONDS = 600


class Invitation(Struct):
    """The public file that tells a site the coordinator's address, and the certificate to trust."""

    format_version: int
    address: str
    authority: str  # the CA's certificate


class FederationSettings(Struct):
    """The contents of federation.json: the address for sites, and the local control port."""

    format_version: int
    address: str
    control_port: int


class SiteSettings(Struct):
    """The contents of site.json: where a site's table is, and the limits that it joined with."""

    format_version: int
    name: str
    data: str | None
    floor: int
    reading: dict[str, Any]  # keys of `data` that `join --set` laid over table.yaml
    images: str | None = None  # their folder, if that is not the table's
    keep_verdict: bool = False
    cap: tuple[float, float] | None = None  # on epsilon and delta, over all its runs


def write_json(path: Path, value: Struct) -> None:
    """Write a record as indented JSON. A reader never sees a half-written file."""
    with atomic(path) as partial:
        partial.write_bytes(msgspec.json.format(msgspec.json.encode(value)) + b"\n")


def read_json(path: Path, kind: Any, advice: str) -> Any:
    """Read a JSON file as a record of the type `kind`.

    Raises:
        InputError: If the file cannot be read, in which case the message ends with `advice`, or if
            a later release wrote it.
    """
    try:
        value = msgspec.json.decode(path.read_bytes(), type=kind)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read {path} ({error}). {advice}") from error
    if value.format_version > FORMAT_VERSION:
        raise InputError(f"{path} has format {value.format_version}. Upgrade fedfair to open it.")
    return value


def require_site_name(name: str) -> str:
    """Return the name, or raise `InputError` if it would not be safe as a file's name."""
    if not re.fullmatch(r"\w([\w .'&()-]{0,58}[\w)])?", name):
        raise InputError(
            f"{name!r} cannot name a site. Use up to 60 letters, digits, spaces and hyphens."
        )
    return name


@dataclass(frozen=True)
class FederationFolder:
    """The coordinator's folder, by default federation/, and the files in it."""

    path: Path

    @property
    def authority(self) -> Path:
        """The certificate by which sites know the coordinator's server."""
        return self.path / "ca.crt"

    @property
    def keys(self) -> Path:
        """The folder of admitted sites' public keys, each in a file named after its site."""
        return self.path / "admitted"

    @property
    def log(self) -> Path:
        """The SuperLink's log, which also has the cause if a run's server fails."""
        return self.path / "superlink.log"

    @property
    def board(self) -> Path:
        """The folder with a file for each run, which says how far it has got."""
        return self.path / "status"

    def settings(self) -> FederationSettings:
        """Read federation.json. It raises `InputError` if no federation was started here."""
        advice = "Start a federation with `fedfair deploy init`, or name its --folder."
        return read_json(self.path / "federation.json", FederationSettings, advice)

    def admitted(self) -> dict[str, Path]:
        """The file of each admitted site's public key, by the site's name."""
        return {path.stem: path for path in sorted(self.keys.glob("*.pub"))}

    def deployment(self, wait: float = WAIT_SECONDS) -> Deployment:
        """What a run must know of this federation. It waits `wait` seconds for an absent site."""
        keys = {name: path.read_text("utf-8") for name, path in self.admitted().items()}
        return Deployment(keys, wait, board=str(self.board))


@dataclass(frozen=True)
class SiteFolder:
    """A site's folder, by default sites/NAME/, and the files in it."""

    path: Path

    @property
    def private_key(self) -> Path:
        """The file of the site's permanent key, which never leaves it."""
        return self.path / "key"

    @property
    def settings_file(self) -> Path:
        """The file site.json, which exists once the site has joined."""
        return self.path / "site.json"

    def settings(self) -> SiteSettings:
        """The settings that `join` last stored. It raises `InputError` if it cannot read them."""
        advice = "Run `fedfair deploy join` with the site's limits, after deleting a damaged file."
        return read_json(self.settings_file, SiteSettings, advice)

    @property
    def table_file(self) -> Path:
        """The file in which the operator describes the table's own headings, codes and units."""
        return self.path / "table.yaml"

    @property
    def state(self) -> Path:
        """The file with the node's last known state, which `join` writes and `status` reads."""
        return self.path / "state.txt"

    def run(self, name: str) -> Path:
        """The folder of the site's own report, models and checkpoints for one run."""
        return self.path / "runs" / name

    @property
    def spent(self) -> Path:
        """The database that records how much privacy budget each run has spent."""
        return self.path / "spent.sqlite"

    def budget(self, run: str = "", cap: tuple[float, float] | None = None) -> Budget:
        """The site's privacy account, as the given run draws on it, or as a new run would."""
        return Budget(self.spent, run, cap, self.path / "runs")

    @property
    def approved(self) -> Path:
        """The folder with a file for each approved study."""
        return self.path / "approved"

    @property
    def allowances(self) -> Path:
        """The database of each approval's end date, and of the runs that have used it."""
        return self.path / "allowances.sqlite"

    @property
    def cache(self) -> Path:
        """The folder of decoded images."""
        return self.path / "cache"

    @property
    def waiting(self) -> Path:
        """The file of the last study that the coordinator asked for, while it is unapproved."""
        return self.path / "waiting.json"
