"""The precision plan: which projections run in int8, and with exactly which integers."""

from dataclasses import dataclass

from edge_judge.models.tables import Array

# Toolkit 2.5.0 takes a zero point of 0 for a symmetric range, and rounds that tensor again on a
# step 128/127 as wide. Any other zero point is kept as it is.
NOT_ZERO = -1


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
    weight: Array  # int8 from -127, (outputs, inputs)
    weight_steps: Array
    bias: Array  # int32, in units of input.step * weight_steps
    output: Grid
    after: Affine | None


Plan = dict[str, Int8Linear]  # by projection name; the others run in fp16
