"""Images decoded once into one array on disk, so that memory does not grow with their number."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Protocol

import numpy as np
from PIL import Image, ImageOps
from rich.console import Console
from rich.progress import track

from fedfair.base import codec
from fedfair.base.arrays import Array
from fedfair.base.files import cache_folder, commit, partial_file
from fedfair.base.processes import usable_cores
from fedfair.data.schema import Images
from fedfair.errors import InputError

CHUNK = 64  # images in memory at once


class Backbone(Protocol):
    """A frozen network that turns an image into a vector of features."""

    name: str

    def features(self, pixels: Array) -> Array:
        """Turn bytes shaped (image, 3, height, width) into features shaped (image, feature)."""


def decode(path: str | Path, size: int) -> Array:
    """Read an image as RGB bytes shaped (3, size, size): upright, scaled and centre-cropped."""
    try:
        with Image.open(path) as image:
            image.draft("RGB", (size, size))
            upright = ImageOps.exif_transpose(image)
            if upright.mode[0] in "IF":  # deep grey, of which a scanner may use any part
                grey = np.array(upright, float)
                grey -= grey.min()
                upright = Image.fromarray((255 * grey / (grey.max() or 1)).round().astype(np.uint8))
            fitted = ImageOps.fit(upright.convert("RGB"), (size, size))
    except (OSError, ValueError, Image.DecompressionBombError) as error:
        raise InputError(f"Cannot read {path} as an image: {error}") from error
    return np.asarray(fitted).transpose(2, 0, 1)


def cache_files(paths: Sequence[Path], size: int, backbone: Backbone | None = None) -> Images:
    """Decode image files into the cache, unless they are there already and have not changed.

    With a `backbone`, its features of each image are kept in place of the pixels.
    """
    name = backbone.name if backbone else None
    stamps = [(str(path.absolute()), (s := path.stat()).st_size, s.st_mtime_ns) for path in paths]
    key = hashlib.sha256(codec.encode((stamps, size, name))).hexdigest()
    index = cache_folder() / "images" / f"{key}.index"
    if index.exists() and (known := codec.read(index, Images)).path.exists():
        return known
    starts, console = range(0, len(paths), CHUNK), Console(stderr=True)
    shown = track(starts, "Decoding images", console=console, transient=True)
    chunks = decoded((paths[start : start + CHUNK] for start in shown), size, backbone)
    images = cache_arrays(chunks, len(paths), size, name)
    codec.save(index, images)
    return images


def decoded(
    chunks: Iterable[Sequence[Path]], size: int, backbone: Backbone | None
) -> Iterator[Array]:
    """Yield one array for each chunk of files: their pixels, or the backbone's features of them."""
    with ThreadPoolExecutor(usable_cores()) as threads:
        for paths in chunks:
            pixels = np.stack(list(threads.map(lambda path: decode(path, size), paths)))
            yield backbone.features(pixels) if backbone else pixels


def cache_arrays(
    chunks: Iterable[Array], count: int, size: int, backbone: str | None = None
) -> Images:
    """Write chunks of images, `count` in all, to the cache as one array.

    The file is named after a hash of its content, which becomes part of the run's fingerprint.
    """
    digest, folder = hashlib.sha256(), cache_folder() / "images"
    folder.mkdir(parents=True, exist_ok=True, mode=0o700)
    with partial_file(folder / "new") as partial:
        with partial.open("wb") as file:
            for chunk in chunks:
                if not file.tell():
                    shape = count, *chunk.shape[1:]
                    header = {"descr": chunk.dtype.str, "fortran_order": False, "shape": shape}
                    np.lib.format.write_array_header_1_0(file, header)
                file.write(data := chunk.tobytes())
                digest.update(data)
        images = Images(digest.hexdigest(), shape[1:], backbone, size)
        commit(partial, images.path)
    return images
