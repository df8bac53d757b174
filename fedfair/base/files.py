"""Writing a file whole or not at all, and the cache of downloads and decoded images."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from platformdirs import user_cache_path

from fedfair.errors import DiskFullError

NO_ROOM = errno.ENOSPC, errno.EDQUOT, errno.EFBIG


def cache_folder() -> Path:
    """The folder for downloads and decoded images: `FEDFAIR_CACHE`, or else the user's cache."""
    return Path(os.environ.get("FEDFAIR_CACHE") or user_cache_path("fedfair")).absolute()


@contextmanager
def writing(path: Path | None = None) -> Iterator[None]:
    """Turn a full disk, within the block, into a `DiskFullError` that names the file."""
    try:
        yield
    except OSError as error:
        if error.errno not in NO_ROOM:
            raise
        target = path or error.filename or "a file"
        raise DiskFullError(f"Cannot write {target}: {error.strerror}") from error


@contextmanager
def partial_file(path: Path) -> Iterator[Path]:
    """A temporary path beside `path`, which is gone after the block."""
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        with writing(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            yield partial
    finally:
        partial.unlink(missing_ok=True)


def commit(partial: Path, path: Path) -> None:
    """Flush the `partial` file to disk, and then rename it to `path` in one step."""
    with partial.open("r+b") as written:
        os.fsync(written.fileno())
    partial.replace(path)


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a temporary path that replaces `path`, whole, once the block has written it."""
    with partial_file(path) as partial:
        yield partial
        commit(partial, path)
