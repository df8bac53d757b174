"""How subgroups are named, and which of many findings are worth naming."""

from itertools import product

from fedfair.analyses.joining.subgroups import groupings
from fedfair.answers.served import Change, Subgroup
from fedfair.base.text import in_prose
from fedfair.data.rows import POOLED
from fedfair.report.view import ReportView


def people(view: ReportView, who: Subgroup, here: bool, brief: bool = False) -> str:
    """As in "people with sex = F at A". On a party's own page, `here`, the party goes unsaid."""
    where = "" if here or who.party == POOLED else who.party
    if who.attribute == POOLED:
        whole = f"people at {where}" if where else "people here" if here else "people overall"
        return (where or POOLED) if brief else whole
    said = " and ".join(f"{name} = {group}" for name, group in _parts(view, who))
    return "people with " * (not brief) + said + f" at {where}" * bool(where)


def futility(parties: list[str], here: bool, model: str) -> str:
    """Says where flagging nobody beats the model: a fact about these rows, and no verdict."""
    where = "Here" if here else "Overall" if POOLED in parties else f"At {in_prose(parties, 4)}"
    said = f"{where}, flagging nobody has more net benefit than {model} has at this threshold."
    return said * bool(parties)


def summarised(found: list[Change], attribute: str) -> list[Change]:
    """Without those that a wider finding covers. The federation's come first.

    For the federation the attribute's own groups say most, and for a party, that it is everyone.
    """
    by_party: dict[str, list[Change]] = {POOLED: []}
    for each in found:
        by_party.setdefault(each.who.party, []).append(each)
    named = []
    for party, own in by_party.items():
        everyone = [each for each in own if each.who.attribute == POOLED]
        groups = [each for each in own if each.who.attribute == attribute]
        named += (groups or everyone if party == POOLED else everyone or groups) or own
    return named


def _parts(view: ReportView, who: Subgroup) -> list[tuple[str, str]]:
    (grouping,) = (each for each in groupings(view.schema) if each.name == who.attribute)
    attributes = [view.schema.attributes[at] for at in grouping.attributes]
    groups = [*product(*(each.groups for each in attributes))][grouping.groups.index(who.group)]
    return [(view.word(each.name), group) for each, group in zip(attributes, groups, strict=True)]
