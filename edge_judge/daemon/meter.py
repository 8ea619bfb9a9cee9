"""Count what the daemon does, from its start. `status` and /metrics both show these figures."""

import time
from bisect import bisect_left
from collections import Counter, defaultdict
from itertools import accumulate
from typing import Any

from edge_judge.decision_log.outcome import shadow_score
from edge_judge.protocol import Answers, Verdict

_BOUNDS_MS = (0.1, 0.25, 0.5, 1, 2.5, 5, 10, 25, 50, 100, 200, 300, 1000, 3000)
_MOST_TOOLS = 1000


class _Histogram:
    def __init__(self) -> None:
        self.counts, self.total = [0] * (len(_BOUNDS_MS) + 1), 0.0

    def describe(self) -> dict[str, Any]:
        within = list(accumulate(self.counts))
        buckets = {f"{bound:g}": count for bound, count in zip(_BOUNDS_MS, within, strict=False)}
        return {"count": within[-1], "sum": round(self.total, 3), "within": buckets}


class Meter:
    def __init__(self) -> None:
        self.counters: Counter[str] = Counter(
            requests=0, errors=0, judgements=0, late=0, feedback=0
        )
        self._latency: dict[str, _Histogram] = defaultdict(_Histogram)
        self._shadow: dict[str, Counter[str]] = {}
        self._hit_ages_s = 0.0

    def count_reply(self, reply: Verdict | Answers, allowed_ms: float) -> None:
        counters, latency = self.counters, self._latency[reply.source]
        counters["requests"] += 1
        counters[f"source.{reply.source}"] += 1
        if reply.reason:
            counters[f"fallback.{reply.reason}"] += 1
        if reply.elapsed_ms > allowed_ms:
            counters["late"] += 1
        if isinstance(reply, Verdict):
            counters["judgements"] += 1
            counters[f"decision.{reply.decision}"] += 1
        latency.counts[bisect_left(_BOUNDS_MS, reply.elapsed_ms)] += 1
        latency.total += reply.elapsed_ms

    def count_hit(self, confirmed_at: float) -> None:
        self._hit_ages_s += max(0.0, time.time() - confirmed_at)

    def count_feedback(self, verdict: Verdict, right: bool | None) -> None:
        self.counters["feedback"] += 1
        if score := shadow_score(verdict, right):
            tool, outcome = score
            if tool in self._shadow or len(self._shadow) < _MOST_TOOLS:
                self._shadow.setdefault(tool, Counter(agreed=0, disagreed=0, unsure=0))[
                    outcome
                ] += 1

    def status(self) -> dict[str, Any]:
        counters, hits = self.counters, self.counters["source.snapshot"]
        judgements, requests = max(counters["judgements"], 1), max(counters["requests"], 1)
        return {
            "counters": dict(counters),
            "share": {
                source: round(counters[f"source.{source}"] / requests, 4)
                for source in self._latency
            },
            "escalation_rate": round(counters["decision.escalate"] / judgements, 4),
            "snapshot_hit_rate": round(hits / judgements, 4),
            "snapshot_age_s": round(self._hit_ages_s / max(hits, 1), 3),
            "shadow": {tool: dict(score) for tool, score in self._shadow.items()},
            "latency_ms": {stage: own.describe() for stage, own in self._latency.items()},
        }
