"""What an earlier release stored must open whole. Never regenerate a folder under `stored`."""

import shutil

import numpy as np
import pandas as pd
import pytest
from support import ROOT

import fedfair
from fedfair.folder import FORMAT_VERSION
from fedfair.report.page import write_report

QUIET = {"workers": 1, "report": False, "progress": False}


@pytest.fixture(params=range(1, FORMAT_VERSION + 1), autouse=True)
def stored(request, in_scratch_folder):
    shutil.copytree(ROOT / "tests" / "stored" / f"format-{request.param}", ".", dirs_exist_ok=True)


def test_a_finished_run_gives_its_tables_models_and_report():
    result, expected = fedfair.load("finished"), pd.read_csv("predictions.csv")
    for name, table in result.tables.items():
        assert len(table) == len(pd.read_csv(f"finished/{name}.csv"))
    rows = pd.read_csv("people.csv").head(len(expected))
    for name, chances in expected.items():
        found = result.model(name, party="site-00").predict_proba(rows)
        np.testing.assert_allclose(found, chances, atol=1e-6)
    write_report(result, workers=1)
    assert "site-01" in result.report.read_text()


@pytest.mark.parametrize("folder", ["stopped", "finished"])
def test_its_checkpoints_resume_to_the_stored_figures(folder):
    expected = fedfair.load("finished").metrics
    resumed = fedfair.audit("experiment.yaml", out=folder, **QUIET).metrics
    pd.testing.assert_frame_equal(resumed[expected.columns], expected, atol=1e-6)
