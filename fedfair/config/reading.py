"""The settings that say how a file is read, which in a deployment are each site's own."""

from fedfair.base.text import in_prose
from fedfair.config.data import Data
from fedfair.config.experiment import Experiment
from fedfair.config.scores import is_file
from fedfair.config.translation import TRANSLATION
from fedfair.errors import Refusal

# Keys of `data`. With the layout or a translation, a study could have one column sent under
# another's name. With the rest, it could blank or keep chosen cells, and so count them.
LAYOUT = ("header", "header_row", "sheet", "delimiter", "decimal", "encoding")
CELLS = ("missing", "not_missing", "blank_is_no", "keep_extreme", "repeats")
READING = (*LAYOUT, *TRANSLATION, *CELLS)


def reading_settings(data: Data) -> list[str]:
    """The dotted keys of those that are not at their defaults."""
    return [f"data.{key}" for key in data.model_dump(include={*READING}, exclude_defaults=True)]


def require_no_reading(study: Experiment) -> None:
    """Refuse a study that says how its sites' files are read, or needs more than they can."""
    swept = [f"sweep.data.{key}" for key in READING if key in study.sweep.get("data", ())]
    if keys := [*reading_settings(study.data), *swept]:
        raise Refusal(
            f"only a site says how its file is read, so a study cannot set {in_prose(keys, 20)}. "
            "Each site has its own, in table.yaml in its folder"
        )
    if study.mode.budget:
        _require_reading_by_row(study)


def _require_reading_by_row(study: Experiment) -> None:
    """Under a budget, no row may change how another is read or chosen."""
    if study.split.max_rows:
        raise Refusal("under a budget a site cannot count off its rows. Leave out split.max_rows")
    for name in filter(is_file, study.scores.values()):
        raise Refusal(f"under a budget a site cannot run {name}. Give its scores as a column")
