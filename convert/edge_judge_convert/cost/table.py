"""Read the operator table that the compiler prints, and refuse a build that a board would fail."""

import math
import re
from collections import Counter
from typing import NamedTuple

from edge_judge.bundle.manifest import Cost
from edge_judge.errors import EdgeJudgeError

_ROW = re.compile(
    r"\] \d+ +(\w+) +(\w+) +(NPU|CPU|GPU) +(\S+) +(\S+) +\d+/(\d+)/(\d+) +(\d+) +(\S*)"
)
_EDGES = ("InputOperator", "OutputOperator")


class Operator(NamedTuple):
    kind: str
    precision: str
    target: str
    inputs: list[tuple[int, ...]]
    outputs: list[tuple[int, ...]]
    compute_cycles: int
    cycles: int  # waiting for memory included
    moved_kb: int
    name: str

    @property
    def is_projection(self) -> bool:
        """As against the small convolutions that rotate heads or rescale channels."""
        return self.kind.startswith("Conv") and self.inputs[0][0] == 1 < self.inputs[1][0]

    @property
    def attention_scores(self) -> int:
        if self.kind == "exSDPAttention":
            query, key = self.inputs[:2]
            return math.prod(query) // query[1] * math.prod(key[2:])
        return math.prod(self.outputs[0]) if "Softmax" in self.kind else 0


def _shapes(text: str) -> list[tuple[int, ...]]:
    return [tuple(map(int, shape.split(","))) for shape in re.findall(r"\(([\d,]+)\)", text)]


def read_operators(log: str) -> list[Operator]:
    table = log.rpartition("Network Layer Information Table")[2].partition("Feature Tensor")[0]
    return [
        Operator(
            row[0],
            row[1],
            row[2],
            _shapes(row[3]),
            _shapes(row[4]),
            int(row[5]),
            int(row[6]),
            int(row[7]),
            row[8],
        )
        for row in _ROW.findall(table)
    ]


def check_build(log: str, what: str) -> None:
    if found := re.search(r"REGTASK.*", log):
        raise EdgeJudgeError(
            f"the compiler reported `{found[0][:200]}` for {what}. Such a model builds but "
            "computes wrongly on a board. Leave that length out with --lengths."
        )
    for operator in read_operators(log):
        if operator.target != "NPU" and operator.kind not in _EDGES:
            raise EdgeJudgeError(
                f"the compiler placed {operator.kind} ({operator.name}) on the {operator.target} "
                f"for {what}. Leave that length out with --lengths, or use toolkit 2.5.0."
            )


def read_cost(log: str) -> Cost:
    table = read_operators(log)
    sizes = dict(re.findall(r"Total (Internal|Weight) Memory Size: ([\d.e+]+)KB", log))
    if not table or len(sizes) < 2:
        raise EdgeJudgeError("the toolkit printed no operator table. Use toolkit 2.3.2 or 2.5.0.")
    operators = [op for op in table if op.kind not in _EDGES]
    copied = [(op.outputs or op.inputs)[0] for op in table if op.kind in _EDGES]
    return Cost(
        operators=dict(Counter(f"{op.kind} {op.precision.lower()}" for op in operators)),
        convolution_cycles=sum(op.compute_cycles for op in operators if op.kind.startswith("Conv")),
        projection_cycles=sum(op.cycles for op in operators if op.is_projection),
        attention_scores=sum(op.attention_scores for op in operators),
        moved_kb=sum(op.moved_kb for op in operators),
        other_kb=sum(
            op.moved_kb for op in operators if not (op.is_projection or op.attention_scores)
        ),
        copied_kb=sum(map(math.prod, copied)) * 4 // 1024,
        weights_mb=round(float(sizes["Weight"]) / 1024, 1),
        scratch_mb=round(float(sizes["Internal"]) / 1024, 1),
    )
