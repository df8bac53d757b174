"""SQLite, for records that must be on disk, whole, before anything is sent."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

WAIT_SECONDS = 600  # for another process's transaction


@contextmanager
def transaction(path: Path, table: str) -> Iterator[sqlite3.Connection]:
    """Open the database for one write transaction, which commits if the block succeeds.

    `table` is a table's name and columns, as CREATE TABLE takes them. It is made if it is missing.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    with closing(sqlite3.connect(path, WAIT_SECONDS)) as database, database:
        database.execute("BEGIN IMMEDIATE")
        database.execute(f"CREATE TABLE IF NOT EXISTS {table}")
        yield database
