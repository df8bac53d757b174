"""The options and the helpers that the commands of `fedfair deploy` share."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from fedfair.cli.options import option
from fedfair.errors import InputError

if TYPE_CHECKING:
    from fedfair.deploy.folders import FederationFolder, SiteFolder

AtSite = Annotated[
    Path | None, option("DIR", "The site's folder. Default: sites/NAME.", "--folder")
]
InvitationFile = Annotated[
    Path,
    option(
        "FILE",
        "The invitation, which tells a site how to reach and recognise the coordinator.",
        shown=True,
    ),
]
FEDERATION, INVITATION = Path("federation"), Path("invitation.json")


def sites_here() -> list[str]:
    """The names of the sites that have a folder under `sites/` in the working directory."""
    return sorted(path.parent.name for path in Path("sites").glob("*/key"))


def federation_at(path: Path) -> "FederationFolder":
    """The coordinator's folder at `path`, which need not exist yet."""
    from fedfair.deploy.folders import FederationFolder

    return FederationFolder(path.absolute())


def site_at(name: str, path: Path | None) -> "SiteFolder":
    """A site's folder: `path`, or else `sites/NAME`. A name that no site can have is refused."""
    from fedfair.deploy.folders import SiteFolder, require_site_name

    require_site_name(name)
    return SiteFolder((path or Path("sites", name)).absolute())


def say(text: str) -> None:
    """Print a line at once, since `serve` and `join` run for long and may write to a log."""
    print(text, flush=True)


@contextmanager
def writing() -> Iterator[None]:
    """Turn a failure to write a file into an `InputError` that names the file."""
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot write {error.filename}: {error.strerror}.") from error
