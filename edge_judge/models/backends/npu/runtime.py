"""A lane's process: the only importer of rknnlite. It trusts nothing that the runtime returns."""

import gc
from pathlib import Path
from typing import Any

import numpy as np

from edge_judge.bundle.manifest import Pass
from edge_judge.errors import ModelError
from edge_judge.models.backends.fixed_length import run_padded
from edge_judge.models.backends.npu.lane import Load, Order, Outcome, Run, Unload
from edge_judge.models.tables import Array, Tables
from edge_judge.system.channel import Channel

# Release 2.3.2 leaks 42 kB a call until garbage is collected.
_COLLECT_EVERY = 100


class _Context:
    def __init__(self, order: Load) -> None:
        try:
            from rknnlite.api import RKNNLite
        except ImportError as error:
            raise ModelError(
                f"rknn-toolkit-lite2 cannot be imported ({error}). On an RK3588, install "
                "edge-judge with its [device] extra; elsewhere, use `--backend sim`."
            ) from None
        self._rknn, self._length, self._cores = RKNNLite(), order.length, order.cores
        # These report failure only by their return values.
        if self._rknn.load_rknn(order.path) != 0:
            raise ModelError(f"the runtime could not read {order.path}")
        if self._rknn.init_runtime(core_mask=order.cores) != 0:
            self.release()
            raise ModelError(f"the runtime could not load {order.path}. Run `edge-judge doctor`.")
        self._rknn.rknn_data = None  # the runtime has made its own copy
        self._run_unchecked, self._rknn.rknn_runtime.run = self._rknn.rknn_runtime.run, self._run
        self._last: tuple[list[Array], Array] | None = None

    def run(self, tables: Tables, given: Pass, cores: int) -> Array:
        if cores != self._cores:
            if self._rknn.rknn_runtime.set_core_mask(cores) != 0:
                raise ModelError(f"the runtime refused the core mask {cores}")
            self._cores = cores
        return run_padded(self._infer, tables, given, self._length)

    def release(self) -> None:
        self._rknn.release()

    def _run(self, *arguments: Any) -> None:
        """RKNNLite discards this status. An error here makes its `inference` return None."""
        if status := self._run_unchecked(*arguments):
            raise ModelError(f"rknn_run returned {status}")

    def _infer(self, inputs: list[Array]) -> Array:
        if not (outputs := self._rknn.inference(inputs)):
            raise ModelError("a run failed")
        output = np.array(outputs[0], np.float32)
        if not np.isfinite(output).all():
            raise ModelError("a run gave NaN or infinity")
        if output.min() == output.max():
            raise ModelError(f"a run gave {output.max():g} for every value")
        # A failed run can go unreported, and leave the last output in place.
        last, self._last = self._last, (inputs, output)
        repeated = last and np.array_equal(output, last[1])
        if last and repeated and not all(map(np.array_equal, inputs, last[0])):
            raise ModelError("a run gave the previous run's output")
        return output


def main() -> None:
    channel: Channel[Order] = Channel.to_parent(Order)
    contexts: dict[str, _Context] = {}
    tables: Any = None
    runs = 0
    while True:
        try:
            order = channel.receive()
        except (EOFError, OSError):
            return
        outcome = Outcome()
        try:
            if isinstance(order, Load):
                tables = tables or Tables(Path(order.path).parent)
                contexts[order.path] = _Context(order)
            elif isinstance(order, Unload):
                contexts.pop(order.path).release()
            elif isinstance(order, Run):
                rows = contexts[order.path].run(tables, order.given, order.cores)
                outcome = Outcome(rows.tobytes(), rows.shape[1])
        except (ModelError, ValueError) as error:  # ValueError: an output of the wrong size
            outcome = Outcome(error=str(error))
        channel.send(outcome)
        if (runs := runs + 1) % _COLLECT_EVERY == 0 or not isinstance(order, Run):
            gc.collect()
            gc.freeze()


if __name__ == "__main__":
    main()
