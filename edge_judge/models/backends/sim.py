"""The CPU simulator: the bundle's precision plan on onnxruntime, at each pass's exact length."""

import time
from collections.abc import Sequence
from typing import Any

import numpy as np

from edge_judge.bundle import SIM_GRAPH, SIM_WEIGHTS, Bundle
from edge_judge.bundle.manifest import MAX_TOKENS, Pass
from edge_judge.models.backends.cpu_graph import CpuGraph
from edge_judge.models.backends.packing import packs
from edge_judge.models.base import Model

# Start-up times no pass after one this slow. Attention makes time grow a little faster than length.
_LONGEST_TIMING_MS, _GROWTH = 80, 1.1


class SimBackend(CpuGraph):
    def __init__(self, bundle: Bundle, model: Model) -> None:
        bundle.verify([SIM_GRAPH, SIM_WEIGHTS])
        super().__init__(bundle.folder / SIM_GRAPH, model.tables)
        self.lengths = self._all_lengths = bundle.manifest.lengths
        timed, ms = [8], [self._time(model.sample_pass(8))]
        while timed[-1] < self.lengths[-1] and ms[-1] < _LONGEST_TIMING_MS:
            timed.append(min(max(32, 2 * timed[-1]), self.lengths[-1]))
            ms.append(self._time(model.sample_pass(timed[-1])))
        totals = np.arange(MAX_TOKENS + 1)
        beyond = np.maximum(totals / timed[-1], 1) ** _GROWTH
        self._ms_by_tokens: list[float] = (np.interp(totals, timed, ms) * beyond).tolist()

    def expected_ms(self, tokens: Sequence[int]) -> float:
        totals = (sum(tokens[at] for at in pack) for pack in packs(tokens, self.lanes))
        return sum(self._ms_by_tokens[total] for total in totals)

    def limit_lengths(self, limited: bool) -> None:
        kept = (len(self._all_lengths) + 1) // 2 if limited else None
        self.lengths = self._all_lengths[:kept]

    def check(self) -> None:
        """A CPU has no faults that finite outputs would hide."""

    def describe(self) -> dict[str, Any]:
        return {}

    def close(self) -> None:
        """It has no processes of its own."""

    def _time(self, given: Pass) -> float:
        """The best of three, or of fewer if the pass is so long that noise hardly counts."""
        times: list[float] = []
        while len(times) < 3 and sum(times) < 200:
            started = time.perf_counter()
            self.run([given])
            times.append((time.perf_counter() - started) * 1000)
        return min(times)
