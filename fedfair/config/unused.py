"""Refuse a setting that a command would not act on, so that none is ignored in silence."""

from collections.abc import Iterable, Mapping
from typing import Any

from fedfair.base.settings import flattened
from fedfair.base.text import in_prose
from fedfair.config.data import Data
from fedfair.config.experiment import Experiment
from fedfair.config.reading import LAYOUT, READING
from fedfair.config.translation import TRANSLATION
from fedfair.errors import InputError

# By dotted key. A section stands for all of its settings.
OF_TRAINING = (
    *("rounds", "model", "training", "measure_every", "data.scaling", "data.unscaled"),
    *("split.train", "split.test", "split.validation", "split.max_rows"),
    *("explain.rows", "explain.rounds", "explain.factors"),
    *("privacy.steps", "privacy.learning_rate", "privacy.clip_norm"),
)
OF_SCORES = ("data.scales", "data.rises_with", "data.features")
OF_PREDICT = tuple(
    f"data.{key}" for key in ("path", *LAYOUT, *TRANSLATION, "missing", "blank_is_no")
)
OF_EVALUATE = (
    *(f"data.{key}" for key in ("path", *READING, "party", "parties", "period", "unit")),
    *(f"data.{key}" for key in ("blank_party", "min_party_rows", "keep_case", "outcome", "titles")),
    *("data.weight", "data.time", "data.own_codes"),
    *("name", "description", "card", "metric", "metrics", "goal", "groups", "analyses"),
    *("averaging", "influence", "silos", "privacy"),
)


def require_used(experiment: Experiment, overrides: Mapping[str, Any]) -> None:
    """Refuse an audit's overrides that are about training if it has scores, or about scores if not.

    Its experiment file may hold both kinds, so that one file serves either way.
    """
    needless = OF_TRAINING if experiment.score else OF_SCORES
    unused = [key for key in flattened(overrides) if _is_among(key, needless)]
    require_a_file(experiment.data, overrides)
    if not experiment.score and unused:
        raise InputError(f"{in_prose(unused)}: no score is audited. Name one with --score.")
    if experiment.score and str(overrides.get("seeds", 1)) not in ("1", str(experiment.seeds)):
        unused.append("seeds")
    if unused:
        raise InputError(f"{in_prose(unused)}: an audit of scores trains nothing. Leave that out.")


def require_only(allowed: Iterable[str], overrides: Mapping[str, Any], command: str) -> None:
    """Refuse all but the `allowed` overrides, for a command whose models have their settings
    already.
    """
    if others := [key for key in flattened(overrides) if not _is_among(key, allowed)]:
        instead = (
            "The model keeps the settings that it was audited with. Audit again to change one."
        )
        if "threshold" in others:
            instead = (
                "A model decides by the threshold that was saved with it. For another, audit again "
                "with --threshold, or apply your own to the scores that `predict` writes."
            )
        raise InputError(f"{command} cannot set {in_prose(others)}. {instead}")


def require_a_file(data: Data, overrides: Mapping[str, Any]) -> None:
    """Refuse settings of a file's layout if the rows come from a DataFrame."""
    layout = [f"data.{key}" for key in LAYOUT if key != "decimal"]
    if not data.path and (keys := [key for key in flattened(overrides) if key in layout]):
        raise InputError(f"{in_prose(keys)}: no file is read. Leave that out.")


def _is_among(key: str, known: Iterable[str]) -> bool:
    return any(f"{key}.".startswith(f"{each}.") for each in known)
