"""The network as onnxruntime likes it: (1, tokens, channels), fused kernels, any length."""

from pathlib import Path

import numpy as np
from onnx import TensorProto

from edge_judge.models.tables import Array
from edge_judge_convert.graph.common import GraphOperations
from edge_judge_convert.graph.cpu_attention import FUSED, CpuAttention
from edge_judge_convert.graph.writer import WeightFile
from edge_judge_convert.network import Attention, Linear, Network, Norm, compute
from edge_judge_convert.plan import Affine, Grid, Plan


def write_cpu_graph(network: Network, plan: Plan | None, longest: int, path: Path) -> None:
    """With no plan, this is the float model: no weight is rounded, not even to fp16."""
    ops = _CpuOperations(plan, WeightFile(path.with_suffix(".weights")), network.width, longest)
    output = compute(network, ops, ops.embeddings)
    ops.graph.save(path, output, (1, "rows", 1 if network.scorer else network.width))


class _CpuOperations(GraphOperations):
    def __init__(self, plan: Plan | None, weights: WeightFile, width: int, longest: int) -> None:
        super().__init__(plan or {}, weights)
        self.width, self._exact = width, plan is None
        self.embeddings = self.graph.input("embeddings", (1, "tokens", width))
        self._attention = CpuAttention(self.graph, self.embeddings, longest)
        self._markers: str | None = None

    def norm(self, x: str, norm: Norm) -> str:
        return self.normalise_last_axis(x, norm)

    def project(self, x: str, linear: Linear) -> str:
        graph = self.graph
        if not (int8 := self.plan.get(linear.name)):
            product = graph.node("MatMul", x, self._fp16_weight(linear.weight.T))
            return self.add(product, graph.constant(linear.bias)) if linear.bias.any() else product
        source, result = self._grid(int8.input), self._grid(int8.output)
        # Of onnxruntime's integer kernels, the convolution is the fastest and spreads best.
        product = graph.node(
            "QLinearConv",
            graph.node("QuantizeLinear", self._rescale(x, int8.before), *source),
            *source,
            graph.constant(int8.weight[:, :, None], np.int8),
            graph.constant(int8.weight_steps),
            # Its own zero: on some processors onnxruntime rewrites it, and fails on a shared one.
            graph.constant(np.zeros(len(int8.bias)), np.int8, owner=linear.name),
            *result,
            graph.constant(int8.bias, np.int32),
            channels_last=1,
            domain=FUSED,
        )
        return self._rescale(graph.node("DequantizeLinear", product, *result), int8.after)

    def project_onto(self, stream: str, x: str, linear: Linear) -> str:
        return self.add(self.project(x, linear), stream)

    def attend(self, query: str, key: str, value: str, attention: Attention, width: int) -> str:
        return self._attention.attend(query, key, value, attention, width, bool(self._markers))

    def add_question_type(self, x: str) -> str:
        return self.add(x, self.graph.input("question_types", ("tokens", self.width)))

    def at_markers(self, x: str) -> str:
        self._markers = self._markers or self.graph.input("markers", ("rows",), np.int64)
        return self.graph.node("Gather", x, self._markers, axis=1)

    def _fp16_weight(self, weight: Array) -> str:
        if self._exact:
            return self.graph.constant(weight)
        stored = self.graph.constant(weight, np.float16)
        return self.graph.node("Cast", stored, to=TensorProto.FLOAT)

    def _rescale(self, x: str, affine: Affine | None) -> str:
        if affine is None:
            return x
        scaled = self.multiply(x, self.graph.constant(affine.scale))
        return self.add(scaled, self.graph.constant(affine.shift))

    def _grid(self, grid: Grid) -> tuple[str, str]:
        # The same 256 values as on the NPU, but unsigned, which is what x86 kernels take.
        return self.graph.constant(grid.step), self.graph.constant(grid.zero + 128, np.uint8)
