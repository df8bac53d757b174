"""Under a budget, no row changes whether a site answers, or its answer by more than is paid for."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from msgspec.structs import replace
from PIL import Image
from sites import STUDY, Sites, logged
from support import people, with_scores

import fedfair
from fedfair.data.schema import Scaler
from fedfair.party import budget
from fedfair.protocol import messages as wire

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # of the sites' own pages

BUDGET = {"privacy.epsilon": 3, "privacy.aggregation": "plain", "privacy.steps": 1}
TABLE = with_scores(people((200, 150, 150))).assign(
    hiv="No", patient=lambda t: [f"P{at // 2}" for at in t.index], seen="2024-03-31"
)
CHANGES = {
    "far out": {"score": 1e9, "hours": -1e300, "shared": 1.0},
    "unreadable": {"score": "high", "hours": "1,5", "ward": "roof", "sex": "?", "shared": 7},
    "another group and label": {"sex": "f", "outcome": 1, "ward": "west", "shared": 0},
    "no label": {"outcome": "perhaps"},
    "chosen": {"hiv": "Yes", "patient": "P9", "seen": "03/04/2024", "own": ""},
    "another site's": {"site": "elsewhere", "shared": ""},
    "blank": dict.fromkeys(TABLE, ""),
}


@pytest.fixture
def noiseless(monkeypatch):
    monkeypatch.setattr(budget, "noise", lambda shape, _: np.zeros(shape))


def replayed(sites, settings, requests, row=0, **cells):
    """All that site-00 answers to the requests in a new run, with those cells in that row."""
    own = sites.table.query("site == 'site-00'").astype(object)
    own.loc[row, list(cells)] = list(cells.values())
    own.to_csv("site-00.csv", index=False)
    sites.approve(settings)
    run = f"again-{len(list(Path('sites/site-00/runs').iterdir()))}"
    answers = [sites.ask(body, settings, run=run) for body in requests]
    assert not [each for each in answers if isinstance(each, str)]
    return [
        (name, packed.open())
        for answer in answers
        for reply in answer
        for named in reply.values()
        for name, packed in named.items()
    ]


def requests_of(sites, settings):
    sites.audit(settings)
    bodies = [request.body for name, request, _ in sites.received if name == "site-00"]
    sites.received.clear()
    return bodies


def loss(first, second, requests):
    """The square of the distance between two sets of answers, in deviations of their noise."""
    assert [(name, type(each)) for name, each in first] == [(n, type(e)) for n, e in second]
    tasks = (t for body in requests for t in getattr(body, "tasks", ()) if t.objectives)
    received, total = (task.model for task in tasks if task.job.federated), 0.0
    for (name, was), (_, now) in zip(first, second, strict=True):
        if name == "model":
            model = next(received)
            sums = [(model - e.model) * e.rows / e.learning_rate for e in (was, now)]
            total += (np.subtract(*sums) ** 2).sum() / _of_a_step(requests) ** 2
        elif name not in ("levels", "spent"):  # which are worked out from the others
            total += ((was.counts - now.counts) ** 2).sum() / was.variance
    return total


@pytest.mark.parametrize(
    "study",
    [
        {},
        {"data.period": "hiv=Yes"},
        {"data.period": "seen=2024-03-15..", "data.unit": "patient"},
        {"split.by": "hiv", "split.test_on": "Yes", "model.hidden": 4},
        {"score": "shared", "baseline": "own"},
    ],
    ids=str,
)
def test_one_row_changes_what_is_sent_no_more_than_is_accounted(study, noiseless):
    sites, settings = Sites(TABLE, STUDY.replace("model: {hidden: 8}", "")), BUDGET | study
    requests = requests_of(sites, settings)
    before, losses = replayed(sites, settings, requests), []
    for row, cells in enumerate(CHANGES.values()):
        losses.append(loss(before, replayed(sites, settings, requests, row, **cells), requests))
    assert 0.02 < max(losses) / budget.cost_of(3, 1e-5) <= 1


@pytest.mark.parametrize("unit", [None, "patient"])
def test_nor_does_a_blank_cell_in_a_typed_file_or_a_row_less(unit, noiseless):
    table = TABLE.assign(smoker=TABLE.hours > 0, patient=10**16 + 7 * (TABLE.index // 2) ** 3)
    sites = Sites(
        table.assign(smoker=1 * table.smoker), STUDY.replace("{score", "{smoker: flag, score")
    )
    settings, own = BUDGET | {"data.unit": unit}, table.query("site == 'site-00'")
    requests, answers = requests_of(sites, settings), []
    blank = own.astype({"smoker": "boolean", "patient": "Int64"})
    blank.loc[0, ["smoker", "patient"]] = None
    for at, each in enumerate([own, blank, own[1:]]):
        pq.write_table(pa.table(each).replace_schema_metadata(), f"{at}.parquet")
        sites.join("site-00", file=f"{at}.parquet")
        answers.append(replayed(sites, settings, requests))
    assert dict(answers[0])["categories"].counts[0] > 50
    for other in answers[1:]:
        assert loss(answers[0], other, requests) <= budget.cost_of(3, 1e-5)


def test_sites_with_images_answer_though_the_period_chooses_no_row(noise_draws):
    table = TABLE.groupby("site").head(20).assign(file=lambda t: [f"{at}.png" for at in t.index])
    for at, name in enumerate(table.file):
        Image.new("RGB", (8, 8), (at, 2 * at, 99)).save(name)
    table.loc[table.site != "site-00", "hiv"] = "Yes"
    study = "data: {source: images, options: {size: 8}, label: outcome, sensitive: [sex], "
    study += "columns: {sex: [f, m], outcome: [0, 1]}, period: {hiv: 'Yes'}}\nrounds: 1"
    assert len(Sites(table, study).audit(BUDGET).privacy) == 3


@pytest.mark.parametrize("setting", [{"split.max_rows": 99}, {"score": "model.onnx"}], ids=str)
def test_a_study_that_cannot_be_read_row_by_row_is_refused(setting):
    with pytest.raises(fedfair.InputError, match="under a budget a site cannot"):
        Sites(TABLE).audit(BUDGET | setting)


def test_no_count_of_rows_is_sent_without_noise(noise_draws):
    (sites := Sites(TABLE.assign(hiv=lambda t: np.where(t.index % 4, "No", "Yes")))).audit(
        BUDGET | {"data.period": "hiv=Yes"}
    )
    sent = list(logged("sites/site-00"))
    assert {kind for _, kind, _ in sent} == {"Noisy", "TrainedModel", "Judgement", "Spent"}
    assert {key for _, kind, fields in sent if kind == "Noisy" for key in fields} == {
        "counts",
        "variance",
    }
    counted = next(fields for _, kind, fields in sent if kind == "Noisy")
    weight = max(sum(counted["counts"][:-1]), counted["variance"] ** 0.5)
    assert {fields["rows"] for _, kind, fields in sent if kind == "TrainedModel"} == {int(weight)}
    assert len(sites.received) > 5


@pytest.mark.parametrize("model", [{"model.hidden": 4}, {"model.backend": "torch"}], ids=str)
def test_weights_that_overflow_on_one_patient_show_nothing_of_that_patient(model, noiseless):
    sites, settings = Sites(TABLE), BUDGET | model
    requests = requests_of(sites, settings)
    width = (
        next(b for b in requests if isinstance(b, wire.RoundRequest)).pooled.scalers[0].mean.size
    )
    # Only a score above 100 is not far below 0 once it is scaled, and the first unit reads it.
    scaler = Scaler(np.eye(width)[0] * 100, np.where(np.arange(width), 1, 1e-36))

    def hostile(weights):
        return None if weights is None else np.float32(np.eye(len(weights))[0] * 3e38 + 1)

    for body in (each for each in requests if not isinstance(each, wire.Hello)):
        body.pooled = replace(body.pooled, scalers={0: scaler})
        for task in getattr(body, "tasks", ()):
            task.model = hostile(task.model)
            task.final = task.final and replace(task.final, model=hostile(task.final.model))
        if hasattr(body, "models"):
            body.models = [(job, hostile(weights)) for job, weights in body.models]
    before = replayed(sites, settings, requests)
    for row in range(8):  # so that some are trained on, and some tested
        after = replayed(sites, settings, requests, row, score=1e4)
        assert all(np.isfinite(each.model).all() for name, each in after if name == "model")
        assert loss(before, after, requests) <= budget.cost_of(3, 1e-5)
    assert "own model or page failed" in Path("sites/site-00/errors.log").read_text()


@pytest.mark.parametrize(
    "change",
    [
        lambda body: replace(body, edges=body.edges[..., ::-1]),
        lambda body: replace(body, edges=body.edges * np.nan),
        lambda body: replace(body, edges=np.tile(body.edges, 99)),
        lambda body: replace(body, about="rows"),
    ],
)
def test_bins_that_a_row_could_upset_are_refused(change):
    sites = Sites(TABLE)
    surveys = [b for b in requests_of(sites, BUDGET) if getattr(b, "edges", None) is not None]
    assert len(surveys) == 4
    for at, survey in enumerate(surveys[:3]):  # the last has one edge
        sites.approve(BUDGET)
        assert "no part of the study" in sites.ask(change(survey), BUDGET, run=f"other-{at}")


@pytest.mark.parametrize("pace", [{"clip_norm": 1e-300}, {"clip_norm": np.nan}, {"steps": 2}])
def test_a_pace_that_is_unsound_or_not_the_studys_is_refused(pace):
    sites = Sites(TABLE)
    first = next(body for body in requests_of(sites, BUDGET) if isinstance(body, wire.RoundRequest))
    first.pooled.pace = replace(first.pooled.pace, **pace)
    sites.approve(BUDGET)
    assert "no part of the study" in sites.ask(first, BUDGET, run="other")


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        ({"ward": "roof"}, "'roof' is not one of east"),
        ({"hours": "1,5"}, "set data.decimal=comma"),
        ({"seen": "03/04/2024"}, "Write dates as 2024-03-31"),
    ],
)
def test_the_operator_is_told_of_a_cell_that_the_coordinator_is_not(cells, cause, invoke):
    own = TABLE.assign(seen="31/03/2024", hours=TABLE.hours.round().astype(int)).astype(object)
    own.loc[0, list(cells)] = list(cells.values())
    sites, settings = Sites(own), BUDGET | {"data.period": "seen=2024-03-15.."}
    with pytest.raises(fedfair.RunError, match="not approved"):
        sites.audit(settings, approved=False)
    status, _, said = invoke("deploy", "approve", "site-00", "--yes")
    assert status == 2 and cause in " ".join(said.split())
    sites.join("site-01", cap=(2, 1e-5))
    assert "epsilon 3. THAT IS PAST" in " ".join(
        invoke("deploy", "approve", "site-01", "-y")[1].split()
    )
    sites.join("site-01")
    assert len(sites.audit(settings).privacy) == 3
    assert "is read as missing" in Path("sites/site-00/errors.log").read_text()


def _of_a_step(requests):
    """The deviation of its noise. Two rounds share 47% of the budget."""
    pace = next(body for body in requests if isinstance(body, wire.RoundRequest)).pooled.pace
    return 2 * pace.clip_norm / (0.47 * budget.cost_of(3, 1e-5) / 2) ** 0.5
