"""A transformer encoder as plain arrays, and its computation, written once.

Every source is read into a `Network`. The NPU graph, the CPU graph and the calibration trace
are three sets of `Operations` that `compute` drives.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, Protocol, TypeVar

import numpy as np

from edge_judge.models.tables import Array

Activation = Literal["gelu", "relu", "silu"]


@dataclass(eq=False)
class Linear:
    name: str
    weight: Array  # (outputs, inputs)
    bias: Array

    def split(self, parts: int) -> list["Linear"]:
        """Each part of a fused projection gets a range of its own, and so finer int8 steps."""
        pieces = zip(np.split(self.weight, parts), np.split(self.bias, parts), strict=True)
        return [Linear(self.name, weight.copy(), bias.copy()) for weight, bias in pieces]


@dataclass(eq=False)
class Norm:
    gain: Array
    bias: Array
    epsilon: float


@dataclass(frozen=True)
class Attention:
    heads: int
    rotary_base: float | None = None
    window: int | None = None  # how far a token sees to either side


@dataclass(eq=False)
class Block:
    """The MLP is `down(activation(up(x)) * gate(x))`."""

    attention: Attention
    activation: Activation
    norm_first: bool
    attention_norm: Norm | None
    query: Linear
    key: Linear
    value: Linear
    output: Linear
    mlp_norm: Norm
    up: Linear
    gate: Linear | None
    down: Linear

    def __post_init__(self) -> None:
        # Folded into the query, attention's 1/sqrt(d) costs no operator and keeps scores in fp16.
        factor = (len(self.query.bias) // self.attention.heads) ** -0.5
        self.query = Linear(self.query.name, self.query.weight * factor, self.query.bias * factor)

    @property
    def attention_readers(self) -> list[Linear]:
        return [self.query, self.key, self.value]

    @property
    def mlp_readers(self) -> list[Linear]:
        return [self.up, self.gate] if self.gate else [self.up]

    @property
    def projections(self) -> list[Linear]:
        return [*self.attention_readers, self.output, *self.mlp_readers, self.down]


@dataclass(eq=False)
class Scorer:
    """Laya's head, which turns each option's marker into a logit."""

    blocks: list[Block]
    norm: Norm
    hidden: Linear
    score: Linear


@dataclass(eq=False)
class Network:
    embedding_norm: Norm
    blocks: list[Block]
    final_norm: Norm | None = None
    scorer: Scorer | None = None

    def __post_init__(self) -> None:
        # The same names whatever the source calls them; plans and reports go by these.
        stacks = {"layer": self.blocks, "head": self.scorer.blocks if self.scorer else []}
        for stack, blocks in stacks.items():
            for index, block in enumerate(blocks):
                for role in ("query", "key", "value", "output", "up", "gate", "down"):
                    if linear := getattr(block, role):
                        linear.name = f"{stack}{index}.{role}"
        if self.scorer:
            self.scorer.hidden.name, self.scorer.score.name = "scorer.up", "scorer.down"

    @property
    def width(self) -> int:
        return len(self.embedding_norm.gain)

    @property
    def all_blocks(self) -> list[Block]:
        return self.blocks + (self.scorer.blocks if self.scorer else [])

    def arrays(self) -> dict[str, Array]:
        """Every weight by name. Each is made the network's own first, so that it can be written."""
        norms = [self.embedding_norm, self.final_norm, self.scorer and self.scorer.norm]
        norms += [norm for b in self.all_blocks for norm in (b.attention_norm, b.mlp_norm)]
        parts = [(f"norm{i}", norm, ("gain", "bias")) for i, norm in enumerate(norms) if norm]
        arrays = {}
        for name, part, fields in [
            *parts,
            *((p.name, p, ("weight", "bias")) for p in self.projections()),
        ]:
            for field in fields:
                arrays[f"{name}.{field}"] = array = np.array(getattr(part, field), np.float32)
                setattr(part, field, array)
        return arrays

    def projections(self) -> Iterator[Linear]:
        for block in self.all_blocks:
            yield from block.projections
        if self.scorer:
            yield from (self.scorer.hidden, self.scorer.score)


T = TypeVar("T")


class Operations(Protocol[T]):
    def norm(self, x: T, norm: Norm) -> T: ...
    def project(self, x: T, linear: Linear) -> T: ...
    def project_onto(self, stream: T, x: T, linear: Linear) -> T: ...
    def attend(self, query: T, key: T, value: T, attention: Attention, width: int) -> T: ...
    def activate(self, x: T, activation: Activation) -> T: ...
    def multiply(self, left: T, right: T) -> T: ...
    def add_question_type(self, x: T) -> T: ...
    def at_markers(self, x: T) -> T: ...


def compute(network: Network, ops: Operations[T], embeddings: T) -> T:
    x = ops.norm(embeddings, network.embedding_norm)
    for block in network.blocks:
        x = _block(block, ops, x)
    if network.final_norm:
        x = ops.norm(x, network.final_norm)
    if not (scorer := network.scorer):
        return x
    x = ops.add_question_type(x)
    for block in scorer.blocks[:-1]:
        x = _block(block, ops, x)
    # Only the markers are scored, so the last block need not update the other tokens.
    x = _block(scorer.blocks[-1], ops, x, markers_only=True) if scorer.blocks else ops.at_markers(x)
    hidden = ops.activate(ops.project(ops.norm(x, scorer.norm), scorer.hidden), "gelu")
    return ops.project(hidden, scorer.score)


def _block(block: Block, ops: Operations[T], x: T, markers_only: bool = False) -> T:
    def before(x: T, norm: Norm | None) -> T:
        return ops.norm(x, norm) if norm and block.norm_first else x

    def after(x: T, norm: Norm | None) -> T:
        return ops.norm(x, norm) if norm and not block.norm_first else x

    seen = asking = before(x, block.attention_norm)
    if markers_only:
        x = ops.at_markers(x)
        asking = before(x, block.attention_norm)
    context = ops.attend(
        ops.project(asking, block.query),
        ops.project(seen, block.key),
        ops.project(seen, block.value),
        block.attention,
        len(block.query.bias),
    )
    x = after(ops.project_onto(x, context, block.output), block.attention_norm)

    seen = before(x, block.mlp_norm)
    hidden = ops.activate(ops.project(seen, block.up), block.activation)
    if block.gate:
        hidden = ops.multiply(hidden, ops.project(seen, block.gate))
    return after(ops.project_onto(x, hidden, block.down), block.mlp_norm)
