"""Fixtures that many tests share, and the order in which the tests run."""

import gc
import os
import sys
from contextlib import chdir, contextmanager, nullcontext
from functools import lru_cache
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from hypothesis import settings
from support import people
from xdist.scheduler import LoadFileScheduling

from fedfair.base.processes import YOUNG_OBJECTS
from fedfair.base.registry import named_packages
from fedfair.cli import main as cli
from fedfair.engines.grid import LocalGrid
from fedfair.party import budget

# Importing fedfair turns off Flower's telemetry, before any test imports Flower.
from fedfair.protocol import messages as wire
from fedfair.report.charts import figures
from fedfair.workflow import publish
from fedfair_clients.site import run as site_run
from fedfair_strategies.server import sites as real_sites

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def real_data():
    folder = os.environ.get("FEDFAIR_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("FEDFAIR_DATA does not name the folder of real data")
    return Path(folder).resolve()


@pytest.fixture(scope="module", autouse=True)
def modules_fixtures_in_scratch_folder(tmp_path_factory):
    with chdir(tmp_path_factory.mktemp("module")):
        yield


@pytest.fixture(scope="module", autouse=True)
def collections_skip_the_libraries():
    """Flower's strategies collect in every round, and walking all imports takes 0.3 s."""
    gc.set_threshold(YOUNG_OBJECTS)
    gc.collect()
    gc.freeze()


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def no_earlier_test_has_named_a_package():
    """Once a test names a part of its own, every test's frames would count as a user's code."""
    named_packages.clear()


@pytest.fixture(scope="session", autouse=True)
def draw_figures():
    """Their files take most of a small audit's time, so only this fixture's users get them."""
    draw = figures._draw

    @contextmanager
    def drawing():
        with mock.patch.object(figures, "_draw", draw):
            yield

    with (
        mock.patch.object(figures, "_draw", lambda *_: None),
        mock.patch.object(publish, "warming_up", nullcontext),
    ):
        yield drawing


@pytest.fixture(scope="session", autouse=True)
def writes_do_not_wait_for_the_disk():
    with mock.patch.object(os, "fsync", lambda _: None):
        yield


@pytest.fixture(scope="session", autouse=True)
def sites_in_this_process_answer_at_once():
    with mock.patch.multiple(real_sites, POLL_SECONDS=0, LOOK_SECONDS=0.05):
        yield


@pytest.fixture(scope="session", autouse=True)
def sites_in_this_process_each_keep_their_rows():
    """From request to request, as each does in a process of its own."""
    with mock.patch.object(site_run, "_run", lru_cache(8)(site_run._run.__wrapped__)):
        yield


def opened(reply):
    return {
        section: {name: packed.open() for name, packed in statistics.items()}
        for section, statistics in reply.items()
    }


@pytest.fixture
def traffic(monkeypatch):
    """Each exchange of the audits that follow: (request body, {party: [reply, ...]}).

    A reply is {section: {name: statistic}}, with the statistics opened.
    """
    seen, send = [], LocalGrid.send_and_receive

    def listen(self, messages, timeout=None):
        messages = list(messages)
        replies = send(self, messages)
        answers = {
            party: [opened(reply) for reply in answer]
            for message in replies
            if message.has_content()
            for party, answer in wire.unpack_answers(message.content).items()
        }
        seen.append((wire.unpack_request(messages[0].content).body, answers))
        return replies

    monkeypatch.setattr(LocalGrid, "send_and_receive", listen)
    return seen


@pytest.fixture
def noise_draws(monkeypatch):
    """Seeds a budget's noise, and lists what each draw was for, with its deviation."""
    rng, release, slots, found = np.random.default_rng(0), budget.Budget.release, [], []

    def noting(self, slot, *rest):
        slots.append(slot[0])
        return release(self, slot, *rest)

    def noise(shape, deviation):
        found.append((slots[-1], deviation))
        return rng.normal(0, deviation, shape)

    monkeypatch.setattr(budget.Budget, "release", noting)
    monkeypatch.setattr(budget, "noise", noise)
    return found


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    os.environ["FEDFAIR_CACHE"] = str(tmp_path_factory.mktemp("cache"))
    os.environ["FEDFAIR_KEYS"] = str(tmp_path_factory.mktemp("keys"))


class OneWorkerForTheDeployment(LoadFileScheduling):
    """A file's tests share a worker. So do the deployment's files, which share a federation."""

    def _split_scope(self, nodeid):
        folder = "tests/system/deployment/"
        return folder if nodeid.startswith(folder) else super()._split_scope(nodeid)


def pytest_xdist_make_scheduler(config, log):
    return OneWorkerForTheDeployment(config, log)


@pytest.hookimpl(tryfirst=True)  # before `-m` selects
def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.is_relative_to(Path(__file__).parent / "system"):
            item.add_marker(pytest.mark.system)
    # The long files, which mostly wait, go first, so that the workers end together.
    items.sort(key=lambda item: not item.get_closest_marker("system"))


@pytest.fixture
def invoke(monkeypatch, capsys):
    """Calls the command in this process, beside people.csv, for its status, output and errors."""

    def call(*arguments):
        monkeypatch.setattr(sys, "argv", ["fedfair", *arguments])
        with pytest.raises(SystemExit) as stop:
            cli.main()
        return stop.value.code, *capsys.readouterr()

    people().to_csv("people.csv", index=False)
    return call
