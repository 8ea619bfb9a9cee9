"""Run the network in numpy, forwards and backwards, to see what each projection handles.

The backward pass is what makes the search cheap: one run tells how much an error in any channel
of any projection moves the answer, where quantising them in turn would take a run for each.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, pairwise

import numpy as np

from edge_judge.bundle.manifest import Pass
from edge_judge.models.backends.fixed_length import MASKED
from edge_judge.models.base import softmax
from edge_judge.models.tables import Array, Tables
from edge_judge_convert.graph.common import outside_window, rotary_angles
from edge_judge_convert.network import Activation, Attention, Linear, Network, Norm, compute
from edge_judge_convert.precision.statistics import Statistics


@dataclass(eq=False)
class _Value:
    data: Array
    spans: list[slice]  # the rows of each pass
    gradient: Array | None = field(default=None)

    def receive(self, gradient: Array) -> None:
        self.gradient = gradient if self.gradient is None else self.gradient + gradient


def _spans(sizes: Sequence[int]) -> list[slice]:
    return [slice(*pair) for pair in pairwise(accumulate(sizes, initial=0))]


def trace(
    network: Network,
    tables: Tables,
    passes: Sequence[Pass],
    statistics: Statistics,
    direction: Callable[[Array], Array] | None,
) -> None:
    """`direction` gives, for one pass's output, the gradient of the answer. None: forwards only."""
    tracer = _Tracer(tables, passes, statistics)
    embeddings = np.concatenate([tables.embed(given) for given in passes])
    output = compute(network, tracer, _Value(embeddings, _spans([len(p.ids) for p in passes])))
    if direction:
        pieces = [direction(output.data[span]) for span in output.spans]
        output.receive(np.concatenate(pieces).astype(np.float32))
        while tracer.tape:
            value, backward = tracer.tape.pop()
            if value.gradient is not None:
                backward(value.gradient)


