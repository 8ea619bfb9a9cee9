"""The precision plan: which projections run in int8, and with exactly which integers."""

from dataclasses import dataclass

from edge_judge.models.tables import Array


@dataclass(frozen=True)
class Grid:
    """The 256 values of an int8 tensor, `step * (integer - zero)`. The NPU has one per tensor."""

    step: float
    zero: int


@dataclass(frozen=True, eq=False)
class Affine:
    """`x * scale + shift`, per channel. It costs one cheap operator."""

    scale: Array
    shift: Array


@dataclass(frozen=True, eq=False)
class Int8Linear:
    before: Affine | None
    input: Grid
    weight: Array  # int8, (outputs, inputs)
    weight_steps: Array
    bias: Array  # int32, in units of input.step * weight_steps
    output: Grid
    after: Affine | None


Plan = dict[str, Int8Linear]  # by projection name; the others run in fp16
