"""A table in which one column holds each row's inputs whole: a vector, or an image."""

from dataclasses import replace

import numpy as np
import pandas as pd
from msgspec.structs import replace as with_fields

from fedfair.base.limits import MAX_FEATURES, require_within
from fedfair.config.data import Data
from fedfair.data.federation import Federation
from fedfair.data.images import cache_arrays
from fedfair.data.schema import Column
from fedfair.datasets import images
from fedfair.datasets.given import INPUTS
from fedfair.errors import InputError

ORIGIN = "the data"


def load(frame: pd.DataFrame | None, data: Data) -> Federation:
    """Load a DataFrame whose column `INPUTS` has one array for each row, all of one shape.

    A vector becomes columns `x0`, `x1` and so on. An array of more axes is taken as an image.
    """
    if frame is None or INPUTS not in frame:
        raise InputError("The source 'arrays' is for rows that are given in Python.")
    try:
        inputs = np.stack(list(frame[INPUTS]))
        inputs = (
            inputs if inputs.dtype == np.uint8 and inputs.ndim > 2 else inputs.astype(np.float32)
        )
    except ValueError as error:
        raise InputError(f"Every row's inputs must be numbers of one shape: {error}.") from error
    if not np.isfinite(inputs).all():
        row = np.argwhere(~np.isfinite(inputs))[0, 0]
        raise InputError(f"The inputs of row {row} are not all finite.")
    as_images = data.model_copy(update={"scaling": "pooled"})
    found = images.indexed(frame.drop(columns=INPUTS), as_images, ORIGIN)
    if inputs.ndim > 2:
        return images.with_images(found, cache_arrays([inputs], len(inputs), inputs.shape[-1]))
    require_within(inputs.shape[1], MAX_FEATURES, "inputs a row", ORIGIN, "Give fewer.")
    for rows in found.parties.values():
        rows.values = inputs[rows.values[:, 0].astype(int)].astype(float)
    columns = tuple(Column(f"x{at}") for at in range(inputs.shape[1]))
    notes = [note for note in found.notes if not note.startswith("Read as numbers")]
    notes += ["The inputs reach the model as they are (data.scaling)."] * (data.scaling == "none")
    return replace(found, schema=with_fields(found.schema, columns=columns), notes=notes)
