"""Who took part when, in a run that sites have left or joined."""

from collections.abc import Iterator, Sequence
from typing import Any

from fedfair.base.text import counted, in_prose

ALL = 10_000  # no list of sites is cut short
SET_ASIDE = (
    "Each site set aside about one row in twenty, so that no site's own figures follow exactly "
    "from these and an earlier run's."
)


def who_took_part(stages: Sequence[dict[str, Any]]) -> Iterator[str]:
    """A sentence or two for each of the runs that made the models, from run.json's `took_part`."""
    for at, stage in enumerate(stages):
        is_last, before = at == len(stages) - 1, stages[at - 1]["sites"] if at else stage["sites"]
        run = "this run" if is_last else f"{'a further' if at else 'an'} earlier run"
        length = f"all {counted(stage['rounds'], 'round')} of " if stage["rounds"] > 1 else ""
        said = f"{in_prose(stage['sites'], ALL)} took part in {length}{run}"
        yield said + ", which started from those models" * bool(at) + "."
        if new := [name for name in stage["sites"] if name not in before]:
            yield f"{in_prose(new, ALL)} joined for it."
        for name, rounds in stage["left"].items():
            when = f"after round {rounds}" if rounds else "before any training"
            when = when if rounds < stage["rounds"] else "before the last stage of the run"
            yield f"{name} left {when}" + ", and no figure here is of its rows" * is_last + "."
