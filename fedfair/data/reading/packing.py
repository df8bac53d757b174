"""Opens files that may be compressed, and measures them before any is loaded into memory."""

import bz2
import gzip
import lzma
import zipfile
import zlib
from collections.abc import Callable
from functools import partial
from io import BytesIO
from pathlib import Path, PurePosixPath
from typing import IO, Any

import pyarrow as pa

from fedfair.base.limits import MAX_FILE_BYTES
from fedfair.base.text import listed
from fedfair.errors import InputError

DAMAGED = EOFError, NotImplementedError, lzma.LZMAError, zipfile.BadZipFile, zlib.error
PIECE = 2**22
# For a file whose name does not say what it is.
SIGNATURES = {
    b"\x1f\x8b": ".gz",
    b"BZh9": ".bz2",
    b"\xfd7zXZ": ".xz",
    b"\x28\xb5\x2f\xfd": ".zst",
    b"PAR1": ".parquet",
    b"<stata_dta>": ".dta",
    b"$FL2": ".sav",
}


def _member(path: Path) -> str:
    with zipfile.ZipFile(path) as archive:
        found = [each for each in archive.infolist() if not each.is_dir()]
    asides = "__macosx", ".", "readme", "licen"
    names = [each.filename for each in found if not each.filename.lower().startswith(asides)]
    if len(names) != 1:
        raise InputError(f"{path} holds {listed(names) or 'no file'}. Unpack it, and name one.")
    if any(each.flag_bits & 1 for each in found):
        raise InputError(f"{path} has a password. Unpack it first.")
    return names[0]


def _unzipped(path: Path) -> IO[bytes]:
    with zipfile.ZipFile(path) as archive:
        return archive.open(_member(path))


PACKINGS: dict[str, Callable[[Path], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": partial(pa.input_stream, compression="zstd"),
    ".zip": _unzipped,
}


def bare(path: Path) -> Path:
    """Remove a suffix of compression from a path: North.csv.gz becomes North.csv."""
    return path.with_suffix("") if path.suffix.lower() in PACKINGS else path


class TableFile:
    """A file, compressed or not. Its `kind` is the suffix of what it holds."""

    def __init__(self, path: Path) -> None:
        with path.open("rb") as file:
            start = file.read(16)
        signed = (kind for signature, kind in SIGNATURES.items() if start.startswith(signature))
        outer = next(signed, path.suffix.lower())
        self.path, self._unpack = path, PACKINGS.get(outer)
        inner = PurePosixPath(_member(path)) if outer == ".zip" else bare(path)
        self.kind = inner.suffix.lower() if self._unpack else outer

    def open(self) -> IO[bytes]:
        """Open the file as a stream of its uncompressed bytes."""
        return self._unpack(self.path) if self._unpack else self.path.open("rb")

    def lines(self) -> int:
        """Count the lines piece by piece, and refuse the file once it passes the limit on bytes."""
        size = feeds = returns = 0
        with self.open() as file:
            while piece := file.read(PIECE):
                size += len(piece)
                require_size(size, self.path)
                feeds += piece.count(b"\n")
                returns += 0 if feeds else piece.count(b"\r")
        return feeds or returns

    def content(self) -> bytes:
        """Return all of the file's uncompressed bytes."""
        with self.open() as file:
            return file.read()

    def seekable(self) -> Any:
        """Return what a binary format's reader needs: the path, or a buffer of the content."""
        return BytesIO(self.content()) if self._unpack else self.path


def require_size(size: int, path: Path) -> None:
    """Raise an `InputError` if `size`, in bytes, is more than a table may hold."""
    if size > MAX_FILE_BYTES:
        raise InputError(
            f"{path} holds more than the limit of {MAX_FILE_BYTES:,} bytes. Audit a sample."
        )
