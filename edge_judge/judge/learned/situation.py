"""Where a task stands, as the features that a learned head reads beside the text.

A request with no text can state any of these outright, under the same names in `state`.
"""

import math
from collections.abc import Collection, Mapping
from itertools import combinations, islice, takewhile

from edge_judge.judge.language.sentence import Sentence
from edge_judge.judge.steps.results import check_result
from edge_judge.protocol import Fact, JudgeRequest

_MOST_STEPS = 8
_MOST_FACTS = 64
_MOST_CROSSED = 10
_MOST_TOOLS = 64
_COUNTED_UP_TO = 6
_INTENT = "intent."


def situation(
    request: JudgeRequest, query: Sentence, tools: Collection[str], intents: Mapping[str, float]
) -> dict[str, float]:
    steps = (request.steps or [])[-_MOST_STEPS:]
    outcomes = [s.status if s.status != "ok" else check_result(s) for s in steps]
    given = dict(sorted(islice((request.state or {}).items(), _MOST_FACTS)))
    stated = {
        name.removeprefix(_INTENT): float(value)
        for name, value in given.items()
        if name.startswith(_INTENT) and isinstance(value, int | float) and 0 <= value <= 1
    }
    intents = stated or ({str(given["intent"]): 1.0} if given.get("intent") else intents)
    facts: dict[str, Fact] = {
        "intent": max(intents, key=intents.__getitem__, default=None),
        "last_action": steps[-1].tool_name if steps else None,
        "last_status": outcomes[-1] if steps else None,
        "error_streak": sum(1 for _ in takewhile("ok".__ne__, reversed(outcomes))),
        "turn_count": len(request.context or ()),
        "step_count": len(steps),
        "complexity": len(query.clauses) + len(query.values) // 2,
    }
    facts |= {name: value for name, value in given.items() if not name.startswith(_INTENT)}

    features = {f"intent {name}": share / 2 for name, share in intents.items() if share > 0.02}
    if len(tools) <= _MOST_TOOLS:
        features |= {f"offer {name}": len(tools) ** -0.5 / 2 for name in tools}
    marks = [f"{name}={_level(value)}" for name, value in facts.items()]
    for name, value in facts.items():
        if type(value) in (int, float) and math.isfinite(number := float(value or 0)):
            features[f"size {name}"] = math.copysign(math.log1p(abs(number)), number) / 4
    # The head is linear, so what depends on two facts at once needs a feature of its own.
    crossed = [f"{a} {b}" for a, b in combinations(marks[:_MOST_CROSSED], 2)]
    crossed.append(" ".join(marks[1:4]))
    features |= {f"fact {mark}": 0.25 for mark in marks}
    return features | {f"both {pair}": 0.15 for pair in crossed}


def _level(value: Fact) -> str:
    if isinstance(value, bool) or not isinstance(value, int | float) or not math.isfinite(value):
        return str(value)[:64]
    if abs(value) < 1:
        return f"{round(value * 4) / 4:g}"
    return f"{round(value)}" if abs(value) <= _COUNTED_UP_TO else f"{value:.0e}"
