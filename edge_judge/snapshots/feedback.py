"""What one piece of feedback does to the snapshots. It runs on the keeper's thread."""

from typing import NamedTuple

from edge_judge.decision_log.outcome import Deed, agrees, deed_of, is_right, whole_chain
from edge_judge.decision_log.records import Judged
from edge_judge.judge.language.sentence import Sentence
from edge_judge.protocol import Feedback
from edge_judge.snapshots import keeping, phrasing
from edge_judge.snapshots.lessons import Asked, Lesson, lesson_of
from edge_judge.snapshots.recipes import NotLearnableError
from edge_judge.snapshots.shapes import CONFIRMATIONS, Snapshot, scope_of, wording_key
from edge_judge.snapshots.store import Store


class Report(NamedTuple):
    asked: Asked
    judged: Judged
    feedback: Feedback
    hit: str | None  # the snapshot that made the judgement
    counted: set[tuple[str, bool]]  # what earlier feedback on this judgement has done already
    vouched: bool = True  # by the agent, and not by a remote judge


def absorb(store: Store, report: Report, max_age_days: float, now: float) -> tuple[str | None, str]:
    """Returns the snapshot that it bore on, and what came of it."""
    _, judged, feedback, hit, counted, vouched = report
    if not (deed := deed_of(judged, feedback)):
        return (
            None,
            "Nothing was learned: say what was done, with `tool_name`, `decision` or `chain`.",
        )

    def is_new(id: str, success: bool) -> bool:
        new = (id, success) not in counted
        counted.add((id, success))
        return new

    right, used = is_right(judged, feedback), store.snapshot(hit) if hit else None
    if used and right is False and is_new(used.id, False):
        used = keeping.fail(store, used.id)
    if used and right and not feedback.chain and (used.chain[1:] or used.ending == "finish"):
        if not judged.verdict.remaining:  # else a chain that always fails later would never go
            keeping.reaffirm(store, used, now)
        return used.id, _describe(used)
    if used and not feedback.success:
        return used.id, _describe(used)
    try:
        lesson = _lesson(report, deed)
    except NotLearnableError as error:
        if feedback.success and vouched and not (used and right) and deed.decision != "escalate":
            _contest(store, report.asked)
        return hit, f"Nothing was learned: {error}."
    if used and right and used.id != lesson.snapshot.id:  # a shared one, or one of another intent
        keeping.reaffirm(store, used, now)
    if not is_new(id := lesson.snapshot.id, feedback.success):
        return id, "This judgement has been counted already."
    if not feedback.success:
        failed = keeping.fail(store, id)
        return (id, _describe(failed)) if failed else (None, "A failure is not learned.")
    if judged.verdict.source == "model" and not agrees(judged.verdict, deed):
        lesson.wording.overruled = judged.verdict.tool_name
    snapshot = keeping.confirm(store, lesson, max_age_days, now, vouched)
    return snapshot.id, _describe(snapshot)


def _lesson(report: Report, deed: Deed) -> Lesson:
    asked, steps = report.asked, report.asked.request.steps or []
    if report.feedback.chain:
        return lesson_of(asked, whole_chain(report.judged, report.feedback), "finish", 0)
    if deed.call and deed.decision == "call_tool":
        return lesson_of(asked, [*steps, deed.call], "open", len(steps))
    if deed.decision == ("finish" if steps else "no_tool"):
        return lesson_of(asked, steps, "finish" if steps else "no_tool", len(steps))
    raise NotLearnableError(f"{deed.decision} is no decision to repeat here")


def _contest(store: Store, asked: Asked) -> None:
    request = asked.request
    if len(request.query) <= phrasing.MOST_CHARACTERS:
        query = Sentence(request.query)
        scope = scope_of(request.tenant or "", asked.state, asked.edition)
        context = phrasing.context_summary(query, phrasing.last_turns(request))
        position, template = len(request.steps or ()), phrasing.template_of(query)
        keeping.contest(store, wording_key(scope, context, position, template))


def _describe(snapshot: Snapshot) -> str:
    if snapshot.voided:
        return f"The snapshot is void: {snapshot.voided}."
    if snapshot.failures:
        return f"Failures in a row: {snapshot.failures}."
    if snapshot.confirmations < CONFIRMATIONS:
        return f"Confirmed {snapshot.confirmations} of {CONFIRMATIONS} times."
    return f"The snapshot is active, confirmed {snapshot.confirmations} times."
