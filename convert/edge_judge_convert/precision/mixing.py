"""Mix the value channels of each attention head, so that int8 serves them all equally well.

Attention only averages values, so any invertible mix can be folded into the value weights and
undone in the output weights. The best one balances what the values hold against what the output
needs, and then spreads every direction over all channels, which also removes lone outliers.
"""

import numpy as np

from edge_judge.models.tables import Array
from edge_judge_convert.network import Block, Network
from edge_judge_convert.precision.statistics import Statistics

# Keeps directions that calibration hardly saw from being stretched.
_DAMPING = 0.02


def mix_values(network: Network, statistics: Statistics) -> None:
    """Leaves the statistics stale: observe again afterwards."""
    for block in network.all_blocks:
        _mix(block, statistics)


def _mix(block: Block, statistics: Statistics) -> None:
    value, output = block.value, block.output
    seen_value, seen_output = (statistics.projections[x.name] for x in (value, output))
    held = value.weight @ seen_value.moments.covariance() @ value.weight.T
    held += seen_output.moments.covariance()
    needed = (output.weight.T * seen_output.output.importance) @ output.weight
    size = len(held) // block.attention.heads
    spread, _ = np.linalg.qr(np.random.default_rng(0).standard_normal((size, size)))
    for start in range(0, len(held), size):
        head = slice(start, start + size)
        root = _power(_damped(needed[head, head]), 0.5)
        mix = spread @ _power(root @ _damped(held[head, head]) @ root, -0.25) @ root
        value.weight[head], value.bias[head] = mix @ value.weight[head], mix @ value.bias[head]
        output.weight[:, head] = output.weight[:, head] @ np.linalg.inv(mix)


def _damped(matrix: Array) -> Array:
    return matrix / (matrix.diagonal().mean() + 1e-30) + _DAMPING * np.eye(len(matrix))


def _power(matrix: Array, exponent: float) -> Array:
    values, vectors = np.linalg.eigh(matrix)
    return (vectors * values**exponent) @ vectors.T
