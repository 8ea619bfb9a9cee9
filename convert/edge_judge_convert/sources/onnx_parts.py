"""Find the projections, norms, activations and attentions in an exported graph.

Names are no guide, since exporters rename or drop them. Only the wiring is read.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from onnx import NodeProto

from edge_judge.errors import UsageError
from edge_judge_convert.network import Linear, Norm
from edge_judge_convert.sources.onnx_graph import OnnxGraph, attribute

ACTIVATIONS = {"Erf": "gelu", "Gelu": "gelu", "Relu": "relu", "Sigmoid": "silu", "Tanh": "tanh"}
# What exporters spell an encoder with. Each becomes an NPU operator, or is folded away.
_UNDERSTOOD = {
    *ACTIVATIONS,
    *("MatMul", "Gemm", "Softmax", "LayerNormalization", "ReduceMean", "Pow", "Sqrt"),
    *("Add", "Sub", "Mul", "Div", "Neg", "Where", "IsNaN", "Cast", "CastLike", "Identity"),
    *("Dropout", "Reshape", "Transpose", "Squeeze", "Unsqueeze", "Flatten", "Expand"),
    *("Slice", "Split", "Concat", "Gather", "GatherElements", "GatherND"),
    *("SplitToSequence", "SequenceAt", "ReduceSum", "ReduceL2", "Abs", "Clip"),
}


@dataclass(eq=False)
class Part:
    node: NodeProto
    given: str
    made: str
    content: Any  # a Linear, a Norm, an activation's name, or "softmax"


class Parts:
    """The parts between the word embeddings and one output, in order."""

    def __init__(self, graph: OnnxGraph, embedded: str, output: str) -> None:
        self.graph = graph
        self.data = graph.downstream([embedded]) & graph.upstream(output)
        self.all: list[Part] = []
        for node in graph.nodes:
            if self.data.intersection(node.output) and embedded not in node.output:
                if node.op_type not in _UNDERSTOOD or node.domain not in ("", "ai.onnx"):
                    raise UsageError(
                        f"{graph.path} uses {node.op_type} ({node.name or node.output[0]}), which "
                        "has no form that runs on the RK3588's NPU. Export the plain encoder with "
                        "opset 17 to 20 and no graph optimiser, or give its safetensors."
                    )
                if part := self._recognise(node):
                    self.all.append(part)
        self._by_output = {part.made: part for part in self.all}

    def of(self, kind: type) -> list[Part]:
        return [part for part in self.all if isinstance(part.content, kind)]

    def sources(self, name: str) -> list[Part]:
        """The nearest parts that a tensor is computed from."""
        found = self.graph.upstream(name, lambda n: n in self._by_output or n not in self.data)
        return [part for part in self.all if part.made in found]

    def readers(self, source: Part) -> list[Part]:
        return [part for part in self.of(Linear) if source in self.sources(part.given)]

    def next_node(self, name: str, *kinds: str) -> NodeProto | None:
        """The consumer of this kind, looking through casts and copies."""
        for node in self.graph.consumers[name]:
            if node.op_type in kinds:
                return node
            if node.op_type in ("Cast", "Identity", "Dropout") and (
                found := self.next_node(node.output[0], *kinds)
            ):
                return found
        return None

    def _recognise(self, node: NodeProto) -> Part | None:
        kind, given, made = node.op_type, node.input[0], node.output[0]
        if kind in ("MatMul", "Gemm") and node.input[1] in self.graph.constants:
            weight = self._constant(node.input[1])
            weight = weight if attribute(node, "transB", 0) else np.ascontiguousarray(weight.T)
            bias, made = self._applied(made, "Add", self._optional(node, 2, len(weight)))
            return Part(node, given, made, Linear(node.name, weight, bias))
        if kind == "LayerNormalization":
            gain = self._constant(node.input[1])
            epsilon = float(attribute(node, "epsilon", 1e-5))  # type: ignore[arg-type]
            bias, made = self._applied(made, "Add", self._optional(node, 2, len(gain)))
            return Part(node, given, made, Norm(gain, bias, epsilon))
        if kind == "Div":
            return self._spelled_out_norm(node)
        if kind == "Softmax":
            return Part(node, given, made, "softmax")
        return Part(node, given, made, ACTIVATIONS[kind]) if kind in ACTIVATIONS else None

    def _spelled_out_norm(self, divide: NodeProto) -> Part | None:
        """Before opset 17: (x - mean) / sqrt(variance + epsilon) * gain + bias."""
        centre, root = (self.graph.producer.get(name) for name in divide.input)
        if not (centre and root and (centre.op_type, root.op_type) == ("Sub", "Sqrt")):
            return None
        epsilon = self.graph.operand(self.graph.producer[root.input[0]])
        scaling = self.next_node(divide.output[0], "Mul")
        if epsilon is None or not scaling or (gain := self.graph.operand(scaling)) is None:
            return None
        bias, made = self._applied(scaling.output[0], "Add", np.zeros(gain.size, np.float32))
        norm = Norm(gain.astype(np.float32).reshape(-1), bias, float(epsilon.reshape(-1)[0]))
        return Part(divide, centre.input[0], made, norm)

    def _applied(self, name: str, kind: str, start: Any) -> tuple[Any, str]:
        """`start` plus the bias that is next added to this tensor, and the tensor after that."""
        node = self.next_node(name, kind)
        bias = self.graph.operand(node) if node else None
        if node is None or bias is None or bias.size != len(start):
            return start, name
        return start + bias.reshape(-1).astype(np.float32), node.output[0]

    def _optional(self, node: NodeProto, index: int, size: int) -> Any:
        present = len(node.input) > index and node.input[index]
        return self._constant(node.input[index]) if present else np.zeros(size, np.float32)

    def _constant(self, name: str) -> Any:
        return self.graph.constants[name].astype(np.float32)
