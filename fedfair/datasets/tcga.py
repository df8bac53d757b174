"""Breast cancer in The Cancer Genome Atlas, as FLamby prepares it (Ogier du Terrail et al. 2022).

Its 1,088 patients are in six regions. `E` says whether each died, and `T` after how many days.
"""

from pathlib import Path

import pandas as pd

from fedfair.config.data import Data
from fedfair.data.federation import Federation
from fedfair.data.table import from_frame
from fedfair.errors import InputError

PATIENTS, SPLIT = "brca.csv", "train_test_split.csv"
WHERE = (
    f"Give --data: FLamby's folder flamby/datasets/fed_tcga_brca, which has {PATIENTS} and, in a "
    f"folder of its own, {SPLIT}."
)
REGIONS = ("Northeast", "South", "West", "Midwest", "Europe", "Canada")  # by FLamby's number
RACES = {"race_white": "White", "race_black or african american": "Black", "race_asian": "Asian"}


def load(frame: pd.DataFrame | None, data: Data) -> Federation:
    """Read FLamby's table of patients, given as `data.path` or as the folder that holds it."""
    if frame is not None or data.path is None:
        raise InputError(f"fedfair does not download TCGA. {WHERE}")
    path = data.path / PATIENTS if data.path.is_dir() else data.path
    try:
        patients = pd.read_csv(path)
        regions = patients["region"] if "region" in patients else _regions(patients, path.parent)
        races = patients[[*RACES]].rename(columns=RACES)
        table = patients.drop(columns=["pid", *patients.filter(regex="^(race_|fold|region$)")])
        table = table.assign(
            race=races.idxmax(axis=1).where(races.any(axis=1)),
            region=[REGIONS[int(each)] for each in regions],
        )
    except (OSError, ValueError, LookupError) as error:
        raise InputError(f"Cannot read {path} as FLamby's table ({error}). {WHERE}") from error
    note = "Race is read from its 0/1 columns. FLamby's own split is not used, so all are tested."
    return from_frame(table, data, str(path)).after([note])


def _regions(patients: pd.DataFrame, folder: Path) -> pd.Series:
    """FLamby's split names each patient's part and region at once, as in train_3."""
    path = next(folder.rglob(SPLIT), folder / SPLIT)
    parts = pd.read_csv(path).set_index("pid")["fold2"]
    return parts[patients["pid"]].str.rpartition("_")[2]
