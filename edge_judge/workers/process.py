"""A worker: one bundle, one job at a time, and safe to kill at any moment."""

import contextlib
import gc
import logging
import os
import time
from collections.abc import Callable
from pathlib import Path

# Each would start a thread per core, for work that is too small to share.
os.environ |= {"OPENBLAS_NUM_THREADS": "1", "TOKENIZERS_PARALLELISM": "false"}

import msgspec

from edge_judge.bundle import HOST_FILES, Bundle
from edge_judge.channel import Channel
from edge_judge.errors import DeclinedError, ModelError, RequestError, UsageError
from edge_judge.judge import catalogue
from edge_judge.judge.model_stage import ModelStage
from edge_judge.lifetime import return_freed_memory
from edge_judge.models import load_model
from edge_judge.models.backends import Backend
from edge_judge.models.base import softmax
from edge_judge.models.runner import Runner
from edge_judge.protocol import Answers, JudgeRequest, SystemOneRequest
from edge_judge.questions import answer
from edge_judge.workers import messages

# Shorter work is within the front process's ordinary patience, and needs no message.
_WORTH_ANNOUNCING_MS = 30


def open_runner(start: messages.Start, announce: Callable[[float], None]) -> Runner:
    bundle = Bundle.open(Path(start.folder))
    bundle.verify(HOST_FILES)
    model = load_model(bundle.folder, bundle.manifest.head, bundle.manifest.lengths[-1])
    backend: Backend
    if start.backend == "sim":
        from edge_judge.models.backends.sim import SimBackend

        backend = SimBackend(bundle, model)
    else:
        from edge_judge.models.backends.npu.backend import NpuBackend

        state_dir = Path(start.state_dir) if start.state_dir else None
        backend = NpuBackend(
            bundle, model, announce, start.device_budget_mb, state_dir, start.check_every_s
        )
    return Runner(model, backend, announce)


class _Worker:
    def __init__(self, start: messages.Start, announce: Callable[[float], None]) -> None:
        self._runner = open_runner(start, announce)
        self._name = Bundle.open(Path(start.folder)).manifest.name
        self._stage = ModelStage(self._runner)
        return_freed_memory()
        gc.freeze()

    def do(self, job: messages.Job) -> messages.Reply:
        if isinstance(job, messages.Start):
            return self._state()
        if isinstance(job, messages.Tend):
            return self._tend(job)
        if time.monotonic() >= job.deadline:
            return messages.Declined("deadline")
        try:
            return self._judge(job) if isinstance(job, messages.Judge) else self._system_one(job)
        except DeclinedError as error:
            return messages.Declined(error.reason)
        except RequestError as error:
            return messages.Refused(error.code, str(error))

    def _judge(self, job: messages.Judge) -> messages.Proposed:
        request = msgspec.msgpack.decode(job.frame, type=JudgeRequest)
        tools = catalogue.read_catalogue(job.default_tools or bytes(request.tools))
        return messages.Proposed(self._stage.propose(request, tools, job.deadline, job.earlier))

    def _system_one(self, job: messages.SystemOne) -> messages.Answered:
        request, model = (
            msgspec.msgpack.decode(job.frame, type=SystemOneRequest),
            self._runner.model,
        )
        try:
            state = msgspec.msgpack.decode(request.state)
        except (msgspec.DecodeError, UnicodeDecodeError, TypeError) as error:
            raise RequestError(f"`state` cannot be read: {error}") from None
        rows = model.prepare(state, request.questions)
        cards = [card for row in rows for card in row.cards]
        vectors = self._runner.vectors([row.main for row in rows], job.deadline, cards)
        answers = {}
        for name, row in zip(request.questions, rows, strict=True):
            logits = model.logits(row, [vectors[given] for given in row.passes])
            answers[name] = answer(row.question, softmax(logits).tolist())
        tokens = sum(len(row.main.ids) for row in rows)
        return messages.Answered(
            Answers(
                model=self._name,
                answers=answers,
                usage={"input_tokens": tokens, "output_tokens": 0},
                source="model",
                truncated=any(row.truncated for row in rows),
            )
        )

    def _tend(self, job: messages.Tend) -> messages.State:
        if job.drop_caches:
            self._runner.drop_caches()
            self._stage.drop_caches()
            catalogue.drop_caches()
            return_freed_memory()
        self._runner.backend.limit_lengths(job.limit_lengths)
        if job.warm_tools:
            self._stage.warm(catalogue.read_catalogue(job.warm_tools))
        self._stage.use_idle_time()
        self._runner.use_idle_time()
        return self._state()

    def _state(self) -> messages.State:
        runner = self._runner
        expected = {n: round(runner.expected_ms([n]), 2) for n in runner.backend.lengths}
        warming = runner.warming + self._stage.preparing
        described = runner.backend.describe()
        return messages.State(expected, round(runner.slowdown, 2), warming, described)


def main() -> None:
    channel: Channel[messages.Job] = Channel.to_parent(messages.Job)
    # When the box runs out of memory, the kernel must pick a worker and not the front process.
    with contextlib.suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("800")

    def announce(expected_ms: float) -> None:
        if expected_ms >= _WORTH_ANNOUNCING_MS:
            channel.send(messages.Working(expected_ms))

    try:
        job = channel.receive()
        assert isinstance(job, messages.Start)
        worker = _Worker(job, announce)
        while True:
            channel.send(worker.do(job))
            job = channel.receive()
    except (EOFError, BrokenPipeError, ConnectionResetError):
        return
    except (UsageError, ModelError) as error:
        channel.send(messages.Failed(str(error), isinstance(error, UsageError)))
    except Exception as error:
        logging.exception("worker failed")
        channel.send(messages.Failed(f"{type(error).__name__}: {error}"))


if __name__ == "__main__":
    main()
