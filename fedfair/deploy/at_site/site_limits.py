"""A site's own limits, which hold over any study that it approves.

They are its floor on small counts, its cap on the privacy budget, and whether its verdicts leave.
The site also decides which file is read, and how.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from fedfair.config.experiment import Experiment
from fedfair.config.privacy import Privacy
from fedfair.config.promises import require_keepable
from fedfair.config.reading import LAYOUT, require_no_reading
from fedfair.config.translation import TRANSLATION
from fedfair.data.federation import Federation
from fedfair.datasets.site import checked_table
from fedfair.deploy.at_site.site_rows import rows_for
from fedfair.deploy.at_site.unseen_rows import as_for_training
from fedfair.deploy.folders import SiteFolder, SiteSettings
from fedfair.errors import InputError, Refusal
from fedfair.party.budget import Budget, cost_of, epsilon_of

USUAL_DELTA = Privacy().delta


class Limits(NamedTuple):
    """The limits that a site sets on every study. They stay until a command changes them."""

    floor: int = 10
    keep_verdict: bool = False
    cap: tuple[float, float] | None = None  # on epsilon and delta, over all its runs


def limits_of(
    folder: SiteFolder,
    floor: int | None = None,
    keep_verdict: bool | None = None,
    epsilon: float | None = None,
    delta: float | None = None,
    no_cap: bool = False,
) -> Limits:
    """The limits that the site last joined with, but for those that are given here."""
    stored = folder.settings() if folder.settings_file.exists() else Limits()
    if no_cap and (epsilon, delta) != (None, None):
        raise InputError("--no-cap lifts the cap, and --max-epsilon or --max-delta sets it.")
    was = stored.cap if stored.cap and not no_cap else (None, USUAL_DELTA)
    if (epsilon := was[0] if epsilon is None else epsilon) is None and delta is not None:
        raise InputError("--max-delta is the delta of a cap. Give --max-epsilon too.")
    return Limits(
        floor or stored.floor,
        stored.keep_verdict if keep_verdict is None else keep_verdict,
        None if epsilon is None else (epsilon, was[1] if delta is None else delta),
    )


def limits_in_words(folder: SiteFolder, settings: SiteSettings) -> str:
    """The limits in force, each with the option of `join` that changes it."""
    epsilon, delta = settings.cap or (None, USUAL_DELTA)
    lines = [
        "This site's limits, which stay until `fedfair deploy join` changes them",
        f"Its floor is {settings.floor} (to change it: --floor N).",
        "It keeps its verdicts (to send them: --no-keep-verdict)."
        if settings.keep_verdict
        else "It sends its verdicts (to keep them: --keep-verdict).",
        f"Its cap is epsilon {epsilon:g}, at delta {delta:g} (to lift it: --no-cap)."
        if epsilon
        else "It has no cap on epsilon (to set one: --max-epsilon E).",
    ]
    if cost := sum(folder.budget().spent()):
        spent = f"epsilon {epsilon_of(cost, delta):.3g} so far, at delta {delta:g}"
        lines.append(f"Its runs under a budget have spent {spent}.")
    return "\n  - ".join(lines)


def cost_in_words(folder: SiteFolder, settings: SiteSettings, study: Experiment) -> str:
    """What a new run of a study with a budget would bring the site's account to."""
    assert study.mode.budget
    cap, delta = settings.cap or (math.inf, USUAL_DELTA)
    total = epsilon_of(sum(folder.budget().spent()) + cost_of(*study.mode.budget), delta)
    past = " THAT IS PAST ITS CAP, so a new run would be refused." * (round(total, 6) > cap)
    return f"A new run would bring what this site has spent to epsilon {total:.3g}.{past}"


def on_own_terms(study: Experiment, settings: SiteSettings) -> Experiment:
    """The study with the site's own file and limits applied, which is what the site runs.

    Raises:
        Refusal: If the study asks for more than the site's limits allow.
    """
    require_no_reading(study)
    own_way = any(settings.reading.get(key) for key in (*LAYOUT, *TRANSLATION))
    if study.data.source == "heart" and own_way:
        raise Refusal("it lays out its file itself, and data.source=heart names columns by place")
    budget, tree = study.mode.budget, study.model_dump()
    masked = not study.mode.offers("single updates")
    if settings.cap and not budget:
        raise Refusal("it has a cap on epsilon, so the study must set privacy.epsilon")
    if settings.keep_verdict and not masked:
        raise Refusal("it keeps its verdicts, which needs secure aggregation")
    if masked and not budget and settings.floor > study.groups.min_rows:
        raise Refusal(
            f"its floor is {settings.floor}, so the sums need groups.min_rows={settings.floor}"
        )
    tree["data"] |= settings.reading | {"path": settings.data}
    if study.data.source == "images":
        tree["data"]["options"]["folder"] = settings.images
    tree["groups"]["min_rows"] = max(study.groups.min_rows, settings.floor)
    tree["privacy"]["keep_verdict"] = [settings.name] * (
        settings.keep_verdict or settings.name in tree["privacy"]["keep_verdict"]
    )
    experiment = Experiment.model_validate(tree | {"silos": True})
    try:  # the coordinator checks this too, but is not trusted to
        require_keepable(experiment, [settings.name])
    except InputError as error:
        raise Refusal(str(error).removesuffix(".")) from error
    return experiment


def tried(
    folder: SiteFolder, study: Experiment, settings: SiteSettings, account: Budget | None = None
) -> tuple[Experiment, Federation]:
    """Try a study on the site's table before any run, and return its experiment and its rows.

    If the site's privacy `account` is given, it must have room for a new run.

    Raises:
        InputError: If the site would refuse. It gives the cause, which only the operator may see.
    """
    with telling_the_operator(study):
        experiment = on_own_terms(study, settings)
        if account and study.mode.budget:
            account.require_room(cost_of(*study.mode.budget))
        if study.mode.budget:  # a run itself can refuse for no cell
            checked_table(settings.name, as_for_training(experiment))
        table = rows_for(folder, settings.name, experiment).federation
        if study.mode.budget and table.notes:
            cause = InputError("\n".join(table.notes))
            raise Refusal("under a budget each cell must be clear by itself") from cause
        return experiment, table


@contextmanager
def telling_the_operator(study: Experiment) -> Iterator[None]:
    """Turn a `Refusal` into an `InputError` with its cause, which no coordinator is told."""
    try:
        yield
    except Refusal as error:
        cause = error.__cause__ or ""
        raise InputError(
            f"This site cannot take part in '{study.name}': {error}. {cause}"
        ) from error
