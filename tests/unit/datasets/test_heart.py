"""Fetching the four hospitals' tables."""

import io
from pathlib import Path

import pytest

import fedfair
from fedfair.datasets import heart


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
