"""Run a CPU graph on onnxruntime: one pass on every core, or a pack of passes on each."""

import platform
from collections.abc import Sequence
from concurrent.futures import Future, wait
from pathlib import Path

import onnxruntime
import psutil

from edge_judge.bundle.allocation import in_groups
from edge_judge.bundle.manifest import Pass
from edge_judge.errors import ModelError
from edge_judge.models.backends.packing import PACK_TOKENS, pack_inputs, packs, unpack
from edge_judge.models.tables import Array, Tables
from edge_judge.system.lifetime import keep_freed_memory, trim_heap

_MOST_THREADS = 4


def _int8_saturates() -> bool:
    """Without VNNI, x86's fast int8 kernels overflow. The exact ones are slower everywhere."""
    return platform.machine() == "x86_64" and "_vnni" not in Path("/proc/cpuinfo").read_text()


def _open_session(graph: Path, threads: int) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.intra_op_num_threads = threads
    # Between passes the cores belong to the front process and its clients.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    if _int8_saturates():
        options.add_session_config_entry("session.x64quantprecision", "1")
    # Both would keep the longest pass's memory for good, and hand buffers from core to core.
    options.enable_mem_pattern = False
    options.enable_cpu_mem_arena = False
    return onnxruntime.InferenceSession(str(graph), options, providers=["CPUExecutionProvider"])


def _deliver(outputs: list[Array], future: Future[list[Array]], error: str) -> None:
    if error:
        future.set_exception(ModelError(error))
    else:
        future.set_result(outputs)


class CpuGraph:
    def __init__(self, graph: Path, tables: Tables) -> None:
        self.lanes = min(_MOST_THREADS, len(psutil.Process().cpu_affinity()))
        self._session = _open_session(graph, self.lanes)
        self._tables = tables
        keep_freed_memory()

    def groups(self, passes: Sequence[Pass]) -> list[Sequence[Pass]]:
        side_by_side = in_groups(self._packs(passes), self.lanes)
        return [[given for pack in group for given in pack] for group in side_by_side]

    def run(self, passes: Sequence[Pass]) -> list[Array]:
        outputs: dict[Pass, Array] = {}
        for group in in_groups(self._packs(passes), self.lanes):
            for pack, (output,) in zip(group, self._side_by_side(group), strict=True):
                outputs |= zip(pack, unpack(pack, output[0]), strict=True)
            if len(group[-1][0].ids) > PACK_TOKENS:
                trim_heap()
        return [outputs[given] for given in passes]

    def _packs(self, passes: Sequence[Pass]) -> list[list[Pass]]:
        sizes = [len(given.ids) for given in passes]
        return [[passes[place] for place in pack] for pack in packs(sizes, self.lanes)]

    def _side_by_side(self, group: Sequence[list[Pass]]) -> list[list[Array]]:
        """Cores that share out each operator wait on each other's caches; with a pack each, they
        do not. `run_async` takes a thread of the session's own pool, so the weights are held once,
        and a thread that is done helps with the last pack, which runs here."""
        *others, last = [pack_inputs(pack, self._tables) for pack in group]
        futures = []
        try:
            for inputs in others:
                future: Future[list[Array]] = Future()
                self._session.run_async(None, inputs, _deliver, future)
                futures.append(future)
            own = self._session.run(None, last)
        finally:
            wait(futures)  # they read the inputs in place
        return [*(future.result() for future in futures), own]
