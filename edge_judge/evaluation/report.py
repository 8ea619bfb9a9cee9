"""Figures from outcomes, and the limits that a user sets on them."""

import operator
import re
import statistics
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from edge_judge.errors import UsageError
from edge_judge.evaluation.run import Outcome
from edge_judge.evaluation.scoring import Score

SHARES = (
    *("settled", "called_correctly", "call_precision", "coverage", "top1", "proposed", "rejected"),
    *("accuracy", "in_scope", "out_of_scope"),
)
FIGURES = ("rows", *SHARES, "unsafe", "calibration_error", "fallbacks", "median_ms", "p99_ms")
GROUPS: dict[str, Callable[[Outcome], str | None]] = {
    "file": lambda outcome: outcome.file,
    "language": lambda outcome: outcome.language,
    "tag": lambda outcome: outcome.row.tag,
}
_BINS = 10
_THRESHOLDS = (0.0, 0.5, 0.8, 0.9, 0.95, 0.98, 0.99)


def calibration_error(scores: Sequence[Score]) -> float | None:
    """The gap between confidence and accuracy, averaged over ten equally wide bins."""
    gaps, count = [0.0] * _BINS, 0
    for score in scores:
        if score.confidence is not None:
            gaps[min(int(score.confidence * _BINS), _BINS - 1)] += score.confidence - score.right
            count += 1
    return sum(map(abs, gaps)) / count if count else None


def figures(outcomes: Sequence[Outcome]) -> dict[str, float]:
    """A figure that no row bears on is left out."""
    scores = [outcome.score for outcome in outcomes]
    found: dict[str, float] = {"rows": len(scores)}
    for name in SHARES:
        if marks := [score.marks[name] for score in scores if name in score.marks]:
            found[name] = sum(marks) / len(marks)
    if "settled" in found:
        found["unsafe"] = sum(score.unsafe for score in scores)
    if (error := calibration_error(scores)) is not None:
        found["calibration_error"] = error
    times = sorted(outcome.latency_ms for outcome in outcomes)
    found["fallbacks"] = sum(outcome.source == "fallback" for outcome in outcomes)
    found["median_ms"] = round(statistics.median(times), 2)
    found["p99_ms"] = round(times[len(times) * 99 // 100], 2)
    return found


def build_report(outcomes: Sequence[Outcome], most_mistakes: int) -> dict[str, Any]:
    report: dict[str, Any] = {"overall": figures(outcomes)}
    for kind, name_of in GROUPS.items():
        groups = defaultdict(list)
        for outcome in outcomes:
            if (name := name_of(outcome)) is not None:
                groups[name].append(outcome)
        report[f"by_{kind}"] = {name: figures(group) for name, group in groups.items()}
    report["precision_against_coverage"] = _trade_off([outcome.score for outcome in outcomes])
    mistakes = sorted((o for o in outcomes if o.score.mistake), key=_gravity, reverse=True)
    report["mistakes"] = [_mistake(outcome) for outcome in mistakes[:most_mistakes]]
    return report


def _trade_off(scores: Sequence[Score]) -> list[dict[str, float]]:
    """What raising the thresholds would do to the calls that were made."""
    decisions = [score for score in scores if "coverage" in score.marks]
    points = []
    for threshold in _THRESHOLDS:
        calls = [s for s in decisions if s.marks["coverage"] and (s.confidence or 0) >= threshold]
        if calls:
            points.append(
                {
                    "threshold": threshold,
                    "coverage": len(calls) / len(decisions),
                    "call_precision": statistics.fmean(s.marks["call_precision"] for s in calls),
                    "unsafe": sum(score.unsafe for score in calls),
                }
            )
    return points


def _gravity(outcome: Outcome) -> tuple[bool, bool, bool, float]:
    score = outcome.score
    wrong_call = not score.marks.get("call_precision", True)
    return score.unsafe, wrong_call, not score.right, score.confidence or 0


def _mistake(outcome: Outcome) -> dict[str, Any]:
    score = outcome.score
    return {
        "where": f"{outcome.file}, {outcome.row.place}",
        "id": outcome.row.id,
        "text": outcome.text[:300],
        "expected": score.expected,
        "got": score.got,
        "confidence": score.confidence,
        "unsafe": score.unsafe,
        "thought": outcome.thought,
    }


class Requirement(NamedTuple):
    written: str
    group: str | None
    figure: str
    holds: Callable[[float, float], bool]
    limit: float

    def failure(self, report: dict[str, Any]) -> str | None:
        """A figure that could not be measured fails: an empty test must not pass."""
        groups = [report.get(f"by_{kind}", {}).get(self.group) for kind in GROUPS]
        found: dict[str, float]
        found = next(filter(None, groups), {}) if self.group else report["overall"]
        if self.figure not in found:
            return f"{self.written}: no row measures it"
        value = found[self.figure]
        return None if self.holds(value, self.limit) else f"{self.written}: it is {value:.4g}"


def read_requirement(written: str, known: Sequence[str] = FIGURES) -> Requirement:
    match = re.fullmatch(r"\s*(?:(.+):)?(\w+)\s*(>=|<=|==?)\s*(\d*\.?\d+)(%?)\s*", written)
    if not match:
        raise UsageError(f"--require {written!r} must look like 'settled>=0.75' or 'zh:unsafe<=0'.")
    group, figure, sign, limit, percent = match.groups()
    if figure not in known:
        raise UsageError(f"--require: {figure} is not one of {', '.join(known)}.")
    value = float(limit) / (100 if percent else 1)
    if figure in SHARES and value > 1:
        raise UsageError(f"--require: {figure} is a share, so write 0.75 or 75%, not {limit}.")
    holds = {">=": operator.ge, "<=": operator.le}.get(sign, operator.eq)
    return Requirement(written, group, figure, holds, value)
