"""Add what the parties saw in one round to each analysis's trace."""

from typing import Any

from fedfair.analyses.base import Exchange
from fedfair.analyses.outputs import Trace
from fedfair.protocol.messages import Reply
from fedfair.workflow.parts import Parts


def fold_round(
    parts: Parts, traces: dict[str, Trace], exchange: Exchange, replies: dict[str, Reply]
) -> None:
    """Change `traces` in place. fedfair's own loop and an audited Flower app both call this."""
    for analysis in parts.covering(exchange.task.job, "fold"):
        trace = traces.setdefault(analysis.name, {})
        analysis.fold(trace, exchange, opened(replies, "watch", analysis.name))


def opened(replies: dict[str, Reply], section: str, name: str) -> dict[str, Any]:
    """The statistic of that name, from each party that sent one."""
    return {p: r[section][name].open() for p, r in replies.items() if name in r.get(section, ())}
