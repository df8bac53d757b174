"""Starting and ending child processes."""

import psutil

from fedfair.base.processes import child, head_start


def test_a_child_with_a_head_start_is_the_one_given_and_none_outlives_the_block():
    before = set(psutil.Process().children())
    with head_start("json.tool", 2):
        early = set(psutil.Process().children()) - before
        with child("json.tool", talks=True) as process:
            assert process.communicate(b"[1]")[0].split() == [b"[", b"1", b"]"]
        with child("json.tool", environment={"OTHER": "1"}, talks=True) as other:
            other.communicate(b"1")
    assert len(early) == 2 and {process.pid, other.pid} & {each.pid for each in early} == {
        process.pid
    }
    assert set(psutil.Process().children()) == before
