"""CelebA (Liu et al. 2015) in its official or its Kaggle layout, with the paper's partitions."""

from typing import Literal

import numpy as np
import pandas as pd
from pydantic import Field

from fedfair.base.arrays import Array, stream
from fedfair.config.data import Data
from fedfair.config.loading import validated
from fedfair.data.columns.encoding import require_columns
from fedfair.data.federation import Federation
from fedfair.datasets import images
from fedfair.errors import InputError

FETCH = (
    "CelebA's terms do not let it be downloaded for you. Fetch img_align_celeba and "
    "list_attr_celeba.txt from https://mmlab.ie.cuhk.edu.hk/projects/CelebA.html, or the Kaggle "
    "copy, and give their folder with --data."
)


class CelebaOptions(images.Decoding):
    """The `data.options` of this source: how many parties, and how `partition` fills them."""

    partition: Literal["iid", "skewed", "concentrated"] = "iid"
    parties: int = Field(10, ge=2)


def load(frame: pd.DataFrame | None, data: Data) -> Federation:
    """Read the images and their attributes under `data.path`, and deal them to parties.

    The minority is those who have neither the label nor the first sensitive attribute.
    """
    options = validated(CelebaOptions, data.options, "data.options")
    files = images.files_under(data.path) if data.path else []
    listed = [path for path in files if path.stem == "list_attr_celeba"]
    if frame is not None or data.path is None or not listed:
        raise InputError(FETCH)
    path = listed[0]
    try:
        official = path.suffix == ".txt"
        table = (
            pd.read_csv(path, sep=r"\s+", skiprows=1)
            if official
            else pd.read_csv(path, index_col=0)
        )
    except ValueError as error:
        raise InputError(f"Cannot read {path}: {error}") from error
    require_columns(table, [str(data.label), data.sensitive[0].split("+")[0]], str(path))
    # The uncropped images, in img_celeba, have the same names as the aligned ones.
    aligned = (file.parent for file in files if file.parent.name == "img_align_celeba")
    paths = images.locate(table.index, max(aligned, default=data.path))
    table = (table == 1).astype(int)
    minority = (table[data.label] == 0) & (table[data.sensitive[0].split("+")[0]] == 0)
    table[data.party] = partition(minority.to_numpy(), options.partition, options.parties)
    return images.from_files(table, paths, options, data, str(path))


def partition(minority: Array, kind: str, parties: int) -> Array:
    """Return each row's party. Rows that are not in the `minority` are always dealt evenly.

    If `kind` is "skewed", half of the parties share 80% of the minority. If it is "concentrated",
    one party has half of it. Otherwise it is dealt evenly too.
    """
    shares = np.ones(parties)
    if kind == "skewed":
        half = parties // 2
        shares = np.repeat([0.8 / half, 0.2 / (parties - half)], [half, parties - half])
    elif kind == "concentrated":
        shares[0] = parties - 1
    owners = np.empty(len(minority), int)
    for among, weights in ((minority, shares), (~minority, np.ones(parties))):
        rows = stream("celeba", len(minority)).permutation(np.flatnonzero(among))
        owners[rows] = np.searchsorted(
            weights.cumsum() / weights.sum(), (np.arange(len(rows)) + 0.5) / len(rows)
        )
    return np.array([f"party-{number + 1:02}" for number in range(parties)])[owners]
