"""The four real hospitals."""

import io
from pathlib import Path

import pytest

import fedfair
from fedfair.data import heart


def test_two_hospitals_get_intervals_and_two_are_told_why_not(real_data):
    quick = {"workers": 1, "report": False, "progress": False, "set": {"explain.enabled": False}}
    result = fedfair.audit("heart", data=real_data / "heart", **quick)
    rows = result.metrics.query("model == 'fedavg' and party == '(all)'")
    assert rows["accuracy"].mean() > 0.75
    found = result.verdicts.query("model == 'fedavg' and metric == 'dp_gap'").set_index("party")
    assert (found["low"] < found["high"])[["Cleveland", "Hungarian"]].all()
    for small in ("Switzerland", "VA"):
        assert found["verdict"][small] == "not estimable"
        assert "fewer than two groups have 10 or more" in found["reason"][small]


def test_a_download_that_is_cut_short_is_never_cached(real_data, monkeypatch):
    def serve(cut):
        def urlopen(url, timeout):
            return io.BytesIO((real_data / "heart" / Path(url).name).read_bytes()[:cut])

        monkeypatch.setattr(heart, "urlopen", urlopen)

    serve(100)
    with pytest.raises(fedfair.InputError, match="wrong checksum"):
        heart.download()
    serve(None)
    sizes = [len(heart.read(path)) for path in sorted(heart.download().iterdir())]
    assert sizes == [303, 261, 46, 130]  # as in FLamby
