"""A site answers what it approved, once, and an honest run resumes all the same."""

import shutil
import sqlite3
from contextlib import chdir, closing
from pathlib import Path

import numpy as np
import pytest
from msgspec.structs import replace
from sites import Sites, logged
from support import PLAIN, table_bytes

from fedfair.base import codec
from fedfair.data.schema import Scaler
from fedfair.protocol import messages as wire
from fedfair.protocol.jobs import Job
from fedfair.runs.folder import RunFolder
from fedfair_strategies.server.job import JobRun

BEYOND = "no part of the study that it approved"
ASKED = "already answered a different request"
FEDAVG = Job(0, "fedavg")
STUDY = PLAIN | {
    "strategies": "fedavg,mime,logofair",
    "influence": "exact",
    "without": "site-01",
    "training.keep": "last",
}
PLUG_INS = """
import numpy as np
import fedfair
from fedfair_strategies.fedavg import FedAvg

class BeginsInDoubles(FedAvg):
    def begin(self, model):
        return fedfair.State(model.astype(float))

class OwnNoise(fedfair.LocalRule):
    def reply(self, party, model, objective, trained):
        trained.model[:] += np.random.default_rng().normal(0, 0.01, len(model))
        return {}

class AsksTwice(fedfair.Analysis):
    exchanges = 2

    def inquire(self, seeds, ask):
        ask(1), ask(2)
        return {}

    def answer(self, final, question, own):
        return fedfair.Mean(float(question[0]), 100)

    def tables(self, found):
        return {}
"""


class Killed(BaseException):
    pass


class Finished:
    """A run of STUDY, whose requests can be put to a site again, changed."""

    def __init__(self, sites, settings):
        self.sites, self.settings = sites, settings
        self.run = sites.audit(settings).manifest["run_id"]
        self.bodies = [request.body for name, request, _ in sites.received if name == "site-00"]

    def ask(self, body):
        return self.sites.ask(body, self.settings, run=self.run)

    def first(self, kind):
        return next(body for body in self.bodies if isinstance(body, kind))

    def tasks(self, job, where=lambda task: True):
        rounds = (body for body in self.bodies if isinstance(body, wire.RoundRequest))
        return [task for body in rounds for task in body.tasks if task.job == job and where(task)]

    def round(self, *tasks, **pooled):
        return wire.RoundRequest(
            list(tasks), replace(self.first(wire.RoundRequest).pooled, **pooled), True
        )

    def forget(self):
        """As if the site had been asked nothing."""
        (self.sites.folders["site-00"].path / "steps.sqlite").unlink(missing_ok=True)


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    with chdir(folder := tmp_path_factory.mktemp("steps")):
        found = Finished(Sites(), STUDY)
    shutil.copytree(folder / "sites", folder / "as they were")
    return folder, found


@pytest.fixture
def run(original, in_scratch_folder, monkeypatch):
    monkeypatch.chdir(original[0])
    shutil.copytree("as they were", "sites", dirs_exist_ok=True)
    return original[1]


def test_a_round_answers_one_model_even_after_a_restart(run):
    task, before = run.tasks(FEDAVG)[0], len(list(logged("sites/site-00")))
    for shift in range(1, 4):
        run.sites.restart("site-00")
        assert ASKED in run.ask(run.round(replace(task, model=task.model + shift)))
    assert len(list(logged("sites/site-00"))) == before
    assert "the task of fedavg-seed0, round 0" in Path("sites/site-00/errors.log").read_text()


def test_a_step_has_the_same_answer_however_it_is_grouped_or_confirmed(run):
    _, request, reply = [each for each in run.sites.received if each[0] == "site-00"][3]
    answer = codec.decode(reply, dict[str, wire.Answer])["site-00"]
    for task, said in zip(request.body.tasks, answer, strict=True):
        if task.job.federated:
            assert run.ask(run.round(replace(task, confirmed=0))) == [said]
            assert ASKED in run.ask(run.round(replace(task, model=-task.model, confirmed=0)))


def test_the_scaling_and_the_prevalence_are_chosen_once(run):
    first, second = run.tasks(FEDAVG)[:2]
    scaler = run.round().pooled.scalers[0]
    run.forget()
    assert isinstance(run.ask(run.round(first)), list)
    assert ASKED in run.ask(run.round(second, scalers={0: Scaler(scaler.mean + 1, scaler.scale)}))
    assert ASKED in run.ask(run.round(second, prevalences={0: 0.01}))
    assert ASKED in run.ask(run.round(second, prevalences={}))
    assert isinstance(run.ask(run.round(second)), list)


