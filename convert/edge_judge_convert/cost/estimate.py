"""Estimate NPU latency from the compiler's table. Nothing here was measured by us on a board.

The compiler gives cycles for convolutions alone, so attention, the other operators (norms,
conversions, reshapes) and the copies in and out are each costed by their size.
"""

from typing import NamedTuple

from edge_judge.bundle.manifest import Cost
from edge_judge_convert.network import Activation
from edge_judge_convert.plan import Int8Linear


class Rates(NamedTuple):
    ms_per_cycle: float  # of a projection, on three cores
    ms_per_score: float
    ms_per_other_kb: float
    spreading: float  # the share of a projection's time that follows the number of cores


# Frozen: scripts/fit_estimate.py derives them from a published profile. Never tune them.
RATES = Rates(1.6e-06, 4.85e-06, 0.000305, 0.807)
COPY_MS_PER_KB = 1 / 375  # the middle of the reported 190 to 560 MB/s


def estimate_ms(cost: Cost, cores: int, rates: Rates = RATES) -> float:
    slowdown = 1 + rates.spreading * (3 / cores - 1)
    return (
        cost.projection_cycles * rates.ms_per_cycle * slowdown
        + cost.attention_scores * rates.ms_per_score
        + cost.other_kb * rates.ms_per_other_kb
        + cost.copied_kb * COPY_MS_PER_KB
    )


def int8_saving(
    int8: Int8Linear, readers: int, residual: bool, activation: Activation | None
) -> float:
    """Microseconds per token that this form saves against fp16, after the operators it adds."""
    outputs, inputs = int8.weight.shape
    cycles = outputs * inputs * (1 / 512 - 1 / 1024)
    # Bytes read: 2 a channel in fp16 and 1 in int8. Converting the input costs what cutting it
    # into pieces costs in fp16, and readers of one input share its operators.
    added = outputs + (2 * inputs / readers if int8.before else 0)
    if int8.after and activation != "gelu":  # a GELU takes the rescaling in
        added += 2 * outputs
    if residual:  # in fp16, the convolution takes in the addition that follows
        added += 4 * outputs
    return 1000 * (cycles * RATES.ms_per_cycle - added / 1024 * RATES.ms_per_other_kb)
