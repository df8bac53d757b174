"""The backend of the built-in network, which runs on the compiled loops of `sheets`."""

import numpy as np
from scipy.special import expit

from fedfair.base.arrays import Array
from fedfair.models import mlp
from fedfair.models.backends import sheets
from fedfair.models.backends.inputs import Inputs, Rows
from fedfair.models.backends.lanes import WIDTH
from fedfair.models.backends.optimiser import optimiser_of
from fedfair.models.base import Comparer, Trained, TrainingPlan


class KernelBackend:
    """The `Backend` for the built-in network with two classes, which needs no PyTorch."""

    def __init__(self, inputs: int, hidden: int) -> None:
        self.inputs, self.hidden = inputs, hidden
        self.layout = mlp.layout(inputs, hidden)
        self.shape = (inputs + 4, -(-hidden // WIDTH) * WIDTH)
        cell = np.arange(np.prod(self.shape)).reshape(self.shape)
        units, rest = cell[:inputs, :hidden].T, cell[inputs : inputs + sheets.HEAD_BIASES, :hidden]
        # Where each of the flat model's numbers lies in a sheet.
        self.cells = np.concatenate([units.ravel(), rest.ravel(), cell[-1, :2]])
        self.no_terms = np.zeros((0, *self.shape), np.float32)

    def initial(self, seed: int) -> Array:
        return mlp.initial(self.inputs, self.hidden, seed)

    def train(self, model: Array, plan: TrainingPlan) -> Trained:
        sheet, terms = self._sheet(model), (plan.anchor, plan.control, plan.correction)
        for each in terms:
            self.require_model(each)
        used = plan.proximal or plan.control_weight or sheets.is_not_zero(plan.correction)
        sheets.descend(
            sheet,
            np.array([self._sheet(each) for each in terms]) if used else self.no_terms,
            *(self.rows(plan.features), plan.targets, plan.row_weights, plan.order, plan.bounds),
            *(float(plan.clip_norm), plan.proximal, plan.control_weight, optimiser_of(plan)),
        )
        return Trained(sheet.take(self.cells))

    def logits(self, model: Array, inputs: Array) -> Array:
        return sheets.margins_of(self._sheet(model), self.rows(inputs))[:, None] * np.array(
            [0, 1], np.float32
        )

    def margins(self, model: Array, features: Array, labels: Array) -> Array:
        return sheets.margins_of(self._sheet(model), self.rows(features))

    def comparer(self, model: Array, others: Array) -> Comparer:
        return KernelComparer(self._sheet(model), self.sheets_of(others))

    def margin_gradients(
        self, model: Array, features: Array, labels: Array, slopes: Array
    ) -> Array:
        slopes = np.ascontiguousarray(slopes, np.float32)
        gradients = sheets.margin_gradients(self._sheet(model), self.rows(features), slopes)
        return gradients.reshape(len(slopes), -1)[:, self.cells]

    def row_losses(self, model: Array, features: Array, labels: Array) -> Array:
        margins = self.margins(model, features, labels).astype(float)
        return np.logaddexp(0, margins) - labels * margins

    def loss_gradient(
        self, model: Array, features: Array, labels: Array, weights: Array | None = None
    ) -> Array:
        slopes = (expit(self.margins(model, features, labels)) - labels) / len(labels)
        slopes = slopes if weights is None else slopes * weights / weights.mean()
        return self.margin_gradients(model, features, labels, slopes[None])[0]

    def rows(self, features: Array) -> Rows:
        """The features as the compiled loops read them."""
        if features.shape[1] != self.inputs:
            raise ValueError(f"expected rows of {self.inputs} numbers, not {features.shape[1]}")
        return Inputs.of(features).rows

    def sheets_of(self, models: Array) -> Array:
        """Each of several flat models as a sheet."""
        self.require_model(models[0])
        return sheets.scatter_each(np.ascontiguousarray(models, np.float32), self.cells, self.shape)

    def _sheet(self, model: Array) -> Array:
        self.require_model(model)
        return sheets.scatter(model, self.cells, self.shape)

    def require_model(self, model: Array) -> None:
        """Refuse an array of another length, since compiled code does not check its indices."""
        if model.shape != self.cells.shape:
            raise ValueError(f"expected a model of {len(self.cells)} numbers, not {model.shape}")


class KernelComparer:
    """A `Comparer` whose tight bound leaves only the few rows near the threshold to be scored."""

    def __init__(self, sheet: Array, others: Array) -> None:
        self.sheet, self.other_sheets, self.bounds = sheet, others, sheets.reach_of(sheet, others)

    def reach(self, features: Array, labels: Array) -> tuple[Array, Array]:
        inputs = Inputs.of(features)
        return sheets.margins_and_slack(self.sheet, self.bounds, inputs.rows, inputs.lengths)

    def others(self, features: Array, labels: Array, rows: Array) -> Array:
        if len(rows) and not 0 <= rows.min() <= rows.max() < len(features):
            raise IndexError("no such rows")  # compiled code does not check its indices
        return sheets.margins_of_each(self.other_sheets, Inputs.of(features).rows, rows)
