"""Stopping the coordinator stops all that it started."""

from deployed import SUPERLINK
from machines import descendant
from support import wait_until


def test_stopping_leaves_no_process(world):
    link = descendant(world.serve, SUPERLINK)
    started = [link, *link.children(recursive=True)]
    world.serve.kill()
    world.serve.wait()
    wait_until(lambda: not any(each.is_running() and each.status() != "zombie" for each in started))
