"""The ACSIncome task of folktables (Ding et al. 2021), one party per US state."""

import contextlib
import io
import re
import tempfile
from pathlib import Path

import folktables
import pandas as pd
from folktables.load_acs import _STATE_CODES as STATE_CODES
from folktables.load_acs import initialize_and_download
from platformdirs import user_cache_path
from rich.console import Console
from rich.progress import track

from fedfair.codec import atomic
from fedfair.data.federation import Federation, assemble, require_columns
from fedfair.data.schema import Column
from fedfair.data.settings import Data
from fedfair.data.table import read_table
from fedfair.errors import InputError, suggest

YEAR = 2018
TASK = folktables.ACSIncome
RAW_COLUMNS = [*TASK.features, TASK.target, "PWGTP", "ST"]
RAW_FILE = re.compile(r"(psam_p|ss\d\dp)\w+\.csv")

# Codes run from 1 to these. Fixing them here gives every party the same 54 features.
CODE_COUNTS = {"COW": 9, "SCHL": 24, "MAR": 5, "SEX": 2, "RAC1P": 9}
CAPTIONS = {
    "SEX": ["Male", "Female"],
    "RAC1P": [
        "White",
        "Black",
        "American Indian",
        "Alaska Native",
        "Other Native American",
        "Asian",
        "Pacific Islander",
        "Other race",
        "Two or more races",
    ],
}


def load(frame: pd.DataFrame | None, data: Data) -> Federation:
    """From a prepared table, a folder of raw PUMS files, or the Census Bureau's server."""
    if frame is not None:
        origin = "the DataFrame"
    elif data.path is None:
        frame, origin = download(data.parties or sorted(STATE_CODES)), "the ACS download"
    else:
        frame = read_raw_folder(data.path) if data.path.is_dir() else read_table(data.path)
        origin = str(data.path)
    columns = [
        Column(name, tuple(str(code + 1) for code in range(CODE_COUNTS.get(name, 0))))
        for name in TASK.features
    ]
    return assemble(frame, columns, data, origin, CAPTIONS)


def prepare(path: Path) -> pd.DataFrame:
    """One raw person file as a prepared table: state, the task's codes (blank is 0), label."""
    try:
        raw = pd.read_csv(
            path, usecols=lambda name: name in RAW_COLUMNS, skipinitialspace=True, dtype=float
        )
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read {path} as a PUMS person file: {error}") from error
    require_columns(raw, RAW_COLUMNS, str(path))
    kept = folktables.adult_filter(raw)
    states = kept["ST"].map({int(code): state for state, code in STATE_CODES.items()})
    table = kept[TASK.features].assign(label=TASK.target_transform(kept[TASK.target]))
    # folktables serves the 50 states and Puerto Rico, but a national file also has DC.
    return table.fillna(0).astype("int32").assign(ST=states).dropna(subset="ST")


def read_raw_folder(folder: Path) -> pd.DataFrame:
    paths = sorted(path for path in folder.rglob("*.csv") if RAW_FILE.fullmatch(path.name))
    if not paths:
        raise InputError(f"{folder} holds no PUMS person file, such as psam_p06.csv.")
    tables = [prepare(path) for path in paths]
    holders: dict[str, Path] = {}
    for path, table in zip(paths, tables, strict=True):
        for state in table["ST"].unique():
            if holders.setdefault(state, path) != path:
                raise InputError(
                    f"Both {holders[state]} and {path} hold {state}. Give the folder of one survey."
                )
    return pd.concat(tables, ignore_index=True)


def download(states: list[str]) -> pd.DataFrame:
    """Fetch the states that are not cached yet, keeping only each one's prepared table."""
    for state in states:
        if state not in STATE_CODES:
            raise InputError(f"data.parties: '{state}' is no state. {suggest(state, STATE_CODES)}")
    cache = user_cache_path("fedfair") / f"acs-income-{YEAR}"
    if missing := [state for state in states if not (cache / f"{state}.parquet").exists()]:
        for state in track(missing, "Downloading from census.gov", console=Console(stderr=True)):
            with atomic(cache / f"{state}.parquet") as partial:
                _fetch(state).to_parquet(partial, index=False)
    tables = [read_table(cache / f"{state}.parquet") for state in states]
    return pd.concat(tables, ignore_index=True)


def _fetch(state: str) -> pd.DataFrame:
    with tempfile.TemporaryDirectory() as folder:
        # folktables prints a failure instead of raising it, and may leave half a file.
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            path = initialize_and_download(folder, state, YEAR, "1-Year", "person", download=True)
        _, failed, cause = printed.getvalue().partition("Exception:")
        if failed:
            raise InputError(
                f"Could not download {state} from census.gov: {cause.strip()}\n"
                "Run again to retry, or give a local copy with --data."
            )
        return prepare(Path(path))
