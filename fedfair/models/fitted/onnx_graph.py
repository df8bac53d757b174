"""What an ONNX graph says of its classes, its scale and the text that it knows."""

from collections.abc import Iterator
from typing import Any

from fedfair.config.scores import Scale

# These hand on their first input's values, or some of them.
PASSING = {"Identity", "Cast", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Slice"}
LOOKUPS = {"ArrayFeatureExtractor", "Gather"}
UNBOUNDED = {"Gemm", "MatMul", "Add", "Sub", "Neg", "Relu", "Exp", "ReduceSum", "ReduceMean"}
READING_WORDS = {"Tokenizer", "StringNormalizer", "StringSplit", "StringConcat", "RegexFullMatch"}
LOOKED_FOR = ("cats_strings", "keys_strings")
TAKING_BLANKS = ("Imputer", "IsNaN", "TreeEnsemble")


class Graph:
    """The `graph` of a model that the `onnx` library has loaded."""

    def __init__(self, graph: Any, onnx: Any) -> None:
        self._onnx, self._nodes = onnx, list(graph.node)
        self._makers = {name: node for node in graph.node for name in node.output}
        self._constants = {each.name: each for each in graph.initializer}

    def classes(self, output: str) -> list[Any] | None:
        """Return the classes that the graph lists for an output, in the order of their scores."""
        for node in self._back_from(output):
            for key, values in self._attributes(node).items():
                if key.startswith("classlabels_"):
                    return _decoded(values)
            if node.op_type in LOOKUPS and node.input[0] in self._constants:
                return self._constant(node.input[0])
        return None

    def scale(self, output: str) -> Scale | None:
        """Infer a single score's scale from the last node that changed it, or return None."""
        *_, last = None, *self._back_from(output)
        kind = last.op_type if last else ""
        squashing = self._attributes(last).get("post_transform") if last else None
        if kind in ("Sigmoid", "Softmax") or squashing in (b"LOGISTIC", b"SOFTMAX"):
            return "probability"
        is_raw = kind.endswith(("Regressor", "TreeEnsemble")) or kind in UNBOUNDED
        return "points" if is_raw else None

    def vocabularies(self, columns: dict[str, list[int]]) -> dict[int, list[str]]:
        """Return, by a text column's index, the values that the graph looks it up among.

        The list is empty for free text. `columns` has the indices of each text input's columns,
        which are followed through the graph.
        """
        found: dict[int, list[str]] = {at: [] for places in columns.values() for at in places}
        columns = dict(columns)
        for node in self._nodes:
            places = [at for name in node.input for at in columns.get(name, ())]
            if not places or node.op_type in READING_WORDS:
                continue
            fixed = [
                c for name in node.input if name in self._constants for c in self._constant(name)
            ]
            listed = [v for k, v in self._attributes(node).items() if k in LOOKED_FOR]
            if listed or node.op_type == "Equal":
                for at in places:
                    found[at] += _decoded(listed[0]) if listed else fixed
            elif node.op_type in LOOKUPS and fixed and max(fixed) < len(places):
                columns[node.output[0]] = [places[at] for at in fixed]
            elif node.op_type in (*PASSING, *LOOKUPS, "Concat", "Where"):
                columns[node.output[0]] = places
        # An imputer looks for the blank alone.
        return {at: list(dict.fromkeys(texts)) * any(texts) for at, texts in found.items()}

    @property
    def takes_blanks(self) -> bool:
        """Whether a NaN is dealt with. In other graphs it may come out as any number."""
        return any(node.op_type.startswith(TAKING_BLANKS) for node in self._nodes)

    def _back_from(self, name: str) -> Iterator[Any]:
        """The nodes that only hand this value on, and then that which made it."""
        while node := self._makers.get(name):
            yield node
            name = node.input[0] if node.op_type in PASSING | LOOKUPS else ""

    def _attributes(self, node: Any) -> dict[str, Any]:
        """But for a forest's nodes and weights, which are many."""
        wanted = ("classlabels_", "post_transform", "cats_", "keys_")
        read = self._onnx.helper.get_attribute_value
        return {each.name: read(each) for each in node.attribute if each.name.startswith(wanted)}

    def _constant(self, name: str) -> list[Any]:
        return _decoded(self._onnx.numpy_helper.to_array(self._constants[name]).ravel().tolist())


def _decoded(values: list[Any]) -> list[Any]:
    return [each.decode() if isinstance(each, bytes) else each for each in values]
