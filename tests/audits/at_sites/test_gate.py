"""The gate, tested by walking every statistic that there is."""

import typing
from pathlib import Path

import flower_apps
import msgspec
import numpy as np
import pytest
from support import PLAIN, audit, people

import fedfair
from fedfair.aggregation import gate, suppressed
from fedfair.aggregation import open as open_
from fedfair.base.registry import find, registered
from fedfair.protocol.statistics import KINDS, Additive, Counted, Headcounted, Mean, OfRows
from fedfair_clients import measured

for kind in ("strategy", "analysis"):
    for name in registered(kind):
        find(kind, name)
OURS = {
    name: kind
    for name, kind in KINDS.items()
    if kind.is_built_in() and kind not in (Additive, Counted, Headcounted, OfRows)
}
RARE = 3  # among the groups of origin
PARTS = """
import fedfair

class Spread(fedfair.Metric):
    name = "spread_gap"
    def value(self, counts):
        return counts.by_score(1) @ counts.scores / counts.positives

class Sums(fedfair.Analysis):
    def measure(self, party, model):
        return fedfair.GroupSums.of(model(party.sample("test")), party.sample("test"), "test")
    def tables(self, found):
        return {}
"""


def leaves(hint):
    if isinstance(hint, type) and issubclass(hint, msgspec.Struct):
        return [leaf for field in msgspec.structs.fields(hint) for leaf in leaves(field.type)]
    if typing.get_origin(hint) is typing.Annotated:
        return leaves(typing.get_args(hint)[0])
    if typing.get_origin(hint) is np.ndarray:
        return [np.ndarray]
    if typing.get_origin(hint) is typing.Literal:
        return []  # a choice among words that were written beforehand
    if typing.get_origin(hint) is dict:
        return leaves(typing.get_args(hint)[1])
    return [leaf for each in typing.get_args(hint) for leaf in leaves(each)] or [hint]


def arrays(value):
    if isinstance(value, msgspec.Struct):
        return [array for field in msgspec.structs.astuple(value) for array in arrays(field)]
    return [value] if isinstance(value, np.ndarray) else []


def nested(statistic):
    fields = msgspec.structs.astuple(statistic)
    values = (each for field in fields for each in (field if isinstance(field, list) else [field]))
    inner = (each for each in values if isinstance(each, fedfair.Statistic))
    return [statistic, *(each for value in inner for each in nested(value))]


@pytest.fixture(scope="module")
def passed(tmp_path_factory):
    """By kind of run, each statistic that reached the gate and each that left."""
    found = {}
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("gate"))
        Path("gated.py").write_text(PARTS)
        table = people([700] * 5)
        table.loc[table.index % 101 == 0, "origin"] = "rare"
        settings = {"metrics": "gated:Spread", "analyses": "gated:Sums", "explain.rounds": 1}
        strategies = ["fairfed", "fedfb", "logofair", "mime", "no-harm", "fade", "local-update"]
        strategies.append("flwr.serverapp.strategy:QFedAvg")
        settings["settings"] = {strategies[-1]: {"client_learning_rate": 0.1}}
        for silos, influence in ((True, "gradient"), (False, "exact")):
            drafted, left = found[silos] = [], []

            def release(draft, rules, drafted=drafted, left=left):
                reply = gate.released(draft, rules)
                drafted += [each for named in draft.values() for each in named.values() if each]
                left += [each.open() for named in reply.values() for each in named.values()]
                return reply

            patch.setattr(suppressed if silos else open_, "released", release)
            own = settings | PLAIN | {"silos": silos, "explain.factors": [1]}
            audit(table, own, explain=True, strategy=strategies, influence=influence, rounds=1)
            with patch.context() as app:  # whose other replies are those of any audit
                app.setattr(suppressed if silos else open_, "released", gate.released)
                app.setattr(measured, "released", release)
                app.setattr("fedfair.report.pages.writing.write_report", lambda *_: None)
                flower_apps.run(flower_apps.Sklearn(), {"out": f"app-{silos}"}, rounds=1)
    return {
        silos: [[each for one in side for each in nested(one)] for side in sides]
        for silos, sides in found.items()
    }


@pytest.mark.parametrize("kind", OURS.values(), ids=lambda kind: kind.__name__)
def test_a_statistic_has_its_own_rule_and_holds_only_numbers(kind):
    assert "release" in vars(kind)
    assert set(leaves(kind)) <= {np.ndarray, float, int, bool, type(None)}
    described = kind.describe()
    assert described["about"]
    for field in msgspec.structs.fields(kind):
        assert field.type is not np.ndarray or field.name in described["axes"]


def test_these_runs_try_every_statistic(passed):
    tried = {each.kind() for drafted, _ in passed.values() for each in drafted}
    only_with_sums_or_noise = {"Share", "Noisy", "Spent", "Census", "Judgement", "Judgements"}
    only_with_sums_or_noise.add("Magnitudes")  # or only at real sites
    assert {OURS[name].__name__ for name in OURS.keys() ^ tried} == only_with_sums_or_noise


def test_nothing_about_a_rare_group_leaves_a_site(passed):
    def about_it(statistics):
        for statistic in statistics:
            for name, axes in statistic.describe()["axes"].items():
                if "group" in axes:
                    at = {"attribute": 1, "group": RARE, "...": ...}
                    where = (*[...] * ("..." not in axes), *(at.get(a, slice(None)) for a in axes))
                    for array in arrays(getattr(statistic, name)):
                        if np.nan_to_num(array[where]).any():
                            yield f"{type(statistic).__name__}.{name}"

    drafted, left = (set(about_it(side)) for side in passed[True])
    assert len(drafted) >= 10
    assert left == set()


def test_what_only_a_simulation_may_send_never_leaves_a_site(passed):
    at_sites, simulated = ({type(each).__name__ for each in passed[s][1]} for s in (True, False))
    assert simulated - at_sites == {"OwnModel", "Probe", "GapChanges"}


class Extended(Mean):
    row: float


class Careless(fedfair.Statistic):
    def release(self, policy):
        return {"row": 1}


@pytest.mark.parametrize(
    ("found", "message"),
    [
        (np.ones(3), "is a ndarray, and only a fedfair.Statistic may leave"),
        (0.0, "is a float, and only"),
        (Extended(1.0, 50, 48213.0), "Extended has no release rule of its own"),
        (Careless(), "is a dict, and only"),
    ],
)
def test_the_gate_refuses_anything_else(found, message):
    with pytest.raises(TypeError, match=message):
        gate.released({"measure": {"mine": found}}, {"": lambda each: each.release(None)})
