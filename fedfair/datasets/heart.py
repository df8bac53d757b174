"""UCI Heart Disease (Janosi, Steinbrunn, Pfisterer and Detrano 1988): four real hospitals.

Rows and columns are chosen as in FLamby (Ogier du Terrail et al. 2022).
"""

import hashlib
from http.client import HTTPException
from pathlib import Path
from urllib.request import urlopen

import pandas as pd
from rich.console import Console

from fedfair.base.files import atomic, cache_folder
from fedfair.config.data import Data
from fedfair.data.federation import Federation
from fedfair.data.table import from_frame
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
FIELDS = "age sex cp trestbps chol fbs restecg thalach exang oldpeak slope ca thal diagnosis"
SPARSE = ["slope", "ca", "thal"]


def load(frame: pd.DataFrame | None, data: Data) -> Federation:
    """Read the four hospitals' files from the folder `data.path`, or else download them."""
    if frame is not None or (data.path is not None and not data.path.is_dir()):
        raise InputError(f"For heart, --data is the folder that holds {HOSPITALS['VA']}.")
    folder = data.path or download()
    table = pd.concat(read(folder / file).assign(hospital=name) for name, file in HOSPITALS.items())
    note = (
        f"Left out, as in FLamby: the mostly empty columns {', '.join(SPARSE)}, and then rows with "
        f"a missing value. {len(table)} rows remain."
    )
    return from_frame(table.reset_index(drop=True), data, str(folder)).after([note])


def read(path: Path) -> pd.DataFrame:
    """Read one hospital's file, without its mostly empty columns and its incomplete rows."""
    try:
        cells = pd.read_csv(path, header=None, na_values="?", dtype=float)
        table = cells.set_axis(FIELDS.split(), axis=1).drop(columns=SPARSE).dropna()
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read {path} as a UCI heart disease file: {error}") from error
    disease = (table.pop("diagnosis") > 0).astype(int)
    return table.assign(sex=table["sex"].replace({0: "Female", 1: "Male"}), disease=disease)


def download() -> Path:
    """Fetch any file that is not yet cached, verify its checksum, and return the cache's folder."""
    cache = cache_folder() / "heart"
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
