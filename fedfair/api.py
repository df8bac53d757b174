"""The Python interface. The command line is a thin layer over it."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Literal

import pandas as pd

from fedfair.base.files import writing
from fedfair.base.registry import LENT, load_object
from fedfair.base.text import as_typed
from fedfair.config.data import OF_THE_OUTCOME, Data
from fedfair.config.experiment import Experiment
from fedfair.config.loading import model_paths, resolve, with_given
from fedfair.config.unused import require_used
from fedfair.data.federation import Federation
from fedfair.data.reading.packing import bare
from fedfair.datasets.given import as_table
from fedfair.datasets.score_reader import Models
from fedfair.datasets.sources import federation_of
from fedfair.engines import local, ray
from fedfair.errors import InputError
from fedfair.models.backends.device import choose_device
from fedfair.protocol.jobs import STANDALONE
from fedfair.workflow.callback import Callback, calling_back
from fedfair.workflow.check import Checked, check_table
from fedfair.workflow.conditions import conditions
from fedfair.workflow.grid import run_all
from fedfair.workflow.inline_plugins import reference_of, strategy_settings
from fedfair.workflow.parts import references
from fedfair.workflow.prepare import Reader, prepare
from fedfair.workflow.progress import showing_progress
from fedfair.workflow.result import Result

SETTINGS = {"strategy": "strategies"} | {"model": "model.kind"}
SETTINGS |= {name: f"data.{name}" for name in ("party", "label", "sensitive", "period")}
SETTINGS |= {name: f"data.{name}" for name in OF_THE_OUTCOME}
# Options that say where and how a run is made, and change no result.
RUNNING = "engine workers ray_address client_cpus client_gpus out report progress on_round"


def audit(
    experiment: str | Path | Experiment | pd.DataFrame | None = None,
    *,
    data: Any = None,
    test: Any = None,
    parties: int | Sequence[str] | None = None,
    party: str | None = None,
    label: str | None = None,
    sensitive: str | Sequence[str] | None = None,
    above: float | None = None,
    time: str | None = None,
    horizon: float | None = None,
    competing: str | int | Sequence[str | int] | None = None,
    weight: str | None = None,
    strategy: Any = None,
    seeds: int | str | Sequence[int] | None = None,
    rounds: int | None = None,
    influence: Literal["exact", "gradient", "sources", "off"] | None = None,
    without: str | Sequence[str] | None = None,
    metric: str | None = None,
    threshold: str | float | None = None,
    score: Any = None,
    baseline: Any = None,
    final: bool | None = None,
    model: Literal["network", "logistic"] | Callable[..., Any] | None = None,
    period: str | None = None,
    engine: Literal["local", "ray"] = "local",
    workers: int | None = None,
    ray_address: str | None = None,
    client_cpus: int = 1,
    client_gpus: float | None = None,
    set: Mapping[str, Any] | None = None,
    out: str | Path | None = None,
    report: bool = True,
    progress: bool = True,
    on_round: Callback | str | None = None,
) -> Result:
    """Run an audit, or the part of it that `out` does not hold yet, and return its tables.

    The arguments are those of `fedfair audit`. `experiment` is a YAML file or a built-in name.
    With none, `data` (a path or a DataFrame) is audited; with neither, the demo runs. `set`
    overrides any setting by its dotted key, as in `{"training.batch_size": 64}`. With
    `report=False` only the tables and models are written.

    `data` may also give each party's rows: a dict, a function of each of `parties`, or a
    partitioner. `test` gives rows that every seed tests. `strategy` takes classes and instances
    beside names, and `model` a function that makes a network. `on_round` is told of each round.

    `above` makes a yes or no of an amount. With `time` and `horizon`, the label is an event, and
    `competing` names any that rules it out. `weight` is the column of sampling weights.

    With `score`, nothing is trained. It names columns or model files, or is a fitted model or a
    function, or maps names to those. `baseline` is one such, or maps each party to its own.

    Raises:
        InputError: the experiment, data or folder cannot be used.
        RunError: the run started, and could not finish.
    """
    if engine not in ("local", "ray"):
        raise InputError(f"--engine is local or ray, not '{engine}'.")
    if workers is not None and workers < 1:
        raise InputError(f"--workers must be 1 or more, not {workers}.")
    ray_resources = ray.Resources(ray_address, client_cpus, client_gpus)
    if engine != "ray" and (ray_address or client_gpus or client_cpus != 1):
        raise InputError("--ray-address, --client-cpus and --client-gpus need --engine ray.")
    ray.check(ray_resources)
    given = {
        "party": party,
        "label": label,
        "sensitive": sensitive,
        "above": above,
        "time": time,
        "horizon": horizon,
        "competing": competing,
        "weight": weight,
        "strategy": strategy,
        "seeds": seeds,
        "rounds": rounds,
        "influence": influence,
        "without": without,
        "metric": metric,
        "threshold": threshold,
        "score": score,
        "baseline": baseline,
        "final": final,
        "model": model,
        "period": period,
    }
    resolved, read = _resolved(experiment, data, set, given | {"test": test, "parties": parties})
    callback = load_object(on_round) if isinstance(on_round, str) else on_round
    if any(each.startswith(LENT) for each in references(resolved).values()):
        if engine == "ray":
            raise InputError(
                "Ray needs your strategy or network as a class in a module of its own."
            )
        workers = 1  # no other process has that code

    place = ray_resources.device if engine == "ray" else choose_device

    def run(one: Experiment, folder: str | Path | None, rows: Reader, reported: bool) -> Path:
        cores, followed = None if ray_address else workers, callback is not None
        with (
            prepare(one, folder, rows, cores, reported, followed=followed, place=place) as plan,
            showing_progress(plan, progress),
            calling_back(plan, callback),
        ):
            ray.run(plan, ray_resources, workers) if engine == "ray" else local.run(plan)
        return Path(plan.out)

    with writing():
        return Result(run_all(resolved, out, read, report, run), _again(resolved, read))


def check(
    experiment: str | Path | Experiment | pd.DataFrame | None = None,
    *,
    data: Any = None,
    set: Mapping[str, Any] | None = None,
    **options: Any,
) -> Checked:
    """Read a table as `audit` would with the same arguments, and train nothing.

    The result has each decision as `notes`, each party's rows and events as `groups`, and as
    `verdicts` whether the rows support each one.
    """
    given = {name: value for name, value in options.items() if name not in RUNNING.split()}
    resolved, read = _resolved(experiment, data, set, given)
    return check_table(conditions(resolved)[0].experiment, read)


def _resolved(
    experiment: str | Path | Experiment | pd.DataFrame | None,
    data: Any,
    assignments: Mapping[str, Any] | None,
    options: Mapping[str, Any],
) -> tuple[Experiment, Reader]:
    if isinstance(experiment, pd.DataFrame):
        if data is not None:
            raise InputError("Give the table once, as `data`.")
        experiment, data = None, experiment
    options, assignments = dict(options), dict(assignments or {})
    test, parties = options.pop("test", None), options.pop("parties", None)
    options["strategy"], defined = strategy_settings(options.get("strategy"))
    if callable(factory := options.get("model")):
        options["model"], defined["model.factory"] = None, reference_of(factory)
    references, objects = _named_models(options.get("score"), options.get("baseline"))
    given = {
        SETTINGS.get(name, name): as_typed(value) if isinstance(value, str) else value
        for name, value in {**options, **references}.items()
    }
    path = data if data is None or isinstance(data, str | Path) else None
    asked = with_given(defined | assignments, given | {"data.path": path})
    frame, implied = _table(data, test, parties, asked)
    overrides = implied | asked
    if experiment is None and frame is None:
        if "data.path" in overrides:
            name = as_typed(bare(Path(overrides["data.path"])).stem)
            overrides.setdefault("name", name or "audit")
        else:
            experiment = "demo"
    models = Models(objects, model_paths(experiment, overrides))
    resolved = resolve(experiment, overrides)
    require_used(resolved, asked)
    return resolved, partial(federation_of, frame=frame, models=models)


def _named_models(score: Any, baseline: Any) -> tuple[dict[str, Any], dict[str, Any]]:
    """The settings that name the scores, and the models among them by their names in the tables."""
    objects = {}
    if isinstance(score, Mapping):
        objects = {str(name): model for name, model in score.items()}
        score = list(objects)
    elif not (score is None or isinstance(score, str)):
        listed = score if isinstance(score, list | tuple) else [score]
        score = [str(each) if isinstance(each, str | Path) else _name_of(each) for each in listed]
        pairs = zip(score, listed, strict=True)
        objects = {name: each for name, each in pairs if not isinstance(each, str | Path)}
    if not (baseline is None or isinstance(baseline, str | Path)):
        objects[STANDALONE], baseline = baseline, "baseline"
    return {"score": score, "baseline": baseline and str(baseline)}, objects


def _name_of(model: Any) -> str:
    return getattr(model, "__name__", type(model).__name__).strip("<>").lower()


def load(path: str | Path, data: Any = None, **rows: Any) -> Result:
    """The tables of a finished run. For `predictions`, give its rows as `audit` was given them."""
    result = Result(path)
    if data is None and result.experiment.data.source != "demo":
        return result
    roles = result.experiment.data.model_dump(
        include={"party", "label", "sensitive", "time", "weight"}
    )
    asked = {f"data.{key}": value for key, value in roles.items()}
    frame, _ = _table(data, rows.get("test"), rows.get("parties"), asked)
    located = resolve(result.experiment, {"data.path": data if frame is None else None})
    return Result(path, _again(located, partial(federation_of, frame=frame)))


def _table(
    data: Any, test: Any, parties: Any, asked: Mapping[str, Any]
) -> tuple[pd.DataFrame | None, dict[str, Any]]:
    if data is None or isinstance(data, str | Path):
        if test is not None or parties is not None:
            raise InputError(
                "`test` and `parties` go with rows in Python. For a file, see split.by."
            )
        return None, {}
    return (
        (data, {})
        if isinstance(data, pd.DataFrame) and test is None
        else as_table(data, test, parties, asked)
    )


def _again(asked: Experiment, read: Reader) -> Reader:
    """For a stored experiment, which has no paths."""

    def reader(stored: Experiment) -> Federation:
        own = stored.data.model_dump(exclude_defaults=True, exclude={"path", "options"})
        where = asked.data.model_dump(include={"path", "options"})
        return read(stored.model_copy(update={"data": Data(**own | where)}))

    return reader
