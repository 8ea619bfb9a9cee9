"""Rescale one side of a weight, and its statistics with it. Used in pairs, these change nothing."""

import numpy as np

from edge_judge.models.tables import Array
from edge_judge_convert.network import Linear, Norm
from edge_judge_convert.precision.statistics import Seen


def divide_norm(norm: Norm, scale: Array, shift: Array | float = 0.0) -> None:
    """Make it give `(y - shift) / scale`."""
    norm.gain = (norm.gain / scale).astype(np.float32)
    norm.bias = ((norm.bias - shift) / scale).astype(np.float32)


def divide_output(linear: Linear, seen: Seen, scale: Array, shift: Array | float = 0.0) -> None:
    """Make it give `(y - shift) / scale`."""
    linear.weight = linear.weight / scale.astype(np.float32)[:, None]
    linear.bias = ((linear.bias - shift) / scale).astype(np.float32)
    seen.output = seen.output.rescaled(scale, shift)


def divide_input(linear: Linear, seen: Seen, scale: Array, shift: Array | float = 0.0) -> None:
    """Make it take `(x - shift) / scale`."""
    linear.bias = (linear.bias + linear.weight @ (shift + np.zeros_like(scale))).astype(np.float32)
    linear.weight = linear.weight * scale.astype(np.float32)
    seen.input = seen.input.rescaled(scale, shift)
