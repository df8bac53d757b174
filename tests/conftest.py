import os
from pathlib import Path

import pytest
from hypothesis import settings

import fedfair  # noqa: F401  (turns off Flower's telemetry before any test imports Flower)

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
