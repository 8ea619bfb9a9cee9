"""The network as the RK3588 likes it: (1, channels, 1, tokens) and 1x1 convolutions throughout."""

from pathlib import Path

import numpy as np

from edge_judge.models.backends.fixed_length import MASKED, marker_slots
from edge_judge.models.tables import Array
from edge_judge_convert.graph.common import GraphOperations, outside_window, rotary_angles
from edge_judge_convert.graph.writer import WeightFile
from edge_judge_convert.network import Attention, Linear, Network, Norm, compute
from edge_judge_convert.plan import NOT_ZERO, Affine, Grid, Plan

# Below this length, slicing a sliding window into tiles costs more than it saves.
_TILED_FROM = 384
_TILE = 128
# Past this length, the compiler leaves a split to the CPU.
_LONGEST_SPLIT, _OVERLAP = 512, 16
# The most values that the compiler lets one fp16 convolution read.
_FP16_PIECE = 65_536


def write_npu_graph(
    network: Network, plan: Plan, length: int, path: Path, weights: WeightFile
) -> None:
    ops = _NpuOperations(plan, weights, network.width, length)
    output = compute(network, ops, ops.embeddings)
    shape = (1, 1, marker_slots(length)) if network.scorer else (1, network.width, length)
    ops.graph.save(path, ops.graph.reshape(output, *shape), shape)