def test_the_measure_the_inquiry_and_the_close_are_of_one_final_model(run):
    (measure,), close = run.tasks(FEDAVG, lambda task: task.final), run.first(wire.Close)
    other = measure.final.model * 2
    run.forget()
    assert isinstance(run.ask(run.round(measure)), list)
    for body in (
        run.round(wire.Task(FEDAVG, 3, other, 3, final=wire.Final(other))),
        replace(run.first(wire.Inquiry), final=[other]),
        replace(close, models=[(job, other if job == FEDAVG else m) for job, m in close.models]),
    ):
        assert ASKED in run.ask(body)


def test_a_post_processor_has_only_its_number_of_exchanges(run):
    _, second = run.tasks(Job(0, "logofair"), lambda task: task.query)
    sums = second.pooled.open()
    assert isinstance(run.ask(run.round(second)), list)
    third = replace(second, pooled=type(second.pooled).of(sums + sums))
    assert ASKED in run.ask(run.round(third))


def test_a_request_that_failed_has_used_its_step(run):
    task = run.tasks(FEDAVG)[0]
    run.forget()
    assert "non-finite" in run.ask(run.round(replace(task, model=task.model * np.nan)))
    assert ASKED in run.ask(run.round(task))


def misshapen(run):
    """By name, requests that differ in one way from one that the study makes."""
    first, second = run.tasks(FEDAVG)[:2]
    asking, training = run.tasks(Job(0, "mime"))[:2]
    inquiry, close, model = run.first(wire.Inquiry), run.first(wire.Close), first.model

    def objective(task, **fields):
        return replace(task, objectives={"site-00": replace(task.objectives["site-00"], **fields)})

    tasks = {
        "another seed": replace(first, job=Job(1, "fedavg")),
        "another strategy": replace(first, job=Job(0, "fedprox")),
        "a model to train alone": replace(first, job=Job(0, "standalone")),
        "one round more": replace(first, round=2),
        "a query that FedAvg never makes": replace(first, query=wire.Query("gradient")),
        "an early measure": replace(first, final=wire.Final(model)),
        "a longer model": replace(first, model=np.tile(model, 2)),
        "a wider type": replace(first, model=model.astype(float)),
        "no model": replace(first, model=None),
        "a later checkpoint": replace(first, confirmed=2),
        "many models left out": replace(second, leave_one_out=np.tile(model, (20, 1))),
        "models left out before any round": replace(first, leave_one_out=np.tile(model, (3, 1))),
        "weights that FedAvg never sets": objective(first, cell_weights=np.eye(2)),
        "a stack of corrections": objective(training, correction=np.tile(model, (2, 1))),
        "an extra that no rule reads": objective(training, extra={"any": 1}),
        "memory": replace(first, memory={"any": model}),
        "another strategy's query": replace(asking, query=wire.Query("counts")),
        "a short final model": wire.Task(FEDAVG, 2, model, 2, final=wire.Final(model[:5])),
        "another what-if": replace(first, job=Job(0, "fedavg", ("site-02",))),
    }
    return {name: run.round(task) for name, task in tasks.items()} | {
        "one task twice": run.round(first, replace(first, model=-model)),
        "two rounds at once": run.round(first, second),
        "a narrow scaler": run.round(first, scalers={0: Scaler(np.zeros(1), np.ones(1))}),
        "another seed's scaler": run.round(first, scalers={1: close.pooled.scalers[0]}),
        "another analysis": replace(inquiry, analysis="curves"),
        "a question": replace(inquiry, question=codec.encode(np.eye(9))),
        "a question of its own": replace(inquiry, own={"site-00": b"1"}),
        "an inquiry into a stack": replace(inquiry, final=[np.tile(model, (2, 1))]),
        "a close of some models": replace(close, models=close.models[:1]),
        "a close of one model twice": replace(close, models=[*close.models, (FEDAVG, -model)]),
    }


def test_a_request_has_the_shape_that_the_study_fixes(run):
    run.forget()
    assert not [name for name, body in misshapen(run).items() if BEYOND not in str(run.ask(body))]


