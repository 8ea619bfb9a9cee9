"""The CPU simulator: the bundle's precision plan on onnxruntime, at each pass's exact length."""

import platform
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnxruntime
import psutil

from edge_judge.manifest import Pass
from edge_judge.models.tables import Array, Tables

_MOST_THREADS = 4


def _int8_saturates() -> bool:
    """Without VNNI, x86's fast int8 kernels overflow. The exact ones are slower on any processor."""
    return platform.machine() == "x86_64" and "_vnni" not in Path("/proc/cpuinfo").read_text()


def open_session(graph: Path) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.intra_op_num_threads = min(_MOST_THREADS, len(psutil.Process().cpu_affinity()))
    # Between passes the cores belong to the front process and its clients.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    if _int8_saturates():
        options.add_session_config_entry("session.x64quantprecision", "1")
    # Both would keep the longest pass's memory for good.
    options.enable_mem_pattern = False
    options.enable_cpu_mem_arena = False
    return onnxruntime.InferenceSession(str(graph), options, providers=["CPUExecutionProvider"])


class SimBackend:
    def __init__(self, graph: Path, tables: Tables) -> None:
        self._session = open_session(graph)
        self._tables = tables

    def run(self, passes: Sequence[Pass]) -> list[Array]:
        return [self._session.run(None, self._inputs(given))[0][0] for given in passes]

    def _inputs(self, given: Pass) -> dict[str, Array]:
        inputs = {"embeddings": self._tables.embed(given)[None]}
        if given.markers:
            inputs["markers"] = np.array(given.markers, np.int64)
            inputs["question_type"] = self._tables.question_type(given)
        return inputs
