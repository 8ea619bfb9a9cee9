"""The network as onnxruntime likes it: (1, tokens, channels), fused kernels, any length."""

from functools import partial
from pathlib import Path

import numpy as np
from onnx import TensorProto

from edge_judge.models.backends.fixed_length import MASKED
from edge_judge.models.tables import Array
from edge_judge_convert.graph.common import GraphOperations, rotary_angles
from edge_judge_convert.graph.writer import WeightFile
from edge_judge_convert.network import Attention, Linear, Network, Norm, compute
from edge_judge_convert.plan import Affine, Grid, Plan

_FUSED = "com.microsoft"
_TILE = 64


def write_cpu_graph(network: Network, plan: Plan | None, longest: int, path: Path) -> None:
    """With no plan, this is the float model: no weight is rounded, not even to fp16."""
    ops = _CpuOperations(plan, WeightFile(path.with_suffix(".weights")), network.width, longest)
    output = compute(network, ops, ops.embeddings)
    ops.graph.save(path, output, (1, "rows", 1 if network.scorer else network.width))


class _CpuOperations(GraphOperations):
    def __init__(self, plan: Plan | None, weights: WeightFile, width: int, longest: int) -> None:
        super().__init__(plan or {}, weights)
        self.width, self.longest, self._exact = width, longest, plan is None
        self.embeddings = self.graph.input("embeddings", (1, "tokens", width))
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
            domain=_FUSED,
        )
        return self._rescale(graph.node("DequantizeLinear", product, *result), int8.after)

    def project_onto(self, stream: str, x: str, linear: Linear) -> str:
        return self.add(self.project(x, linear), stream)

    def attend(self, query: str, key: str, value: str, attention: Attention, width: int) -> str:
        graph = self.graph
        if base := attention.rotary_base:
            angles = rotary_angles(self.longest, width // attention.heads, base)
            tables = graph.integers(0), *(graph.constant(f(angles)) for f in (np.cos, np.sin))
            query, key = (
                graph.node("RotaryEmbedding", x, *tables, domain=_FUSED) for x in (query, key)
            )
        fused = partial(
            graph.node, "MultiHeadAttention", num_heads=attention.heads, scale=1.0, domain=_FUSED
        )
        if attention.window is None:
            return fused(query, key, value)
        rows, columns, mask = self._tiles(attention.window)
        tiled = (
            graph.node("Gather", graph.reshape(x, -1, width), places)
            for x, places in ((query, rows), (key, columns), (value, columns))
        )
        context = graph.reshape(fused(*tiled, "", "", mask), 1, -1, width)
        return graph.node("Slice", context, graph.integers(0), self._tokens(), graph.integers(1))

    def add_question_type(self, x: str) -> str:
        return self.add(x, self.graph.input("question_type", (self.width,)))

    def at_markers(self, x: str) -> str:
        self._markers = self._markers or self.graph.input("markers", ("rows",), np.int64)
        return self.graph.node("Gather", x, self._markers, axis=1)

    def _tokens(self) -> str:
        return self.graph.node("Shape", self.embeddings, start=1, end=2)

    def _tiles(self, window: int) -> tuple[str, str, str]:
        """Each tile's queries, the keys within their reach, and its mask. So a sliding window
        costs in step with the length, and not with its square."""
        node, number, tokens = self.graph.node, self.graph.integers, self._tokens()

        def first(count: str) -> str:
            places = self.graph.constant(np.arange(self.longest), np.int64)
            return node("Slice", places, number(0), count)

        def divided_up(whole: str, part: str) -> str:
            return node("Div", node("Sub", node("Add", whole, part), number(1)), part)

        is_long = node("Greater", tokens, number(3 * window))
        count = node("Where", is_long, divided_up(tokens, number(_TILE)), number(1))
        size = divided_up(tokens, count)
        reach = node("Min", tokens, node("Add", size, number(2 * window)))
        starts = self.graph.reshape(node("Mul", first(count), size), -1, 1)
        rows = node("Min", node("Add", starts, first(size)), node("Sub", tokens, number(1)))
        earliest = node("Max", node("Sub", starts, number(window)), number(0))
        columns = node("Add", node("Min", earliest, node("Sub", tokens, reach)), first(reach))
        apart = node(
            "Sub", node("Unsqueeze", rows, number(1, 3)), node("Unsqueeze", columns, number(1, 2))
        )
        far = node("Greater", node("Abs", apart), number(window))
        mask = node("Where", far, self.graph.constant(MASKED), self.graph.constant(0))
        return rows, columns, mask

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
