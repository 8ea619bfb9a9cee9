"""Turn a user's labelled rows into examples."""

import random
from collections.abc import Iterator, Sequence

from edge_judge.judge.tools.definition import read_tool
from edge_judge.questions import Choice, Question, as_text
from edge_judge.rows import DecisionRow, IntentRow, Row
from edge_judge_convert.calibration.builtin import builtin_choice
from edge_judge_convert.calibration.examples import Example, Part, share_of

_MOST_OPTIONS = 5


def user_examples(rows: Sequence[Row], part: Part, count: int, rng: random.Random) -> list[Example]:
    # Rows about the same state go to the same part, or the gate would meet rows it was fitted on.
    by_state: dict[str, list[Row]] = {}
    for row in rows:
        by_state.setdefault(as_text(_state(row)).strip().casefold(), []).append(row)
    labels = sorted(
        {str(r.label) for r in rows if isinstance(r, IntentRow) and r.label is not None}
    )
    examples = [
        Example(_state(row), question)
        for group in share_of(list(by_state.values()), part)[:count]
        for row in group
        for question in _questions(row, labels, rng)
    ]
    distinct = list({repr(example): example for example in examples}.values())
    return rng.sample(distinct, min(count, len(distinct)))


def _state(row: Row) -> object:
    if isinstance(row, IntentRow):
        return row.text
    return row.query if isinstance(row, DecisionRow) else row.state


def _questions(row: Row, labels: list[str], rng: random.Random) -> Iterator[Question]:
    if isinstance(row, IntentRow) and len(labels) > 1:
        options = rng.sample(labels, min(len(labels), 4))
        # One time in three the right label is left to chance, which makes for hard rows.
        if row.label is not None and str(row.label) not in options and rng.random() < 2 / 3:
            options[rng.randrange(len(options))] = str(row.label)
        names = dict.fromkeys(option.replace("_", " ") for option in options)
        yield Choice(names, instructions="What does the user want?")
    elif isinstance(row, DecisionRow) and row.tools and len(row.tools) > 1:
        tools = map(read_tool, rng.sample(row.tools, min(len(row.tools), _MOST_OPTIONS)))
        yield Choice({tool.name: tool.summary for tool in tools}, instructions="Which tool fits?")
    elif isinstance(row, IntentRow | DecisionRow):
        yield builtin_choice(rng)
    else:
        yield from row.questions.values()
