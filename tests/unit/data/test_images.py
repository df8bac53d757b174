"""Decoding images."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import fedfair
from fedfair.data import images as image_cache


def test_a_twelve_bit_scan_keeps_its_contrast():
    Image.fromarray(np.array([[300, 4000], [300, 1040]], np.uint16)).save("scan.png")
    assert image_cache.decode("scan.png", 2)[0].tolist() == [[0, 255], [0, 51]]


def test_a_broken_image_is_named():
    Path("a.jpg").write_text("no image")
    with pytest.raises(fedfair.InputError, match=r"Cannot read a\.jpg as an image"):
        image_cache.cache_files([Path("a.jpg")], 8)
