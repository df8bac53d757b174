import os
from pathlib import Path

import pytest
from hypothesis import settings

# Importing fedfair turns off Flower's telemetry, before any test imports Flower.
from fedfair import wire
from fedfair.engines.grid import LocalGrid

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def real_data():
    folder = os.environ.get("FEDFAIR_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("FEDFAIR_DATA does not name the folder of real data")
    return Path(folder).resolve()


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def traffic(monkeypatch):
    """Every (request, answers) of the audits that follow."""
    seen, send = [], LocalGrid.send_and_receive

    def listen(self, messages, timeout=None):
        messages = list(messages)
        replies = send(self, messages)
        answers = wire.unpack_answers(replies[0].content, wire.Answer)
        seen.append((wire.unpack_request(messages[0].content).body, answers))
        return replies

    monkeypatch.setattr(LocalGrid, "send_and_receive", listen)
    return seen


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    os.environ["FEDFAIR_CACHE"] = str(tmp_path_factory.mktemp("cache"))


def pytest_collection_modifyitems(items):
    """The files that mostly wait on Flower go first, so that the rest runs meanwhile."""
    items.sort(key=lambda item: item.path.stem not in ("test_deployment", "test_docker"))
