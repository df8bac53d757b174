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
    """Public, and all that a site needs to find and trust the coordinator."""

    format_version: int
    address: str
    authority: str  # the CA's certificate


class FederationSettings(Struct):
    format_version: int
    address: str
    control_port: int


class SiteSettings(Struct):
    format_version: int
    name: str
    data: str | None
    floor: int
    reading: dict[str, Any]  # keys of `data` that `join --set` laid over table.yaml
    images: str | None = None  # their folder, if that is not the table's
    keep_verdict: bool = False
    cap: tuple[float, float] | None = None  # on epsilon and delta, over all its runs


def write_json(path: Path, value: Struct) -> None:
    with atomic(path) as partial:
        partial.write_bytes(msgspec.json.format(msgspec.json.encode(value)) + b"\n")


def read_json(path: Path, kind: Any, advice: str) -> Any:
    try:
        value = msgspec.json.decode(path.read_bytes(), type=kind)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read {path} ({error}). {advice}") from error
    if value.format_version > FORMAT_VERSION:
        raise InputError(f"{path} has format {value.format_version}. Upgrade fedfair to open it.")
    return value


def require_site_name(name: str) -> str:
    """It becomes a file's name."""
    if not re.fullmatch(r"\w([\w .'&()-]{0,58}[\w)])?", name):
        raise InputError(
            f"{name!r} cannot name a site. Use up to 60 letters, digits, spaces and hyphens."
        )
    return name


@dataclass(frozen=True)
class FederationFolder:
    path: Path

    @property
    def authority(self) -> Path:
        return self.path / "ca.crt"

    @property
    def keys(self) -> Path:
        """Each admitted site's public key, in a file named after it."""
        return self.path / "admitted"

    @property
    def log(self) -> Path:
        """The SuperLink's, which also has the cause if a run's server fails."""
        return self.path / "superlink.log"

    @property
    def board(self) -> Path:
        """A file for each run, which says where it stands."""
        return self.path / "status"

    def settings(self) -> FederationSettings:
        advice = "Start a federation with `fedfair deploy init`, or name its --folder."
        return read_json(self.path / "federation.json", FederationSettings, advice)

    def admitted(self) -> dict[str, Path]:
        return {path.stem: path for path in sorted(self.keys.glob("*.pub"))}

    def deployment(self, wait: float = WAIT_SECONDS) -> Deployment:
        keys = {name: path.read_text("utf-8") for name, path in self.admitted().items()}
        return Deployment(keys, wait, board=str(self.board))


@dataclass(frozen=True)
class SiteFolder:
    path: Path

    @property
    def private_key(self) -> Path:
        return self.path / "key"

    @property
    def settings_file(self) -> Path:
        return self.path / "site.json"

    def settings(self) -> SiteSettings:
        advice = "Run `fedfair deploy join` with the site's limits, after deleting a damaged file."
        return read_json(self.settings_file, SiteSettings, advice)

    @property
    def table_file(self) -> Path:
        """How its table is written, as its operator says."""
        return self.path / "table.yaml"

    @property
    def state(self) -> Path:
        """What `join` last said of the node."""
        return self.path / "state.txt"

    def run(self, name: str) -> Path:
        return self.path / "runs" / name

    @property
    def spent(self) -> Path:
        return self.path / "spent.sqlite"

    def budget(self, run: str = "", cap: tuple[float, float] | None = None) -> Budget:
        """The site's account, as that run draws on it, or as a new one would."""
        return Budget(self.spent, run, cap, self.path / "runs")

    @property
    def approved(self) -> Path:
        """A file for each study."""
        return self.path / "approved"

    @property
    def allowances(self) -> Path:
        """The runs and the end date of each approval."""
        return self.path / "allowances.sqlite"

    @property
    def cache(self) -> Path:
        """Decoded images."""
        return self.path / "cache"

    @property
    def waiting(self) -> Path:
        """The last study that the coordinator asked for, if it is not approved."""
        return self.path / "waiting.json"
