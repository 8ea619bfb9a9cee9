"""Load an ONNX file, refuse what cannot be converted, and answer questions about its wiring."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from google.protobuf.message import DecodeError
from onnx import NodeProto, helper, numpy_helper
from onnx.reference import ReferenceEvaluator

from edge_judge.errors import UsageError
from edge_judge.models.tables import Array
from edge_judge_convert.sources.base import require_file

_QUANTISED = (
    "Quantize",
    "Dequantize",
    "QLinear",
    "Integer",
    "QGemm",
    "QAttention",
    "NBits",
    "Bnb4",
)
# Exporters leave these between a weight and its use.
_REARRANGING = {
    *("Identity", "Transpose", "Cast", "Reshape", "Split", "Slice", "Concat"),
    *("Squeeze", "Unsqueeze", "Constant"),
}


def attribute(node: NodeProto, name: str, default: object) -> object:
    found = (helper.get_attribute_value(a) for a in node.attribute if a.name == name)
    return next(found, default)


class OnnxGraph:
    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            self._model = onnx.load(require_file(path), load_external_data=False)
        except DecodeError:
            raise UsageError(f"{path} is not an ONNX file, or is cut short.") from None
        graph = self._model.graph
        self.nodes = list(graph.node)
        if not self.nodes:
            raise UsageError(f"{path} is not an ONNX file, or is cut short.")
        for node in self.nodes:
            if any(word in node.op_type for word in _QUANTISED):
                raise UsageError(
                    f"{path} is already quantised (it has {node.op_type}). The converter chooses "
                    "its own precision: give it the float model."
                )
        self.producer = {name: node for node in self.nodes for name in node.output}
        self.consumers: dict[str, list[NodeProto]] = defaultdict(list)
        for node in self.nodes:
            for name in node.input:
                self.consumers[name].append(node)
        self._stored = {tensor.name: self._read(tensor) for tensor in graph.initializer}
        self.constants = dict(self._stored)
        self._fold_constants()
        self.inputs = {given.name: given for given in graph.input if given.name not in self._stored}
        self.outputs = [made.name for made in graph.output]

    def _read(self, tensor: onnx.TensorProto) -> Array:
        if tensor.data_location != onnx.TensorProto.EXTERNAL:
            return numpy_helper.to_array(tensor)
        # Not left to onnx, which refuses the links that a hub cache is made of.
        place = {entry.key: entry.value for entry in tensor.external_data}
        location = Path(place["location"])
        if location.is_absolute() or ".." in location.parts:
            raise UsageError(f"{self.path} keeps weights outside its folder, in {location}.")
        file = require_file(self.path.parent / location, "It holds this graph's weights.")
        dtype, count = helper.tensor_dtype_to_np_dtype(tensor.data_type), int(np.prod(tensor.dims))
        values = np.fromfile(file, dtype, count, offset=int(place.get("offset", 0)))
        if len(values) < count:
            raise UsageError(f"{file} is cut short. Copy it again.")
        return values.reshape(tensor.dims)

    def _fold_constants(self) -> None:
        opsets = {entry.domain: entry.version for entry in self._model.opset_import}
        for node in self.nodes:
            given = [name for name in node.input if name]
            if node.op_type in _REARRANGING and all(name in self.constants for name in given):
                evaluator = ReferenceEvaluator(node, opsets=opsets)
                values = evaluator.run(None, {name: self.constants[name] for name in given})
                self.constants |= zip(node.output, map(np.asarray, values), strict=True)

    def operand(self, node: NodeProto) -> Array | None:
        """The constant that a two-input node applies."""
        return next((self.constants[n] for n in node.input if n in self.constants), None)

    def downstream(self, names: Iterable[str]) -> set[str]:
        """Tensors computed from these tensors' values, as against only from their shapes."""
        reached = set(names)
        for node in self.nodes:
            shaped_only = {"Shape": 0, "Size": 0, "CastLike": 1}.get(node.op_type, len(node.input))
            if reached.intersection(node.input[:shaped_only]):
                reached.update(node.output)
        return reached

    def upstream(self, name: str, stop: Callable[[str], bool] = lambda _: False) -> set[str]:
        """Tensors that this one is computed from, going no further than those that `stop` names."""
        reached, waiting = set(), [name]
        while waiting:
            if (current := waiting.pop()) not in reached:
                reached.add(current)
                if not stop(current) and current in self.producer:
                    waiting += self.producer[current].input
        return reached

    def run(self, inputs: dict[str, Array], names: Iterable[str]) -> dict[str, Array]:
        """The values of any tensors, from the graph as it was exported."""
        wanted, model = list(dict.fromkeys(names)), onnx.ModelProto()
        model.CopyFrom(self._model)
        del model.graph.output[:]
        model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in wanted)
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        external = [t.name for t in model.graph.initializer if t.external_data]
        values = [onnxruntime.OrtValue.ortvalue_from_numpy(self._stored[n]) for n in external]
        if external:
            options.add_external_initializers(external, values)
        try:
            session = onnxruntime.InferenceSession(model.SerializeToString(), options)
            return dict(zip(wanted, session.run(wanted, inputs), strict=True))
        except Exception as error:  # onnxruntime's errors share no base class
            raise UsageError(
                f"onnxruntime cannot run {self.path}: {str(error)[:300]} "
                "Export it again, with a dynamic sequence length."
            ) from None
