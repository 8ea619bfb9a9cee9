"""One self-contained page from the log. Its cost follows the log, and its memory does not."""

import datetime
import math
from collections import Counter, defaultdict
from collections.abc import Collection
from importlib import resources
from typing import Any

import jinja2
import msgspec

from edge_judge.decision_log.outcome import deed_of, shadow_score
from edge_judge.decision_log.reader import Entry, LogReader
from edge_judge.protocol import DEFAULT_DEADLINE_MS, Answers, Step, Verdict

_MOST_MISTAKES, _MOST_RECENT, _TEXT_CHARACTERS = 2000, 1000, 400
_BINS_A_DECADE, _LEAST_MS, _BARS = 40, 0.01, 48
_CONFIDENCES = 10


class _Times:
    """Latencies on a log scale, each known to within 3%."""

    def __init__(self) -> None:
        self.bins: Counter[int] = Counter()
        self.late, self.worst_ms = 0, 0.0

    def add(self, ms: float, deadline_ms: float) -> None:
        self.bins[round(math.log10(max(ms, _LEAST_MS) / _LEAST_MS) * _BINS_A_DECADE)] += 1
        self.late, self.worst_ms = self.late + (ms > deadline_ms), max(self.worst_ms, ms)

    def quantile(self, share: float) -> float:
        left = share * self.bins.total()
        for place in sorted(self.bins):
            if (left := left - self.bins[place]) <= 0:
                return min(_LEAST_MS * 10 ** (place / _BINS_A_DECADE), self.worst_ms)
        return 0.0

    def bars(self) -> list[int]:
        """Eight to a decade, from 0.01 ms to 10 s."""
        bars = [0] * _BARS
        for place, count in self.bins.items():
            bars[min(place // 5, _BARS - 1)] += count
        return bars


class Tally:
    def __init__(self, wanted: Collection[str]) -> None:
        self._wanted = wanted
        self.times: dict[str, _Times] = defaultdict(_Times)
        self.decisions: dict[str, Counter[str]] = defaultdict(Counter)
        self.reasons: Counter[str] = Counter()
        self.shadow: dict[str, Counter[str]] = defaultdict(Counter)
        self.calibration = [[0, 0.0, 0] for _ in range(_CONFIDENCES)]  # rows, confidence, right
        self.counts: Counter[str] = Counter()
        self.models: dict[str, None] = {}
        self.first, self.last = math.inf, 0.0
        self.rows: list[dict[str, Any]] = []

    def add_reply(self, at: float, reply: Verdict | Answers, deadline_ms: float | None) -> None:
        self.first, self.last = min(self.first, at), max(self.last, at)
        self.times[reply.source].add(reply.elapsed_ms, deadline_ms or DEFAULT_DEADLINE_MS)
        decision = (reply.shadowed or reply.decision) if isinstance(reply, Verdict) else "typed"
        self.decisions[reply.source][decision] += 1
        self.reasons.update([reply.reason] if reply.reason else [])

    def add(self, entry: Entry) -> None:
        judged, verdict = entry.judged, entry.judged.verdict
        self.add_reply(judged.at, verdict, judged.request.deadline_ms)
        self.models[judged.model or "no model"] = None
        self.counts["feedback"] += bool(entry.feedback)
        if entry.feedback and (score := shadow_score(verdict, entry.right)):
            self.shadow[score[0]][score[1]] += 1
        if entry.right is not None and verdict.source != "rule":
            bucket = self.calibration[min(int(verdict.confidence * _CONFIDENCES), _CONFIDENCES - 1)]
            bucket[:] = bucket[0] + 1, bucket[1] + verdict.confidence, bucket[2] + entry.right
        decided = (verdict.shadowed or verdict.decision) != "escalate"
        kind = "mistake" if entry.right is False and decided else "recent"
        self.counts[kind] += 1
        most = _MOST_MISTAKES if kind == "mistake" else _MOST_RECENT
        if self.counts[kind] <= most or verdict.trace_id in self._wanted:
            self.rows.append(_row(entry) | {"mistake": kind == "mistake"})


def _call(decision: str, tool: str | None, args: Any) -> str:
    written = msgspec.json.encode(args, enc_hook=repr).decode() if args else ""
    return " ".join(filter(None, (decision, tool, written[:_TEXT_CHARACTERS])))


def _row(entry: Entry) -> dict[str, Any]:
    judged, verdict, feedback = entry.judged, entry.judged.verdict, entry.feedback
    done = ""
    if feedback:
        deed = deed_of(judged, feedback)
        if deed:
            call = deed.call or Step("")
            done = _call(deed.decision, call.tool_name, call.args)
        done = f"{done} ({'worked' if feedback.success else 'failed'})".strip()
    late = entry.late
    return {
        "trace_id": verdict.trace_id,
        "when": _clock(judged.at),
        "tenant": judged.request.tenant,
        "query": "(left out of the log)"
        if judged.redacted
        else judged.request.query[:_TEXT_CHARACTERS],
        "judged": _call(verdict.shadowed or verdict.decision, verdict.tool_name, verdict.args),
        "by": f"{verdict.source}, {verdict.confidence:.2f}" + ", shadow" * bool(verdict.shadowed),
        "thought": verdict.thought[:_TEXT_CHARACTERS],
        "done": done,
        "late": late and _call(late.decision, late.tool_name, late.args),
    }


def _clock(at: float) -> str:
    return datetime.datetime.fromtimestamp(at).astimezone().strftime("%Y-%m-%d %H:%M:%S %Z")


def render(log: LogReader, since: float, wanted: Collection[str]) -> tuple[str, int]:
    """The page, and how many replies it covers. Traces in `wanted` are listed however old."""
    tally = Tally(wanted)
    for entry in log:
        if isinstance(entry, Entry):
            if entry.judged.at >= since:
                tally.add(entry)
        elif entry.at >= since:
            tally.add_reply(entry.at, entry.answers, entry.deadline_ms)
    total = sum(times.bins.total() for times in tally.times.values())
    rated = sum(bucket[0] for bucket in tally.calibration)
    error = sum(abs(confidence - right) for _, confidence, right in tally.calibration) / max(
        rated, 1
    )
    template = (resources.files(__package__) / "report.html").read_text("utf-8")
    page = jinja2.Template(
        template, autoescape=True, trim_blocks=True, undefined=jinja2.StrictUndefined
    )
    period = (
        f"{_clock(tally.first)} to {_clock(tally.last)}" if total else "No replies in this period"
    )
    deadline_at = math.log10(DEFAULT_DEADLINE_MS / _LEAST_MS) * 8
    facts = {"total": total, "rated": rated, "error": error, "period": period}
    return page.render(tally=tally, log=log, deadline_at=deadline_at, **facts), total