@pytest.mark.parametrize(
    ("without", "second", "refusal"),
    [("each", ("site-01", "site-02"), BEYOND), ("flagged", ("site-02",), ASKED)],
)
def test_what_ifs_are_only_those_of_the_study(without, second, refusal):
    run = Finished(Sites(), PLAIN | {"without": without, "rounds": 1, "strategies": "fedavg"})
    task = run.tasks(FEDAVG)[0]
    assert isinstance(run.ask(run.round(replace(task, job=Job(0, "fedavg", ("site-01",))))), list)
    assert refusal in run.ask(run.round(replace(task, job=Job(0, "fedavg", second))))


def test_an_analysis_of_the_studys_own_asks_as_often_as_it_states():
    Path("own_parts.py").write_text(PLUG_INS)
    settings = {"analyses": "own_parts:AsksTwice", "strategies": "fedavg", "influence": "off"}
    run = Finished(Sites(), PLAIN | settings)
    inquiry = run.first(wire.Inquiry)
    assert isinstance(run.ask(inquiry), list)
    assert ASKED in run.ask(replace(inquiry, question=codec.encode(3)))


def test_a_strategy_may_hold_its_model_in_doubles():
    Path("own_parts.py").write_text(PLUG_INS)
    assert len(Sites().audit({"strategies": "own_parts:BeginsInDoubles"}).verdicts)


def killed_and_resumed(sites, settings, monkeypatch, round_=2):
    """The coordinator dies with the answers for that round in hand, and every site restarts."""

    def save(job, usual=JobRun.save):
        if job.job.federated and job.checkpoint.round > round_:
            raise Killed
        usual(job)

    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr(JobRun, "save", save)
        sites.audit(settings)
    for name in sites.folders:
        sites.restart(name)
    return sites.audit(settings, approved=False)


@pytest.mark.parametrize(
    "settings",
    [
        {"strategies": "ditto,mime,no-harm"},
        {"strategies": "unruly:MomentumOnItself"},
        PLAIN | {"strategies": "unruly:DropsOne", "influence": "off"},
    ],
    ids=["own models", "begins again", "begins again and draws"],
)
def test_a_killed_run_resumes_and_a_finished_one_repeats(settings, monkeypatch):
    sites, settings = Sites(), settings | {"rounds": 5}
    tables = table_bytes(killed_and_resumed(sites, settings, monkeypatch, 4).path)
    assert table_bytes(sites.audit(settings, approved=False).path) == tables


def test_a_strategys_draws_last_for_the_run_and_stay_from_the_sites(monkeypatch):
    secrets, forget = [], RunFolder.forget_secret
    monkeypatch.setattr(
        RunFolder, "forget_secret", lambda self: (secrets.append(self.secret()), forget(self))
    )
    killed_and_resumed(sites := Sites(), {"strategies": "unruly:Noisy"}, monkeypatch)
    held = [codec.encode(request) for _, request, _ in sites.received]
    held += [path.read_bytes() for path in Path("run").rglob("*") if path.is_file()]
    assert secrets[0].encode() not in b"".join(held)


def test_an_answer_with_noise_of_its_own_is_repeated_as_it_was(monkeypatch):
    Path("own_parts.py").write_text(PLUG_INS)
    sites = Sites()
    killed_and_resumed(sites, {"strategies": "own_parts:OwnNoise"}, monkeypatch, round_=0)
    shares = [fields for _, kind, fields in logged("sites/site-00") if kind == "Share"]
    assert len(shares) == 3 and shares[0] == shares[1] != shares[2]


def test_an_answer_from_under_a_lower_floor_is_not_repeated(run):
    run.sites.join("site-00", floor=240)
    assert "its answer to a repeated request has changed" in run.ask(wire.Hello())


def test_only_a_jobs_latest_answers_are_kept_whole(run):
    with closing(sqlite3.connect("sites/site-00/steps.sqlite")) as database:
        kept = "SELECT round FROM steps WHERE what = 'the task of fedavg-seed0' AND answer NOT NULL"
        assert database.execute(kept).fetchall() == [(2,)]


def test_a_newly_approved_study_adds_to_the_same_run():
    sites = Sites()
    first = PLAIN | {"strategies": "fedavg", "final": True, "training.keep": "best"}
    more = first | {"strategies": "fedavg,local-update", "seeds": 2}
    run = sites.audit(first | {"without": "site-01"}).manifest["run_id"]
    added = sites.audit(more)
    assert added.manifest["run_id"] == run and set(added.metrics.seed) == {0, 1}
    assert "local-update" in set(added.metrics.model)
