"""Checkpoints and a site's record of its answers hold each statistic's name, so none may change."""

from importlib import import_module

from support import ROOT

from fedfair.base.registry import find, registered
from fedfair.protocol.statistics import KINDS


def test_every_name_that_was_ever_stored_still_opens():
    import_module("fedfair_strategies.server.loop")
    import_module("fedfair_clients.audited")
    for kind in ("strategy", "analysis"):
        for name in registered(kind):
            find(kind, name)
    stored = (ROOT / "tests/stored/statistics.txt").read_text().split()
    assert [name for name in stored if name not in KINDS] == []
