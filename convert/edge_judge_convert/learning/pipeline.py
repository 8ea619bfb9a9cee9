"""From rows and a bundle to a new bundle that is no worse."""

import functools
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from edge_judge import bundle as files
from edge_judge.bundle import Bundle
from edge_judge.bundle.manifest import ACTION_TASK, INTENT_TASK
from edge_judge.errors import EdgeJudgeError, UsageError
from edge_judge.judge.language.sentence import Sentence
from edge_judge.judge.learned.experience import CALL, action_features
from edge_judge.models.learned import PARTS, Features, LearnedHead, text_features
from edge_judge.models.tables import Array
from edge_judge_convert.learning import comparison
from edge_judge_convert.learning.comparison import Comparison
from edge_judge_convert.learning.encoding import Encoder, Vectors
from edge_judge_convert.learning.examples import Course, Example, read_courses, split
from edge_judge_convert.learning.heads import COSTS, Calibration, Fitter
from edge_judge_convert.learning.synthetic import synthetic_examples
from edge_judge_convert.progress import say
from edge_judge_convert.report import render_report
from edge_judge_convert.workspace import check_replaceable, publish


@dataclass(frozen=True)
class Lessons:
    """What the user asked `learn` for."""

    paths: Sequence[Path]
    bundle: Path
    output: Path
    tools: list[Any] | None = None
    finetune: bool = False
    source: str | None = None
    synthetic: bool = False
    costs: Mapping[str, float] = field(default_factory=dict)


@dataclass
class Result:
    comparisons: list[Comparison] = field(default_factory=list)
    thresholds: dict[str, float] = field(default_factory=dict)

    @property
    def objections(self) -> list[str]:
        return [why for own in self.comparisons if (why := own.objection())]


def learn(asked: Lessons) -> Result:
    """Writes nothing if the result has objections."""
    old, output = Bundle.open(asked.bundle), asked.output.resolve()
    if old.manifest.head.kind != "encoder":
        raise UsageError(
            f"{old.folder} is a {old.manifest.head.kind} bundle, and `learn` fits a sentence "
            "encoder's. Use the default model's, and serve it beside this one."
        )
    check_replaceable(output)
    courses, result = _courses(asked), Result()
    old.verify()
    output.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=output.parent, prefix=f".{output.name}.learning-") as name:
        _Run(asked, old, courses, Path(name), result).run(output)
    return result


def _courses(asked: Lessons) -> list[Course]:
    courses = read_courses(asked.paths, asked.tools)
    for course in courses.values():
        split(course)
    actions = courses.get(ACTION_TASK)
    if asked.synthetic:
        if not actions:
            raise UsageError("--synthetic makes its rows from decision rows, and there are none.")
        made = list(synthetic_examples(actions.training))
        actions.examples, actions.training = actions.examples + made, actions.training + made
    known = {
        *COSTS,
        *(str(label).removeprefix(CALL) for label in (actions.labels if actions else ())),
    }
    if unknown := asked.costs.keys() - known:
        raise UsageError(
            f"--cost: {min(unknown)} is no tool in the rows, nor one of {', '.join(COSTS)}."
        )
    # An action's features include the intents' probabilities.
    return sorted(courses.values(), key=lambda course: course.name != INTENT_TASK)


