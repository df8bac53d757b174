"""UCI Heart Disease (Janosi, Steinbrunn, Pfisterer and Detrano 1988): four real hospitals.

Rows and columns are chosen as in FLamby (Ogier du Terrail et al. 2022).
"""

import hashlib
from http.client import HTTPException
from pathlib import Path
from urllib.request import urlopen

import pandas as pd
from platformdirs import user_cache_path
from rich.console import Console

from fedfair.codec import atomic
from fedfair.data.federation import Federation, assemble
from fedfair.data.schema import Column
from fedfair.data.settings import Data
from fedfair.errors import InputError

URL = "https://archive.ics.uci.edu/ml/machine-learning-databases/heart-disease"
HOSPITALS = {
    "Cleveland": "processed.cleveland.data",
    "Hungarian": "processed.hungarian.data",
    "Switzerland": "processed.switzerland.data",
    "VA": "processed.va.data",
}
SHA256 = {
    "Cleveland": "a74b7efa387bc9d108d7d0115d831fe9b414b29ae7124f331b622b4efa0427c8",
    "Hungarian": "d1ad108f785768cd3d7e82dc522e6f5a61eea93cccfb3a46ee8076f73fc3d796",
    "Switzerland": "834a405ccf5b66ab4056bb77794adc8df0b7125186454c0a1d002d33c6c3b314",
    "VA": "e7c93d8d0d2acdadfa4c5e8de768e2191e7f618b952e29623f1f0d5949ff6b8f",
}
COLUMNS = [
    Column("age"),
    Column("sex", ("0", "1")),
    Column("cp", ("1", "2", "3", "4")),
    Column("trestbps"),
    Column("chol"),
    Column("fbs", binary=True),
    Column("restecg", ("0", "1", "2")),
    Column("thalach"),
    Column("exang", binary=True),
    Column("oldpeak"),
]
SPARSE = ["slope", "ca", "thal"]
FIELDS = [*(column.name for column in COLUMNS), *SPARSE, "diagnosis"]


def load(frame: pd.DataFrame | None, data: Data) -> Federation:
    if frame is not None or (data.path is not None and not data.path.is_dir()):
        raise InputError(f"For heart, --data is the folder that holds {HOSPITALS['VA']}.")
    folder = data.path or download()
    everyone = pd.concat(
        _read(folder / file).assign(hospital=name) for name, file in HOSPITALS.items()
    )
    table = everyone.drop(columns=SPARSE).dropna().reset_index(drop=True)
    table["disease"] = (table.pop("diagnosis") > 0).astype(int)
    note = (
        f"Left out, as in FLamby: the mostly empty columns {', '.join(SPARSE)}, and then "
        f"{len(everyone) - len(table)} of {len(everyone)} rows with a missing value."
    )
    return assemble(table, COLUMNS, data, str(folder), {"sex": ["Female", "Male"]}).after([note])


def _read(path: Path) -> pd.DataFrame:
    try:
        cells = pd.read_csv(path, header=None, na_values="?", dtype=float)
        return cells.set_axis(FIELDS, axis=1)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read {path} as a UCI heart disease file: {error}") from error


def download() -> Path:
    """The cache, with any file that it lacked fetched and checked."""
    cache = user_cache_path("fedfair") / "heart"
    for name, file in HOSPITALS.items():
        if (cache / file).exists():
            continue
        Console(stderr=True).print(f"Downloading {file} from the UCI repository")
        advice = "Run again to retry, or give a folder of the four files with --data."
        try:
            with urlopen(f"{URL}/{file}", timeout=60) as response:
                content = response.read()
        except (OSError, HTTPException) as error:
            raise InputError(f"Could not download {URL}/{file}: {error}. {advice}") from error
        if hashlib.sha256(content).hexdigest() != SHA256[name]:
            raise InputError(f"{URL}/{file} arrived with the wrong checksum. {advice}")
        with atomic(cache / file) as partial:
            partial.write_bytes(content)
    return cache
