"""What an approval and `deploy check` tell a privacy officer, and what `check` writes."""

import os
import re
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from pydantic import BaseModel

from fedfair.config.experiment import Experiment
from fedfair.config.reading import READING
from fedfair.deploy import consent
from fedfair.deploy.at_site import wording
from fedfair.deploy.at_site.terms import in_words
from fedfair.protocol.statistics import KINDS

CHECK = "deploy", "check", "site-00", "--study", "study.yaml", "--data", "site-00.csv"
# None of these changes what a site reads or sends. A study's sites have a section of their own.
UNSHOWN = re.compile(r"name|description|goal|card\..*|data\.(path|parties|titles)|sites")


def keys(section=Experiment, prefix=""):
    for name, field in section.model_fields.items():
        if isinstance(field.default, BaseModel):
            yield from keys(type(field.default), f"{prefix}{name}.")
        else:
            yield prefix + name


def with_value(section, key, value):
    name, _, rest = key.partition(".")
    changed = with_value(getattr(section, name), rest, value) if rest else value
    return section.model_copy(update={name: changed})


@pytest.mark.filterwarnings("ignore:Pydantic serializer warnings")
def test_every_setting_of_a_study_is_in_its_approval_in_plain_words():
    for key in (key for key in keys() if not UNSHOWN.fullmatch(key)):
        study = with_value(Experiment(), key, {"a": "ZEBRA"})
        (found,) = (each for each in wording.settings_of(study) if each.key == key)
        assert "ZEBRA" in found.value and not found.is_default
        refused = key.removeprefix("data.") in READING
        assert refused or found.meaning != wording.UNWORDED, f"{key} needs words in MEANINGS"


def test_a_setting_that_has_no_words_yet_is_shown_all_the_same():
    class Later(Experiment):
        sends_more: int = 0

    assert ("sends_more", "3", False) in wording.settings_of(Later(sends_more=3))


def test_an_approval_shows_which_rows_are_counted_and_that_attributions_leave(sites):
    asked = {
        "data.period": "hiv=Yes",
        "data.sensitive": "sex,hours",
        "data.bands.hours": "41.5",
        "split.by": "year",
        "split.test_on": "2019..2020",
        "explain.enabled": True,
    }
    said = in_words(study := consent.as_sent(sites.study(asked)))
    for words in ("hiv (Yes)", "hours (41.5)", "2019..2020", "east, north, west", "attributions"):
        assert words in said
    assert all(f"{each.key} = {each.value}" in said for each in wording.settings_of(study))
    assert "attributions" not in in_words(consent.as_sent(sites.study()))


def test_check_and_the_log_name_no_class(sites, invoke):
    said = invoke(*CHECK, "--out", "tried")[1] + Path("tried/sent.log").read_text()
    assert "change to the model" in said
    # A sentence may begin with such a word as "Counts", and go on.
    names = "|".join(kind.__name__ for kind in KINDS.values())
    assert not re.findall(rf"\b(?:{names})(?:[:,]| \(|$)", said, re.MULTILINE)


@pytest.fixture
def written(sites, tmp_path, monkeypatch):
    """Gives the bytes of all that was written outside sites/, even if it was deleted since."""
    (elsewhere := tmp_path / "elsewhere").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(elsewhere))
    monkeypatch.setenv("FEDFAIR_CACHE", str(elsewhere / "cache"))
    seen = set()

    def look():
        seen.update(path.read_bytes() for path in elsewhere.rglob("*") if path.is_file())
        return b"".join(seen)

    def looking_first(act):
        return lambda *arguments, **options: (look(), act(*arguments, **options))[1]

    for name in ("unlink", "remove", "replace", "rename"):
        monkeypatch.setattr(os, name, looking_first(getattr(os, name)))
    return look


def test_check_writes_no_rows_while_it_runs(written, invoke):
    assert invoke(*CHECK)[0] == 0
    everything, hours = written(), pd.read_csv("site-00.csv").hours.to_numpy()
    assert b"format_version" in everything  # of a run.json, which is gone by now
    assert not any(value.tobytes() in everything for value in hours[hours % 1 != 0])


def test_check_keeps_decoded_images_only_in_the_sites_folder(written, invoke):
    table = pd.read_csv("site-00.csv").head(120).assign(file=lambda t: t.index.map("{}.png".format))
    table.to_csv("site-00.csv", index=False)
    pixels = np.random.default_rng(0).integers(256, size=(len(table), 8, 8, 3), dtype=np.uint8)
    for name, image in zip(table.file, pixels, strict=True):
        Image.fromarray(image).save(name)
    pictured = "data:\n  source: images\n  options: {size: 8}"
    Path("study.yaml").write_text(Path("study.yaml").read_text().replace("data:", pictured))
    status, *said = invoke(*CHECK)
    assert status == 0, said
    (cached,) = Path("sites/site-00/cache").rglob("*.npy")
    assert (first := np.load(cached)[0].tobytes()) in cached.read_bytes()
    assert first not in written()
    assert "Name the site" in invoke(*CHECK[:2], *CHECK[3:])[2]
