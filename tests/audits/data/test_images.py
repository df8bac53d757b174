"""Image sets: drawn ones in CelebA's layouts, the ISIC sample, and pretrained networks."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sites import Sites

import fedfair
from fedfair.config.loading import resolve
from fedfair.data import images as image_cache
from fedfair.datasets.sources import load_federation

QUICK = {"seeds": 1, "workers": 1, "report": False, "progress": False}


def load(experiment, **settings):
    return load_federation(resolve(experiment, {f"data.{k}": v for k, v in settings.items()}).data)


@pytest.fixture(scope="module")
def drawn(tmp_path_factory):
    """Young faces are bright. The same images stand in both layouts."""
    root, rng = tmp_path_factory.mktemp("celeba"), np.random.default_rng(0)
    names = [f"{number:06}.jpg" for number in range(1, 401)]
    table = pd.DataFrame(rng.choice([1, -1], (400, 3)), names, ["Bald", "Male", "Young"])
    official, kaggle = (
        root / "official/img_align_celeba",
        root / "kaggle/img_align_celeba/img_align_celeba",
    )
    for folder in (official, kaggle):
        folder.mkdir(parents=True)
    for name, young in table["Young"].items():
        image = Image.new("RGB", (178, 218), tuple(128 + 50 * young + rng.integers(-30, 30, 3)))
        for folder in (official, kaggle):
            image.save(folder / name)
    lines = [f"{name} " + " ".join(f"{v:2}" for v in row) for name, row in table.iterrows()]
    (root / "official/list_attr_celeba.txt").write_text(
        "\r\n".join(["400", "Bald Male Young ", *lines])
    )
    table.to_csv(root / "kaggle/list_attr_celeba.csv", index_label="image_id")
    return root


def test_both_layouts_are_one_data_set_and_are_decoded_once(drawn, monkeypatch):
    official = load("celeba", path=drawn / "official")
    assert official.fingerprint() == load("celeba", path=drawn / "kaggle").fingerprint()
    monkeypatch.delattr(image_cache, "decode")
    assert load("celeba", path=drawn / "official").fingerprint() == official.fingerprint()


@pytest.mark.parametrize("partition", ["iid", "skewed", "concentrated"])
def test_the_papers_cnn_learns_under_each_partition(drawn, partition):
    settings = {
        "data.options": {"partition": partition, "parties": 3, "size": 8},
        "measure_every": 5,
    }
    result = fedfair.audit("celeba", data=drawn / "official", rounds=30, set=settings, **QUICK)
    assert result.metrics.query("model == 'fedavg'")["accuracy"].min() > 0.85
    assert result.influence.query("metric == 'dp_gap'")["influence"].notna().any()


def test_any_folder_with_a_table_is_audited_and_its_model_takes_files(drawn):
    table = pd.read_csv(drawn / "kaggle/list_attr_celeba.csv").rename(columns={"image_id": "file"})
    table = table.assign(
        clinic=table.index % 2, file=table["file"].mask(table.index < 3, "gone.jpg")
    )
    table.to_csv("faces.csv", index=False)
    folder = drawn / "official/img_align_celeba"
    settings = {"data.source": "images", "data.options": {"folder": str(folder), "size": 8}}
    roles = {"party": "clinic", "label": "Young", "sensitive": "Male"}
    result = fedfair.audit(
        data="faces.csv", **roles, rounds=10, set=settings, **QUICK | {"report": True}
    )
    assert "3 of the 400 listed images are absent" in result.report.read_text()
    rows = table[3:].assign(file=[folder / name for name in table["file"][3:]])
    assert (result.model("fedavg").predict(rows) == (rows["Young"] == 1)).mean() > 0.9


def test_isic_has_its_centres_and_runs_on_the_celeba_cnn(real_data):
    sample = {"path": real_data / "isic2019", "min_party_rows": 1000, "options.size": 16}
    federation = load("isic2019", **sample)
    sizes = {name: len(rows.labels) for name, rows in federation.parties.items()}
    assert sizes == {"HAM_rosendahl": 1259, "HAM_vidir_modern": 1346, "HAM_vidir_molemax": 1500}
    assert "listed images are absent" in " ".join(federation.notes)
    settings = {f"data.{key}": value for key, value in sample.items()}
    settings["model"] = {"factory": "fedfair.models.networks:cnn"}
    result = fedfair.audit("isic2019", rounds=2, set=settings, **QUICK)
    assert result.metrics.query("model == 'centralized'")["balanced_accuracy"].iloc[-1] > 0.2


@pytest.mark.parametrize("partition", ["iid", "skewed", "concentrated"])
def test_celebas_partitions_run_on_the_isic_images(real_data, partition):
    folder = real_data / "isic2019"
    files = sorted((folder / "ISIC_2019_Training_Input").iterdir())[::8]
    names = [path.stem for path in files]
    truth, about = (
        pd.read_csv(folder / f"ISIC_2019_Training_{kind}.csv", index_col=0).loc[names]
        for kind in ("GroundTruth", "Metadata")
    )
    Path("sample").mkdir()
    for path in files:
        Path("sample", path.name).symlink_to(path)
    table = pd.DataFrame({"Naevus": truth["NV"] == 1, "Male": about["sex"] == "male"}) * 2 - 1
    table.to_csv("sample/list_attr_celeba.csv")
    settings = {"data.options": {"partition": partition, "parties": 2, "size": 8}}
    result = fedfair.audit("celeba", data="sample", label="Naevus", rounds=3, set=settings, **QUICK)
    assert result.metrics[["accuracy", "dp_gap"]].notna().all(axis=None)
    women = result.make_up.query("group == '0'").set_index("party")["favourable_rate"]
    assert (women["party-02"] - women["party-01"] > 0.15) == (partition == "skewed")


@pytest.mark.newest
def test_efficientnet_trains_on_isic(real_data):
    pytest.importorskip("timm")
    settings = {"data.min_party_rows": 1300, "data.options.size": 32, "split.max_rows": 200}
    settings |= {"groups.min_rows": 5, "influence": "off"}
    result = fedfair.audit("isic2019", data=real_data / "isic2019", rounds=1, set=settings, **QUICK)
    assert result.metrics["accuracy_gap"].notna().all()
    trained, first = (result.model("fedavg").weights, result.model("fedavg").backend.initial(0))
    assert 0.9 < np.corrcoef(trained[:10_000], first[:10_000])[0, 1] < 1
    before, after = map(result.model("fedavg").backend.layout.unflatten, (first, trained))
    means = [name for name in before if name.endswith("running_mean")]
    assert means and all(np.allclose(before[name], after[name], atol=1e-5) for name in means)


@pytest.mark.newest
def test_a_pretrained_backbone_carries_office_classes_to_another_domain(real_data):
    pytest.importorskip("timm")
    settings = {"data.options.source": "webcam", "data.options.target": "dslr"}
    options = {"strategy": "source-only", "rounds": 60, "set": settings}
    result = fedfair.audit("fade-office", data=real_data / "office_caltech_10", **options, **QUICK)
    targets = result.metrics[result.metrics["party"].str.startswith("target")]
    assert targets.query("model == 'source-only'")["accuracy"].mean() > 0.7


def test_sites_with_images_give_the_tables_of_a_rehearsal(drawn, invoke):
    table = pd.read_csv(drawn / "kaggle/list_attr_celeba.csv").rename(columns={"image_id": "file"})
    table = table.assign(
        site=[f"site-0{at % 3}" for at in table.index], Male=table.Male.map({1: "m", -1: "f"})
    )
    table.loc[0, "file"] = "lost.jpg"
    table.to_csv("all.csv", index=False)
    options = (
        "--party site --label Young --sensitive Male --set data.source=images --set "
        "data.options.size=8"
    )
    sites = Sites(table, invoke("deploy", "schema", "--data", "all.csv", *options.split())[1])
    for name in sites.folders:
        sites.join(name, images=drawn / "official")
    settings = {"rounds": 2, "seeds": 1, "data.options.folder": str(drawn / "kaggle")}
    result = sites.audit(settings | {"data.options.folder": "/not/its/choice"}, report=True)
    rehearsed = fedfair.audit("study.yaml", data="all.csv", set=settings | {"silos": True}, **QUICK)
    pd.testing.assert_frame_equal(result.verdicts, rehearsed.verdicts)
    files = pd.DataFrame({"file": sorted(drawn.glob("official/*/*.jpg"))[:5]})
    np.testing.assert_allclose(
        *(each.model("fedavg").predict_proba(files) for each in (result, rehearsed))
    )
    assert (
        "1 of the 134 listed images"
        in (sites.own("site-00", result).path / "reading.txt").read_text()
    )
