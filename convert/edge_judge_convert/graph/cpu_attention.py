"""Attention on the CPU: over one pass of any length, or within each short pass of a pack."""

import numpy as np
from onnx import TensorProto, helper

from edge_judge.models.backends.fixed_length import MASKED
from edge_judge.models.backends.packing import LONGEST_PACKED, PACK_TOKENS
from edge_judge_convert.graph.common import outside_window, rotary_angles
from edge_judge_convert.graph.writer import GraphWriter
from edge_judge_convert.network import Attention

FUSED = "com.microsoft"
_TILE = 64


class CpuAttention:
    def __init__(self, graph: GraphWriter, embeddings: str, longest: int) -> None:
        self._graph, self._longest = graph, max(longest, PACK_TOKENS)
        self._tokens = graph.node("Shape", embeddings, start=1, end=2)
        self._positions = graph.input("positions", (1, "tokens"), np.int64)
        self._packed = graph.input("packed", (), np.bool_)
        self._batches = graph.input("batches", ("batches", 5), np.int64)

    def attend(
        self, query: str, key: str, value: str, attention: Attention, width: int, at_markers: bool
    ) -> str:
        graph = self._graph
        if base := attention.rotary_base:
            angles = rotary_angles(self._longest, width // attention.heads, base)
            tables = self._positions, *(graph.constant(f(angles)) for f in (np.cos, np.sin))
            query, key = (
                graph.node("RotaryEmbedding", x, *tables, domain=FUSED) for x in (query, key)
            )
        if attention.window is not None:
            self._tiles(attention.window, attention.heads)  # out here, all layers share them
        return graph.either(
            self._packed,
            lambda: self._in_a_pack(query, key, value, attention, width, at_markers),
            lambda: self._alone(query, key, value, attention, width),
        )

    def _fused(self, attention: Attention, query: str, key: str, value: str, mask: str = "") -> str:
        inputs = (query, key, value, "", "", mask) if mask else (query, key, value)
        return self._graph.node(
            "MultiHeadAttention", *inputs, num_heads=attention.heads, scale=1.0, domain=FUSED
        )

    def _in_a_pack(
        self, query: str, key: str, value: str, attention: Attention, width: int, at_markers: bool
    ) -> str:
        graph = self._graph
        node, number = graph.node, graph.integers

        def next_batch(index: str, contexts: str) -> str:
            batch = node("Gather", self._batches, index)
            count, *bounds = graph.split(batch, [1] * 5, axis=0)
            tokens, asking = bounds[:2], bounds[2:] if at_markers else bounds[:2]
            shape = node("Concat", count, number(-1, width), axis=0)
            own = [
                node("Reshape", node("Slice", x, *span, number(1)), shape)
                for x, span in ((query, asking), (key, tokens), (value, tokens))
            ]
            if attention.window is not None:
                band = MASKED * outside_window(LONGEST_PACKED, attention.window)[None, None]
                size = node("Expand", node("Shape", own[1], start=1, end=2), number(2))
                own.append(node("Slice", graph.constant(band), number(0, 0), size, number(2, 3)))
            context = graph.reshape(self._fused(attention, *own), 1, -1, width)
            return node("SequenceInsert", contexts, context)

        count = node("Squeeze", node("Shape", self._batches, end=1))
        sequence = helper.make_sequence_type_proto(
            helper.make_tensor_type_proto(TensorProto.FLOAT, None)
        )
        contexts = graph.loop(count, node("SequenceEmpty"), sequence, next_batch)
        return node("ConcatFromSequence", contexts, axis=1)

    def _alone(self, query: str, key: str, value: str, attention: Attention, width: int) -> str:
        if attention.window is None:
            return self._fused(attention, query, key, value)
        graph = self._graph
        rows, columns, mask = self._tiles(attention.window, attention.heads)
        query = graph.node("Gather", graph.reshape(query, -1, width), rows)
        # Gathered head by head, keys and values need no transposing inside the kernel.
        key, value = (
            graph.node("Gather", graph.reshape(x, -1, width // attention.heads), columns)
            for x in (key, value)
        )
        context = graph.reshape(self._fused(attention, query, key, value, mask), 1, -1, width)
        return graph.node("Slice", context, graph.integers(0), self._tokens, graph.integers(1))

    def _tiles(self, window: int, heads: int) -> tuple[str, str, str]:
        """Each tile's queries, each head's keys within their reach, and its mask. So a sliding
        window costs in step with the length, and not with its square."""
        graph, tokens = self._graph, self._tokens
        node, number = graph.node, graph.integers

        def first(count: str) -> str:
            places = graph.constant(np.arange(self._longest), np.int64)
            return node("Slice", places, number(0), count)

        def divided_up(whole: str, part: str) -> str:
            return node("Div", node("Sub", node("Add", whole, part), number(1)), part)

        is_long = node("Greater", tokens, number(max(3 * window, LONGEST_PACKED)))
        count = node("Where", is_long, divided_up(tokens, number(_TILE)), number(1))
        size = divided_up(tokens, count)
        reach = node("Min", tokens, node("Add", size, number(2 * window)))
        starts = graph.reshape(node("Mul", first(count), size), -1, 1)
        rows = node("Min", node("Add", starts, first(size)), node("Sub", tokens, number(1)))
        earliest = node("Max", node("Sub", starts, number(window)), number(0))
        columns = node("Add", node("Min", earliest, node("Sub", tokens, reach)), first(reach))
        apart = node(
            "Sub", node("Unsqueeze", rows, number(1, 3)), node("Unsqueeze", columns, number(1, 2))
        )
        far = node("Greater", node("Abs", apart), number(window))
        mask = node("Where", far, graph.constant(MASKED), graph.constant(0))
        first_head = node("Mul", node("Unsqueeze", columns, number(1)), number(heads))
        by_head = node("Add", first_head, graph.constant(np.arange(heads)[:, None], np.int64))
        return rows, by_head, mask