class _NpuOperations(GraphOperations):
    def __init__(self, plan: Plan, weights: WeightFile, width: int, length: int) -> None:
        super().__init__(plan, weights)
        self.width, self.length = width, length
        graph = self.graph
        embeddings = graph.input("embeddings", (1, width, length))
        self.embeddings = graph.reshape(embeddings, 1, width, 1, length)
        self._mask_input = graph.input("mask", (1, 1, length))
        self._padding = graph.reshape(self._mask_input, 1, 1, 1, length)
        self._selector: str | None = None

    def norm(self, x: str, norm: Norm) -> str:
        # The compiler turns the three into one norm over channels, and moves no data.
        normal = self.normalise_last_axis(self._transpose(x, 0, 2, 3, 1), norm)
        return self._transpose(normal, 0, 3, 1, 2)

    def project(self, x: str, linear: Linear) -> str:
        graph = self.graph
        if not (int8 := self.plan.get(linear.name)):
            return self._in_fp16(x, linear, None)
        # The compiler runs a convolution in int8 when quantise/dequantise pairs surround it.
        x = self._on_grid(self._rescale(x, int8.before), int8.input)
        weight = self._per_output(int8.weight[:, :, None, None], int8.weight_steps, NOT_ZERO)
        bias = self._per_output(int8.bias, int8.weight_steps * np.float32(int8.input.step), 0)
        return self._rescale(
            self._on_grid(graph.node("Conv", x, weight, bias), int8.output), int8.after
        )

    def project_onto(self, stream: str, x: str, linear: Linear) -> str:
        if linear.name in self.plan:
            return self.add(self.project(x, linear), stream)
        return self._in_fp16(x, linear, stream)

    def attend(self, query: str, key: str, value: str, attention: Attention, width: int) -> str:
        graph, heads = self.graph, attention.heads
        head_width = width // heads
        if base := attention.rotary_base:
            query, key = (self._rotate(x, heads, head_width, base) for x in (query, key))
        query, key, value = (
            graph.reshape(x, 1, heads, head_width, -1) for x in (query, key, value)
        )
        window = attention.window
        if window is None or window >= self.length - 1:
            context = self._attention(query, key, value, self._padding)
        elif self.length < _TILED_FROM or not self.plan:  # the safe fp16 graph stays plain
            everything = slice(0, self.length)
            context = self._attention(query, key, value, self._mask(everything, everything, window))
        else:
            tiles = []
            for start in range(0, self.length, _TILE):
                asking = slice(start, min(start + _TILE, self.length))
                # The compiler joins slices that abut into a split.
                spare = _OVERLAP if self.length > _LONGEST_SPLIT else 0
                seen = slice(max(0, start - window), min(asking.stop + window + spare, self.length))
                keys, values = self._tokens(key, seen), self._tokens(value, seen)
                mask = self._mask(asking, seen, window)
                tile = self._attention(self._tokens(query, asking), keys, values, mask)
                tiles.append(graph.reshape(tile, 1, width, 1, -1))
            return graph.node("Concat", *tiles, axis=3)
        return graph.reshape(context, 1, width, 1, -1)

    def add_question_type(self, x: str) -> str:
        vector = self.graph.input("question_type", (1, self.width, 1))
        return self.add(x, self.graph.reshape(vector, 1, self.width, 1, 1))

    def at_markers(self, x: str) -> str:
        # A product with one-hot rows, because a Gather with run-time indices runs on the CPU.
        graph, slots = self.graph, marker_slots(self.length)
        self._selector = self._selector or graph.input("selector", (1, self.length, slots))
        selector = self._transpose(
            graph.reshape(self._selector, 1, self.length, 1, slots), 0, 2, 3, 1
        )
        picked = graph.node("MatMul", selector, self._transpose(x, 0, 2, 3, 1))
        return self._transpose(picked, 0, 3, 1, 2)

    def _in_fp16(self, x: str, linear: Linear, total: str | None) -> str:
        # The compiler would cut a wide input into pieces anyway. Cut here, the pieces serve all
        # of the input's readers, and each convolution takes in the addition after it.
        graph, channels = self.graph, linear.weight.shape[1]
        columns = marker_slots(self.length) if self._selector else self.length
        # Not in the fp16 graph, where so many pieces take the toolkit minutes to optimise.
        count = -(-channels // max(512, _FP16_PIECE // columns)) if self.plan else 1
        starts = range(0, channels, -(-channels // count // 32) * 32 or channels)
        blocks = np.split(linear.weight, starts[1:], axis=1)
        pieces = graph.split(x, [block.shape[1] for block in blocks], axis=1)
        for piece, block in zip(pieces, blocks, strict=True):
            bias = [graph.constant(linear.bias)] if block is blocks[-1] else []
            product = graph.node("Conv", piece, self._kernel(block), *bias)
            total = self.add(product, total) if total else product
        assert total
        return total

    def _attention(self, query: str, key: str, value: str, mask: str) -> str:
        """The spelling that the compiler fuses into one operator."""
        graph = self.graph
        scores = graph.node("MatMul", self._transpose(query, 0, 1, 3, 2), key)
        weights = graph.node("Softmax", self.add(scores, mask), axis=-1)
        context = graph.node("MatMul", weights, self._transpose(value, 0, 1, 3, 2))
        return self._transpose(context, 0, 1, 3, 2)

    def _mask(self, asking: slice, seen: slice, window: int) -> str:
        # Built from the input itself: where one reshaped mask feeds both this and attention, the
        # compiler gives attention the wrong layout.
        graph, padding = self.graph, self._tokens(self._mask_input, seen, axis=2)
        # A padding token far from the text still sees itself, so no row is masked whole.
        others = 1 - np.eye(self.length)[None, asking, seen]
        far = MASKED * outside_window(self.length, window)[None, asking, seen]
        mask = self.add(self.multiply(padding, graph.constant(others)), graph.constant(far))
        return graph.reshape(mask, 1, *far.shape)

    def _rotate(self, x: str, heads: int, head_width: int, base: float) -> str:
        # Swapping each head's halves by convolution needs no slices, and takes in the addition.
        graph, half = self.graph, head_width // 2
        angles = np.tile(rotary_angles(self.length, head_width, base).T, (2, 1))[None, :, None]
        swap = np.eye(head_width, k=-half) - np.eye(head_width, k=half)
        x = graph.reshape(x, heads, head_width, 1, self.length)
        if self.plan:
            both = graph.constant(np.concatenate([np.cos(angles), np.sin(angles)], axis=2))
            kernel = np.stack([np.eye(head_width), swap], axis=2)[..., None]
            return graph.node("Conv", self.multiply(x, both), graph.constant(kernel))
        # One operator more, but the fp16 graph is the safe one, and boards have run this form.
        sines, cosines = (self.multiply(x, graph.constant(f(angles))) for f in (np.sin, np.cos))
        return self.add(graph.node("Conv", sines, self._kernel(swap)), cosines)

    def _rescale(self, x: str, affine: Affine | None) -> str:
        if affine is None:
            return x
        # A depthwise convolution scales and shifts in one operator, and takes in a following GELU.
        scale, shift = self._kernel(affine.scale[:, None]), self.graph.constant(affine.shift)
        return self.graph.node("Conv", x, scale, shift, group=len(affine.scale))

    def _on_grid(self, x: str, grid: Grid) -> str:
        graph = self.graph
        step, zero = graph.constant(grid.step), graph.constant(grid.zero, np.int8)
        return graph.node(
            "DequantizeLinear", graph.node("QuantizeLinear", x, step, zero), step, zero
        )

    def _per_output(self, integers: Array, steps: Array, zero: int) -> str:
        graph = self.graph
        values = graph.constant(integers + zero, integers.dtype)
        zeros = graph.constant(np.full(len(steps), zero), integers.dtype)
        return graph.node("DequantizeLinear", values, graph.constant(steps), zeros, axis=0)

    def _kernel(self, matrix: Array) -> str:
        return self.graph.constant(matrix[:, :, None, None])

    def _tokens(self, x: str, span: slice, axis: int = 3) -> str:
        if span == slice(0, self.length):
            return x
        bounds = (self.graph.integers(value) for value in (span.start, span.stop, axis))
        return self.graph.node("Slice", x, *bounds)

    def _transpose(self, x: str, *order: int) -> str:
        return self.graph.node("Transpose", x, perm=order)
