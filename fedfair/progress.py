"""Show a run's journal as a progress bar."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from rich import progress as bars
from rich.console import Console

from fedfair.data.wording import listed
from fedfair.jobs import main_jobs
from fedfair.journal import Notice, Progress, Stage
from fedfair.plan import Plan


@contextmanager
def showing_progress(plan: Plan, shown: bool) -> Iterator[None]:
    if not shown:
        yield
        return
    console, experiment = Console(stderr=True, highlight=False, markup=False), plan.experiment
    jobs = main_jobs(experiment, len(plan.parties))
    verb = "Resuming" if any(plan.folder.checkpoint(job).exists() for job in jobs) else "Auditing"
    name = "" if experiment.name == "audit" else f" {experiment.name}:"
    kind = "synthetic parties" if experiment.data.source == "demo" else "parties"
    console.print(
        f"{verb}{name} {len(plan.parties)} {kind}, {experiment.seeds} "
        f"seed{'s' * (experiment.seeds > 1)}, {experiment.rounds} rounds"
    )
    inputs = "images" if plan.schema.images else listed((c.name for c in plan.schema.columns), 30)
    outcome = experiment.data.outcome or plan.schema.outcome
    console.print(f"Predicting {outcome} from {inputs}", soft_wrap=True, emoji=False)
    for note in plan.folder.read_manifest().get("notes", []):
        console.print(f"- {note}", soft_wrap=True, emoji=False)

    columns = *bars.Progress.get_default_columns()[:3], bars.TimeElapsedColumn()
    display = bars.Progress(*columns, console=console, transient=True)
    task, ended = display.add_task("Training"), threading.Event()

    def follow() -> None:
        journal, exchanges = plan.journal, {job.key: (0, experiment.rounds + 1) for job in jobs}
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
