"""The operations that are the same in either layout."""

import numpy as np

from edge_judge.models.tables import Array
from edge_judge_convert.graph.writer import GraphWriter, WeightFile
from edge_judge_convert.network import Activation, Norm
from edge_judge_convert.plan import Plan


def rotary_angles(length: int, head_width: int, base: float) -> Array:
    """Shape (length, head_width / 2). Channel i turns together with channel i + head_width / 2."""
    return np.outer(np.arange(length), base ** (-np.arange(0, head_width, 2) / head_width))


def outside_window(length: int, window: int) -> Array:
    positions = np.arange(length)
    return np.abs(positions[:, None] - positions) > window


class GraphOperations:
    def __init__(self, plan: Plan, weights: WeightFile) -> None:
        self.plan = plan
        self.graph = GraphWriter(weights)

    def add(self, left: str, right: str) -> str:
        return self.graph.node("Add", left, right)

    def multiply(self, left: str, right: str) -> str:
        return self.graph.node("Mul", left, right)

    def activate(self, x: str, activation: Activation) -> str:
        graph = self.graph
        if activation == "relu":
            return graph.node("Relu", x)
        if activation == "silu":
            return self.multiply(x, graph.node("Sigmoid", x))
        # Both compilers fuse this spelling into one operator.
        error = graph.node("Erf", graph.node("Div", x, graph.constant(2**0.5)))
        doubled = self.multiply(x, self.add(error, graph.constant(1)))
        return self.multiply(doubled, graph.constant(0.5))

    def normalise_last_axis(self, x: str, norm: Norm) -> str:
        gain, bias = self.graph.constant(norm.gain), self.graph.constant(norm.bias)
        return self.graph.node("LayerNormalization", x, gain, bias, axis=-1, epsilon=norm.epsilon)
