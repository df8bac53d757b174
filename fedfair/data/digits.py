"""USPS (Hull 1994) as the labelled source, and MNIST (LeCun et al. 1998) as the targets."""

import gzip
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from fedfair.arrays import Array
from fedfair.data import images, users
from fedfair.data.federation import Federation
from fedfair.data.image_cache import cache_arrays
from fedfair.data.settings import Data
from fedfair.errors import InputError
from fedfair.experiments import validated

SIDE = 16
FETCH = (
    "Give a folder with --data that holds MNIST's t10k-images-idx3-ubyte.gz and "
    "t10k-labels-idx1-ubyte.gz (https://ossci-datasets.s3.amazonaws.com/mnist/), and USPS as "
    "usps.npz, with the arrays x_train, y_train, x_test and y_test (16x16, uint8; "
    "https://www.csie.ntu.edu.tw/~cjlin/libsvmtools/datasets/multiclass.html#usps)."
)


def load(frame: pd.DataFrame | None, data: Data) -> Federation:
    options = validated(users.Targets, data.options, "data.options")
    if frame is not None or data.path is None:
        raise InputError(FETCH)
    try:
        pixels, labels = zip(_usps(data.path), _mnist(data.path), strict=True)
    except (OSError, EOFError, KeyError, ValueError, zipfile.BadZipFile) as error:
        raise InputError(f"Cannot read the digits in {data.path} ({error}). {FETCH}") from error
    domains = np.repeat(["USPS", "MNIST"], [len(each) for each in labels])
    table = pd.DataFrame({"digit": np.concatenate(labels), "domain": domains})
    table, data = users.adapt(table, domains == "MNIST", data, options)
    cached = cache_arrays((each[:, None] for each in pixels), len(table), SIDE)
    return images.with_images(images.indexed(table, data, str(data.path)), cached)


def _usps(folder: Path) -> tuple[Array, Array]:
    with np.load(folder / "usps.npz") as file:
        pixels, labels = (np.concatenate([file[f"{a}_train"], file[f"{a}_test"]]) for a in "xy")
    if pixels.dtype != np.uint8:
        raise ValueError(f"usps.npz holds {pixels.dtype}")
    return pixels.reshape(len(labels), SIDE, SIDE), labels


def _mnist(folder: Path) -> tuple[Array, Array]:
    """Cut to the central 20x20, which a digit fills as it does in USPS, then scaled to match."""
    pixels, labels = (
        np.frombuffer(gzip.decompress((folder / name).read_bytes()), np.uint8, offset=header)
        for name, header in (("t10k-images-idx3-ubyte.gz", 16), ("t10k-labels-idx1-ubyte.gz", 8))
    )
    centres = pixels.reshape(len(labels), 28, 28)[:, 4:24, 4:24]
    scaled = (
        Image.fromarray(each).resize((SIDE, SIDE), Image.Resampling.BILINEAR) for each in centres
    )
    return np.stack([np.asarray(each) for each in scaled]), labels
