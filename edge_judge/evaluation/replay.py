"""Ask a daemon what a decision log was asked, and list what has changed."""

from collections import Counter
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import msgspec

from edge_judge.decision_log.outcome import agrees, deed_of, same_args
from edge_judge.decision_log.reader import Entry, LogReader
from edge_judge.errors import UsageError
from edge_judge.evaluation.run import Evaluator
from edge_judge.evaluation.scoring import shown
from edge_judge.protocol import Verdict

# The worst first. Feedback tells the two ends from a change that is neither.
_EFFECTS = ("broken", "new_calls", "other", "mended")
FIGURES = ("rows", "skipped", "changed", *_EFFECTS)


def replay(
    logs: Sequence[Path], evaluator: Evaluator, last: int | None, listed: int
) -> dict[str, Any]:
    """Fallbacks are skipped: they say how the daemon was, not what the model thought."""
    figures, kinds = Counter(dict.fromkeys(FIGURES, 0)), Counter[tuple[str, str]]()
    changes: dict[str, list[dict[str, Any]]] = {effect: [] for effect in _EFFECTS}
    for entry in islice((entry for path in logs for entry in LogReader(path).entries()), last):
        request, was = entry.judged.request, entry.judged.verdict
        if entry.judged.redacted or was.source == "fallback":
            figures["skipped"] += 1
            continue
        fields = {name: getattr(request, name) for name in ("context", "steps", "state", "tenant")}
        now, _ = evaluator.judge(request.query, entry.tools, fields)
        was = msgspec.structs.replace(was, decision=was.shadowed or was.decision)
        figures["rows"] += 1
        if _outcome(was) == _outcome(now) and (
            was.decision != "call_tool" or same_args(was.args, now.args)
        ):
            continue
        figures.update(("changed", effect := _effect(entry, was, now)))
        kinds[was.decision, now.decision] += 1
        if len(changes[effect]) < listed:
            change = {"trace_id": was.trace_id, "query": request.query[:300], "effect": effect}
            changes[effect].append(
                change | {"was": _shown(was), "now": _shown(now), "thought": now.thought}
            )
    if not figures["rows"]:
        raise UsageError("the log has nothing to replay: only fallbacks, or `log.text` was off.")
    return {
        "overall": dict(figures),
        "kinds": [{"was": was, "now": now, "rows": n} for (was, now), n in kinds.most_common()],
        "changes": [change for own in changes.values() for change in own][:listed],
    }


def _outcome(verdict: Verdict) -> tuple[object, ...]:
    named = verdict.decision in ("call_tool", "clarify")
    return verdict.decision, verdict.tool_name if named else None, verdict.result_check


def _effect(entry: Entry, was: Verdict, now: Verdict) -> str:
    if (
        entry.feedback
        and entry.feedback.success
        and (deed := deed_of(entry.judged, entry.feedback))
    ):
        before, after = (v.decision == deed.decision and agrees(v, deed) for v in (was, now))
        if before != after:
            return "mended" if after else "broken"
    return "new_calls" if now.decision == "call_tool" else "other"


def _shown(verdict: Verdict) -> str:
    call = shown(verdict.decision, verdict.tool_name, verdict.args, verdict.result_check)
    return f"{call} [{verdict.source}]"
