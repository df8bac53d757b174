"""The audit's three answers."""

from fedfair.report.answer import Answer
from fedfair.report.focus import Focus
from fedfair.report.harm import harm
from fedfair.report.origin import origin
from fedfair.report.remedies import remedy


def answers(focus: Focus) -> list[Answer]:
    return [harm(focus), origin(focus), remedy(focus)]
