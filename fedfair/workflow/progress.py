"""Show a run's journal as a progress bar."""

import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

from rich import progress as bars
from rich.console import Console

from fedfair.base.text import counted, listed
from fedfair.config.experiment import Experiment
from fedfair.config.scores import score_name
from fedfair.data.schema import Schema
from fedfair.protocol.jobs import main_jobs
from fedfair.runs.journal import Notice, Progress, Stage
from fedfair.runs.plan import Plan


def task_line(experiment: Experiment, schema: Schema, most: int) -> str:
    """One line that says what is predicted from which inputs, naming at `most` that many."""
    outcome = experiment.data.outcome or schema.outcome
    if experiment.score:
        against = f", against {score_name(experiment.baseline)}" if experiment.baseline else ""
        return f"Scores for {outcome}: {listed(map(score_name, experiment.score), most)}{against}"
    inputs = "images" if schema.images else listed((c.name for c in schema.columns), most)
    return f"Predicting {outcome} from {inputs}"


def showing_stage(name: str, shown: bool) -> AbstractContextManager[object]:
    """If `shown`, a terminal has these words and a spinner during the block."""
    console = Console(stderr=True)
    return console.status(name) if shown and console.is_terminal else nullcontext()


@contextmanager
def showing_progress(plan: Plan, shown: bool) -> Iterator[None]:
    """If `shown`, print what the run is, and then its progress and notices during the block."""
    if not shown:
        yield
        return
    console, experiment = Console(stderr=True, highlight=False, markup=False), plan.experiment
    jobs = main_jobs(experiment, len(plan.parties))
    begun, last = (
        {job.key: plan.folder.checkpoint(job).exists() for job in jobs},
        experiment.rounds + 1,
    )
    verb = "Resuming" if any(begun.values()) else "Auditing"
    name = "" if experiment.name == "audit" else f" {experiment.name}:"
    kind = "synthetic parties" if experiment.data.source == "demo" else "parties"
    work = f"{counted(experiment.seeds, 'seed')}, {counted(experiment.rounds, 'round')}"
    kind = "party" if len(plan.parties) == 1 else kind
    console.print(
        f"{verb}{name} {len(plan.parties)} {kind}, {'no training' if experiment.score else work}"
    )
    console.print(task_line(experiment, plan.schema, 30), soft_wrap=True, emoji=False)
    for note in plan.manifest["notes"]:
        console.print(f"- {note}", soft_wrap=True, emoji=False)

    columns = *bars.Progress.get_default_columns()[:3], bars.TimeElapsedColumn()
    display = bars.Progress(
        *columns, console=console, transient=True, auto_refresh=console.is_terminal
    )
    task, ended = (
        display.add_task("Measuring" if experiment.score else "Training"),
        threading.Event(),
    )

    def follow() -> None:
        journal, exchanges = (
            plan.journal,
            {key: (last * known, last) for key, known in begun.items()},
        )
        while not ended.wait(0.2):
            for entry in journal.news():
                if isinstance(entry, Progress):
                    exchanges |= entry.exchanges
                    done, total = map(sum, zip(*exchanges.values(), strict=True))
                    display.update(task, completed=done, total=total)
                elif isinstance(entry, Stage):
                    display.update(task, description=entry.name)
                elif isinstance(entry, Notice):
                    console.print(entry.text, soft_wrap=True, emoji=False)

    follower = threading.Thread(target=follow, daemon=True)
    with display:
        follower.start()
        try:
            yield
        except KeyboardInterrupt:
            console.print("Stopped. Repeat the command to resume the run.")
            raise
        finally:
            ended.set()
            follower.join()
