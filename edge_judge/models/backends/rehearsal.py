"""The simulator, made to behave as a board would: as slowly, or as badly as a test asks."""

import contextlib
import os
import time
from collections.abc import Sequence
from pathlib import Path

import msgspec

from edge_judge.bundle import Bundle
from edge_judge.bundle.allocation import allocate, estimated_ms, in_groups
from edge_judge.bundle.manifest import Pass
from edge_judge.models.backends.sim import SimBackend
from edge_judge.models.base import Model
from edge_judge.models.tables import Array

_POLL_S = 0.02


class Faults(msgspec.Struct):
    """The content of the file that `simulator.faults` names. It is read at every run."""

    slow_ms: float = 0
    hung: bool = False
    dead: bool = False


class Rehearsal(SimBackend):
    def __init__(
        self, bundle: Bundle, model: Model, npu_budget_mb: float | None, faults: Path | None
    ) -> None:
        self._faults, manifest = faults, bundle.manifest
        self._graphs = {g.length: g for g in manifest.graphs if g.precision == manifest.precision}
        self._allocation = None
        self._suffer()
        super().__init__(bundle, model)
        if npu_budget_mb is not None:
            self._allocation = allocate(self._graphs, npu_budget_mb, three_cores=True)
            self.lengths = self._all_lengths = list(self._allocation.lengths)

    def groups(self, passes: Sequence[Pass]) -> list[Sequence[Pass]]:
        return in_groups(passes, 3) if self._allocation else super().groups(passes)

    def run(self, passes: Sequence[Pass]) -> list[Array]:
        done_at = time.monotonic() + self._on_the_npu_ms([len(p.ids) for p in passes]) / 1000
        outputs = super().run(passes)
        if wait_s := max(0.0, done_at - time.monotonic()) + self._suffer():
            time.sleep(wait_s)
        return outputs

    def expected_ms(self, tokens: Sequence[int]) -> float:
        return max(self._on_the_npu_ms(tokens), super().expected_ms(tokens))

    def _on_the_npu_ms(self, tokens: Sequence[int]) -> float:
        if not self._allocation:
            return 0.0
        threes = in_groups(tokens, 3)
        return sum(estimated_ms(self._allocation, self._graphs, three) for three in threes)

    def _suffer(self) -> float:
        """Returns how many seconds slow to be."""
        while True:
            faults = Faults()
            if self._faults:
                with contextlib.suppress(FileNotFoundError):
                    faults = msgspec.json.decode(self._faults.read_bytes(), type=Faults)
            if faults.dead:
                os._exit(1)
            if not faults.hung:
                return faults.slow_ms / 1000
            time.sleep(_POLL_S)
