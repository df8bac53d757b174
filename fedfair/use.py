"""The Python interface to a finished run's models, and to runs side by side."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import pandas as pd

from fedfair.base.files import atomic, writing
from fedfair.base.text import suggest
from fedfair.config.experiment import Experiment
from fedfair.config.loading import resolve, with_given
from fedfair.config.reading import LAYOUT
from fedfair.config.unused import OF_PREDICT, require_a_file, require_only
from fedfair.deploy.site_file import later_reading
from fedfair.engines import local
from fedfair.errors import InputError
from fedfair.runs.finished import FinishedRun
from fedfair.runs.folder import AS_AUDITED
from fedfair.runs.in_use import model_in_use
from fedfair.runs.seed_ensemble import committee
from fedfair.runs.written import require_free, require_table_format, write_rows, writing_to
from fedfair.workflow.model_use import predict as predicting
from fedfair.workflow.model_use.evaluate import ScoredTable, evaluation
from fedfair.workflow.prepare import prepare
from fedfair.workflow.progress import showing_progress
from fedfair.workflow.result import Result

if TYPE_CHECKING:
    from fedfair.report.changes.page import Compared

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

    `party` is one of the run's parties, or the column that names each row's. `set` says how the
    file is written. `out` is a CSV, TSV or Parquet file to write. What was decided about the table
    is in the result's `attrs["notes"]`.
    """
    used, (frame, path) = model_in_use(_opened(run), model), _frame_or_path(data)
    settings = with_given(set or {}, {"data.path": path})
    usual = {k: v for k, v in _usual_reading(used.result, path).items() if k in OF_PREDICT}
    reading = resolve(None, usual | settings).data
    require_only(OF_PREDICT, settings, "predict")
    require_a_file(reading, settings)
    if out:
        require_table_format(out := Path(out).expanduser())
        require_free(out, path, predicting.ADDED)
    rows, notes = predicting.predict(used, frame, reading, party)
    if frame is not None and len(frame) == len(rows):
        rows.index = frame.index
    if out:
        write_rows(Path(out), rows)
    rows.attrs = {"notes": notes}
    return rows


def evaluate(
    run: Run,
    data: Rows,
    *,
    model: str | None = None,
    party: str | None = None,
    period: str | None = None,
    all_new: bool = False,
    set: Mapping[str, Any] | None = None,
    out: str | Path | None = None,
    report: bool = True,
    progress: bool = True,
) -> Result:
    """Audit a run's models on new rows, with the cuts and repairs that were saved with them.

    The rows that the run had, and its people's other rows, are left out, unless you say that they
    are `all_new`. The report is about the `model` that `predict` uses.
    """
    used, (frame, path) = model_in_use(_opened(run), model), _frame_or_path(data)
    given = {"data.path": path, "data.party": party, "data.period": period}
    settings = _usual_reading(used.result, path) | with_given(set or {}, given)
    found = evaluation(used, frame, settings, all_new)
    result = _audited(found.experiment, found.in_use, out, report, progress)
    if found.as_audited:
        _audited(found.experiment, found.as_audited, result.path / AS_AUDITED, False, False)
    return result


def _audited(
    experiment: Experiment, rows: ScoredTable, out: str | Path | None, report: bool, progress: bool
) -> Result:
    with writing(), prepare(experiment, out, lambda _: rows.federation, report=report) as plan:
        with showing_progress(plan, progress):
            local.run(plan)
        plan.folder.write_manifest(plan.folder.read_manifest() | {"evaluated": rows.digests})
    return Result(plan.out)


def compare(*runs: Run, out: str | Path = "runs/comparison") -> "Compared":
    """What changed from the first run to each other, as `changes`, and a page of that in `out`."""
    from fedfair.report.changes import page  # which is slow to import

    results, out = [_opened(run) for run in runs], Path(out).expanduser().absolute()
    with writing_to(out):
        return page.compare(results, out)


def export(
    run: Run, out: str | Path, *, model: str | None = None, party: str | None = None
) -> Path:
    """Write the model that `predict` uses as an ONNX file, with its encoding, cut and repair."""
    from fedfair.runs.onnx_export import exported  # torch is slow to import

    result, name = model_in_use(_opened(run), model)
    require_free(out := Path(out).expanduser())
    if party is not None and party not in (parties := result.manifest["parties"]):
        raise InputError(f"This run has no party '{party}'. {suggest(party, parties)}")
    party = party or result.manifest.get("site")
    if party is None and result.manifest["strategies"].get(name, {}).get("ends_with_own_models"):
        raise InputError(f"Each party has its own '{name}', so name one, with --party.")
    if party and result.leaves_at_sites(name):
        raise InputError(f"Each site keeps its own '{name}' model, in its own run folder.")
    data = exported(committee(result, name, party))
    with writing_to(out), atomic(out) as partial:
        partial.write_bytes(data)
    return out


def _usual_reading(result: FinishedRun, path: Path | None) -> dict[str, Any]:
    """By dotted key. With no `path` there is no file, and so no layout."""
    own = later_reading(result).items()
    return {f"data.{k}": v for k, v in own if path or k == "decimal" or k not in LAYOUT}


def _opened(run: Run) -> Result:
    return run if isinstance(run, Result) else Result(run)


def _frame_or_path(data: Rows) -> tuple[pd.DataFrame | None, Path | None]:
    return (data, None) if isinstance(data, pd.DataFrame) else (None, Path(data).expanduser())
