"""What a worker does with each kind of job."""

import gc
import logging
import sqlite3
import time
from collections.abc import Callable
from pathlib import Path

import msgspec

from edge_judge.bundle import HOST_FILES, LEARNED, Bundle
from edge_judge.errors import DeclinedError, RequestError, UsageError
from edge_judge.judge.language.sentence import Sentence
from edge_judge.judge.model_stage import ModelStage
from edge_judge.judge.proposal import Proposal
from edge_judge.judge.tools import catalogue
from edge_judge.models import load_model
from edge_judge.models.answering import answer_questions
from edge_judge.models.backends import Backend
from edge_judge.models.learned import load_heads
from edge_judge.models.runner import Runner
from edge_judge.protocol import JudgeRequest, SystemOneRequest
from edge_judge.snapshots.handing import next_step
from edge_judge.snapshots.rewordings import Rewordings, packed
from edge_judge.snapshots.store import Store
from edge_judge.system.lifetime import return_freed_memory
from edge_judge.workers import messages

_decode_judge = msgspec.msgpack.Decoder(JudgeRequest).decode
_decode_questions = msgspec.msgpack.Decoder(SystemOneRequest).decode


def open_runner(start: messages.Start, announce: Callable[[float], None]) -> Runner:
    bundle = Bundle.open(Path(start.folder))
    bundle.verify([*HOST_FILES, *bundle.manifest.files.keys() & {LEARNED}])
    model = load_model(bundle.folder, bundle.manifest.head, bundle.manifest.lengths[-1])
    backend: Backend
    if start.backend == "npu":
        from edge_judge.models.backends.npu.backend import NpuBackend

        state_dir = Path(start.state_dir) if start.state_dir else None
        backend = NpuBackend(
            bundle, model, announce, start.device_budget_mb, state_dir, start.check_every_s
        )
    elif start.npu_latency or start.faults:
        from edge_judge.models.backends.rehearsal import Rehearsal

        budget_mb = start.device_budget_mb if start.npu_latency else None
        backend = Rehearsal(bundle, model, budget_mb, Path(start.faults) if start.faults else None)
    else:
        from edge_judge.models.backends.sim import SimBackend

        backend = SimBackend(bundle, model)
    return Runner(model, backend, announce)


class Worker:
    def __init__(self, start: messages.Start, announce: Callable[[float], None]) -> None:
        self._runner, self._state_dir = open_runner(start, announce), Path(start.state_dir or "")
        manifest = Bundle.open(Path(start.folder)).manifest
        self._name = manifest.name
        self._stage = ModelStage(self._runner, load_heads(Path(start.folder), manifest.learned))
        self._rewordings: Rewordings | None = None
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
            if isinstance(job, messages.Judge):
                return self._judge(job)
            request, heads = _decode_questions(job.frame), self._stage.heads
            answers = answer_questions(request, self._runner, heads, job.deadline)
            answers.model = self._name
            return messages.Answered(answers)
        except DeclinedError as error:
            return messages.Declined(error.reason)
        except RequestError as error:
            return messages.Refused(error.code, str(error))

    def _judge(self, job: messages.Judge) -> messages.Proposed:
        request, stage = _decode_judge(job.frame), self._stage
        tools = catalogue.read_catalogue(job.default_tools or bytes(request.tools))
        query = stage.begin(request)
        proposal = self._recall(job, request, query, tools) or stage.propose(
            request, tools, job.deadline, job.earlier, query
        )
        wanted = job.recall and query.tokens and (tools.tools or stage.heads)
        vector = stage.vector(query, job.deadline) if wanted else None
        return messages.Proposed(proposal, b"" if vector is None else packed(vector))

    def _recall(
        self,
        job: messages.Judge,
        request: JudgeRequest,
        query: Sentence,
        tools: catalogue.Catalogue,
    ) -> Proposal | None:
        stage, recall = self._stage, job.recall
        if not (recall and recall.scopes and query.tokens and tools.tools):
            return None
        if (vector := stage.vector(query, job.deadline)) is None:
            return None
        try:
            self._rewordings = self._rewordings or Rewordings(Store(self._state_dir, wait_s=0.005))
            for scope in recall.scopes:
                match = self._rewordings.match(
                    query,
                    vector,
                    scope,
                    tools,
                    stage.indexes.ready(tools),
                    lambda chosen: stage.intent(query, chosen, job.deadline),
                    recall.max_age_days,
                )
                if match:
                    return next_step(match, request)
        except (sqlite3.Error, msgspec.DecodeError, UsageError) as error:
            logging.debug("snapshots cannot be read: %s", error)  # the front process reports it
        return None

    def _tend(self, job: messages.Tend) -> messages.State:
        if job.drop_caches:
            self._runner.drop_caches()
            self._stage.drop_caches()
            self._rewordings = None
            catalogue.drop_caches()
            return_freed_memory()
        self._runner.backend.limit_lengths(job.limit_lengths)
        if job.warm_tools:
            self._stage.indexes.warm(catalogue.read_catalogue(job.warm_tools))
        self._stage.indexes.use_idle_time()
        self._runner.use_idle_time()
        return self._state()

    def _state(self) -> messages.State:
        runner = self._runner
        expected = {n: round(runner.expected_ms([n]), 2) for n in runner.backend.lengths}
        warming = runner.warming + self._stage.indexes.preparing
        described = runner.backend.describe()
        timings = expected, round(runner.slowdown, 2), round(runner.busy_s, 4)
        return messages.State(*timings, warming, described)