class _Run:
    def __init__(
        self, asked: Lessons, old: Bundle, courses: list[Course], work: Path, result: Result
    ) -> None:
        self._asked = asked
        self._old = old
        self._courses = courses
        self._work = work
        self._result = result
        self._encoder = Encoder(old)
        self._texts = [e.text for course in courses for e in course.training + course.held_out]
        names = {course.name for course in courses}
        # A head holds only for the encoder, and for the intents, that it was fitted on.
        stale = (
            self._encoder.heads.keys()
            if asked.finetune
            else {ACTION_TASK}
            if INTENT_TASK in names
            else set()
        )
        if lost := (stale & self._encoder.heads.keys()) - names:
            raise UsageError(
                f"{old.folder} has a head for {min(lost)}, which this would make worthless. Give "
                "the rows for that as well, or start from a bundle without it."
            )
        self._kept = {name: head for name, head in self._encoder.heads.items() if name not in names}

    def run(self, output: Path) -> None:
        if self._asked.finetune:
            from edge_judge_convert.learning.retraining import Retraining

            retraining = Retraining(
                self._old, self._asked.source, self._encoder, self._courses, self._work
            )
            vectors, judging = retraining.first_pass()
        else:
            vectors, judging = self._encoder.vectors(self._texts), self._encoder
        before = self._old_outcomes()
        heads, calibrations, arrays = dict(self._kept), {}, self._kept_arrays()
        accuracy = {}
        for course in self._courses:
            say(f"Fitting: {course.title}")
            heads[course.name], calibrations[course.name] = self._fitter(
                course, heads, vectors
            ).calibrated(vectors)
            after = comparison.outcomes(course, judging, vectors, heads)
            self._result.comparisons.append(Comparison.of(course, before[course.name], after))
            arrays |= comparison.record_of(course, after)
            accuracy[course.name] = sum(outcome.right for outcome in after) / len(after)
        if self._result.objections:
            return
        base = self._old
        if self._asked.finetune:
            base = retraining.finish()
            vectors = Encoder(base).vectors(self._texts)
        heads = self._final_heads(vectors, calibrations)
        for course in self._courses:
            task = heads[course.name].task
            task.held_out, task.accuracy = len(course.held_out), round(accuracy[course.name], 4)
            task.finetuned = self._asked.finetune
        self._write(base, heads, arrays, output)

    def _old_outcomes(self) -> dict[str, Sequence[comparison.Outcome | None]]:
        encoder, found = self._encoder, dict[str, Sequence[comparison.Outcome | None]]()
        for course in self._courses:
            vectors = encoder.vectors(example.text for example in course.held_out)
            fresh = found[course.name] = comparison.outcomes(
                course, encoder, vectors, encoder.heads
            )
            if course.name in encoder.heads:
                found[course.name] = comparison.fair_outcomes(self._old.folder, course, fresh)
        return found

    def _fitter(self, course: Course, heads: Mapping[str, LearnedHead], vectors: Vectors) -> Fitter:
        @functools.cache
        def features(example: Example) -> Features:
            if not (example.request and example.catalogue):
                return text_features(example.text)
            query = Sentence(example.request.query)
            return action_features(
                heads, example.request, query, example.catalogue, vectors[example.text]
            )

        return Fitter(course, features, COSTS | dict(self._asked.costs))

    def _final_heads(
        self, vectors: Vectors, calibrations: Mapping[str, Calibration]
    ) -> dict[str, LearnedHead]:
        heads = dict(self._kept)
        for course in self._courses:
            heads[course.name] = self._fitter(course, heads, vectors).final(
                vectors, calibrations[course.name]
            )
        if ACTION_TASK in calibrations:
            task = heads[ACTION_TASK].task
            names = (str(label).removeprefix(CALL) for label in task.labels)
            self._result.thresholds = dict(zip(names, task.thresholds, strict=True))
        return heads

    def _kept_arrays(self) -> dict[str, Array]:
        if not self._kept:
            return {}
        with np.load(self._old.folder / files.LEARNED) as stored:
            return {key: stored[key] for key in stored if key.partition(".")[0] in self._kept}

    def _write(
        self, base: Bundle, heads: Mapping[str, LearnedHead], arrays: dict[str, Array], output: Path
    ) -> None:
        arrays |= {
            f"{name}.{part}": getattr(head, part) for name, head in heads.items() for part in PARTS
        }
        if not all(np.isfinite(array).all() for array in arrays.values()):
            raise EdgeJudgeError("the fit did not converge. Check the rows for extreme values.")
        np.savez(self._work / files.LEARNED, **arrays)  # type: ignore[arg-type]
        manifest = msgspec.structs.replace(
            base.manifest, learned=[h.task for h in heads.values()], files={}
        )
        (self._work / files.REPORT).write_text(render_report(manifest), "utf-8")
        own = {name: self._work / name for name in (files.LEARNED, files.REPORT)}
        publish(
            {name: base.folder / name for name in base.manifest.files} | own,
            manifest,
            self._work / "bundle",
            output,
        )
