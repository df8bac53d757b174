"""Assembles a federated method from a strategy and the party-side parts that it names."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from fedfair.base.registry import find
from fedfair.config.loading import validated
from fedfair.errors import InputError
from fedfair.methods.local_rule import LocalRule
from fedfair.methods.misspelt import refuse_misspelt_hooks
from fedfair.methods.part import Mitigation, Part, overrides
from fedfair.methods.postprocessor import PostProcessor
from fedfair.methods.strategy import Strategy

FLOWERS_HOOKS = "start", "configure_train", "aggregate_train"
TRAINING_HOOKS = "begin query choose objective weights terms step aggregate finish"


@dataclass(frozen=True)
class Method:
    """A whole federated method: its strategy, its local rule and any post-processor."""

    strategy: Strategy
    local: LocalRule
    post: PostProcessor | None = None

    @property
    def parts(self) -> list[Part]:
        """The strategy, the local rule and the post-processor, if there is one."""
        return [part for part in (self.strategy, self.local, self.post) if part]

    @cached_property
    def needs(self) -> set[str]:
        """What it needs of a run: what its parts state, and what the hooks they override imply."""
        asks = self.post or overrides(self.strategy, Strategy, "query")
        found = {
            "single updates": self.strategy.reads_single_updates,
            "exact counts": asks or overrides(self.local, LocalRule, "loss", "plan", "reply"),
        }
        stated = {need for part in self.parts for need in part.needs}
        return stated | {need for need, has in found.items() if has}

    @property
    def trains_as_fedavg(self) -> bool:
        """Whether its training is exactly FedAvg's, so that it can reuse a FedAvg job's model."""
        own = overrides(self.strategy, find("strategy", "fedavg"), *TRAINING_HOOKS.split())
        return (
            not (own or self.needs - {"two classes", "exact counts"})
            and type(self.local) is LocalRule
        )

    @property
    def trades_loss(self) -> bool:
        """Whether it trains for more than a low loss, so that loss must not choose its round."""
        mitigates = isinstance(self.strategy.settings, Mitigation) and not self.trains_as_fedavg
        return mitigates or "losses" in self.needs or bool(overrides(self.local, LocalRule, "loss"))

    def describe(self) -> dict[str, Any]:
        """What `run.json` records of the method, so that a report needs none of its code."""
        own = "own models" in self.needs or self.post is not None
        return {
            "costs": self.strategy.costs,
            "discloses": self.strategy.discloses,
            "does": (self.strategy.__doc__ or "").strip().partition("\n")[0],
            "repairs": bool(self.post and self.post.moves_decisions),
            "changes_risks": bool(self.post and self.post.changes_risks),
            "uses_offsets": bool(self.post and self.post.uses_groups),
            "ends_with_own_models": own,
            "alters_final_model": own or bool(overrides(self.strategy, Strategy, "finish")),
        }


def assemble(kind: type[Part], settings: Mapping[str, Any], origin: str) -> Method:
    """Make a method from a class and the user's settings, which are checked on the way.

    A local rule or a post-processor that is named by itself is paired with FedAvg. `origin` says,
    in any error, where the settings came from.
    """
    if not issubclass(kind, Strategy):
        role = "local" if issubclass(kind, LocalRule) else "post"
        said = {
            role: kind,
            "costs": kind.costs,
            "discloses": kind.discloses,
            "__doc__": kind.__doc__,
        }
        kind = type(kind.__name__, (find("strategy", "fedavg"),), said)
    assert issubclass(kind, Strategy)
    local = _named(kind.local, LocalRule)
    kinds = [kind, local, *([_named(kind.post, PostProcessor)] if kind.post else [])]
    # One group of settings serves them all.
    groups = list(dict.fromkeys(each.Settings for each in kinds))
    bases = [g for g in groups if not any(o is not g and issubclass(o, g) for o in groups)]
    group = bases[0] if len(bases) == 1 else type("Settings", tuple(bases), {})
    checked = validated(group, settings, origin)
    parts: list[Any] = [
        each(**{k: getattr(checked, k) for k in each.Settings.model_fields}) for each in kinds
    ]
    for part in parts:
        part.settings = checked
    for hook in overrides(parts[0], Strategy, *FLOWERS_HOOKS):
        raise InputError(
            f"{kind.__name__} overrides {hook}, which an audit of a fedfair.Strategy never calls. "
            "Override objective, step or aggregate, or subclass a strategy of Flower's own."
        )
    refuse_misspelt_hooks(parts)
    return Method(*parts)


def _named(part: Any, base: type) -> Any:
    kind = find("strategy", part) if isinstance(part, str) else part
    if not (isinstance(kind, type) and issubclass(kind, base)):
        raise InputError(f"{part!r} must be a subclass of fedfair.{base.__name__}, or name one.")
    return kind
