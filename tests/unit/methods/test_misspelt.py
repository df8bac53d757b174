"""A hook whose name is misspelt is refused, and a helper with a like name is not."""

import pytest

import fedfair
from fedfair.methods.method import assemble


@pytest.mark.parametrize(
    ("base", "typed", "meant"),
    [
        (fedfair.LocalRule, "los", "loss"),
        (fedfair.LocalRule, "replay", "reply"),
        (fedfair.Strategy, "objectives", "objective"),
        (fedfair.Strategy, "agregate", "aggregate"),
        (fedfair.PostProcessor, "fitt", "fit"),
    ],
)
def test_a_misspelt_hook_is_refused_with_the_name_that_was_meant(base, typed, meant):
    kind = type("Mine", (base,), {typed: lambda self: None})
    with pytest.raises(fedfair.InputError, match=f"Mine defines '{typed}'.*Did you mean '{meant}'"):
        assemble(kind, {}, "a test")


class WithHelpers(fedfair.Strategy):
    def weight(self, update):  # beside the hook that it is like
        return update.rows

    def weights(self, state, updates):
        return [update.rows for update in updates]

    def steps(self):  # called from within a comprehension
        return 1

    def finish(self, state):
        return sum([state.model * self.steps() for _ in "a"])

    def _term(self):
        return None

    def describe_itself(self):
        return "like no hook"


def test_helpers_are_left_alone():
    assert isinstance(assemble(WithHelpers, {}, "a test").strategy, WithHelpers)
