"""The settings of a run that starts from an earlier run's models, or audits them again."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, StringConstraints

from fedfair.base.settings import Settings

RUN_ID = "[a-z0-9-]{1,60}"  # it names a folder at each site
RunId = Annotated[str, StringConstraints(pattern=f"^{RUN_ID}$")]


class Start(Settings):
    """The finished run whose shared models training starts from. The user gives only its `path`."""

    path: Path | None = None
    runs: list[RunId] = []  # of real sites: its id, and then those of the runs that it came from
    sites: list[str] = []  # all that its models learned from
    models: str = ""  # a digest of its model files


class Evaluated(Settings):
    """The run of real sites whose stored models are audited on later rows."""

    run: RunId
    final: bool = False  # whether it has a model of all rows, which is then the one in use
    seeds: list[int] = []
    code: list[str] = []  # the parts that its models need
    cuts: dict[str, float] = {}  # under a budget: by model, the log-odds that all sites cut at
    all_new: bool = False  # the user vouches that the run had none of the rows or their people


def _by_path(value: Any) -> Any:
    return {"path": value} if isinstance(value, str | Path) else value


StartFrom = Annotated[Start | None, BeforeValidator(_by_path)]
