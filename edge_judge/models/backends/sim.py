"""The CPU simulator: the bundle's precision plan on onnxruntime, at each pass's exact length."""

import platform
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import psutil

from edge_judge.bundle import SIM_GRAPH, SIM_WEIGHTS, Bundle
from edge_judge.manifest import Pass
from edge_judge.models.base import Model
from edge_judge.models.tables import Array, Tables

_MOST_THREADS = 4


def _int8_saturates() -> bool:
    """Without VNNI, x86's fast int8 kernels overflow. The exact ones are slower everywhere."""
    return platform.machine() == "x86_64" and "_vnni" not in Path("/proc/cpuinfo").read_text()


def _open_session(graph: Path, threads: int) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.intra_op_num_threads = min(threads, len(psutil.Process().cpu_affinity()))
    # Between passes the cores belong to the front process and its clients.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    if _int8_saturates():
        options.add_session_config_entry("session.x64quantprecision", "1")
    # Both would keep the longest pass's memory for good.
    options.enable_mem_pattern = False
    options.enable_cpu_mem_arena = False
    return onnxruntime.InferenceSession(str(graph), options, providers=["CPUExecutionProvider"])


class CpuGraph:
    def __init__(self, graph: Path, tables: Tables, threads: int = _MOST_THREADS) -> None:
        self._session = _open_session(graph, threads)
        self._tables = tables

    def run(self, passes: Sequence[Pass]) -> list[Array]:
        return [self._session.run(None, self._inputs(given))[0][0] for given in passes]

    def _inputs(self, given: Pass) -> dict[str, Array]:
        inputs = {"embeddings": self._tables.embed(given)[None]}
        if given.markers:
            inputs["markers"] = np.array(given.markers, np.int64)
            inputs["question_type"] = self._tables.question_type(given)
        return inputs


class SimBackend(CpuGraph):
    parallel = 1

    def __init__(self, bundle: Bundle, model: Model) -> None:
        bundle.verify([SIM_GRAPH, SIM_WEIGHTS])
        super().__init__(bundle.folder / SIM_GRAPH, model.tables)
        self.lengths = self._all_lengths = bundle.manifest.lengths
        self._timed = sorted({8, *self.lengths})
        self._ms = [self._time(model.sample_pass(length)) for length in self._timed]

    def expected_ms(self, tokens: Sequence[int]) -> float:
        return float(np.interp(tokens, self._timed, self._ms).sum())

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
