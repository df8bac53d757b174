"""The server's half of a secure sum. The totals join the answers as those of the pool."""

import numpy as np
from msgspec.structs import replace

from fedfair.data.rows import POOLED
from fedfair.errors import RunError
from fedfair.party.study import Study
from fedfair.protocol.messages import Answer, Reply
from fedfair.protocol.policy import Policy
from fedfair.protocol.statistics import Introduction, Packed
from fedfair.protocol.sums import SUMMED, totals
from fedfair.protocol.words import mapped


def with_totals(answers: dict[str, Answer], study: Study) -> dict[str, Answer]:
    if not study.experiment.privacy.secure:
        return answers
    policy = Policy.of_totals(study.metrics, study.experiment.groups.min_rows, study.schema)
    try:
        pool = [_total(replies, policy) for replies in zip(*answers.values(), strict=True)]
    except ValueError as error:
        raise RunError(
            f"A secure sum failed: {error}. Every site must have the same code, and be asked the "
            "same."
        ) from error
    asides = {
        party: [{k: v for k, v in reply.items() if not k.endswith(SUMMED)} for reply in answer]
        for party, answer in answers.items()
    }
    return asides | {POOLED: pool}


def unknown(total: Introduction) -> Introduction:
    """Stands for a site of which only its part in the total is known."""
    return replace(mapped(total, np.zeros_like), train_rows=[])


def _total(replies: tuple[Reply, ...], policy: Policy) -> Reply:
    found: Reply = {}
    for section, name, total in totals(replies):
        if (shown := total.totalled(policy)) is not None:
            found.setdefault(section, {})[name] = Packed.of(shown)
    return found
