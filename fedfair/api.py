"""The Python functions that check a table, run an audit and open a finished run.

The command line is a thin layer over them.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Literal

import pandas as pd

from fedfair.base.registry import LENT, load_object
from fedfair.base.text import as_typed
from fedfair.base.tracebacks import showing_own_code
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
from fedfair.workflow.prepare import Reader, Reported, prepare
from fedfair.workflow.progress import showing_progress
from fedfair.workflow.publish import present
from fedfair.workflow.result import Result

SETTINGS = {"strategy": "strategies"} | {"model": "model.kind"}
SETTINGS |= {name: f"data.{name}" for name in ("party", "label", "sensitive", "period")}
SETTINGS |= {name: f"data.{name}" for name in OF_THE_OUTCOME}
# Options that say where and how a run is made, and change no result.
RUNNING = {"engine", "workers", "ray_address", "client_cpus", "client_gpus", "out", "report"}
RUNNING |= {"progress", "on_round", "on_answers"}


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
    on_answers: Callable[[Result], object] | None = None,
) -> Result:
    """Run a fairness audit, and return its tables and models.

    The audit trains a shared model across all parties, and a baseline at each party alone. It then
    compares them on held-out rows, group by group, and writes tables and a report to `out`. If that
    folder already holds part of the same audit, only the rest is run.

    The arguments are those of `fedfair audit`. Each setting that is left as None comes from
    `experiment`, or else has its default.

    Args:
        experiment: The settings to start from: the path of a YAML file, the name of a built-in
            experiment, or an `Experiment`. A DataFrame here is taken as `data`. With neither
            `experiment` nor `data`, the built-in `"demo"` runs.
        data: The rows to audit. Usually this is one table, as a path or a DataFrame. It may also
            give each party's rows apart: as a dict by party, a list, a function that is called with
            each of `parties`, or a Flower Datasets partitioner. A party's rows are then a
            DataFrame, a Hugging Face dataset, a torch Dataset, or arrays as `(inputs, labels,
            groups)`.
        test: Rows that every seed is tested on, in place of its own held-out fold. They take the
            same forms as `data`, and neither may be a path.
        parties: If `data` is a function of a party, the parties' names or their number.
        party: The column that names each row's party, such as its hospital.
        label: The column to predict.
        sensitive: The attributes whose groups are compared, as a list of columns or as `"sex,age"`.
            `"sex+age"` is the intersection of two.
        above: If the label is an amount, predict whether it is above this number.
        time: The column of each row's follow-up time. The label then says whether the event
            happened, and `horizon` is needed too.
        horizon: Predict whether the event happens by this time.
        competing: The label's values for other events that rule out the one to predict.
        weight: The column of sampling weights: how many people each row stands for.
        strategy: The strategy to audit, a list of them, or a dict of them by the names to give
            them. Each is a built-in name such as `"fedavg"`, a `"module:name"`, a class or an
            instance.
        seeds: How many times to repeat the audit, each time with another fold held out (5 by
            default), or a list of the seeds to use.
        rounds: The most rounds of federated training (50 by default).
        influence: How to measure each party's effect on the others' gaps. `"exact"` aggregates each
            round again without each party, and `"gradient"` approximates that more cheaply.
            `"sources"` only tests which parties are sources of a gap, and `"off"` does none of
            this.
        without: Parties to leave out together in a further training run, which shows what would
            happen without them. `"flagged"` leaves out those that the audit names as sources, and
            `"each"` leaves out every party in turn.
        metric: The gap that the answers are about: a name such as `"eo_gap"`, or the
            `"module:name"` of a `Metric` of your own.
        threshold: The rule for the risk above which a person is flagged: `"prevalence"` (the
            default), a probability such as `0.2`, `"top:0.1"`, `"sensitivity:0.8"` or `"points:3"`.
        score: Ready-made scores to audit, in which case nothing is trained. Give a column's name, a
            model file, a fitted model or a function, a list of those, or a dict of models by name.
        baseline: With `score`, what each party would use otherwise. Give one column, file, model or
            function, or a dict with each party's own model.
        final: Whether to also train each model on all rows, for use after the audit.
        model: What to train: `"network"`, `"logistic"`, or a function that makes a PyTorch module.
        period: Read only the rows of this period, as in `"year=1991..1994"`.
        engine: Where the parties are simulated: in processes on this machine (`"local"`), or on
            Ray.
        workers: How many processes, or Ray clients, share the work. By default there is one for
            each core of this machine, up to two for each GPU in use. On a Ray cluster there is one
            for each party, up to 64.
        ray_address: The address of a running Ray cluster. By default Ray starts on this machine.
        client_cpus: The cores that each Ray client reserves.
        client_gpus: The GPUs, or the fraction of one, that each Ray client reserves.
        set: Any other settings by dotted key, as in `{"training.batch_size": 64}`. A named argument
            takes precedence over the same setting here.
        out: The run folder. By default it is `runs/NAME`, after the experiment's name.
        report: Whether to write the report. If False, only the tables and models are written.
        progress: Whether to show progress in the terminal.
        on_round: A function to call with a `Round` after each round of each shared model, or its
            `"module:name"`.
        on_answers: A function to call with the result as soon as its tables are written, which is
            before its report. An error in it reaches you as it is, with no report written.

    Returns:
        The finished run, with each of its tables as a DataFrame.

    Raises:
        InputError: The experiment, the data or the folder cannot be used.
        RunError: The run started, and could not finish.

    Example:
        >>> import fedfair
        >>> result = fedfair.audit(
        ...     "demo", rounds=2, seeds=1, workers=1, report=False, progress=False
        ... )
        >>> result.models
        ['standalone', 'centralized', 'fedavg', 'local-update']
        >>> {"party", "attribute", "metric", "verdict"} <= set(result.verdicts.columns)
        True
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
    with showing_own_code():
        callback = load_object(on_round) if isinstance(on_round, str) else on_round
    if any(each.startswith(LENT) for each in references(resolved).values()):
        if engine == "ray":
            raise InputError(
                "Ray needs your strategy or network as a class in a module of its own."
            )
        workers = 1  # no other process has that code

    place = ray_resources.device if engine == "ray" else choose_device

    def run(one: Experiment, folder: str | Path | None, rows: Reader, reported: Reported) -> Path:
        cores, followed = None if ray_address else workers, callback is not None
        with (
            prepare(one, folder, rows, cores, reported, followed=followed, place=place) as plan,
            showing_progress(plan, progress),
            calling_back(plan, callback),
        ):
            ray.run(plan, ray_resources, workers) if engine == "ray" else local.run(plan)
        return Path(plan.out)

    with showing_own_code():
        path, rows = run_all(resolved, out, read, report, run), _again(resolved, read)
        present(Result(path, rows), report, progress, on_answers)
        return Result(path, rows)  # anew, so that it holds none of the tables that were read


