"""Final models as safetensors files, each with the encoding that it needs."""

import msgspec
import numpy as np
from safetensors.numpy import save_file

from fedfair.arrays import Array
from fedfair.codec import atomic
from fedfair.folder import FORMAT_VERSION, RunFolder
from fedfair.models.layout import Layout
from fedfair.models.predictor import About
from fedfair.tables.evidence import Evidence
from fedfair.wire import Fitted


def save_models(evidence: Evidence, folder: RunFolder) -> None:
    """One file a job. What is a party's own has keys that start with `parties/NAME/`."""
    about = About(FORMAT_VERSION, evidence.schema, evidence.experiment.model.model_dump())
    metadata = {"fedfair": msgspec.json.encode(about).decode()}
    for at, (job, record) in enumerate(evidence.records.items()):
        if not job.audited:
            continue
        tensors = {}
        if record.state:
            shared = Fitted(record.state.model, evidence.scalers.get(job.seed))
            tensors = _tensors(shared, evidence.layout, "")
        for party, findings in evidence.findings.items():
            tensors |= _tensors(findings.by_model[at], evidence.layout, f"parties/{party}/")
        if not tensors:  # sites keep their own models
            continue
        with atomic(folder.model(job)) as partial:
            save_file(tensors, partial, metadata)


def _tensors(fitted: Fitted, layout: Layout, prefix: str) -> dict[str, Array]:
    tensors = {} if fitted.model is None else layout.unflatten(fitted.model)
    if fitted.scaler:
        tensors |= {"scaler/mean": fitted.scaler.mean, "scaler/scale": fitted.scaler.scale}
    if fitted.offsets is not None:
        tensors["group/offsets"] = fitted.offsets
    return {prefix + name: np.array(tensor) for name, tensor in tensors.items()}
