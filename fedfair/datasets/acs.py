"""The American Community Survey, one party per US state."""

import re
import shutil
import tempfile
import zipfile
from http.client import HTTPException
from pathlib import Path
from typing import Literal
from urllib.request import urlopen

import pandas as pd
from folktables.load_acs import _STATE_CODES as STATE_CODES
from pydantic import Field
from rich.console import Console
from rich.progress import track

from fedfair.base.files import atomic, cache_folder, writing
from fedfair.base.settings import Settings
from fedfair.base.text import suggest
from fedfair.config.data import Data
from fedfair.config.loading import validated
from fedfair.data.columns.encoding import require_columns
from fedfair.data.federation import Federation, assemble
from fedfair.data.reading.files import read_table
from fedfair.data.reading.packing import DAMAGED
from fedfair.data.schema import Column
from fedfair.datasets.acs_tasks import CAPTIONS, TASKS, CensusTask, in_2018_terms
from fedfair.errors import InputError

URL = "https://www2.census.gov/programs-surveys/acs"
TIMEOUT_SECONDS = 60  # of silence
RAW_FILE = re.compile(r"(psam_p|ss\d\dp)\w+\.csv")


class AcsOptions(Settings):
    """The `data.options` of this source: which task to predict, and which year to download."""

    task: Literal["income", "employment", "coverage"] = "income"
    year: int = Field(2018, ge=2014)


def load(frame: pd.DataFrame | None, data: Data) -> Federation:
    """Load a prepared table or the survey's raw (PUMS) files, or else download those."""
    options = validated(AcsOptions, data.options, "data.options")
    notes: list[str] = []
    task, origin = TASKS[options.task], str(data.path)
    if frame is not None:
        origin = "the DataFrame"
    elif data.path is None:
        frame, origin = download(data.parties or sorted(STATE_CODES), options), "the ACS download"
    elif data.path.is_dir():
        frame = read_raw_folder(data.path, task)
    elif RAW_FILE.fullmatch(data.path.name):
        frame = prepare(data.path, task)
    else:
        frame = read_table(data.path, data, notes)
    if "year" in options.model_fields_set and origin != "the ACS download":
        notes.append(f"data.options.year chooses a download only; {origin} is read as it is.")
    try:
        frame = in_2018_terms(frame)
    except ValueError as error:
        raise InputError(f"{origin}, column 'RELSHIPP': {error}") from error
    columns = task.columns()
    if "MAR" not in frame.columns and "MARRIED" in frame.columns:
        columns = [Column("MARRIED", ("0", "1")) if c.name == "MAR" else c for c in columns]
        notes.append("The table has no marital status (MAR), so MARRIED stands in for it.")
    return assemble(frame, columns, data, origin, CAPTIONS, as_published=True).after(notes)


def prepare(path: Path, task: CensusTask) -> pd.DataFrame:
    """Read one raw person file into a table of the state, the task's inputs and the label.

    A blank code becomes 0.
    """
    target = task.problem.target
    needed = [*task.features, target, "PWGTP", "ST"]
    read = {*needed, "STATE", "RELSHIPP"}
    try:
        raw = pd.read_csv(path, usecols=read.__contains__, skipinitialspace=True, dtype=float)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read {path} as a PUMS person file: {error}") from error
    raw = in_2018_terms(raw)
    require_columns(raw, needed, str(path))
    if raw.empty or raw[["ST", "AGEP", "SEX", "RAC1P"]].isna().any(axis=None):
        raise InputError(f"{path} is empty or cut short. Fetch it again.")
    kept = task.keep(raw)
    states = kept["ST"].map({int(code): state for state, code in STATE_CODES.items()})
    table = kept[task.features].assign(label=task.problem.target_transform(kept[target]))
    # folktables serves the 50 states and Puerto Rico, but a national file also has DC.
    return table.fillna(0).astype("int32").assign(ST=states).dropna(subset="ST")


def read_raw_folder(folder: Path, task: CensusTask = TASKS["income"]) -> pd.DataFrame:
    """Prepare and join every raw person file under a folder. Two may not hold the same state."""
    paths = sorted(path for path in folder.rglob("*.csv") if RAW_FILE.fullmatch(path.name))
    if not paths:
        raise InputError(f"{folder} holds no PUMS person file, such as psam_p06.csv.")
    tables = [prepare(path, task) for path in paths]
    holders: dict[str, Path] = {}
    for path, table in zip(paths, tables, strict=True):
        for state in table["ST"].unique():
            if holders.setdefault(state, path) != path:
                raise InputError(
                    f"Both {holders[state]} and {path} hold {state}. Give the folder of one survey."
                )
    return pd.concat(tables, ignore_index=True)


def download(states: list[str], options: AcsOptions) -> pd.DataFrame:
    """Fetch the states that are not cached yet, keeping only each one's prepared table."""
    for state in states:
        if state not in STATE_CODES:
            raise InputError(f"data.parties: '{state}' is no state. {suggest(state, STATE_CODES)}")
    cache = cache_folder() / f"acs-{options.task}-{options.year}"
    if missing := [state for state in states if not (cache / f"{state}.parquet").exists()]:
        for state in track(missing, "Downloading from census.gov", console=Console(stderr=True)):
            with atomic(cache / f"{state}.parquet") as partial:
                _fetch(state, options).to_parquet(partial, index=False)
    tables = [read_table(cache / f"{state}.parquet") for state in states]
    return pd.concat(tables, ignore_index=True)


def _fetch(state: str, options: AcsOptions) -> pd.DataFrame:
    # The Bureau published 2020's survey as experimental only.
    release = "experimental/2020/data/pums" if options.year == 2020 else f"data/pums/{options.year}"
    url = f"{URL}/{release}/1-Year/csv_p{state.lower()}.zip"
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile() as packed:
        try:
            with writing(Path(folder)):
                with urlopen(url, timeout=TIMEOUT_SECONDS) as response:
                    shutil.copyfileobj(response, packed)
                with zipfile.ZipFile(packed) as archive:
                    if not (names := list(filter(RAW_FILE.fullmatch, archive.namelist()))):
                        raise zipfile.BadZipFile
                    path = Path(archive.extract(names[0], folder))
        except (OSError, HTTPException, *DAMAGED) as error:
            cause = "what came is not a whole archive" if isinstance(error, DAMAGED) else error
            raise InputError(
                f"Could not download {state} for {options.year} from {url}: {cause}. "
                "Run again to retry, check that the Bureau has a 1-Year survey for "
                "data.options.year, or give a local copy with --data."
            ) from error
        return prepare(path, TASKS[options.task])
