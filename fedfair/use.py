"""The Python interface to a finished run's models, and to runs side by side."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import pandas as pd

from fedfair.base.files import atomic, writing
from fedfair.base.text import suggest
from fedfair.config.data import Data
from fedfair.config.loading import resolve, with_given
from fedfair.engines import local
from fedfair.errors import InputError
from fedfair.runs.committee import chosen_model, committee
from fedfair.runs.result import Result
from fedfair.runs.tables import write_table
from fedfair.workflow import predict as predicting
from fedfair.workflow.evaluate import evaluation
from fedfair.workflow.prepare import prepare
from fedfair.workflow.progress import showing_progress

if TYPE_CHECKING:
    from fedfair.report.changes import Compared

Run = str | Path | Result
Rows: TypeAlias = str | Path | pd.DataFrame


def predict(
    run: Run,
    data: Rows,
    *,
    model: str | None = None,
    party: str | None = None,
    set: Mapping[str, Any] | None = None,
    out: str | Path | None = None,
) -> pd.DataFrame:
    """Each row of `data` with its `score`, its `decision`, and any `warning` against trusting it.

    `party` is one of the run's parties, or the column that names each row's. What was decided
    about the table is in the result's `attrs["notes"]`.
    """
    result, (frame, path) = _opened(run), _frame_or_path(data)
    reading: Data = resolve(None, with_given(set or {}, {"data.path": path})).data
    if out:
        _require_new(Path(out), result, path)
    rows, notes = predicting.predict(result, frame, reading, model, party)
    if frame is not None and len(frame) == len(rows):
        rows.index = frame.index
    if out:
        with writing():
            write_table(Path(out), rows, users=True)
    rows.attrs = {"notes": notes}
    return rows


def evaluate(
    run: Run,
    data: Rows,
    *,
    party: str | None = None,
    period: str | None = None,
    set: Mapping[str, Any] | None = None,
    out: str | Path | None = None,
    report: bool = True,
    progress: bool = True,
) -> Result:
    """Audit a run's models on new rows, with the cuts and repairs that were saved with them."""
    frame, path = _frame_or_path(data)
    given = {"data.path": path, "data.party": party, "data.period": period}
    experiment, federation = evaluation(_opened(run), frame, with_given(set or {}, given))
    with (
        writing(),
        prepare(experiment, out, lambda _: federation, report=report) as plan,
        showing_progress(plan, progress),
    ):
        local.run(plan)
    return Result(plan.out)


def compare(*runs: Run, out: str | Path = "runs/comparison") -> "Compared":
    """What changed from the first run to each other, as `changes`, and a page of that in `out`."""
    from fedfair.report import changes  # which is slow to import

    with writing():
        return changes.compare([_opened(run) for run in runs], Path(out).expanduser().absolute())


def export(
    run: Run, out: str | Path, *, model: str | None = None, party: str | None = None
) -> Path:
    """Write the model that `predict` uses as an ONNX file, with its encoding, cut and repair."""
    from fedfair.runs.onnx_export import exported  # torch is slow to import

    result = _opened(run)
    _require_new(Path(out), result, None)
    if party is not None and party not in (parties := result.manifest["parties"]):
        raise InputError(f"This run has no party '{party}'. {suggest(party, parties)}")
    name, party = chosen_model(result, model), party or result.manifest.get("site")
    if party is None and result.manifest["strategies"].get(name, {}).get("ends_with_own_models"):
        raise InputError(f"Each party has its own '{name}', so name one, with --party.")
    if party and result.leaves_at_sites(name):
        raise InputError(f"Each site keeps its own '{name}' model, in its own run folder.")
    data = exported(committee(result, name, party))
    with atomic(Path(out)) as partial:
        partial.write_bytes(data)
    return Path(out)


def _opened(run: Run) -> Result:
    return run if isinstance(run, Result) else Result(run)


def _frame_or_path(data: Rows) -> tuple[pd.DataFrame | None, Path | None]:
    return (data, None) if isinstance(data, pd.DataFrame) else (None, Path(data).expanduser())


def _require_new(out: Path, result: Result, source: Path | None) -> None:
    """Writing must not destroy what it is made from."""
    tables = (result.path / f"{name}.csv" for name in result.manifest["tables"])
    own = source, result.path / "run.json", result.report, *tables, *result.path.glob("models/*")
    if out.is_dir() or out.resolve() in (each.resolve() for each in own if each):
        raise InputError(f"{out} is a folder, the data, or part of the run. Choose another --out.")
