"""USPS (Hull 1994) as the labelled source, and MNIST (LeCun et al. 1998) as the targets."""

import gzip
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from fedfair.base.arrays import Array
from fedfair.config.data import Data
from fedfair.config.loading import validated
from fedfair.data.federation import Federation
from fedfair.data.images import cache_arrays
from fedfair.datasets import images, users
from fedfair.errors import InputError

SIDE = 16
FETCH = (
    "Give a folder with --data that holds MNIST's t10k-images-idx3-ubyte.gz and "
    "t10k-labels-idx1-ubyte.gz (https://ossci-datasets.s3.amazonaws.com/mnist/), and USPS's "
    "usps.bz2 and usps.t.bz2 "
    "(https://www.csie.ntu.edu.tw/~cjlin/libsvmtools/datasets/multiclass.html#usps), or a "
    "usps.npz with the arrays x_train, y_train, x_test and y_test (16x16, uint8)."
)


def load(frame: pd.DataFrame | None, data: Data) -> Federation:
    """Read both sets from the folder `data.path`, as 16x16 images.

    One party holds USPS. Several hold MNIST, and their labels are used only for testing.
    """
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
    pixels, labels = (_arrays if (folder / "usps.npz").exists() else _libsvm)(folder)
    if labels.min() == 1 and labels.max() == 10:  # LIBSVM's copy calls the digit 0 class 1
        labels = labels - 1
    if not np.isin(labels, range(10)).all():
        raise ValueError("USPS's labels are neither 0 to 9 nor 1 to 10")
    return pixels.reshape(len(labels), SIDE, SIDE), labels


def _arrays(folder: Path) -> tuple[Array, Array]:
    with np.load(folder / "usps.npz") as file:
        pixels, labels = (np.concatenate([file[f"{a}_train"], file[f"{a}_test"]]) for a in "xy")
    if pixels.dtype != np.uint8:
        raise ValueError(f"usps.npz holds {pixels.dtype}")
    return pixels, labels


def _libsvm(folder: Path) -> tuple[Array, Array]:
    """Its pixels run from -1 to 1."""
    from sklearn.datasets import load_svmlight_file

    paths = [folder / "usps.bz2", *folder.glob("usps.t.bz2")]
    parts = [load_svmlight_file(path, n_features=SIDE**2, zero_based=False) for path in paths]
    shades = np.concatenate([features.toarray() for features, _ in parts])
    labels = np.concatenate([labels for _, labels in parts]).astype(np.int64)
    return ((shades + 1) * 127.5).round().clip(0, 255).astype(np.uint8), labels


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
