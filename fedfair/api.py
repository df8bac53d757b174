"""The Python interface. The command line is a thin layer over it."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import pandas as pd

from fedfair.config import Experiment
from fedfair.engines import local, ray
from fedfair.errors import InputError
from fedfair.experiments import resolve, with_given
from fedfair.prepare import prepare
from fedfair.progress import showing_progress
from fedfair.results import Result


def audit(
    experiment: str | Path | Experiment | pd.DataFrame | None = None,
    *,
    data: str | Path | pd.DataFrame | None = None,
    party: str | None = None,
    label: str | None = None,
    sensitive: str | Sequence[str] | None = None,
    strategy: str | Sequence[str] | None = None,
    seeds: int | None = None,
    rounds: int | None = None,
    influence: Literal["exact", "gradient", "off"] | None = None,
    without: str | Sequence[str] | None = None,
    engine: Literal["local", "ray"] = "local",
    workers: int | None = None,
    ray_address: str | None = None,
    client_cpus: int = 1,
    client_gpus: float = 0.0,
    set: Mapping[str, Any] | None = None,
    out: str | Path | None = None,
    report: bool = True,
    progress: bool = True,
) -> Result:
    """Run an audit, or resume it if `out` holds the same one, and return its tables.

    The arguments are those of `fedfair audit`. `experiment` is a YAML file or a built-in name.
    With none, `data` (a path or a DataFrame) is audited; with neither, the demo runs. `set`
    overrides any setting by its dotted key, as in `{"training.batch_size": 64}`. With
    `report=False` only the tables and models are written.

    Raises:
        InputError: the experiment, data or folder cannot be used.
        RunError: the run started, and could not finish.
    """
    if isinstance(experiment, pd.DataFrame):
        if data is not None:
            raise InputError("Give the table once, as `data`.")
        experiment, data = None, experiment
    if engine not in ("local", "ray"):
        raise InputError(f"--engine is local or ray, not '{engine}'.")
    if workers is not None and workers < 1:
        raise InputError(f"--workers must be 1 or more, not {workers}.")
    ray_resources = ray.Resources(ray_address, client_cpus, client_gpus)
    if engine != "ray" and ray_resources != ray.Resources():
        raise InputError("--ray-address, --client-cpus and --client-gpus need --engine ray.")
    ray.check(ray_resources)
    frame = data if isinstance(data, pd.DataFrame) else None
    given = {
        "data.path": data if frame is None else None,
        "data.party": party,
        "data.label": label,
        "data.sensitive": sensitive,
        "strategies": strategy,
        "seeds": seeds,
        "rounds": rounds,
        "influence": influence,
        "without": without,
    }
    overrides = with_given(set or {}, given)
    if experiment is None and frame is None:
        if "data.path" in overrides:
            overrides.setdefault("name", Path(overrides["data.path"]).stem or "audit")
        else:
            experiment = "demo"

    with (
        prepare(
            resolve(experiment, overrides), out, frame, None if ray_address else workers, report
        ) as plan,
        showing_progress(plan, progress),
    ):
        if engine == "ray":
            ray.run(plan, ray_resources, workers)
        else:
            local.run(plan)
    return Result(plan.out)


def load(path: str | Path) -> Result:
    """The tables of a finished run."""
    return Result(path)
