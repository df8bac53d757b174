"""Files are written whole or not at all."""

from pathlib import Path

import pytest

from fedfair.base.files import atomic


def test_a_failed_write_leaves_the_old_file():
    path = Path("kept")
    path.write_text("old")
    with pytest.raises(OSError, match="full"), atomic(path) as partial:
        partial.write_text("half")
        raise OSError("disk full")
    assert {each: each.read_bytes() for each in Path().rglob("*")} == {path: b"old"}
