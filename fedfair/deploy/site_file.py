"""table.yaml, in which a site says how its table is written: its headings, codes and units."""

from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace

from fedfair.base.text import suggest
from fedfair.config import sweeps
from fedfair.config.data import Data
from fedfair.config.loading import validated
from fedfair.config.reading import READING
from fedfair.config.translation import TRANSLATION
from fedfair.config.yaml_text import parse_yaml
from fedfair.deploy.folders import SiteFolder, SiteSettings
from fedfair.errors import InputError
from fedfair.runs.finished import FinishedRun

Reading = dict[str, Any]  # by key of `data`

TEMPLATE = """\
# How this site's table differs from the study's columns. It never leaves the site.
# `fedfair deploy schema`, `check` and `join` read it, and so do `fedfair predict` and `evaluate`.
data:
#  rename: {Geschlecht: sex, RR_syst: systolic}   # your heading: the study's
#  recode:
#    sex: {1: Male, 2: Female, 9: null}           # your code: the study's, or null for missing
#  factor: {systolic: 7.50062}                    # your number times this is the study's
#  encoding: cp1252
"""


def write_template(folder: SiteFolder) -> None:
    """Write a table.yaml of commented examples, unless the site has the file already."""
    if not folder.table_file.exists():
        folder.table_file.write_text(TEMPLATE, "utf-8")


def reading_of(assignments: Mapping[str, Any], origin: str) -> Reading:
    """Turn dotted keys, such as those of `--set`, into settings for reading a table.

    Raises:
        InputError: If a key is not one that a site may set. The message starts with `origin`.
    """
    tree: dict[str, Any] = {}
    allowed = [f"data.{key}" for key in READING]
    for key, value in assignments.items():
        if ".".join(key.split(".")[:2]) not in allowed:
            raise InputError(f"{origin}: a site cannot set {key}. {suggest(key, allowed)}")
        try:
            sweeps.assign(tree, key, value)
        except ValueError as error:
            raise InputError(f"{origin}: {error}") from None
    for key in ("rename", "factor"):
        if isinstance(own := tree.get("data", {}).get(key), dict) and None in own.values():
            raise InputError(
                f"{origin}: each entry of {key} needs a space after its colon, as in "
                "{PAS: RSBP}, and a number needs a decimal point, as in {RSBP: 7.5}."
            )
    return validated(Data, tree.get("data", {}), origin).model_dump(exclude_unset=True)


def with_site_file(folder: SiteFolder, given: Reading) -> Reading:
    """The settings in the site's table.yaml, overridden by those that a command was `given`."""
    stored = _read(folder)
    return (
        stored
        | given
        | {
            key: stored[key] | given[key]
            for key in TRANSLATION
            if stored.get(key) and given.get(key)
        }
    )


def in_force(folder: SiteFolder, settings: SiteSettings) -> SiteSettings:
    """A site's settings, with what its table.yaml says at this moment added to them."""
    return replace(settings, reading=with_site_file(folder, settings.reading))


def later_reading(result: FinishedRun) -> Reading:
    """How the next table for a run's models is written, unless the command says otherwise.

    At a site, that is as it now reads its own. Elsewhere it is translated as the run's was.
    """
    site = SiteFolder(result.folder.site)
    if "site" in result.manifest and site.settings_file.exists():
        return {key: {} for key in TRANSLATION} | in_force(site, site.settings()).reading
    return result.experiment.data.model_dump(include={*TRANSLATION})


def _read(folder: SiteFolder) -> Reading:
    path = folder.table_file
    try:
        tree = parse_yaml(path.read_bytes(), str(path)) if path.exists() else None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    tree = {} if tree is None else tree
    if not isinstance(tree, dict) or not isinstance(data := tree.pop("data", None) or {}, dict):
        raise InputError(f"{path} must hold `data:`, with keys such as `rename` under it.")
    return reading_of(tree | {f"data.{key}": value for key, value in data.items()}, str(path))
