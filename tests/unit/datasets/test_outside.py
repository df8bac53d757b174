"""Data sets as their publishers serve them."""

import bz2
import gzip
import io
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from fedfair import InputError
from fedfair.config.loading import resolve
from fedfair.datasets import acs, images
from fedfair.datasets.acs_tasks import TASKS
from fedfair.datasets.sources import load_federation


def load(experiment, **settings):
    return load_federation(resolve(experiment, {f"data.{k}": v for k, v in settings.items()}).data)


def person_file(code):
    rows = pd.DataFrame(1, index=range(30), columns=TASKS["income"].features)
    rows = rows.assign(ST=code, AGEP=20 + rows.index, SEX=1 + rows.index % 2, PWGTP=9)
    with zipfile.ZipFile(archive := io.BytesIO(), "w") as files:
        text = rows.assign(PINCP=3000 * (1 + rows.index)).to_csv(index=False)
        files.writestr(f"psam_p{code}.csv", text)
    return archive.getvalue()


@pytest.fixture
def bureau(monkeypatch, tmp_path):
    """A stand-in on loopback, at which Wyoming's file can go wrong."""
    state = SimpleNamespace(asked=[], fault=None, ended=threading.Event())

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            state.asked.append(self.path)
            fault = state.fault if "pwy" in self.path else None
            if fault == "silent":
                return state.ended.wait()
            self.send_response(404 if fault == "absent" else 200)
            self.end_headers()
            content = person_file(56 if "pwy" in self.path else 50)
            return self.wfile.write(content[:200] if fault else content)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setattr(acs, "URL", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("FEDFAIR_CACHE", str(tmp_path / "cache"))
        yield state
        state.ended.set()
        server.shutdown()


@pytest.mark.parametrize(
    ("fault", "cause"), [("absent", "404"), ("cut", "not a whole archive"), ("silent", "timed out")]
)
def test_a_failed_download_is_named_and_only_whole_states_are_cached(
    bureau, monkeypatch, fault, cause
):
    acs.download(["VT"], acs.AcsOptions())
    bureau.fault = fault
    with monkeypatch.context() as hurried, pytest.raises(InputError, match=f"WY .*{cause}"):
        hurried.setattr(acs, "TIMEOUT_SECONDS", 0.2 if fault == "silent" else 60)
        load("acs-income", parties="VT,WY")
    bureau.fault = None
    for _ in range(2):
        assert load("acs-income", parties="VT,WY").parties["WY"].labels.sum() == 14
    assert bureau.asked == [f"/data/pums/2018/1-Year/csv_p{s}.zip" for s in ("vt", "wy", "wy")]


def test_the_survey_of_2020_is_fetched_from_its_own_address(bureau):
    acs.download(["VT"], acs.AcsOptions(year=2020))
    assert bureau.asked == ["/experimental/2020/data/pums/1-Year/csv_pvt.zip"]


def test_libsvms_usps_has_the_digits_of_mnist():
    digits = np.arange(40, dtype=np.uint8) % 10
    pixels = np.random.default_rng(0).integers(256, size=(40, 256), dtype=np.uint8)
    for kind, size, content in (("images-idx3", 16, bytes(40 * 784)), ("labels-idx1", 8, digits)):
        Path(f"t10k-{kind}-ubyte.gz").write_bytes(gzip.compress(bytes(size) + bytes(content)))
    lines = [
        " ".join([str(digit + 1), *(f"{at + 1}:{v / 127.5 - 1:.6f}" for at, v in enumerate(row))])
        for digit, row in zip(digits, pixels, strict=True)
    ]
    for name, own in (("usps.bz2", lines[:30]), ("usps.t.bz2", lines[30:])):
        Path(name).write_bytes(bz2.compress("\n".join(own).encode()))
    found = load("fade-digits", path=".")
    assert found.schema.classes == tuple("0123456789")
    np.testing.assert_array_equal(found.parties["source"].labels, digits)
    np.testing.assert_array_equal(np.load(found.schema.images.path)[:40].reshape(40, -1), pixels)
    halves = {"x_train": pixels[:30], "x_test": pixels[30:]}
    np.savez("usps.npz", **halves, y_train=digits[:30] + 1, y_test=digits[30:] + 1)
    assert load("fade-digits", path=".").fingerprint() == found.fingerprint()


def draw(folder, shade, count=12):
    Path(folder).mkdir(parents=True)
    for at in range(count):
        Image.new("L", (8, 8), shade).save(f"{folder}/{at:06}.jpg")


def test_images_are_found_through_links_and_a_loop_of_them_ends():
    draw("store", 0, 2)
    Path("scans").mkdir()
    for name, target in (("a", "../store"), ("b", "../store"), ("loop", ".")):
        Path("scans", name).symlink_to(target)
    assert images.locate(["000001"], Path("scans")) == [Path("scans/a/000001.jpg")]


def test_celeba_with_both_folders_takes_the_aligned_images():
    draw("celeba/Img/img_align_celeba", 255)
    draw("celeba/Img/img_celeba", 0)
    rows = [f"{at:06}.jpg {(-1) ** at} {(-1) ** (at // 2)}" for at in range(12)]
    Path("celeba/list_attr_celeba.txt").write_text("\n".join(["12", "Male Young", *rows]))
    found = load("celeba", path="celeba", options={"parties": 2, "size": 8})
    assert np.load(found.schema.images.path).min() == 255