class _Tracer:
    def __init__(self, tables: Tables, passes: Sequence[Pass], statistics: Statistics) -> None:
        self._tables, self._passes, self._statistics = tables, passes, statistics
        self.tape: list[tuple[_Value, Callable[[Array], None]]] = []
        self._first_reader: dict[_Value, str] = {}

    def _record(self, data: Array, spans: list[slice], backward: Callable[[Array], None]) -> _Value:
        self.tape.append((value := _Value(data, spans), backward))
        return value

    def norm(self, x: _Value, norm: Norm) -> _Value:
        self._statistics.see_norm_input(norm, x.data)
        centred = x.data - x.data.mean(axis=1, keepdims=True)
        inverse = (_row_means(centred, centred) + norm.epsilon) ** -0.5
        unit = centred * inverse

        def backward(gradient: Array) -> None:
            gradient = gradient * norm.gain
            gradient -= gradient.mean(axis=1, keepdims=True) + unit * _row_means(gradient, unit)
            x.receive(gradient * inverse)

        return self._record(unit * norm.gain + norm.bias, x.spans, backward)

    def project(self, x: _Value, linear: Linear) -> _Value:
        result = x.data @ linear.weight.T
        result += linear.bias
        first_reader = self._first_reader.setdefault(x, linear.name)
        seen = self._statistics.see_projection(linear.name, first_reader, x.data, result)

        def backward(gradient: Array) -> None:
            upstream = gradient @ linear.weight
            seen.input.see_gradient(upstream)
            seen.output.see_gradient(gradient)
            x.receive(upstream)

        return self._record(result, x.spans, backward)

    def attend(
        self, query: _Value, key: _Value, value: _Value, attention: Attention, width: int
    ) -> _Value:
        def by_head(rows: Array) -> Array:
            return rows.reshape(len(rows), attention.heads, -1).transpose(1, 0, 2)

        def by_token(heads: Array) -> Array:
            return heads.transpose(1, 0, 2).reshape(-1, width)

        def turn(heads: Array, sign: int = 1) -> Array:
            if not attention.rotary_base:
                return heads
            angles = rotary_angles(heads.shape[1], heads.shape[2], attention.rotary_base)
            cos, sin = np.cos(angles, dtype=np.float32), sign * np.sin(angles, dtype=np.float32)
            first, second = np.split(heads, 2, axis=2)
            return np.concatenate([first * cos - second * sin, second * cos + first * sin], axis=2)

        kept = []
        for asking, seen in zip(query.spans, key.spans, strict=True):
            q, k = turn(by_head(query.data[asking])), turn(by_head(key.data[seen]))
            scores = q @ k.transpose(0, 2, 1)
            self._statistics.see_scores(scores)
            if attention.window is not None and k.shape[1] > attention.window + 1:
                scores += outside_window(k.shape[1], attention.window) * np.float32(MASKED)
            # The floor keeps out subnormal floats, which slow every product many times over.
            weights = softmax(np.maximum(scores, scores.max(axis=2, keepdims=True) - 25))
            kept.append((q, k, by_head(value.data[seen]), weights))

        def backward(gradient: Array) -> None:
            parts = []
            for asking, (q, k, v, weights) in zip(query.spans, kept, strict=True):
                to_context = by_head(gradient[asking])
                to_scores = to_context @ v.transpose(0, 2, 1) * weights
                to_scores -= weights * to_scores.sum(axis=2, keepdims=True)
                to_query, to_key = to_scores @ k, to_scores.transpose(0, 2, 1) @ q
                to_value = weights.transpose(0, 2, 1) @ to_context
                parts.append((turn(to_query, -1), turn(to_key, -1), to_value))
            for source, pieces in zip((query, key, value), zip(*parts, strict=True), strict=True):
                source.receive(np.concatenate([by_token(piece) for piece in pieces]))

        context = np.concatenate([by_token(weights @ v) for _, _, v, weights in kept])
        return self._record(context, query.spans, backward)

    def activate(self, x: _Value, activation: Activation) -> _Value:
        data = x.data
        if activation == "relu":
            return self._record(np.maximum(data, 0), x.spans, lambda g: x.receive(g * (data > 0)))
        # Both are x * sigmoid(rate * x); for GELU within 0.0005, close enough for statistics.
        rate = 1.5957691 + 0.0713548 * data * data if activation == "gelu" else 1.0
        opening = 0.5 + 0.5 * np.tanh(0.5 * rate * data)

        def backward(gradient: Array) -> None:
            slope = 3 * rate - 2 * 1.5957691 if activation == "gelu" else 1.0
            x.receive(gradient * opening * (1 + data * (1 - opening) * slope))

        return self._record(data * opening, x.spans, backward)

    def project_onto(self, stream: _Value, x: _Value, linear: Linear) -> _Value:
        update = self.project(x, linear)

        def backward(gradient: Array) -> None:
            stream.receive(gradient)
            update.receive(gradient)

        return self._record(stream.data + update.data, stream.spans, backward)

    def multiply(self, left: _Value, right: _Value) -> _Value:
        def backward(gradient: Array) -> None:
            left.receive(gradient * right.data)
            right.receive(gradient * left.data)

        return self._record(left.data * right.data, left.spans, backward)

    def add_question_type(self, x: _Value) -> _Value:
        vectors = [self._tables.question_type(given) for given in self._passes]
        rows = np.repeat(vectors, [len(given.ids) for given in self._passes], axis=0)
        return self._record(x.data + rows, x.spans, x.receive)

    def at_markers(self, x: _Value) -> _Value:
        starts = zip(x.spans, self._passes, strict=True)
        rows = [span.start + marker for span, given in starts for marker in given.markers]

        def backward(gradient: Array) -> None:
            spread = np.zeros_like(x.data)
            spread[rows] = gradient
            x.receive(spread)

        return self._record(x.data[rows], _spans([len(p.markers) for p in self._passes]), backward)


def _row_means(left: Array, right: Array) -> Array:
    return np.einsum("ij,ij->i", left, right)[:, None] / left.shape[1]
