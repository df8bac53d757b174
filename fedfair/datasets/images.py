"""Any image set, given as a folder of images and a table with a row for each."""

import os
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path

import msgspec
import numpy as np
import pandas as pd
from pydantic import PositiveInt

from fedfair.base.settings import Settings
from fedfair.config.data import Data
from fedfair.config.loading import validated
from fedfair.data import table
from fedfair.data.columns.encoding import require_columns
from fedfair.data.columns.groups import sensitive_columns
from fedfair.data.federation import Federation, role_columns
from fedfair.data.flaws.unnamed_roles import with_roles_settled
from fedfair.data.images import cache_files
from fedfair.data.reading.files import read_table
from fedfair.data.schema import Column, Images, Schema
from fedfair.errors import InputError
from fedfair.models.frozen import Frozen

SUFFIXES = {".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp"}
INDEX = "image"


class Decoding(Settings):
    """How images are prepared.

    Attributes:
        size: The side, in pixels, of the square to which each is scaled and cropped.
        backbone: A pretrained network whose features of each image replace its pixels.
    """

    size: PositiveInt = 64
    backbone: str | None = None


class ImageOptions(Decoding):
    """The `data.options` of this source, with the images' folder and the column of their names."""

    folder: Path | None = None  # by default, the table's
    column: str = "file"


def options_of(data: Data) -> ImageOptions:
    """Validate `data.options` as this source's options."""
    return validated(ImageOptions, data.options, "data.options")


def load(frame: pd.DataFrame | None, data: Data) -> Federation:
    """Load a table that has a row for each image, and decode the images that it names."""
    options = options_of(data)
    folder, origin = options.folder or Path(), "the DataFrame"
    if frame is None:
        if data.path is None or data.path.is_dir():
            raise InputError("Give the table that lists the images with --data.")
        frame, origin = read_table(data.path, data), str(data.path)
        folder = data.path.parent / folder
    require_columns(frame, [options.column], origin)
    with_roles_settled(frame, data, origin, [], [options.column])
    return from_files(frame, locate(frame[options.column], folder), options, data, origin)


def files_under(folder: Path) -> list[Path]:
    """List the files under a folder at any depth, sorted, and without hidden ones.

    Links are followed, but not round a loop.
    """
    found = []
    for parent, folders, names in os.walk(folder, followlinks=True):
        here = Path(parent)
        above = {(folder / each).resolve() for each in here.relative_to(folder).parents}
        if here.resolve() in above:
            folders.clear()
        else:
            found += [here / name for name in names if not name.startswith(".")]
    return sorted(found)


def image_files(folder: Path) -> list[Path]:
    """List the files under a folder whose suffix is an image's."""
    return [path for path in files_under(folder) if path.suffix.lower() in SUFFIXES]


def locate(names: Iterable[str], folder: Path) -> list[Path | None]:
    """Find each named image under the folder, with None for one that is absent.

    A name is a path under the folder, or a file's name with or without its suffix.
    """
    by_name: dict[str, list[Path]] = {}
    for path in image_files(folder):
        for key in {path.relative_to(folder).as_posix(), path.name, path.stem}:
            by_name.setdefault(key, []).append(path)
    paths = []
    for name in names:
        found = by_name.get(str(name).strip().replace("\\", "/").removeprefix("./"), [])
        if len(found) > 1 and len({path.resolve() for path in found}) > 1:
            raise InputError(f"'{name}' could be {found[0]} or {found[1]}. Give its path.")
        paths.append(found[0] if found else None)
    if not any(paths):
        raise InputError(f"None of the {len(paths)} listed images is under {folder}.")
    return paths


def from_files(
    frame: pd.DataFrame, paths: list[Path | None], decoding: Decoding, data: Data, origin: str
) -> Federation:
    """Make a federation of a table and its images, whose `paths` are in the order of its rows."""
    return with_files(frame, paths, decoding, partial(indexed, data=data, origin=origin))


def with_files(
    frame: pd.DataFrame,
    paths: list[Path | None],
    decoding: Decoding,
    numbered: Callable[[pd.DataFrame], Federation],
) -> Federation:
    """Do as `from_files`, with the function `numbered` in place of `indexed`.

    Rows whose image is absent are left out, and counted. Only images in use are decoded.
    """
    present = [path for path in paths if path]
    federation = numbered(frame[[path is not None for path in paths]])
    used = np.unique(np.concatenate([rows.values for rows in federation.parties.values()]))
    for rows in federation.parties.values():
        rows.values = np.searchsorted(used, rows.values).astype(float)
    backbone = Frozen(decoding.backbone) if decoding.backbone else None
    images = cache_files([present[int(at)] for at in used], decoding.size, backbone)
    absent = len(paths) - len(present)
    notes = [f"{absent:,} of the {len(paths):,} listed images are absent, and were left out."]
    federation = replace(federation, image_files=present)
    return with_images(federation, images).after(notes if absent else [])


def indexed(frame: pd.DataFrame, data: Data, origin: str) -> Federation:
    """A federation whose one input is each row's position in the frame."""
    if data.scaling == "per-party":
        raise InputError("data.scaling is for tables. A network scales its own images.")
    whole, frame = frame, frame.reset_index(drop=True)
    sensitive = sensitive_columns(data, frame)
    roles = list(dict.fromkeys([*role_columns(data, origin), *sensitive]))
    require_columns(frame, roles, origin)
    # The table reader knows how people write labels and groups, so a stand-in goes through it.
    numbered = frame[roles].assign(**{INDEX: np.arange(len(frame))})
    found = table.from_frame(numbered, reading_numbers(data, sensitive), origin)
    assert found.table
    return replace(found, table=found.table._replace(frame=whole))


def reading_numbers(data: Data, sensitive: list[str]) -> Data:
    """Return the settings for reading a table whose one input is each image's index."""
    columns = data.columns and data.columns | {INDEX: "number"}
    settings = {"drop": sensitive, "numeric": [INDEX], "keep_extreme": [INDEX], "columns": columns}
    return data.model_copy(update=settings)


def unseen(data: Data) -> Images:
    """Describe images from the settings alone, for a coordinator, which has none of them."""
    options = options_of(data)
    blank = np.zeros((1, 3, options.size, options.size), np.uint8)
    shape = (Frozen(options.backbone).features(blank) if options.backbone else blank).shape[1:]
    return Images("", shape, options.backbone, options.size)


def as_images(schema: Schema, images: Images) -> Schema:
    """Return the schema with those images as its only input."""
    columns = (Column(INDEX, binary=True),)  # as a flag, it is never scaled
    return msgspec.structs.replace(schema, columns=columns, images=images)


def with_images(federation: Federation, images: Images) -> Federation:
    """Return an `indexed` federation with the cached images that its indices refer to."""
    schema = as_images(federation.schema, images)
    notes = [note for note in federation.notes if not note.startswith("Read as numbers")]
    return replace(federation, schema=schema, notes=notes)
