"""The Python functions that use a finished run's models, and that compare runs."""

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
from fedfair.runs.seed_ensemble import open_ensemble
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
    """Score new rows with a finished run's model.

    If the run was made with `final=True`, this is the model that was trained on all rows. Otherwise
    it is the mean of the seeds' models, or under a privacy budget the first seed's. Each row is
    decided by its party's threshold, after any repair. A party that the run did not have gets the
    shared model and the parties' mean threshold.

    Args:
        run: A run folder, or the `Result` of one.
        data: The new rows, as a path or a DataFrame. They need the model's input columns, and need
            no label.
        model: Which of the run's models to use. By default it is the first strategy's, with the
            settings that any sweep chose.
        party: The party that all the rows belong to, or the column that names each row's. By
            default it is the column that the audit used, if the rows have it.
        set: Settings that say how to read `data`, by dotted key, as in `{"data.decimal": "comma"}`.
        out: A CSV, TSV or Parquet file to write the result to.

    Returns:
        The rows with three more columns. `score` is the predicted risk. `decision` is 1 for a
        person who is flagged and 0 for one who is not. `warning` gives any reason to distrust that
        row's score. With more than two classes, `decision` is the likeliest class and `score` is
        its probability. `attrs["notes"]` lists what was decided about the table.

    Raises:
        InputError: The run has no such model or party, the rows lack a column that the model reads,
            or `out` cannot be written.

    Example:
        >>> import numpy as np
        >>> import pandas as pd
        >>> import fedfair
        >>> rng = np.random.default_rng(0)
        >>> rows = pd.DataFrame({"hospital": ["A", "B"] * 300, "age": rng.normal(60, 10, 600)})
        >>> rows["sex"] = rng.choice(["F", "M"], 600)
        >>> rows["died"] = (rng.random(600) < (rows["age"] - 30) / 100).astype(int)
        >>> result = fedfair.audit(
        ...     data=rows, party="hospital", label="died", sensitive="sex",
        ...     rounds=2, seeds=1, workers=1, report=False, progress=False,
        ... )
        >>> new = pd.DataFrame({"age": [45, 80], "sex": ["F", "M"]})
        >>> list(fedfair.predict(result, new, party="A").columns)
        ['age', 'sex', 'score', 'decision', 'warning']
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
    """Audit a finished run's models on new rows, such as next year's.

    Nothing is trained. Each model keeps the thresholds and repairs that were saved with it. Rows
    that the run already had are left out, as are other rows of the same people. Give both runs to
    `compare` to see what has changed.

    Args:
        run: A run folder, or the `Result` of one.
        data: The new rows with their labels, as a path or a DataFrame.
        model: The model that the report is about. By default it is the one that `predict` uses.
        party: The column that names each row's party, if it is not the one that the audit used.
        period: Read only the rows of this period, as in `"year=1995..1996"`.
        all_new: Keep every row, because you know that the run had none of these people.
        set: Settings by dotted key. They may say how to read `data` and what to measure. A setting
            that would change the model, such as `threshold`, is refused.
        out: The folder for the new run. By default it is under `runs/`.
        report: Whether to write the report, as well as the tables.
        progress: Whether to show progress in the terminal.

    Returns:
        A new run, whose tables are about the new rows.

    Raises:
        InputError: The run has no such model, or the rows, settings or folder cannot be used.
        RunError: The evaluation started, and could not finish.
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
    """Say what has changed from one run to later ones, and write a page about it.

    Args:
        *runs: Two or more run folders or `Result` objects. Each of the others is compared with the
            first.
        out: The folder to write `changes.csv` and `report.html` to.

    Returns:
        A record of the comparison. `changes` is a DataFrame with each number `before` and `after`,
        its `change` with a 95% interval, and a `verdict`. `notes` lists the ways in which the runs
        are not alike, and `report` is the path of the page.

    Raises:
        InputError: There are fewer than two runs, they predict different outcomes, or `out` holds
            other files.
    """
    from fedfair.report.changes import page  # which is slow to import

    results, out = [_opened(run) for run in runs], Path(out).expanduser().absolute()
    with writing_to(out):
        return page.compare(results, out)


def export(
    run: Run, out: str | Path, *, model: str | None = None, party: str | None = None
) -> Path:
    """Write the model that `predict` uses as an ONNX file, which runs without fedfair.

    The file takes the table's raw columns, and gives each row's score and decision. It includes the
    encoding of the columns, the threshold and any repair. This needs the `onnx` extra.

    Args:
        run: A run folder, or the `Result` of one.
        out: The file to write.
        model: Which of the run's models to export, as for `predict`.
        party: The party whose threshold and repair to include. It is required if each party has its
            own version of the model. By default the file has the parties' mean threshold, or in a
            site's own run folder that site's.

    Returns:
        The path of the file.

    Raises:
        InputError: The run has no such model or party, or `out` cannot be written. It is also
            raised for a model of images, and for a post-processor that is more than a linear
            change.
    """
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
    data = exported(open_ensemble(result, name, party))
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
