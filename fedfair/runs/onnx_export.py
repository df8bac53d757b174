"""A run's model as one ONNX file, from raw columns to its score and its decision."""

import contextlib
import copy
import io
import json
import logging
import warnings
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import nn

from fedfair.base.arrays import stream
from fedfair.base.extras import extra
from fedfair.data.schema import Attribute, Column
from fedfair.errors import InputError
from fedfair.models.backends.pytorch import TorchBackend
from fedfair.runs.linear_repairs import LinearRescoring, group_offsets
from fedfair.runs.predictor import Predictor
from fedfair.runs.seed_ensemble import SeedEnsemble

TRIAL_ROWS, TOLERANCE = 500, 1e-4
PURPOSE = "Export to ONNX"


def exported(model: SeedEnsemble) -> bytes:
    """The model as the bytes of an ONNX file.

    The file is tried on made-up rows against the model itself, and refused if the two disagree.
    """
    if model.schema.images:
        raise InputError("Only a model of a table can be exported.")
    onnx, runtime, _ = (
        extra(name, "onnx", PURPOSE) for name in ("onnx", "onnxruntime", "onnxscript")
    )
    runtime.disable_telemetry_events()
    grouping = (
        column for member in model.members for each in member.reads for column in each.columns
    )
    columns = list({c.name: c for c in (*grouping, *model.schema.columns)}.values())
    graph = _with_raw_inputs(
        _traced(_Whole(model, [c.name for c in columns]), len(columns)), columns, onnx
    )
    data, rows = graph.SerializeToString(), _made_up(model.members[0], columns)
    feed = {
        name: cells.to_numpy(object if cells.dtype.kind == "O" else np.float32)[:, None]
        for name, cells in rows.items()
    }
    scores, decisions = runtime.InferenceSession(data, providers=["CPUExecutionProvider"]).run(
        None, feed
    )
    logits, margins = model.say(rows)
    chances = torch.tensor(logits).softmax(dim=1).numpy()
    clear = np.abs(margins) > 10 * TOLERANCE
    same = np.allclose(scores, chances if model.schema.classes else chances[:, 1], atol=TOLERANCE)
    if not same or (decisions != model.decide(rows))[clear].mean() > 0.002 * bool(
        model.schema.classes
    ):
        raise InputError(
            "This model cannot be exported: its post-processor is more than a linear change."
        )
    return data


