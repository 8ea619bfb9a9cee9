"""The int8 forms that each projection could take, with the error and the saving of each."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product, repeat

import numpy as np

from edge_judge.models.tables import Array
from edge_judge_convert.cost.estimate import int8_saving
from edge_judge_convert.network import Activation, Linear, Network
from edge_judge_convert.plan import NOT_ZERO, Affine, Grid, Int8Linear, Plan
from edge_judge_convert.precision.equalise import even_scale, input_scale
from edge_judge_convert.precision.rescale import divide_input
from edge_judge_convert.precision.rounding import Rounder
from edge_judge_convert.precision.statistics import Channels, Seen, Statistics

# Room beyond the calibrated range, for requests that calibration did not foresee.
_HEADROOM = 1.1
# Memory buys time too: the smaller a graph, the more lengths and cores can hold a copy. A byte
# saved counts as this many microseconds per token.
_MEMORY_WORTH = 3e-6
# Below these inputs an activation gives zero or as good as zero, so no steps are spent there.
_DEAD_BELOW: dict[Activation | None, float] = {"relu": 0.0, "gelu": -4.0, "silu": -10.0}


@dataclass(frozen=True, eq=False)
class Candidate:
    """Readers of one input change precision together: the compiler gives them all the int8 copy."""

    plan: Plan
    errors: dict[str, float]  # the variance that each one's rounding adds to the answer
    saving: float  # estimated NPU microseconds per token, against fp16

    @property
    def error(self) -> float:
        return sum(self.errors.values())

    @property
    def worth(self) -> float:
        return self.saving + _MEMORY_WORTH * sum(int8.weight.size for int8 in self.plan.values())


@dataclass(frozen=True)
class _Readers:
    """Projections that share an input. The first may feed an activation, or the residual stream."""

    linears: list[Linear]
    activation: Activation | None = None
    residual: bool = False


def _groups(network: Network, statistics: Statistics) -> Iterator[_Readers]:
    for block in network.all_blocks:
        readers, seen = block.attention_readers, statistics.projections
        if seen[block.query.name].moments is not seen[block.key.name].moments:
            yield _Readers([readers.pop(0)])
        yield _Readers(readers)
        yield _Readers([block.output], residual=True)
        yield _Readers(block.mlp_readers, block.activation)
        yield _Readers([block.down], residual=True)
    if network.scorer:
        yield _Readers([network.scorer.hidden], "gelu")


def int8_candidates(
    network: Network, statistics: Statistics, level: set[str]
) -> Iterator[list[Candidate]]:
    all_rows = max(seen.input.rows for seen in statistics.projections.values())
    for group in _groups(network, statistics):
        # Copies, since an operator before a projection exists only if it does run in int8.
        linears = [replace(linear) for linear in group.linears]
        seens = [replace(statistics.projections[linear.name]) for linear in linears]
        before = None
        if linears[0].name not in level:
            scale = input_scale(seens[0].input.radius, linears, statistics.projections)
            shift = seens[0].input.centre
            before = Affine(1 / scale, -shift / scale)
            for linear, seen in zip(linears, seens, strict=True):
                divide_input(linear, seen, scale, shift)
        given = seens[0].input
        rounder = Rounder(seens[0].moments.covariance() / np.outer(given.scale, given.scale))
        names = [linear.name for linear in linears]
        activations = [group.activation, *[None] * (len(linears) - 1)]
        forms = map(_forms, linears, seens, repeat(rounder), repeat(before), activations)
        candidates = []
        for chosen in product(*forms):
            int8s, errors = zip(*chosen, strict=True)
            savings = map(
                int8_saving, int8s, repeat(len(names)), repeat(group.residual), activations
            )
            plan, by_name = (dict(zip(names, values, strict=True)) for values in (int8s, errors))
            candidates.append(Candidate(plan, by_name, sum(savings) * given.rows / all_rows))
        yield candidates


def _forms(
    linear: Linear,
    seen: Seen,
    rounder: Rounder,
    before: Affine | None,
    activation: Activation | None,
) -> Iterator[tuple[Int8Linear, float]]:
    """With one step for all outputs, and with an operator after it that gives each its own."""
    weight, steps = rounder.round(linear.weight)
    # Bias correction: on the average input, the rounded weights give what the float ones gave.
    bias = linear.bias + (linear.weight - weight * steps[:, None]) @ seen.input.mean
    source = _grid(seen.input)
    error = _rounding_error(seen.input, source)
    error += float(seen.output.importance @ steps**2) * rounder.residual_variance / 12

    floor = _DEAD_BELOW.get(activation, -np.inf)
    live = replace(
        seen.output,
        low=np.maximum(seen.output.low, floor),
        high=np.maximum(seen.output.high, floor),
    )

    def form(after: Affine | None, scale: Array, shift: Array) -> tuple[Int8Linear, float]:
        result = _grid(channels := live.rescaled(scale, shift))
        own_steps = (steps / scale).astype(np.float32)
        integers = np.rint((bias - shift) / scale / (own_steps * np.float32(source.step)))
        # Half of int32 is left for the sum of products.
        overflow = 0.0 if np.abs(integers).max() < 2**30 else np.inf
        integers = integers.clip(-(2**30), 2**30).astype(np.int32)
        int8 = Int8Linear(before, source, weight, own_steps, integers, result, after)
        return int8, error + _rounding_error(channels, result) + overflow

    yield form(None, np.ones(len(bias)), np.zeros(len(bias)))
    if activation != "relu":
        scale = even_scale(live.radius)
        yield form(Affine(scale, live.centre), scale, live.centre)


def _grid(channels: Channels) -> Grid:
    low = min(float(channels.low.min()), 0.0) * _HEADROOM
    high = max(float(channels.high.max()), 1e-6) * _HEADROOM
    step = float(np.float32((high - low) / 255))
    return Grid(step, round(-128 - low / step) or NOT_ZERO)


def _rounding_error(channels: Channels, grid: Grid) -> float:
    return float(channels.importance.sum()) * grid.step**2 / 12
