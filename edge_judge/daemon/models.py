"""The settings in force and the workers that they call for: choose one, watch them, swap them."""

import asyncio
import os
from collections.abc import Callable
from typing import Any

from edge_judge.bundle import Bundle
from edge_judge.bundle.manifest import ClassifierHead
from edge_judge.errors import BundleError, DeclinedError, EdgeJudgeError, RequestError
from edge_judge.protocol import SystemOneRequest
from edge_judge.questions import Choice
from edge_judge.settings import Settings
from edge_judge.workers import budget, memory, messages
from edge_judge.workers.supervisor import Supervisor

_DRAIN_S = 5.0


class Models:
    def __init__(self, settings: Settings, drop_own_caches: Callable[[], None]) -> None:
        self.settings = settings
        self._workers = [_start(bundle, settings) for bundle in settings.bundles]
        self._starting: list[Supervisor] = []  # by a reload, beside the workers in use
        self._guard = memory.MemoryGuard(drop_own_caches)
        self.reload_error: str | None = None
        self.reloads = 0

    @property
    def ready(self) -> bool:
        started = all(worker.first_start.done() for worker in self._workers)
        return started and any(worker.ready for worker in self._workers)

    @property
    def expected(self) -> bool:
        """Whether a model ought to be answering, as it does not for rules alone."""
        return bool(self.settings.bundles or self.reload_error)

    def for_judging(self) -> tuple[Supervisor | None, Supervisor | None]:
        """The worker to ask, and the one for a second opinion."""
        encoder, laya = self._of_kind("encoder"), self._of_kind("laya")
        if encoder and (encoder.ready or not (laya and laya.ready)):
            return encoder, laya
        return laya, None

    def for_questions(self, request: SystemOneRequest) -> Supervisor | None:
        """The same worker whether or not it is up: another model's answers would not compare."""
        for worker in self._workers:
            if worker.bundle.manifest.name == request.model:
                return worker
        for worker in self._workers:
            head, learned = worker.bundle.manifest.head, worker.bundle.manifest.learned
            if learned and {q.task for q in request.questions.values()} <= {
                t.name for t in learned
            }:
                return worker
            if isinstance(head, ClassifierHead) and all(
                isinstance(question, Choice) and head.label_indices(question.options)
                for question in request.questions.values()
            ):
                return worker
        return self._of_kind("laya") or self._of_kind("encoder") or self._of_kind("classifier")

    async def check_first_start(self) -> None:
        """Raises for what no restart would mend. An NPU that fails leaves the fallback serving."""
        workers = self._workers
        for worker in workers:
            if (error := await asyncio.shield(worker.first_start)) and error.callers_mistake:
                raise BundleError(str(error))
        _check_budget(workers, self.settings)

    def guard_memory(self) -> None:
        config = self.settings.config
        # A first start is held to the budget once, at its end, and refused with the numbers.
        workers = [worker for worker in self._workers if worker.first_start.done()]
        self._guard.look(workers, config.memory_mb, config.reserve_mb)

    async def adopt(self, settings: Settings) -> None:
        """Raises, and changes nothing, unless every new bundle starts."""
        kept = {
            id(b): w for b in settings.bundles for w in self._workers if _serves(w, b, settings)
        }
        retiring = [worker for worker in self._workers if worker not in kept.values()]
        new = [bundle for bundle in settings.bundles if id(bundle) not in kept]
        need = sum(budget.full_mb(b, settings.config.backend, _share(b, settings)) for b in new)
        room = settings.config.memory_mb - memory.used_mb(self._workers)
        # Where old and new do not fit together, the fallback answers in between.
        evicted = retiring if new and need > room else []
        if evicted:
            for bundle in new:
                await asyncio.to_thread(bundle.verify)
            self._workers = [worker for worker in self._workers if worker not in evicted]
            await asyncio.gather(*(worker.close(_DRAIN_S) for worker in evicted))
        self._starting = started = [_start(bundle, settings) for bundle in new]
        try:
            for worker in started:
                if error := await asyncio.shield(worker.first_start):
                    raise EdgeJudgeError(str(error))
            _check_budget([*kept.values(), *started], settings)
        except asyncio.CancelledError:  # the daemon is stopping
            self._workers += started
            raise
        except EdgeJudgeError:
            await asyncio.gather(*(worker.close() for worker in started))
            self._workers += [_start(worker.bundle, self.settings) for worker in evicted]
            raise
        finally:
            self._starting = []
        self.settings, self._workers = settings, [*kept.values(), *started]
        for worker in kept.values():
            worker.queue.limit = settings.config.queue
            worker.warm(settings.tools)
        await asyncio.gather(*(worker.close(_DRAIN_S) for worker in retiring))

    def status(self) -> dict[str, Any]:
        workers, config = self._workers, self.settings.config
        pids = [pid for worker in workers + self._starting for pid in worker.pids]
        return {
            "ready": self.ready,
            "backend": config.backend,
            "worker_pids": pids,
            "rss_mb": round(memory.rss_mb([os.getpid(), *pids]), 1),
            "memory_mb": config.memory_mb,
            "memory_relief": memory.STEPS[self._guard.step],
            "models": [worker.status() for worker in workers],
            "reloads": self.reloads,
            "reload_error": self.reload_error,
        }

    async def close(self) -> None:
        await asyncio.gather(*(worker.close() for worker in self._workers + self._starting))

    def _of_kind(self, kind: str) -> Supervisor | None:
        return next((w for w in self._workers if w.bundle.manifest.head.kind == kind), None)


async def ask(
    worker: Supervisor | None, job: messages.Judge | messages.SystemOne, client: bytes
) -> messages.Reply:
    reply = await worker.submit(job, client) if worker else messages.Declined("model_unavailable")
    if isinstance(reply, messages.Declined):
        raise DeclinedError(reply.reason)
    if isinstance(reply, messages.Refused):
        raise RequestError(reply.message, reply.code)
    return reply


def _share(bundle: Bundle, settings: Settings) -> float:
    return settings.device_budgets[settings.bundles.index(bundle)]


def _order(bundle: Bundle, settings: Settings) -> messages.Start:
    config = settings.config
    share = _share(bundle, settings)
    order = messages.Start(
        str(bundle.folder), config.backend, share, config.state_dir, config.self_test_s
    )
    order.npu_latency, order.faults = config.simulator.npu_latency, config.simulator.faults
    return order


def _start(bundle: Bundle, settings: Settings) -> Supervisor:
    worker = Supervisor(bundle, _order(bundle, settings), settings.config.queue)
    worker.warm(settings.tools)
    return worker


def _serves(worker: Supervisor, bundle: Bundle, settings: Settings) -> bool:
    return worker.bundle == bundle and worker.start == _order(bundle, settings)


def _check_budget(workers: list[Supervisor], settings: Settings) -> None:
    if workers and (used := memory.used_mb(workers)) > settings.config.memory_mb:
        parts = ", ".join(f"{w.bundle.folder} {memory.worker_mb(w):,.0f} MB" for w in workers)
        raise budget.over_budget(parts, used, settings.config.memory_mb)