def check(
    experiment: str | Path | Experiment | pd.DataFrame | None = None,
    *,
    data: Any = None,
    set: Mapping[str, Any] | None = None,
    **options: Any,
) -> Checked:
    """Read a table as `audit` would, and say what its rows can support. Nothing is trained.

    Use it before an audit, to see how each column is read and which groups are too small.

    Args:
        experiment: As for `audit`.
        data: As for `audit`.
        set: As for `audit`.
        **options: Any other arguments of `audit`, such as `party`, `label` and `sensitive`. Those
            that only say how to run are accepted and ignored: `engine`, `workers`, `ray_address`,
            `client_cpus`, `client_gpus`, `out`, `report`, `progress`, `on_round` and `on_answers`.

    Returns:
        A record of what was found. `notes` lists each decision about the table. `groups` is a
        DataFrame of the `rows` and `events` (rows with the outcome) in each group at each party,
        and of whether that is too `short` to measure. `verdicts` is a DataFrame that says, by
        party, attribute and metric, whether a verdict is `supported`. `experiment` and `schema`
        have the settings and the columns as they were understood. `device` says where PyTorch would
        train, after trying the network on any GPU of this machine.

    Raises:
        InputError: An audit would refuse the table, the settings or the device.

    Example:
        >>> import fedfair
        >>> checked = fedfair.check("demo")
        >>> list(checked.groups.columns)
        ['party', 'attribute', 'group', 'rows', 'events', 'short']
    """
    given = {name: value for name, value in options.items() if name not in RUNNING}
    resolved, read = _resolved(experiment, data, set, given)
    with showing_own_code():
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


def load(path: str | Path, data: Any = None, *, test: Any = None, parties: Any = None) -> Result:
    """Open the folder of a finished run.

    A run folder holds no rows of data. So `data` is needed only for `Result.predictions`.

    Args:
        path: The run folder.
        data: The rows that were audited, as `audit` was given them.
        test: The test rows, if `audit` was given them apart.
        parties: The `parties` that `audit` was given, if any.

    Returns:
        The run, with each of its tables as a DataFrame.

    Raises:
        InputError: The folder holds no run, or an unfinished one.
    """
    result = Result(path)
    if data is None and result.experiment.data.source != "demo":
        return result
    roles = result.experiment.data.model_dump(
        include={"party", "label", "sensitive", "time", "weight"}
    )
    asked = {f"data.{key}": value for key, value in roles.items()}
    frame, _ = _table(data, test, parties, asked)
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
