"""Typed structs with arrays in them, to and from MessagePack, for messages and checkpoints."""

import os
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from fedfair.arrays import Array
from fedfair.errors import InputError

_ARRAY = 1
_HEADER = struct.Struct("<3sB")  # dtype, such as "<f4", and the number of axes


def _pack_array(value: object) -> msgspec.msgpack.Ext:
    if not isinstance(value, np.ndarray) or value.dtype.kind not in "biuf":
        raise TypeError(f"only numeric arrays can be sent or stored, not {value!r}")
    header = _HEADER.pack(value.dtype.str.encode(), value.ndim)
    shape = struct.pack(f"<{value.ndim}q", *value.shape)
    return msgspec.msgpack.Ext(_ARRAY, header + shape + value.tobytes())


def _unpack_array(code: int, data: memoryview) -> Array:
    dtype, axes = _HEADER.unpack_from(data)
    shape = struct.unpack_from(f"<{axes}q", data, _HEADER.size)
    # The copy is aligned and writable, which the compiled kernel needs.
    return np.frombuffer(data, dtype.decode(), offset=_HEADER.size + 8 * axes).reshape(shape).copy()


@cache
def _decoder(kind: Any) -> msgspec.msgpack.Decoder[Any]:
    return msgspec.msgpack.Decoder(kind, ext_hook=_unpack_array)


encode = msgspec.msgpack.Encoder(enc_hook=_pack_array).encode


def decode(data: bytes, kind: Any) -> Any:
    """Read bytes as the given type, refusing anything that does not fit it."""
    return _decoder(kind).decode(data)


@contextmanager
def partial_file(path: Path) -> Iterator[Path]:
    """A temporary path beside `path`, which is gone after the block."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        yield partial
    finally:
        partial.unlink(missing_ok=True)


def commit(partial: Path, path: Path) -> None:
    with partial.open("r+b") as written:
        os.fsync(written.fileno())
    partial.replace(path)


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a temporary path that replaces `path`, whole, once the block has written it."""
    with partial_file(path) as partial:
        yield partial
        commit(partial, path)


def save(path: Path, value: object) -> None:
    with atomic(path) as partial:
        partial.write_bytes(encode(value))


def read(path: Path, kind: Any) -> Any:
    try:
        return decode(path.read_bytes(), kind)
    except (OSError, ValueError, struct.error) as error:
        raise InputError(
            f"{path} is missing or damaged ({error}). Restore it, or start again with a new --out."
        ) from error
