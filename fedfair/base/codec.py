"""Encodes typed structs and their arrays as MessagePack, for messages and checkpoints."""

import hashlib
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from fedfair.base.arrays import Array
from fedfair.base.files import atomic
from fedfair.errors import DamagedFileError

MARK = b"fedfair2"  # a stored file is this, the SHA-256 of the rest, and the rest
_ARRAY = 1
_HEADER = struct.Struct("<3sB")  # dtype, such as "<f4", and the number of axes


def _pack_array(value: object) -> msgspec.msgpack.Ext | float:
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        return msgspec.msgpack.Ext(_ARRAY, _header(value.dtype, value.shape) + value.tobytes())
    if isinstance(value, np.number | np.bool_):
        return value.item()
    raise TypeError(f"only numeric arrays can be sent or stored, not {value!r}")


@lru_cache(maxsize=256)
def _header(dtype: np.dtype[Any], shape: tuple[int, ...]) -> bytes:
    return _HEADER.pack(dtype.str.encode(), len(shape)) + struct.pack(f"<{len(shape)}q", *shape)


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


def save(path: Path, value: object, mode: int = 0o666) -> None:
    """Write a value to a file, whole and with a checksum.

    The file has no more than the permissions of `mode` from the moment that it is made.
    """
    data = encode(value)
    with atomic(path) as partial:
        partial.touch(mode)
        partial.write_bytes(MARK + hashlib.sha256(data).digest() + data)


def read(path: Path, kind: Any) -> Any:
    """Read a file that `save` wrote, as the given type, and check its checksum."""
    with reading(path):
        stored, start = path.read_bytes(), len(MARK) + hashlib.sha256().digest_size
        if stored[:start] != MARK + hashlib.sha256(stored[start:]).digest():
            raise ValueError("its checksum is wrong")
        return decode(stored[start:], kind)


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn any failure to read this file, within the block, into a `DamagedFileError`."""
    try:
        yield
    except (OSError, ValueError, KeyError, TypeError, struct.error) as error:
        raise DamagedFileError(
            f"{path} is missing or damaged ({error}). Restore it, or start again with a new --out."
        ) from error