class _Member(nn.Module):
    def __init__(self, model: Predictor, names: list[str]) -> None:
        super().__init__()
        backend, self._model, self._names = TorchBackend(model.settings, model.schema), model, names
        self.risk = copy.deepcopy(backend.load(model.weights))
        deciding = model.arrays.get("deciding")
        self.deciding = None if deciding is None else copy.deepcopy(backend.load(deciding))
        self._rescoring = LinearRescoring(model) if model.is_rescored else None
        self._offsets = [group_offsets(model, each, "apply") for each in model.reads]
        self._mean, self._scale = (
            torch.tensor(each, dtype=torch.float32)
            for each in (model.scaler.mean, model.scaler.scale)
        )

    def forward(self, values: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        encoded = [
            (self._cells(values, c) == torch.arange(c.width)).float()
            if c.categories
            else self._cells(values, c)
            for c in self._model.schema.columns
        ]
        scaled = (torch.cat(encoded, dim=1) - self._mean) / self._scale
        features = torch.where(scaled.isnan(), 0, scaled)
        logits = self.risk(features)
        deciding = logits if self.deciding is None else self.deciding(features)
        log_odds = deciding[:, 1] - deciding[:, 0]
        members = [self._members(values, attribute) for attribute in self._model.reads]
        if self._rescoring:
            risks = self._rescoring(logits[:, 1] - logits[:, 0], features, members)
            logits = torch.stack([torch.zeros_like(risks), risks], dim=1)
            log_odds = self._rescoring(log_odds, features, members)
        moved = sum(rows @ offsets for rows, offsets in zip(members, self._offsets, strict=True))
        return logits, log_odds - self._model.cut + moved

    def _members(self, values: torch.Tensor, attribute: Attribute) -> torch.Tensor:
        """By (row, group): 1 where the row is of that group."""
        group = torch.zeros_like(values[:, :1])
        for column in attribute.columns:
            group = group * column.width + self._cells(values, column)
        return (group == torch.arange(len(attribute.groups))).float()

    def _cells(self, values: torch.Tensor, column: Column) -> torch.Tensor:
        at = self._names.index(column.name)
        cells = values[:, at : at + 1]
        if not column.cuts:
            return cells
        return (cells >= torch.tensor(column.cuts)).float().sum(dim=1, keepdim=True) + (
            cells - cells
        )


class _Whole(nn.Module):
    """From numbers and category indices, with NaN for missing."""

    def __init__(self, model: SeedEnsemble, names: list[str]) -> None:
        super().__init__()
        self.members = nn.ModuleList(_Member(member, names) for member in model.members)
        self._classes = bool(model.schema.classes)

    def forward(self, values: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        said = zip(*(member(values) for member in self.members), strict=True)
        logits, margins = (torch.stack(each).mean(dim=0) for each in said)
        if self._classes:
            return logits.softmax(dim=1), logits.argmax(dim=1)
        return logits.softmax(dim=1)[:, 1], (margins > 0).long()


def _traced(module: nn.Module, width: int) -> Any:
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"), contextlib.redirect_stdout(io.StringIO()):
            rows = {0: torch.export.Dim("rows")}
            program = torch.onnx.export(
                module.eval(), (torch.zeros(3, width),), dynamic_shapes=(rows,), dynamo=True
            )
    except Exception as error:
        raise InputError(f"PyTorch cannot export this network: {error}") from error
    assert program
    return program.model_proto


def _with_raw_inputs(model: Any, columns: list[Column], onnx: Any) -> Any:
    """An input for each column, shaped (rows, 1): text for a category, and else a float."""
    model, make, kinds = onnx.compose.add_prefix(model, "fedfair/"), onnx.helper, onnx.TensorProto
    graph, first, parts = model.graph, [], []
    matrix = graph.input.pop().name
    for column in columns:
        is_text = bool(column.categories and not column.cuts)
        graph.input.append(
            make.make_tensor_value_info(
                column.name, kinds.STRING if is_text else kinds.FLOAT, ["rows", 1]
            )
        )
        parts.append(f"fedfair/index/{column.name}" if is_text else column.name)
        if is_text:
            codes = {
                "keys_strings": column.categories,
                "values_floats": np.arange(column.width, dtype=float).tolist(),
            }
            first.append(
                make.make_node(
                    "LabelEncoder",
                    [column.name],
                    parts[-1:],
                    domain="ai.onnx.ml",
                    default_float=np.nan,
                    **codes,
                )
            )
    nodes = [*first, make.make_node("Concat", parts, [matrix], axis=1), *graph.node]
    for output, name in zip(graph.output, ("score", "decision"), strict=True):
        name += "_" * any(column.name == name for column in columns)
        nodes.append(make.make_node("Identity", [output.name], [name]))
        output.name = name
    for node in nodes:  # which would name this machine's files
        node.ClearField("metadata_props")
        node.ClearField("doc_string")
    graph.ClearField("metadata_props")
    graph.CopyFrom(make.make_graph(nodes, "fedfair", graph.input, graph.output, graph.initializer))
    spellings = {c.name: c.categories for c in columns if c.categories and not c.cuts}
    make.set_model_props(model, {"categories": json.dumps(spellings, ensure_ascii=False)})
    model.opset_import.append(make.make_opsetid("ai.onnx.ml", 2))
    return model


def _made_up(model: Predictor, columns: list[Column]) -> pd.DataFrame:
    rng, starts = stream("export"), {c.name: span.start for c, span in model.schema.spans()}
    rows = {}
    for column in columns:
        if column.cuts:
            rows[column.name] = rng.choice(column.cuts, TRIAL_ROWS) + rng.choice(
                [-0.5, 0.5], TRIAL_ROWS
            )
        elif column.categories:
            rows[column.name] = pd.Series(rng.choice(column.categories, TRIAL_ROWS), dtype=object)
        else:
            at = starts[column.name]
            rows[column.name] = rng.normal(
                model.scaler.mean[at], model.scaler.scale[at], TRIAL_ROWS
            ).astype(np.float32)
    return pd.DataFrame(rows)
