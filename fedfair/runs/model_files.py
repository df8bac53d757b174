"""Final models as safetensors files, each with the encoding that it needs."""

from pathlib import Path
from typing import Annotated, Any

import msgspec
import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from fedfair.base.arrays import Array
from fedfair.base.files import atomic
from fedfair.data.schema import Scaler, Schema
from fedfair.errors import InputError
from fedfair.models.layout import Layout
from fedfair.party.study import Study
from fedfair.protocol.policy import Policy
from fedfair.protocol.statistics import Statistic, axes
from fedfair.runs.manifest import FORMAT_VERSION
from fedfair.runs.migration import upgraded_model

CUT_STEP = 0.05  # in log-odds


class About(msgspec.Struct):
    """The metadata of a model file."""

    format_version: int
    schema: Schema
    model: dict[str, Any]
    post: tuple[str, dict[str, Any]] | None = None  # the strategy that has one, and its settings


class OwnModel(Statistic):
    """What of a final model is the party's own: weights, scaling, and a post-processor's arrays."""

    weights: Annotated[np.ndarray | None, axes("weight")]
    scaler: Scaler | None
    arrays: dict[str, np.ndarray] | None = None
    deciding: Annotated[np.ndarray | None, axes("weight")] = None  # in place of the weights

    def release(self, policy: Policy) -> None:
        """It stays at a real site."""

    def summand(self, policy: Policy) -> None:
        return None


class Cut(Statistic):
    """The party's threshold for a final model, in log-odds."""

    log_odds: float
    rows: int | None  # the party's, which weigh it in the threshold for a new party
    fitted: bool

    def release(self, policy: Policy) -> "Cut":
        """Round a fitted threshold, since its exact value lies between two people's scores."""
        rough = round(self.log_odds / CUT_STEP) * CUT_STEP
        return Cut(rough, self.rows, True) if self.fitted else self

    def summand(self, policy: Policy) -> "Cut":
        assert self.rows
        return Cut(self.log_odds * self.rows, self.rows, False)

    def aside(self, policy: Policy) -> "Cut | None":
        """The party's threshold, rounded."""
        rough = self.release(policy).log_odds
        return Cut(rough, None, True) if self.fitted and not policy.keeps_verdict else None

    def totalled(self, policy: Policy) -> "Cut":
        assert self.rows
        return Cut(self.log_odds / self.rows, self.rows, False)


def save_model(
    path: Path,
    study: Study,
    post: Any,
    shared: OwnModel | None,
    by_party: dict[str, OwnModel],
    cuts: dict[str, Cut],
) -> None:
    """Write a final model's file, with each party's threshold and its own parts.

    What is a party's own has keys that start with `parties/NAME/`. Nothing is written if the sites
    kept all of the model.
    """
    layout = study.backend.layout
    tensors = _tensors(shared, layout, "") if shared else {}
    for party, own in by_party.items():
        tensors |= _tensors(own, layout, f"parties/{party}/")
    about = About(FORMAT_VERSION, study.schema, study.experiment.model.model_dump(), post)
    if tensors:  # sites keep their own models
        tensors |= _cuts(cuts)
        with atomic(path) as partial:
            partial.write_bytes(save(tensors, {"fedfair": msgspec.json.encode(about).decode()}))


def read_model(path: str | Path) -> tuple[About, dict[str, Array]]:
    """Read a model file's metadata and its tensors, or raise an InputError."""
    try:
        with safe_open(path, "numpy") as file:
            said = msgspec.json.decode(file.metadata()["fedfair"])
            tensors = upgraded_model(said, {key: file.get_tensor(key) for key in list(file.keys())})
        newer = said["format_version"] > FORMAT_VERSION
        about = None if newer else msgspec.convert(said, About)
    except (OSError, SafetensorError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"Cannot read {path} as a fedfair model: {error}") from error
    if about is None:
        raise InputError(f"{path} has format {said['format_version']}. Upgrade fedfair to open it.")
    return about, tensors


def _cuts(cuts: dict[str, Cut]) -> dict[str, Array]:
    """The thresholds as tensors. A model that stores none has one of 0, in log-odds."""
    values, rows = [cut.log_odds for cut in cuts.values()], [cut.rows or 0 for cut in cuts.values()]
    own = {f"cuts/{party}": np.array(cut.log_odds) for party, cut in cuts.items() if cut.fitted}
    return own | {"cuts": np.array(np.average(values, weights=rows))} if any(values) else {}


def _tensors(own: OwnModel, layout: Layout, prefix: str) -> dict[str, Array]:
    tensors = {} if own.weights is None else layout.unflatten(own.weights)
    if own.scaler:
        tensors |= {"scaler/mean": own.scaler.mean, "scaler/scale": own.scaler.scale}
    if own.deciding is not None:
        tensors["post/deciding"] = own.deciding
    tensors |= {f"post/{name}": array for name, array in (own.arrays or {}).items()}
    return {prefix + name: np.array(tensor, order="C") for name, tensor in tensors.items()}
