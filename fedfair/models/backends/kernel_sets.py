"""The kernel on many parties' rows: one compiled call trains them all, or scores them all.

Each party keeps its own arrays, which a compiled list refers to. The loops are those that serve a
single party, so the numbers are the very same.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fedfair.base.arrays import Array
from fedfair.base.compiled import List, compiled
from fedfair.data.sample import Sample
from fedfair.models.backends.inputs import Inputs
from fedfair.models.backends.kernel import KernelBackend, KernelComparer
from fedfair.models.backends.optimiser import Optimiser, optimiser_of
from fedfair.models.backends.row_sets import RowSets
from fedfair.models.backends.sheets import descend, margins_and_slack, margins_of_each
from fedfair.models.base import Backend, Comparer, TrainingPlan


def row_sets(backend: Backend, samples: Sequence[Sample]) -> RowSets:
    """Those rows, ready to be scored in the quickest way that the backend has."""
    if isinstance(backend, KernelBackend):
        return KernelRowSets(backend, samples)
    return RowSets(backend, samples)


class KernelRowSets(RowSets):
    """`RowSets` whose every method is one compiled call."""

    def __init__(self, backend: KernelBackend, samples: Sequence[Sample]) -> None:
        super().__init__(backend, samples)
        self._kernel = backend
        self._sets = _listed(
            [(backend.rows(each.features), Inputs.of(each.features).lengths) for each in samples]
        )

    def margins(self, models: Array) -> Array:
        sheets = self._kernel.sheets_of(np.atleast_2d(models))
        if len(sheets) not in (1, len(self.sizes)):  # compiled code does not check its indices
            raise ValueError(f"expected {len(self.sizes)} models, not {len(sheets)}")
        return _margins(sheets, self._sets, self.starts)

    def reach(self, comparer: Comparer) -> tuple[Array, Array]:
        assert isinstance(comparer, KernelComparer)
        return _reach(comparer.sheet, comparer.bounds, self._sets, self.starts)

    def others(self, comparer: Comparer, rows: Array) -> Array:
        assert isinstance(comparer, KernelComparer)
        if len(rows) and not (rows[0] >= 0 and rows[-1] < self.starts[-1]):
            raise IndexError("no such rows")
        ends = rows.searchsorted(self.starts)
        return _others(comparer.other_sheets, self._sets, self.starts, rows, ends)


class KernelPlans:
    """Several parties' training plans, whose rounds differ only in the order of rows and the rate.

    It reads a plan's rows, weights, batches and optimiser. The plans must add no other term.
    """

    def __init__(self, backend: KernelBackend, plans: Sequence[TrainingPlan]) -> None:
        self._kernel, self._first = backend, plans[0]
        self._sets = _listed(
            [(backend.rows(p.features), p.targets, p.row_weights, p.bounds) for p in plans]
        )
        self._starts = np.cumsum([0, *(plan.bounds[-1] for plan in plans)])

    @classmethod
    def of(cls, backend: Backend, plans: Sequence[TrainingPlan]) -> "KernelPlans | None":
        """None unless it is the kernel, and every plan has labels and the same optimiser."""
        settings = {(plan.clip_norm, *optimiser_of(plan)[1:]) for plan in plans}
        if not isinstance(backend, KernelBackend) or len(settings) != 1:
            return None
        return None if any(p.targets.max() < 0 for p in plans) else cls(backend, plans)

    def train(self, models: Array, orders: Sequence[Array], rates: Sequence[float]) -> Array:
        """Follow each plan from its own model, with that order of rows and that learning rate."""
        sheets, order = self._kernel.sheets_of(models), np.concatenate(orders)
        if not len(sheets) == len(rates) == len(self._starts) - 1 or len(order) != self._starts[-1]:
            raise ValueError("expected a model, an order and a rate for each plan")
        settings = float(self._first.clip_norm), optimiser_of(self._first)
        _descend(sheets, self._sets, order, self._starts, np.array(rates, float), *settings)
        return sheets.reshape(len(sheets), -1).take(self._kernel.cells, axis=1)


def _listed(items: Sequence[Any]) -> Any:
    """As `List(items)`, whose own methods would be compiled again in every process."""
    found = _list_of(items[0])
    for item in items[1:]:
        _append(found, item)
    return found


@compiled
def _list_of(item: Any) -> Any:
    found = List()
    found.append(item)
    return found


@compiled
def _append(items: Any, item: Any) -> None:
    items.append(item)


@compiled
def _descend(
    sheets: Array,
    sets: Any,
    order: Array,
    starts: Array,
    rates: Array,
    clip_norm: float,
    optimiser: Optimiser,
) -> None:
    no_terms = np.zeros((0, sheets.shape[1], sheets.shape[2]), np.float32)
    for at in range(len(sheets)):
        rows, targets, weights, bounds = sets[at]
        sheet, own = sheets[at], order[starts[at] : starts[at + 1]]
        steps = rates[at], optimiser[1], optimiser[2], optimiser[3]
        descend(sheet, no_terms, rows, targets, weights, own, bounds, clip_norm, 0.0, 0.0, steps)


@compiled
def _margins(sheets: Array, sets: Any, starts: Array) -> Array:
    margins = np.empty(starts[-1], np.float32)
    for at in range(len(starts) - 1):
        model, order = min(at, len(sheets) - 1), np.arange(starts[at + 1] - starts[at])
        found = margins_of_each(sheets[model : model + 1], sets[at][0], order)
        _copy(found[0], margins[starts[at] :])
    return margins


@compiled
def _reach(sheet: Array, bounds: Array, sets: Any, starts: Array) -> tuple[Array, Array]:
    margins, slack = np.empty(starts[-1], np.float32), np.empty(starts[-1], np.float32)
    for at in range(len(starts) - 1):
        found = margins_and_slack(sheet, bounds, *sets[at])
        _copy(found[0], margins[starts[at] :])
        _copy(found[1], slack[starts[at] :])
    return margins, slack


@compiled
def _others(sheets: Array, sets: Any, starts: Array, rows: Array, ends: Array) -> Array:
    margins = np.empty((len(sheets), len(rows)), np.float32)
    for at in range(len(starts) - 1):
        found = margins_of_each(sheets, sets[at][0], rows[ends[at] : ends[at + 1]] - starts[at])
        for model in range(len(sheets)):
            _copy(found[model], margins[model, ends[at] :])
    return margins


@compiled
def _copy(numbers: Array, out: Array) -> None:
    """To the start of `out`. Assigning to a slice is slower, to compile and to run."""
    for at in range(len(numbers)):
        out[at] = numbers[at]
