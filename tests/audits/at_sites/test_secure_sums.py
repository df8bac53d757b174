"""Under the default, a coordinator learns only sums."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from msgspec.structs import replace
from safetensors.numpy import load_file
from sites import Sites, logged, telltales
from support import PLAIN, assert_same_verdicts, audit, people, table_bytes, with_scores

import fedfair
from fedfair.base import codec
from fedfair.protocol import messages as wire
from fedfair.protocol.sums import SUMMED, totals
from fedfair.protocol.words import mapped
from fedfair.report.answers.sources import sources as sources_answer
from fedfair.report.view import report_views

SECURE = {"silos": True}
FULL = {"explain.enabled": True, "explain.rows": 60, "seeds": 2, "strategies": "fedavg,no-harm"}


def replies(sites):
    for name, _, data in sites.received:
        yield from codec.decode(data, dict[str, wire.Answer])[name]


def numbers(value):
    found = []
    mapped(value, lambda array: found.append(np.nan_to_num(array).ravel()) or array)
    return np.concatenate(found)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("secure"))
        sites = Sites()
        sites.join("site-02", keep_verdict=True)
        return sites, sites.audit(FULL, Path("run").absolute(), report=True)


def test_nothing_that_a_coordinator_receives_or_stores_is_one_sites_update_or_counts(run):
    sites, result = run
    stored = (path.read_bytes() for path in result.path.rglob("*") if path.is_file())
    held = b"".join([*stored, *(data for *_, data in sites.received)])
    for folder in sites.folders.values():
        assert not [each for each in telltales(folder.path) if each in held]


def test_that_search_finds_them_under_plain_aggregation():
    (sites := Sites()).audit(PLAIN)
    held = b"".join(data for *_, data in sites.received)
    assert sum(each in held for each in telltales("sites/site-00")) >= 4


def test_a_summand_is_noise_and_nothing_beside_it_is_a_count(run):
    words, beside = [], set()
    for reply in replies(run[0]):
        for section, named in reply.items():
            for packed in named.values():
                statistic = packed.open()
                if section.endswith(SUMMED):
                    assert not numbers(statistic).any()
                    words += [each.ravel() for each in packed.words]
                    continue
                beside.add(type(statistic).__name__)
                for each in getattr(statistic, "pairs", [statistic]):
                    for field in ("moments", "counts", "counting", "rows", "own", "rest"):
                        assert not numbers([0, getattr(each, field, None)]).any()
    assert beside == {"Judgement", "Judgements", "Skews", "Service", "Cut", "Repaired"}
    top_bytes = np.bincount((np.concatenate(words) >> np.uint64(56)).astype(int))
    assert np.ptp(top_bytes) < 10 * top_bytes.mean() ** 0.5


def test_the_parts_of_fewer_than_all_sites_add_up_to_nothing(run):
    hellos = list(replies(run[0]))[3:6]  # after those about scales
    _, (_, _, total) = totals(hellos)
    assert total.rows == len(run[0].table)
    with pytest.raises(ValueError, match="did not cancel"):
        list(totals(hellos[:2]))


def test_a_site_may_keep_its_verdict_and_still_has_it_on_its_own_page(run):
    sites, result = run
    kept = result.verdicts.query("party == 'site-02'")
    assert kept[["standalone", "joined", "benefit"]].isna().all(axis=None)
    assert set(kept.reason) == {"the site keeps its verdicts to itself"}
    for section, kind, fields in logged(sites.folders["site-02"].path):
        if not section.endswith(SUMMED) and kind != "Skews":
            assert not re.search("[1-9]", str(fields))
    assert sites.own("site-02", result).verdicts.benefit.notna().any()
    assert_same_verdicts(
        result.verdicts.query("party == 'site-00'"), sites.own("site-00", result).verdicts
    )
    assert "1 keeps its verdict to itself" in result.report.read_text()
    sent, exact = (
        each.verdicts.query("party == 'site-00'").joined.to_numpy()
        for each in (result, sites.own("site-00", result))
    )
    assert 0 < np.nanmax(abs(sent - exact)) <= 0.005
    assert set(result.groups.party) == set(result.make_up.party) == {"(all)"}
    assert "only as sums over all sites" in result.report.read_text()


def test_a_rehearsal_gives_the_tables_of_real_sites(run):
    sites, result = run
    settings = FULL | SECURE | {"privacy.keep_verdict": "site-02"}
    study = result.path.parent / "study.yaml"
    rehearsed = fedfair.audit(study, data=sites.table, set=settings, workers=1, report=False)
    assert table_bytes(rehearsed.path) == table_bytes(result.path)


def test_a_mask_never_covers_two_values():
    (sites := Sites()).approve()
    first = sites.ask(wire.Hello(), nonce=b"1")
    assert codec.encode(sites.ask(wire.Hello(), nonce=b"1")) == codec.encode(first)
    words = [
        each[0]["hello sum"]["introduction"].words[0]
        for each in (first, sites.ask(wire.Hello(), nonce=b"2"))
    ]
    assert (words[0] != words[1]).all()
    pd.read_csv("site-00.csv").head(499).to_csv("site-00.csv", index=False)
    Path("sites/site-00/runs").rename("lost")  # or the changed rows alone would be refused
    assert "its answer to a repeated request has changed" in sites.ask(wire.Hello(), nonce=b"1")


def test_sites_that_are_asked_different_things_give_no_sum(monkeypatch):
    def skewed(body, parties, usual=wire.addressed):
        body = usual(body, parties)
        if isinstance(body, wire.RoundRequest) and parties == ["site-00"]:
            return replace(
                body,
                tasks=[
                    replace(t, model=t.model * 0) if t.model is not None else t for t in body.tasks
                ],
            )
        return body

    monkeypatch.setattr(wire, "addressed", skewed)
    with pytest.raises(fedfair.RunError, match="the masks did not cancel"):
        Sites().audit()


@pytest.mark.parametrize(
    "strategy",
    [
        "fedavg",
        "fedprox",
        "fednova",
        "fedopt",
        "mime",
        "reweigh-global",
        "reweigh-local",
        "ditto",
        "no-harm",
    ],
)
def test_the_model_is_that_of_plain_aggregation(strategy):
    table, options = (
        people((900, 700, 800)),
        {"strategy": strategy, "rounds": 2, "influence": "off"},
    )
    runs = [audit(table, each, **options) for each in (SECURE, PLAIN)]
    assert runs[0].experiment.privacy.secure
    secure, plain = (load_file(each.path / f"models/{strategy}-seed0.safetensors") for each in runs)
    for name in ("encoder.weight", "head.weight", "scaler/mean", "scaler/scale"):
        np.testing.assert_allclose(secure[name], plain[name], atol=1e-5)


def test_pooled_figures_are_those_of_a_simulation_and_include_a_group_that_is_rare_everywhere():
    table = people([400] * 6)
    table.loc[table.index % 50 == 0, "origin"] = "thin"
    table = with_scores(table).assign(shared=lambda t: t.shared * (t.origin != "thin"))
    options = {"score": "shared", "baseline": "own", "sensitive": "origin", "threshold": 0.5}
    secure, exact = (audit(table, each, **options) for each in (SECURE, {}))
    for name in ("groups", "verdicts", "performance"):
        found, wanted = (
            each.read(name).query("party == '(all)'").reset_index(drop=True)
            for each in (secure, exact)
        )
        binned = found.get("metric", found.model).str.contains("auroc")  # which the floor blurs
        found, wanted = (
            each.loc[~binned, ~each.columns.str.contains("auroc|calibration_slope")]
            for each in (found, wanted)
        )
        pd.testing.assert_frame_equal(found, wanted, atol=1e-6, check_dtype=False)
    rates = (table.shared > 0.5).groupby(table.origin).mean()
    assert report_views(secure)[0].overall().joined == pytest.approx(np.ptp(rates))


def test_the_floor_applies_to_the_total():
    table = people([400] * 3)
    table.loc[table.index % 150 == 0, "origin"] = "rare"
    result = audit(table, SECURE, sensitive="origin", seeds=5, rounds=1)
    assert "rare" not in {*result.groups.group, *result.make_up.group}


def test_the_source_test_finds_what_it_finds_under_plain_aggregation():
    table = people((2000, 1500, 1500, 1500))
    table.loc[(table.site == "site-01") & (table.sex == "f"), "outcome"] = 0
    secure = (sites := Sites(table)).audit(settings := {"seeds": 2, "rounds": 8})
    plain = fedfair.audit("study.yaml", data=table, set=settings | PLAIN, workers=1, report=False)
    assert sources_answer(report_views(secure)[0]).lead == "site-01."
    both = secure.sources.merge(plain.sources, on=["metric", "party"])
    assert (both.flagged_x == both.flagged_y).all()
    np.testing.assert_allclose(both.score_x, both.score_y, atol=0.02)
    own = sites.own("site-01", secure)
    assert own.read("answers", question="sources", attribute="sex").answer.iloc[0] == "named"
    assert "than the other parties" in own.report.read_text()


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"influence": "exact"}, "--influence exact"),
        ({"influence": "gradient"}, "--influence gradient"),
        ({"without": "site-00"}, "--without"),
        ({"training.parties_per_round": 2}, "parties_per_round"),
        ({"strategies": "fairfed"}, "fairfed: it needs each site's own update"),
        ({"strategies": "scaffold"}, "scaffold: it needs each site's own update"),
        ({"strategies": "flwr.serverapp.strategy:FedMedian"}, "FedMedian: it needs"),
        ({"privacy.aggregation": "secure", "data.parties": "site-00,site-01"}, "2 sites"),
    ],
)
def test_what_needs_single_updates_is_refused_by_name(settings, named):
    with pytest.raises(fedfair.InputError, match=f"{named}.*privacy.aggregation=plain"):
        audit(set=SECURE | settings)
