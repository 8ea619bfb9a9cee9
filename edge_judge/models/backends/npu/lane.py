"""The worker's handle on one lane, and the orders that a lane takes."""

import contextlib

import numpy as np
from msgspec import Struct

from edge_judge.bundle.manifest import Pass
from edge_judge.errors import ModelError
from edge_judge.models.tables import Array
from edge_judge.system.channel import Channel, start_child

ALL_CORES = 0b111


class Load(Struct, tag=True):
    path: str
    length: int
    cores: int  # a mask


class Unload(Struct, tag=True):
    path: str


class Run(Struct, tag=True):
    path: str
    given: Pass
    cores: int


Order = Load | Unload | Run


class Outcome(Struct):
    rows: bytes = b""
    width: int = 1
    error: str | None = None


class Lane:
    def __init__(self, core: int) -> None:
        self.own_core = 1 << core
        self._process, ours = start_child(f"{__package__}.runtime", own_group=False)
        self._channel: Channel[Outcome] = Channel(ours.detach(), Outcome)
        self.pid = self._process.pid

    def begin(self, order: Order) -> None:
        with contextlib.suppress(OSError):  # `finish` will find it dead
            self._channel.send(order)

    def finish(self, patience_s: float) -> Array:
        try:
            if not self._channel.connection.poll(patience_s):
                raise ModelError(f"the NPU hung: no answer in {patience_s:.1f} s")
            outcome = self._channel.receive()
        except (EOFError, OSError):
            raise ModelError("the NPU's runtime crashed") from None
        if outcome.error:
            raise ModelError(outcome.error)
        return np.frombuffer(outcome.rows, np.float32).reshape(-1, outcome.width)

    def do(self, order: Order, patience_s: float) -> Array:
        self.begin(order)
        return self.finish(patience_s)

    def close(self) -> None:
        # Not waited for: a process with a stuck job can take 18 s to die.
        self._process.kill()
        self._channel.connection.close()
