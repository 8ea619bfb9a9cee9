"""Rows for what a site's logs seldom hold: timeouts, empty results and streaks of errors."""

import random
from collections.abc import Iterator, Sequence
from typing import Any

from edge_judge.rows import DecisionRow, Expectation
from edge_judge_convert.learning.examples import Example, action_example

_MOST_SEEDS = 300
_FAULTS: tuple[dict[str, Any], ...] = (
    {"status": "timeout"},
    {"status": "ok", "result": []},
    {"status": "error", "result": "error"},
)


def synthetic_examples(training: Sequence[Example]) -> Iterator[Example]:
    """From first calls that are fitted on, never from those held out. The labels are the judge's
    own rule: a read is tried once more, and anything else goes to the slow path."""
    seeds = [e for e in training if e.expect and e.expect.decisions == ["call_tool"]]
    seeds = [e for e in seeds if e.request and not e.request.steps]
    for seed in random.Random(0).sample(seeds, min(len(seeds), _MOST_SEEDS)):
        assert seed.request and seed.expect and seed.catalogue
        name, wanted = seed.expect.tool_name or "", seed.expect.args or {}
        args = {key: values[0] for key, values in wanted.items() if values and values[0] != ""}
        steps = [{"tool_name": name, "args": args} | fault for fault in _FAULTS]
        for made in (*([step] for step in steps), steps[:2], steps):
            again = len(made) == 1 and seed.catalogue.tools[name].risk == "read"
            expect = seed.expect if again else Expectation("escalate")
            for query in (seed.request.query, ""):
                row = DecisionRow(
                    query, steps=made, state=seed.request.state, expect=expect, synthetic=True
                )
                if example := action_example(row, seed.catalogue):
                    yield example
