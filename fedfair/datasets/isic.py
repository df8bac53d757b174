"""ISIC 2019 skin lesions, one party per centre (Tschandl et al. 2018; Combalia et al. 2019)."""

from pathlib import Path

import pandas as pd

from fedfair.config.data import Data
from fedfair.config.loading import validated
from fedfair.data.columns.encoding import require_columns
from fedfair.data.federation import Federation
from fedfair.datasets import images
from fedfair.errors import InputError

FETCH = (
    "Fetch ISIC_2019_Training_Input, ISIC_2019_Training_GroundTruth.csv and "
    "ISIC_2019_Training_Metadata.csv from https://challenge.isic-archive.com/data/, and "
    "HAM10000_metadata from https://doi.org/10.7910/DVN/DBW86T. Give their folder with --data."
)


def load(frame: pd.DataFrame | None, data: Data) -> Federation:
    """Read the images and the three tables of metadata from the folder `data.path`."""
    options = validated(images.Decoding, data.options, "data.options")
    if frame is not None or data.path is None:
        raise InputError(FETCH)
    table, note = lesions(data.path)
    paths = images.locate(table["image"], data.path)
    return images.from_files(table, paths, options, data, str(data.path)).after([note])


def lesions(folder: Path) -> tuple[pd.DataFrame, str]:
    """Each image with its centre and its diagnosis, and a note on those that have no centre."""
    truth = _read(folder, "ISIC_2019_Training_GroundTruth*", ["image"]).set_index("image")
    table = _read(folder, "ISIC_2019_Training_Metadata*", ["image", "lesion_id", "sex"])
    ham = _read(folder, "HAM10000_metadata*", ["image_id", "dataset"])
    unplaced = table["lesion_id"].isna()
    table = table[~unplaced].assign(diagnosis=table["image"].map(truth.idxmax(axis=1)))
    within_ham = "HAM_" + table["image"].map(ham.set_index("image_id")["dataset"])
    table["centre"] = within_ham.fillna(table["lesion_id"].str[:3])
    note = f"{unplaced.sum():,} listed images name no lesion, and so no centre; they were left out."
    return table, note


def _read(folder: Path, pattern: str, columns: list[str]) -> pd.DataFrame:
    path = min(folder.glob(pattern), default=None)
    if path is None:
        raise InputError(f"{folder} has no {pattern[:-1]}. {FETCH}")
    try:
        table = pd.read_csv(path, sep="\t" if path.suffix == ".tab" else ",")
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read {path}: {error}") from error
    require_columns(table, columns, str(path))
    return table
