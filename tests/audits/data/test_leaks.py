"""What a real site must not give away, checked on the bytes that pass."""

import numpy as np
import pytest
from safetensors.numpy import load_file
from support import PLAIN, audit, people

import fedfair
from fedfair.data.rows import split_rows
from fedfair.engines import grid

PERSON = split_rows(600, fedfair.Experiment().split, "site-00", 0)["train"][0]


@pytest.fixture
def wire(monkeypatch):
    """For each exchange, and each of three nodes of one party: the request and the answer."""
    seen = []

    class Tapped(grid.LocalGrid):
        def send_and_receive(self, messages, timeout=None):
            replies = super().send_and_receive(messages := list(messages))
            bodies = [[m.content["fedfair"]["body"].data for m in ms] for ms in (messages, replies)]
            seen.append(list(zip(*bodies, strict=True)))
            return replies

    monkeypatch.setattr(grid, "LocalGrid", lambda app: Tapped(app, 3))
    return seen


def table(**person):
    """One person at the first site is as given. The others are as everyone there is."""
    found = people([600] * 3).assign(load=0.0)
    found.loc[found.site != "site-00", "load"] = np.arange(1200) % 50 * 1000.0
    found.loc[600:700, "origin"] = "x"
    for column, value in person.items():
        found.loc[PERSON, column] = value
    return found


def shared_model(result):
    (path,) = result.path.glob("models/*")
    return np.concatenate([tensor.ravel() for _, tensor in sorted(load_file(path).items())])


def test_a_repairs_gaps_carry_noise_where_their_counts_are_withheld():
    rare = people([900] * 3)
    rare.loc[:2, "origin"] = "rare"
    result = audit(rare, PLAIN | {"settings.no-harm.attribute": "origin"}, strategy="no-harm")
    exact = {}
    for party, own in rare[rare.origin != "rare"].groupby("site"):
        split = split_rows(900, fedfair.Experiment().split, party, 0)
        parts = {"bound": split["validation"], "fitted_gap": np.append(*list(split.values())[:2])}
        for column, rows in parts.items():
            sizes = own.origin[np.isin(own.index % 900, rows)].value_counts()
            # An exact gap is a whole number of 1 / (m n), for some two groups of m and n rows.
            gap = result.repairs.set_index("party")[column][party] * np.outer(sizes, sizes)
            exact[party, column] = np.abs(gap - gap.round()).min() < 1e-4
    assert [party for (party, _), is_exact in exact.items() if not is_exact] == ["site-00"] * 2


def test_no_site_is_sent_anothers_objective(wire):
    audit(table(), PLAIN, strategy="scaffold")
    for exchange in wire[1:4]:
        for at, (request, _) in enumerate(exchange):
            assert [n for n in range(3) if f"site-0{n}".encode() in request] == [at]


@pytest.mark.parametrize("rest", [0.0, 7.0, np.nan])
def test_the_sums_do_not_show_the_one_value_that_differs(wire, rest):
    opening = []
    for value in (48213.0, rest):
        rows = table()
        rows.loc[rows.site == "site-00", "load"] = rest
        rows.loc[PERSON, "load"] = value
        wire.clear()
        opening.append((shared_model(audit(rows, PLAIN, rounds=1)).tobytes(), wire[0][0][1]))
    assert opening[0] == opening[1]


def test_the_sums_do_not_show_a_value_that_dwarfs_the_rest(wire):
    for value in (48213.0, 91077.0):
        audit(table(hours=value), PLAIN, rounds=1)
    assert wire[0][0][1] == wire[len(wire) // 2][0][1]


@pytest.mark.parametrize("scaling", ["pooled", "per-party"])
@pytest.mark.parametrize("strategy", ["fedavg", "mime", "reweigh-local", "fade"])
def test_a_category_under_the_floor_leaves_no_trace_in_an_update(strategy, scaling):
    settings = PLAIN | {"data.scaling": scaling}
    options = {"strategy": strategy, "sensitive": "origin", "rounds": 2}
    with_x, missing, usual = (
        shared_model(audit(table(origin=origin), settings, **options))
        for origin in ("x", None, "a")
    )
    np.testing.assert_array_equal(with_x, usual)
    np.testing.assert_array_equal(missing, usual)
