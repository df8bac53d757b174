"""The settings that say how a file is read, which in a deployment are each site's own."""

from fedfair.base.text import in_prose
from fedfair.config.data import Data
from fedfair.config.experiment import Experiment
from fedfair.errors import Refusal

# Keys of `data`. With the first, a study could have one column sent under another's name. With
# the second, it could blank or keep chosen cells, and so count them.
LAYOUT = ("header", "header_row", "sheet", "delimiter", "decimal", "encoding")
READING = (*LAYOUT, "missing", "not_missing", "keep_extreme", "repeats")


def reading_settings(data: Data) -> list[str]:
    """The dotted keys of those that are not at their defaults."""
    return [f"data.{key}" for key in data.model_dump(include={*READING}, exclude_defaults=True)]


def require_no_reading(study: Experiment) -> None:
    """Refuse a study that says how its sites' files are read."""
    swept = [f"sweep.data.{key}" for key in READING if key in study.sweep.get("data", ())]
    if keys := [*reading_settings(study.data), *swept]:
        raise Refusal(
            f"only a site says how its file is read, so a study cannot set {in_prose(keys, 20)}. "
            "Each site gives its own with `fedfair deploy join --set`"
        )
