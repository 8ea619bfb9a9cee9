"""Keep every tensor inside fp16, whose largest value is 65,504 and smallest 6e-8."""

import math

import numpy as np

from edge_judge.errors import UsageError
from edge_judge_convert.network import Block, Network, Norm
from edge_judge_convert.precision.rescale import divide_input, divide_norm, divide_output
from edge_judge_convert.precision.statistics import Statistics

_LARGEST = float(np.finfo(np.float16).max)
_SMALLEST = float(np.finfo(np.float16).smallest_subnormal)
# Requests reach further than calibration did, so tensors are held well below the limit.
_TARGET = _LARGEST / 16
_ALLOWED = _LARGEST / 2
# Attention adds a mask of -10,000 to scores, which must then still lose to every real one.
_ALLOWED_SCORE = 4000.0


def _shrinking(peak: float) -> float:
    """A power of two, since that scales a float without rounding it."""
    return 2.0 ** math.ceil(math.log2(max(peak / _TARGET, 1)))


def fit_fp16(network: Network, statistics: Statistics) -> None:
    seen, width = statistics.projections, network.width
    for block in network.all_blocks:
        source = block.gate or (block.up if block.activation == "relu" else None)
        if source:
            factor = _shrinking(seen[block.down.name].input.peak.max())
            scale = np.full(len(source.bias), factor)
            divide_output(source, seen[source.name], scale)
            divide_input(block.down, seen[block.down.name], scale)
    # ModernBERT's residual stream passes 40,000. Only norms read it, so it can shrink freely.
    if network.final_norm and all(block.norm_first for block in network.blocks):
        readers = [network.final_norm, *_norms(network.blocks)]
        factor = _shrinking(max(statistics.norm_input_peaks[norm] for norm in readers))
        scale = np.full(width, factor)
        divide_norm(network.embedding_norm, scale)
        for norm in readers:
            norm.epsilon /= factor**2
            statistics.norm_input_peaks[norm] /= factor
        for block in network.blocks:
            for linear in (block.output, block.down):
                divide_output(linear, seen[linear.name], scale)
            for linear in () if block.attention_norm else block.attention_readers:
                divide_input(linear, seen[linear.name], scale)
    for norm in statistics.norm_input_peaks:
        norm.epsilon = max(norm.epsilon, _SMALLEST)


def _norms(blocks: list[Block]) -> list[Norm]:
    return [norm for block in blocks for norm in (block.attention_norm, block.mlp_norm) if norm]


def check_fp16(network: Network, statistics: Statistics) -> float:
    """The largest magnitude of any weight or activation. Refuses one too near fp16's limit."""
    peaks = {"attention scores": statistics.score_peak}
    for index, (norm, peak) in enumerate(statistics.norm_input_peaks.items()):
        peaks[f"the input of norm {index}"] = peak
        peaks[f"the weights of norm {index}"] = np.abs([norm.gain, norm.bias]).max()
    for linear in network.projections():
        seen = statistics.projections[linear.name]
        peaks[f"the input of {linear.name}"] = seen.input.peak.max()
        peaks[f"the output of {linear.name}"] = seen.output.peak.max()
        peaks[f"the weights of {linear.name}"] = np.abs(linear.weight).max()
        peaks[f"the bias of {linear.name}"] = np.abs(linear.bias).max()
    for name, peak in peaks.items():
        limit = _ALLOWED_SCORE if name == "attention scores" else _ALLOWED
        if not peak <= limit:
            raise UsageError(
                f"this model cannot run safely in fp16, the NPU's widest type: {name} reached "
                f"{peak:,.0f}, and the limit is {limit:,.0f}. Use another checkpoint."
            )
    return float(max(peaks.values()))
