"""The settings of a run that starts from an earlier run's models, or audits them again."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, StringConstraints

from fedfair.base.settings import Settings

RUN_ID = "[a-z0-9-]{1,60}"  # it names a folder at each site
RunId = Annotated[str, StringConstraints(pattern=f"^{RUN_ID}$")]


class Start(Settings):
    """The finished run whose shared models training starts from.

    You give only its folder, as in `start_from: runs/first`. fedfair fills in the rest from that
    run.
    """

    path: Path | None = None
    """The folder of the finished run."""

    runs: list[RunId] = []
    """For a run of real sites: its id, followed by the ids of the runs that it started from."""

    sites: list[str] = []
    """All the sites that its models learned from."""

    models: str = ""
    """A digest of its model files, by which a change to them is noticed."""


class Evaluated(Settings):
    """The run of real sites whose stored models are audited again on later rows.

    Only `fedfair deploy evaluate` writes these settings. A site sees them in the study that it
    approves.
    """

    run: RunId
    """The id of that run."""

    final: bool = False
    """Whether the run has a model trained on all rows, which is then the model in use."""

    seeds: list[int] = []
    """The seeds whose models the run stored."""

    code: list[str] = []
    """The plug-ins that its models need in order to predict."""

    cuts: dict[str, float] = {}
    """Under a privacy budget: for each model, the threshold that all sites share, in log-odds."""

    all_new: bool = False
    """Whether the user vouches that the run had none of these rows, and none of these people."""


def _by_path(value: Any) -> Any:
    return {"path": value} if isinstance(value, str | Path) else value


StartFrom = Annotated[Start | None, BeforeValidator(_by_path)]
