"""Any image set, given as a folder of images and a table with a row for each."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np
import pandas as pd
from pydantic import PositiveInt

from fedfair.data import table
from fedfair.data.encoding import require_columns
from fedfair.data.federation import Federation, role_columns
from fedfair.data.files import read_table
from fedfair.data.groups import sensitive_columns
from fedfair.data.image_cache import cache_files
from fedfair.data.schema import Column, Images
from fedfair.data.settings import Data
from fedfair.errors import InputError
from fedfair.experiments import validated
from fedfair.settings import Settings

SUFFIXES = {".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp"}
INDEX = "image"


class Decoding(Settings):
    size: PositiveInt = 64
    backbone: str | None = None


class Options(Decoding):
    folder: Path | None = None  # by default, the table's
    column: str = "file"


def load(frame: pd.DataFrame | None, data: Data) -> Federation:
    options = validated(Options, data.options, "data.options")
    folder, origin = options.folder or Path(), "the DataFrame"
    if frame is None:
        if data.path is None or data.path.is_dir():
            raise InputError("Give the table that lists the images with --data.")
        frame, origin = read_table(data.path, data), str(data.path)
        folder = data.path.parent / folder
    require_columns(frame, [options.column], origin)
    return from_files(frame, locate(frame[options.column], folder), options, data, origin)


def image_files(folder: Path) -> list[Path]:
    found = (path for path in folder.rglob("*") if path.suffix.lower() in SUFFIXES)
    return sorted(path for path in found if not path.name.startswith("."))


def locate(names: Iterable[str], folder: Path) -> list[Path | None]:
    """Each name is a path under the folder, or a file's name there, with or without its suffix."""
    by_name: dict[str, list[Path]] = {}
    for path in image_files(folder):
        for key in {path.relative_to(folder).as_posix(), path.name, path.stem}:
            by_name.setdefault(key, []).append(path)
    paths = []
    for name in names:
        found = by_name.get(str(name).strip().replace("\\", "/").removeprefix("./"), [])
        if len(found) > 1:
            raise InputError(f"'{name}' could be {found[0]} or {found[1]}. Give its path.")
        paths.append(found[0] if found else None)
    if not any(paths):
        raise InputError(f"None of the {len(paths)} listed images is under {folder}.")
    return paths


def from_files(
    frame: pd.DataFrame, paths: list[Path | None], decoding: Decoding, data: Data, origin: str
) -> Federation:
    """Rows whose image is absent are left out, and counted. Only images in use are decoded."""
    present = [path for path in paths if path]
    federation = indexed(frame[[path is not None for path in paths]], data, origin)
    used = np.unique(np.concatenate([rows.values for rows in federation.parties.values()]))
    for rows in federation.parties.values():
        rows.values = np.searchsorted(used, rows.values).astype(float)
    images = cache_files([present[int(at)] for at in used], decoding.size, decoding.backbone)
    absent = len(paths) - len(present)
    notes = [f"{absent:,} of the {len(paths):,} listed images are absent, and were left out."]
    return with_images(federation, images).after(notes if absent else [])


def indexed(frame: pd.DataFrame, data: Data, origin: str) -> Federation:
    """A federation whose one input is each row's position in the frame."""
    if data.scaling != "pooled":
        raise InputError("data.scaling is for tables. A network scales its own images.")
    frame = frame.reset_index(drop=True)
    sensitive = sensitive_columns(data, frame)
    roles = list(dict.fromkeys([*role_columns(frame, data, origin), *sensitive]))
    require_columns(frame, roles, origin)
    # The table reader knows how people write labels and groups, so a stand-in goes through it.
    numbered = frame[roles].assign(**{INDEX: np.arange(len(frame))})
    settings = {"drop": sensitive, "numeric": [INDEX]}
    return table.from_frame(numbered, data.model_copy(update=settings), origin)


def with_images(federation: Federation, images: Images) -> Federation:
    columns = (Column(INDEX, binary=True),)  # as a flag, it is never scaled
    schema = msgspec.structs.replace(federation.schema, columns=columns, images=images)
    notes = [note for note in federation.notes if not note.startswith("Read as numbers")]
    return replace(federation, schema=schema, notes=notes)
