"""Give all channels of a tensor a like range, by moving scales into the weights around it.

The NPU has one int8 step per tensor, so a single wide channel would flatten all the others.
Everything here is exact in float and adds no operator.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from edge_judge.models.tables import Array
from edge_judge_convert.network import Block, Linear, Network, Norm
from edge_judge_convert.precision.rescale import divide_input, divide_norm, divide_output
from edge_judge_convert.precision.statistics import Seen, Statistics

# How much of an input's unevenness may move into the weights, which must be rounded too.
_MIGRATIONS = (0.6, 0.7, 0.8, 0.9, 1.0)
# A channel that was quiet in calibration may not be later, so none is stretched without limit.
_FLOOR = 0.25
# About the share of the weights' rounding error that error-compensated rounding leaves.
_LEFT_BY_COMPENSATION = 0.35


def even_scale(ranges: Array) -> Array:
    """Divisors, 1 for a typical channel, that bring these ranges level."""
    typical = max(float(np.median(ranges)), float(ranges.max()) * 1e-4, 1e-12)
    return np.maximum(ranges / typical, _FLOOR)


def input_scale(ranges: Array, readers: Sequence[Linear], seen: Mapping[str, Seen]) -> Array:
    """The divisors for a shared input that leave the least error in it and in its readers."""
    seens = [seen[reader.name] for reader in readers]
    magnitudes = [np.abs(reader.weight) for reader in readers]
    weight_ranges = np.max([even_scale(m.max(axis=0)) for m in magnitudes], axis=0)
    importance = sum(own.input.importance for own in seens)
    variance = seens[0].moments.variance() / seens[0].input.scale ** 2 * _LEFT_BY_COMPENSATION

    def error(scale: Array) -> float:
        total = (ranges / scale).max() ** 2 * (importance @ scale**2)
        for own, magnitude in zip(seens, magnitudes, strict=True):
            rows = (magnitude * scale.astype(np.float32)).max(axis=1)
            total += (own.output.importance @ rows**2) * (variance / scale**2).sum()
        return float(total)

    even = even_scale(ranges)
    return min((even**share / weight_ranges ** (1 - share) for share in _MIGRATIONS), key=error)


def equalise(network: Network, statistics: Statistics) -> set[str]:
    """Returns the projections whose input is now level. The others need an operator for that."""
    seen, level = statistics.projections, set()
    groups: list[tuple[Norm | None, list[Linear]]] = []
    for block in network.all_blocks:
        if block.norm_first:
            groups += [(block.attention_norm, block.attention_readers)]
            groups += [(block.mlp_norm, block.mlp_readers)]
        _balance_query_and_key(block, seen)
        _level_values(block, seen)
        level.add(block.output.name)
        if source := block.gate or (block.up if block.activation == "relu" else None):
            if block.gate:
                scale = even_scale(seen[source.name].output.peak)
            else:
                scale = input_scale(seen[block.down.name].input.high, [block.down], seen)
                level.add(block.down.name)
            divide_output(source, seen[source.name], scale)
            divide_input(block.down, seen[block.down.name], scale)
    if network.scorer:
        groups.append((network.scorer.norm, [network.scorer.hidden]))
    for norm, readers in groups:
        if norm:
            given = seen[readers[-1].name].input
            scale, shift = input_scale(given.radius, readers, seen), given.centre
            divide_norm(norm, scale, shift)
            for linear in readers:
                divide_input(linear, seen[linear.name], scale, shift)
                level.add(linear.name)
    return level


def _balance_query_and_key(block: Block, seen: dict[str, Seen]) -> None:
    query, key = seen[block.query.name], seen[block.key.name]
    if not block.attention.rotary_base:
        # The same shift on every key moves all of a row's scores alike, which softmax ignores.
        divide_output(block.key, key, np.ones(len(block.key.bias)), key.output.centre)
    ranges = np.stack([even_scale(query.output.peak), even_scale(key.output.peak)])
    if block.attention.rotary_base:
        # Two channels that turn together must share a scale.
        pairs = ranges.reshape(2, block.attention.heads, 2, -1).max(axis=2, keepdims=True)
        ranges = np.repeat(pairs, 2, axis=2).reshape(2, -1)
    scale = np.sqrt(ranges[0] / ranges[1])
    divide_output(block.query, query, scale)
    divide_output(block.key, key, 1 / scale)


def _level_values(block: Block, seen: dict[str, Seen]) -> None:
    # Attention weights sum to one, so a scale and a shift on the values pass straight through.
    value, output = seen[block.value.name], seen[block.output.name]
    both = (value.output, output.input)

    def error(affine: tuple[Array, Array]) -> float:
        rescaled = [channels.rescaled(*affine) for channels in both]
        return sum(c.importance.sum() * (c.high.max() - c.low.min()) ** 2 for c in rescaled)

    # One scale must serve the values and their averages, which have other ranges.
    blends = [
        (
            even_scale(both[0].radius ** share * both[1].radius ** (1 - share)),
            both[0].centre * share + both[1].centre * (1 - share),
        )
        for share in (0, 0.25, 0.5, 0.75, 1)
    ]
    scale, shift = min(blends, key=error)
    divide_output(block.value, value, scale, shift)
    divide_input(block.output, output, scale, shift)
