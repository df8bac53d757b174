"""A run's fingerprints of its rows, which open only with a key that stays where the rows were.

With both, anyone who has a person's row can tell whether the run had it. So the run folder, which
is shared, never holds the key: it is with the user's own files, or in a real site's folder.
"""

import os
import secrets
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple, Self

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from filelock import FileLock
from msgspec import Struct
from platformdirs import user_data_path

from fedfair.base import codec
from fedfair.config.data import Data
from fedfair.data.federation import Federation
from fedfair.data.fingerprints import Fingerprints, fingerprints_of
from fedfair.data.keys import identifying_column
from fedfair.errors import InputError
from fedfair.runs.folder import RunFolder

KEY_FILE, KEY_VARIABLE = "fingerprints.key", "FEDFAIR_KEYS"
KEY_BYTES, NONCE_BYTES = 32, 12


class TrainingRows(Struct):
    """What the sealed file holds: the fingerprints of each party's rows."""

    key_column: str | None  # the heading under which the table had each person's key
    parties: dict[str, Fingerprints]


class Key(NamedTuple):
    """One secret for the fingerprints themselves, and one that seals their file."""

    hashing: bytes
    sealing: bytes

    @classmethod
    def read(cls, path: Path) -> Self:
        """Read the key from its file."""
        try:
            return cls(*codec.read(path, tuple[bytes, bytes]))
        except InputError as error:
            raise InputError(f"Cannot read the key {path}. Restore it, or delete it.") from error

    @classmethod
    def read_or_make(cls, path: Path) -> Self:
        """Read the key. If there is none, first make it, in a file for this user alone."""
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(path.with_suffix(".lock")):
            if not path.exists():
                codec.save(path, [secrets.token_bytes(KEY_BYTES) for _ in cls._fields], mode=0o600)
        return cls.read(path)


def key_path(folder: RunFolder, at_site: bool) -> Path:
    """Where the key is: in a real site's own folder, or else with the user's own files."""
    if at_site:
        return folder.site / KEY_FILE
    return Path(os.environ.get(KEY_VARIABLE) or user_data_path("fedfair")).absolute() / KEY_FILE


def save_fingerprints(
    folder: RunFolder,
    found: Federation,
    data: Data,
    at_site: bool,
    earlier: Mapping[str, Fingerprints] = {},
) -> None:
    """Seal the fingerprints of all the run's rows into its folder, if they came from a table.

    `earlier` has, by party, any further rows that the models which it starts from learned from.
    """
    if not found.table or (found.schema.images and not found.image_files):
        return
    key = Key.read_or_make(key_path(folder, at_site))
    key_column = identifying_column(found.table.frame, found.schema, data)
    parties = fingerprints_of(found, key.hashing, data, key_column)
    for name, rows in earlier.items():
        parties[name] = parties[name].followed_by(rows) if name in parties else rows
    nonce, contents = (
        secrets.token_bytes(NONCE_BYTES),
        codec.encode(TrainingRows(key_column, parties)),
    )
    codec.save(folder.fingerprints, (nonce, AESGCM(key.sealing).encrypt(nonce, contents, None)))


def open_fingerprints(folder: RunFolder, at_site: bool) -> tuple[TrainingRows, Key] | None:
    """The run's fingerprints and their key, or None if the key that sealed them is not here."""
    nonce, sealed = codec.read(folder.fingerprints, tuple[bytes, bytes])
    if not (path := key_path(folder, at_site)).exists():
        return None
    key = Key.read(path)
    try:
        return codec.decode(AESGCM(key.sealing).decrypt(nonce, sealed, None), TrainingRows), key
    except InvalidTag:
        return None
