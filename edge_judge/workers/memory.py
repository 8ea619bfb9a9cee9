"""Hold all processes to the memory budget, and give way when the rest of the box runs short."""

import asyncio
import contextlib
import logging
import os
from collections.abc import Callable, Iterable, Sequence

import psutil

from edge_judge.workers.supervisor import Supervisor

log = logging.getLogger(__name__)

_STEP_EVERY_S = 0.6  # time for the last step to show
_FIRST_CALM_S, _LONGEST_CALM_S = 2.0, 300.0
# This far over, the gentler steps are skipped: the service's hard limit is not much higher.
_SEVERE = 1.1
STEPS = ("none", "caches dropped", "long lengths dropped", "worker stopped")


def rss_mb(pids: Iterable[int]) -> float:
    total = 0
    for pid in pids:
        with contextlib.suppress(psutil.Error):
            total += psutil.Process(pid).memory_info().rss
    return total / 2**20


def worker_mb(worker: Supervisor) -> float:
    """The NPU driver's buffers are in no process's RSS, so the bundle's figure stands for them."""
    return rss_mb(worker.pids) + (worker.state.backend.get("device_mb", 0) if worker.state else 0)


def used_mb(workers: Sequence[Supervisor]) -> float:
    return rss_mb([os.getpid()]) + sum(map(worker_mb, workers))


def available_mb() -> float:
    return psutil.virtual_memory().available / 2**20


class MemoryGuard:
    def __init__(self, drop_own_caches: Callable[[], None]) -> None:
        self.step = 0
        self._drop_own_caches = drop_own_caches
        self._changed_at = self._pressed_at = -_LONGEST_CALM_S
        self._calm_s = _FIRST_CALM_S
        self._full_mb: dict[Supervisor, float] = {}  # what each took when it had just started

    def look(self, workers: Sequence[Supervisor], budget_mb: float, reserve_mb: float) -> None:
        now, sizes = asyncio.get_running_loop().time(), {w: worker_mb(w) for w in workers}
        self._full_mb = {w: self._full_mb.get(w) or (sizes[w] if w.ready else 0) for w in workers}
        used, spare = rss_mb([os.getpid()]) + sum(sizes.values()), available_mb() - reserve_mb
        if used > budget_mb or spare < 0:
            if not self.step:
                # Pressure that returns soon after a recovery earns a longer wait for the next.
                soon = now - self._changed_at < 5 * self._calm_s
                self._calm_s = min(2 * self._calm_s, _LONGEST_CALM_S) if soon else _FIRST_CALM_S
            self._pressed_at = now
            severe = used > budget_mb * _SEVERE
            if severe or now - self._changed_at >= _STEP_EVERY_S:
                self._relieve(3 if severe else min(self.step + 1, 3), sizes, used, spare)
                self._changed_at = now
        elif self.step and now - self._pressed_at >= self._calm_s:
            if sum(max(0, self._full_mb[w] - sizes[w]) for w in workers) > spare:
                return
            log.info("memory pressure has passed")
            self.step, self._changed_at = 0, now
            for worker in workers:
                worker.limit_lengths(False)
                worker.release()

    def _relieve(
        self, step: int, sizes: dict[Supervisor, float], used: float, spare: float
    ) -> None:
        running = [worker for worker in sizes if not worker.held]
        if step > self.step or running:
            log.warning("memory: %.0f MB in use, %.0f MB to spare: %s", used, spare, STEPS[step])
        self.step = step
        self._drop_own_caches()
        for worker in running:
            if step == 1:
                worker.drop_caches()
            elif step == 2:
                worker.limit_lengths(True)
        if step == 3 and running:  # the one that has grown most, which is the leak if there is one
            max(running, key=lambda worker: sizes[worker] - self._full_mb[worker]).hold()
