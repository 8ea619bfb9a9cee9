"""Stop each judgement at the cheapest stage that is sure: rules, snapshots, models, the remote
judge, the fallback."""

import asyncio
import contextlib
import dataclasses
import random

from edge_judge.daemon.case import Case
from edge_judge.daemon.catalogues import Catalogues
from edge_judge.daemon.meter import Meter
from edge_judge.daemon.models import Models, ask
from edge_judge.daemon.recorder import Recorder
from edge_judge.daemon.second_opinion import SecondOpinion
from edge_judge.decision_log.outcome import same_args
from edge_judge.errors import DeclinedError, RequestError
from edge_judge.judge.policy.fallback import fallback_proposal
from edge_judge.judge.proposal import Proposal
from edge_judge.protocol import Verdict
from edge_judge.snapshots import phrasing
from edge_judge.snapshots.shapes import scope_of
from edge_judge.workers import messages

# Rechecks take the model's time from requests, so a flood of hits earns only so many.
_RECHECKS_A_SECOND, _RECHECKS_AT_ONCE, _RECHECK_S = 5, 100, 10.0


class Stages:
    def __init__(self, models: Models, recorder: Recorder, meter: Meter) -> None:
        self._models, self._recorder, self._meter = models, recorder, meter
        self._catalogues, self._loop = Catalogues(), asyncio.get_running_loop()
        self.remote = SecondOpinion(models.settings.config.remote)
        self._rechecks: set[asyncio.Task[None]] = set()
        self._rechecks_paid_to = 0.0

    async def judge(self, case: Case) -> Verdict:
        request, settings, declined = case.request, case.settings, None
        try:
            raw = case.default_tools or bytes(request.tools)
            case.catalogue = await self._catalogues.read(raw, case.deadline)
        except DeclinedError as error:
            declined = fallback_proposal(settings.config.fallback, error.reason)
        if proposal := settings.rules.propose(request, case.catalogue) or declined:
            return case.decide(proposal)
        proposal, scopes = self._recall(case)
        if not (proposal and (verdict := case.decide(proposal)).decision != "escalate"):
            proposal, verdict = await self._think(case, scopes)
        if proposal.snapshot:
            self._note_hit(case, proposal)
        return verdict

    async def close(self) -> None:
        for recheck in self._rechecks:
            recheck.cancel()
        self._catalogues.close()
        await self.remote.close()

    def _recall(self, case: Case) -> tuple[Proposal | None, list[str]]:
        request, policy = case.request, case.settings.config.snapshots
        if not (policy.enabled and 0 < len(request.query) <= phrasing.MOST_CHARACTERS):
            return None, []
        case.state = phrasing.state_signature(request, policy.state_keys)
        tenants = [request.tenant or ""]
        if policy.shared_tenant not in (None, *tenants):
            tenants.append(policy.shared_tenant or "")
        scopes = [scope_of(tenant, case.state, case.settings.edition) for tenant in tenants]
        return self._recorder.keeper.propose(request, case.catalogue, scopes)

    async def _think(self, case: Case, scopes: list[str]) -> tuple[Proposal, Verdict]:
        try:
            proposal = await self._ask_models(case, scopes)
            if proposal.snapshot and case.decide(proposal).decision == "escalate":
                proposal = await self._ask_models(case, [])
        except DeclinedError as error:
            proposal = fallback_proposal(case.settings.config.fallback, error.reason)
        verdict = case.decide(proposal)
        if not proposal.snapshot and (
            opinion := await self.remote.consult(case, proposal, verdict, self._recorder.note_late)
        ):
            return opinion, case.decide(opinion)
        return proposal, verdict

    async def _ask_models(self, case: Case, scopes: list[str]) -> Proposal:
        first, second = self._models.for_judging()
        job = messages.Judge(case.frame, case.deadline, case.default_tools)
        if case.state is not None:
            job.recall = messages.Recall(scopes, case.settings.config.snapshots.max_age_days)
        reply = await ask(first, job, case.client)
        assert isinstance(reply, messages.Proposed)
        case.vector = reply.vector
        if second and reply.proposal.doubtful:
            job.earlier, job.recall = reply.proposal, None
            if isinstance(opinion := await second.submit(job, case.client), messages.Proposed):
                opinion.proposal.intent = reply.proposal.intent
                return opinion.proposal
        return reply.proposal

    def _note_hit(self, case: Case, proposal: Proposal) -> None:
        case.hit = proposal.snapshot
        self._recorder.keeper.count_hit(proposal.snapshot or "")
        self._meter.count_hit(proposal.confirmed_at)
        if random.random() < case.settings.config.snapshots.recheck:
            now = self._loop.time()
            paid_to = max(self._rechecks_paid_to, now) + 1 / _RECHECKS_A_SECOND
            if paid_to - now <= _RECHECKS_AT_ONCE / _RECHECKS_A_SECOND:
                self._rechecks_paid_to = paid_to
                again = dataclasses.replace(case, client=b"", deadline=now + _RECHECK_S)
                task = self._loop.create_task(self._recheck(again, proposal))
                self._rechecks.add(task)
                task.add_done_callback(self._rechecks.discard)

    async def _recheck(self, case: Case, hit: Proposal) -> None:
        """Only a sure call counts against a snapshot, which exists because the model was unsure."""
        with contextlib.suppress(RequestError):
            _, slower = await self._think(case, [])
            same = slower.tool_name == hit.tool_name and same_args(
                slower.args, {name: hit.args.get(name) for name in slower.args}
            )
            sure = slower.need_tool and slower.source != "fallback"
            known = slower.source == "model" and slower.tool_name == hit.overruled
            if sure and not known and not same and hit.decision != "clarify":
                self._meter.counters["recheck.disagreed"] += 1
                await self._recorder.keeper.count_failure(hit.snapshot or "")
            else:
                self._meter.counters[f"recheck.{'agreed' if sure and same else 'undecided'}"] += 1
