"""The one way out of a party: a statistic leaves as its own rule says, and nothing else does."""

from collections.abc import Mapping

from fedfair.protocol.messages import Reply
from fedfair.protocol.policy import Policy
from fedfair.protocol.statistics import Packed, Statistic
from fedfair.protocol.sums import SUMMED

Draft = dict[str, dict[str, Statistic | None]]  # a reply before the gate


def release(draft: Draft, policy: Policy) -> Reply:
    """Summands are in sections of their own, and must be masked before they are sent."""
    rules = {"": "aside", SUMMED: "summand"} if policy.sums else {"": "release"}
    released = {
        section + ending: _release_each(named, rule, policy)
        for section, named in draft.items()
        for ending, rule in rules.items()
    }
    return {section: named for section, named in released.items() if named}


def _release_each(named: Mapping[str, object], rule: str, policy: Policy) -> dict[str, Packed]:
    released = {}
    for name, found in named.items():
        if found is None:
            continue
        if (shown := getattr(_ruled(name, found), rule)(policy)) is None:
            continue
        if rule != "aside" or rule in vars(type(found)):
            released[name] = Packed.of(_ruled(name, shown))
    return released


def _ruled(name: str, found: object) -> Statistic:
    kind = type(found).__name__
    if not isinstance(found, Statistic):
        raise TypeError(f"'{name}' is a {kind}, and only a fedfair.Statistic may leave a party")
    # An inherited rule would pass any field that was added after it was written.
    if "release" not in vars(type(found)):
        raise TypeError(f"'{name}' cannot leave the party: {kind} has no release rule of its own")
    return found
