"""An ONNX file. Its scores are checked against its own labels, since converters differ on both."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fedfair.base.arrays import Array
from fedfair.base.extras import extra
from fedfair.base.limits import MAX_COLUMNS
from fedfair.models.fitted.model import FittedModel, Outputs, as_matrix
from fedfair.models.fitted.onnx_graph import Graph

BATCH = 8192
AGREEING = 0.9  # the share of rows on which a file's scores must give its own label
ERRORS_ONLY = 3  # of ONNX Runtime's log


def read_file(path: Path) -> FittedModel:
    """Read an ONNX model that has either one input for each column, or one input for all."""
    runtime, onnx = (extra(name, "onnx", "An ONNX file") for name in ("onnxruntime", "onnx"))
    runtime.disable_telemetry_events()
    options = runtime.SessionOptions()
    options.log_severity_level = ERRORS_ONLY
    session = runtime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    model = _Session(session, Graph(onnx.load(path, load_external_data=False).graph, onnx))
    inputs = session.get_inputs()
    if model.by_name:
        return FittedModel(model.run, [each.name for each in inputs], None, model.categories)
    width = inputs[0].shape[-1]
    return FittedModel(model.run, None, width if isinstance(width, int) else -1, model.categories)


class _Session:
    def __init__(self, session: Any, graph: Graph) -> None:
        self._session, self._graph, self._inputs = session, graph, session.get_inputs()
        self.by_name = len(self._inputs) > 1 or len(self._inputs[0].shape) == 1
        places = {each.name: [at] for at, each in enumerate(self._inputs)}
        if not self.by_name:
            name, width = self._inputs[0].name, self._inputs[0].shape[-1]
            places = {name: list(range(width if isinstance(width, int) else MAX_COLUMNS))}
        texts = {each.name: places[each.name] for each in self._inputs if _kind(each) == "string"}
        self.categories, outputs = graph.vocabularies(texts), session.get_outputs()
        self._scores = [e.name for e in outputs if "float" in e.type or "double" in e.type]
        self._label = next((e.name for e in outputs if e.name not in self._scores), None)
        self._classes = graph.classes(self._label) if self._label else None
        if self._classes is None and self._scores and "map" in outputs[0].type:
            self._classes = graph.classes(self._scores[0])
        if len(self._scores) != len(self._classes or ()):  # unless each class has an output
            self._scores = self._scores[:1]

    def run(self, rows: pd.DataFrame) -> Outputs:
        feed, scorable = self._feed(rows)
        said = self._in_batches(feed, len(rows))
        labels = said[self._label][:, 0] if self._label else None
        if not self._scores:
            return Outputs(pd.Series(labels, dtype=object).where(scorable).to_numpy()[:, None])
        scores = np.column_stack([said[name] for name in self._scores]).astype(float)
        scores[~scorable] = np.nan
        if self._classes is None and scores.shape[1] == 1:
            return Outputs(scores, None, self._graph.scale(self._scores[0]))
        classes = self._classes or list(range(scores.shape[1]))
        if scores.shape[1] == 2 and np.allclose(-scores[:, 0], scores[:, 1], equal_nan=True):
            scores = scores[:, 1:]  # a decision function, beside its own negative
        if scores.shape[1] > 1:
            found = Outputs.of_classes(scores, classes, "points")
        elif self._graph.scale(self._scores[0]) == "probability":
            found = Outputs.of_chances(scores[:, 0], classes)
        else:
            found = Outputs(scores, classes, "points")
        return found if labels is None else _checked(found, labels)

    def _feed(self, rows: pd.DataFrame) -> tuple[dict[str, Array], Array]:
        """Each input's values, and which rows have no blank that the model cannot take."""
        feed, scorable = {}, np.ones(len(rows), bool)
        for each in self._inputs:
            cells, kind = rows[[each.name]] if self.by_name else rows, _kind(each)
            if kind == "string":
                values = np.column_stack([self._text(rows, name) for name in cells])
            else:
                values, is_float = as_matrix(cells), kind in ("float", "double", "float16")
                if not (is_float and self._graph.takes_blanks):
                    scorable &= ~np.isnan(values).any(axis=1)
                    values = np.nan_to_num(values)
                if not is_float and (values.astype(kind) != values).any():
                    raise ValueError(f"it takes '{each.name}' as {kind}, which not every cell is")
                values = values.astype({"float": "float32"}.get(kind, kind))
            feed[each.name] = values if len(each.shape) == 2 else values[:, 0]
        return feed, scorable

    def _text(self, rows: pd.DataFrame, name: str) -> Array:
        """skl2onnx's imputers take "" for a blank, and its encoders "nan"."""
        known, cells = self.categories[rows.columns.get_loc(name)], rows[name].astype(object)
        blank = "nan" if "nan" in known and "" not in known else ""
        return cells.where(cells.notna(), blank).astype(str).to_numpy(object)

    def _in_batches(self, feed: dict[str, Array], count: int) -> dict[str, Array]:
        """Each output by (row, column). A model may take only a fixed number of rows at once."""
        names, first = [*self._scores, *filter(None, [self._label])], self._inputs[0].shape[0]
        fixed, batches = first if isinstance(first, int) else 0, []
        for start in range(0, count, fixed or BATCH):
            rows = np.arange(start, min(start + (fixed or BATCH), count))
            filled = np.resize(rows, fixed or len(rows))
            said = self._session.run(names, {name: each[filled] for name, each in feed.items()})
            batches.append([self._array(e).reshape(len(filled), -1)[: len(rows)] for e in said])
        return dict(zip(names, map(np.concatenate, zip(*batches, strict=True)), strict=True))

    def _array(self, output: Any) -> Array:
        """A ZipMap gives each row a mapping from class to score."""
        if not isinstance(output, list):
            return output
        return np.array([[row[key] for key in self._classes or row] for row in output])


def _checked(outputs: Outputs, labels: Array) -> Outputs:
    """The outputs, turned round if that is how they agree with the file's own labels."""
    scores, classes = outputs.scores, list(outputs.classes or ())
    known, predicted = np.isfinite(scores).all(axis=1), pd.Index(classes).get_indexer(labels)
    if not known.any():
        return outputs
    likeliest = scores.argmax(axis=1) if scores.shape[1] > 1 else scores[:, 0] > 0
    agreement = (likeliest == predicted)[known].mean()
    if (predicted[known] >= 0).all() and scores.shape[1] in (1, len(classes)):
        if scores.shape[1] == 1 and agreement <= 1 - AGREEING:  # as an SVC's are
            return outputs._replace(scores=-scores, predicted=predicted)
        if agreement >= AGREEING or _is_cut_elsewhere(scores[known], predicted[known]):
            return outputs._replace(predicted=predicted)
    raise ValueError("its scores do not agree with its own labels, so their classes are unclear")


def _is_cut_elsewhere(scores: Array, predicted: Array) -> bool:
    """Whether the labels of two classes are the scores at a threshold of the model's own."""
    low, high = scores[predicted == 0, -1], scores[predicted == 1, -1]
    return bool(scores.shape[1] <= 2 and len(low) and len(high) and low.mean() < high.mean())


def _kind(value: Any) -> str:
    return value.type.removeprefix("tensor(").removesuffix(")")
