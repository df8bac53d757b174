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
InvitationFile = Annotated[Path, option("FILE", "The federation's invitation.", shown=True)]
FEDERATION, INVITATION = Path("federation"), Path("invitation.json")


def sites_here() -> list[str]:
    """Those that have their folder in the usual place."""
    return sorted(path.parent.name for path in Path("sites").glob("*/key"))


def federation_at(path: Path) -> "FederationFolder":
    from fedfair.deploy.folders import FederationFolder

    return FederationFolder(path.absolute())


def site_at(name: str, path: Path | None) -> "SiteFolder":
    from fedfair.deploy.folders import SiteFolder, require_site_name

    require_site_name(name)
    return SiteFolder((path or Path("sites", name)).absolute())


def say(text: str) -> None:
    print(text, flush=True)


@contextmanager
def writing() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot write {error.filename}: {error.strerror}.") from error
