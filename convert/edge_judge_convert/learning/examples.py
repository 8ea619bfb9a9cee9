"""Sort labelled rows into tasks, each with a part to fit on and a part held out."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec

from edge_judge.bundle.manifest import ACTION_TASK, INTENT_TASK
from edge_judge.decision_log.reader import is_log
from edge_judge.errors import RequestError, UsageError
from edge_judge.judge.language.sentence import READ_CHARACTERS
from edge_judge.judge.language.tokens import name_as_words, normalise
from edge_judge.judge.learned.experience import CALL
from edge_judge.judge.tools.catalogue import Catalogue, read_catalogue
from edge_judge.protocol import JudgeRequest
from edge_judge.questions import Noul, Question, Score, as_text
from edge_judge.rows import DecisionRow, Expectation, IntentRow, Row, TypedRow, read_rows
from edge_judge_convert.learning.logged import rows_of_log

_HELD_OUT_SHARE, _ENOUGH_HELD_OUT, _LEAST_HELD_OUT_SHARE = 0.2, 1000, 0.05
_MOST_LABELS = 2000


@dataclass(eq=False)
class Example:
    text: str
    label: str | None
    synthetic: bool = False  # never held out, and so never scored
    # For an action:
    request: JudgeRequest | None = None
    catalogue: Catalogue | None = None
    expect: Expectation | None = None

    @cached_property
    def key(self) -> int:
        """Equal inputs go to the same part, and to the same part in a later run."""
        said: Any = self.text.casefold()
        if self.request and not self.text:
            said = self.request.steps, sorted((self.request.state or {}).items())
        return _number(said)

    @cached_property
    def mark(self) -> int:
        """Tells it from every other row, label and all."""
        return _number((self.key, self.label, self.request))


def _number(value: Any) -> int:
    digest = hashlib.blake2b(msgspec.msgpack.encode(value), digest_size=8).digest()
    return int.from_bytes(digest, "big")


@dataclass
class Course:
    """All that there is to learn for one task."""

    name: str
    examples: list[Example] = field(default_factory=list)
    question: Question | None = None
    title: str = ""
    held_out: list[Example] = field(default_factory=list)
    training: list[Example] = field(default_factory=list)

    @property
    def labels(self) -> list[str | None]:
        if self.question:
            return list(self.question.options)
        return sorted({example.label for example in self.examples} - {None})  # type: ignore[type-var]


def read_courses(paths: Sequence[Path], tools: list[Any] | None) -> dict[str, Course]:
    courses: dict[str, Course] = {}
    for path in paths:
        rows: Sequence[Row] = rows_of_log(path) if is_log(path) else read_rows(path)
        if (
            all(isinstance(row, IntentRow) and row.label is None for row in rows)
            and len(paths) == 1
        ):
            raise UsageError(f"{path} has no labels. Give its rows a `label`.")
        catalogues: dict[int, Catalogue] = {}
        for row in rows:
            try:
                for course, example in _examples(row, tools, catalogues):
                    example.synthetic = row.synthetic
                    courses.setdefault(course.name, course).examples.append(example)
            except (RequestError, msgspec.ValidationError) as error:
                raise UsageError(f"{path}, {row.place}: {error}") from None
    if not courses:
        raise UsageError("these rows have nothing to learn from. Give them `expect` or `expected`.")
    return courses


def _examples(
    row: Row, tools: list[Any] | None, catalogues: dict[int, Catalogue]
) -> Iterator[tuple[Course, Example]]:
    if isinstance(row, IntentRow):
        label = "" if row.label is None else str(row.label).strip()
        if text := _read(row.text):
            yield Course(INTENT_TASK, title="Intent"), Example(text, label or None)
    elif isinstance(row, TypedRow):
        for name, expected in (row.expected or {}).items():
            if not (question := row.questions.get(name)):
                raise RequestError(f"`expected` names no question: {name}.")
            course = Course(question.task, question=question, title=f"Question {name}")
            yield course, Example(as_text(row.state), _option(question, expected, name))
    elif not row.expect:
        raise RequestError("a decision row needs `expect`.")
    elif (offered := tools if row.tools is None else row.tools) is None:
        raise RequestError("this row brings no tools. Give them with --tools.")
    else:
        if id(offered) not in catalogues:
            catalogues[id(offered)] = read_catalogue(msgspec.msgpack.encode(offered))
        if example := action_example(row, catalogues[id(offered)]):
            yield Course(ACTION_TASK, title="Action"), example


def action_example(row: DecisionRow, catalogue: Catalogue) -> Example | None:
    assert row.expect
    fields = {name: getattr(row, name) for name in ("query", "context", "steps", "state")}
    request, expect = msgspec.convert(fields, JudgeRequest), row.expect
    decision, tool = expect.decisions[0], catalogue.tools.get(expect.tool_name or "")
    label: str = decision
    if decision in ("call_tool", "clarify"):
        if not tool and (expect.tool_name or decision == "call_tool"):
            raise RequestError(f"`expect.tool_name` {expect.tool_name!r} is not on offer.")
        if not tool or tool.risk == "critical":
            return None
        label = CALL + tool.name
    return Example(_read(row.query), label, row.synthetic, request, catalogue, expect)


def _read(text: str) -> str:
    """As the judge reads a query."""
    return normalise(text[: READ_CHARACTERS + 1])[:READ_CHARACTERS]


def _option(question: Question, expected: Any, name: str) -> str:
    written = str(expected)
    if isinstance(question, Noul):
        written = {"1": "true", "0": "false"}.get(written, written.lower())
    elif isinstance(question, Score) and written not in question.options:
        levels = list(map(as_text, question.criteria))
        written = str(levels.index(written)) if written in levels else written
    if written not in question.options:
        raise RequestError(f"`expected.{name}` must be one of {', '.join(question.options[:12])}.")
    return written


def split(course: Course) -> None:
    """Label by label. One with a single text keeps it for fitting."""
    real = [example for example in course.examples if not example.synthetic]
    by_label: dict[str | None, set[int]] = defaultdict(set)
    for example in real:
        by_label[example.label].add(example.key)
    _check_labels(course, {label for label in by_label if label is not None})
    share = min(_HELD_OUT_SHARE, max(_ENOUGH_HELD_OUT / len(real), _LEAST_HELD_OUT_SHARE))
    held = set()
    for label, keys in by_label.items():
        # Rows out of scope are few, and their main use is to place the threshold.
        count = len(keys) // 2 if label is None else max(round(share * len(keys)), len(keys) > 1)
        held.update(sorted(keys)[:count])
    distinct = {e.mark: e for e in real if e.key in held}
    course.held_out = list(distinct.values())
    course.training = [example for example in course.examples if example.key not in held]
    if not any(example.label is not None for example in course.held_out) or not course.training:
        raise UsageError(
            f"{course.title}: there are too few rows to hold any out. Give each label at least two "
            "different texts."
        )
    if course.name == INTENT_TASK:  # a label's name is one more way of saying it
        names = ((name_as_words(label or ""), label) for label in course.labels)
        course.training += [
            Example(text, label, True) for text, label in names if not text.isdigit() and text
        ]


def _check_labels(course: Course, labels: set[str]) -> None:
    if not 2 <= len(labels) <= _MOST_LABELS:
        raise UsageError(
            f"{course.title}: the rows have {len(labels)} labels, not 2 to {_MOST_LABELS:,}."
        )
    spellings = Counter(label.casefold() for label in labels)
    if course.name == INTENT_TASK and (
        twice := [own for own in labels if spellings[own.casefold()] > 1]
    ):
        one, other = sorted(twice, key=lambda own: (own.casefold(), own))[:2]
        raise UsageError(f"the labels {one!r} and {other!r} differ only in case. Spell them alike.")
