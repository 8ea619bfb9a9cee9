"""`learn --finetune`: train the bundle's encoder from its source, and convert it again."""

import dataclasses
from pathlib import Path

import msgspec

from edge_judge.bundle import Bundle
from edge_judge.bundle.manifest import ACTION_TASK, Origin
from edge_judge.errors import UsageError
from edge_judge_convert.learning.encoding import Encoder, Vectors
from edge_judge_convert.learning.examples import Course
from edge_judge_convert.learning.finetune import Subject, Trainer
from edge_judge_convert.options import Options
from edge_judge_convert.pipeline import convert
from edge_judge_convert.sources import read_source
from edge_judge_convert.sources.locate import locate
from edge_judge_convert.toolkit import toolkit_version

# Where more than this share is held out, a short second pass puts those rows to use as well.
_WORTH_A_SECOND_PASS, _SECOND_PASS = 0.11, 0.5


class Retraining:
    def __init__(
        self, old: Bundle, source: str | None, encoder: Encoder, courses: list[Course], work: Path
    ) -> None:
        self._manifest = old.manifest
        self._encoder = encoder
        self._courses = courses
        self._work = work
        if old.manifest.target == "rk3588":
            toolkit_version()
        self._source = source or _hub_name(old.manifest.source)
        if (location := locate(self._source)).origin().sha256 != old.manifest.source.sha256:
            raise UsageError(
                f"{self._source} is not the model that {old.folder} was converted from."
            )
        if not self._subjects(everything=False):
            raise UsageError("--finetune needs rows with text, for two labels or more.")
        self._trainer = Trainer(read_source(location), encoder.model)
        self._texts = [e.text for course in courses for e in course.training + course.held_out]

    def first_pass(self) -> tuple[Vectors, Encoder]:
        """Without the rows held out. Returns every text's vector, and an encoder to judge with."""
        self._trainer.train(self._subjects(everything=False))
        vectors = self._trainer.vectors(self._texts)
        if not any(course.name == ACTION_TASK for course in self._courses):
            return vectors, self._encoder
        # Actions are scored through the whole judge, which needs the trained encoder as a bundle.
        trial = self._convert(Options(self._source, self._work / "trial", "sim", "fp16"))
        return vectors, Encoder(trial)

    def finish(self) -> Bundle:
        held = sum(len(course.held_out) for course in self._courses)
        if held > _WORTH_A_SECOND_PASS * len(self._texts):
            self._trainer.train(self._subjects(everything=True), _SECOND_PASS)
        rows = (
            msgspec.json.encode({"text": e.text, "label": e.label})
            for course in self._courses
            for e in course.examples
            if e.text and not e.synthetic
        )
        (calibration := self._work / "calibration.jsonl").write_bytes(b"\n".join(rows))
        old, output = self._manifest, self._work / "converted"
        return self._convert(
            Options(
                self._source, output, old.target, old.precision, calibration, tuple(old.lengths)
            )
        )

    def _convert(self, options: Options) -> Bundle:
        self._trainer.save(trained := self._work / "trained.npz")
        convert(dataclasses.replace(options, trained=trained))
        return Bundle.open(options.output)

    def _subjects(self, everything: bool) -> list[Subject]:
        subjects = []
        for course in self._courses:
            examples = course.training + course.held_out if everything else course.training
            # Whether to go on depends on the steps, which the encoder does not read.
            examples = [e for e in examples if e.text and not (e.request and e.request.steps)]
            if len(labels := sorted({str(e.label) for e in examples if e.label is not None})) > 1:
                subjects.append(Subject(labels, examples))
        return subjects


def _hub_name(origin: Origin) -> str:
    if not origin.revision:
        raise UsageError(
            f"--finetune needs the weights of {origin.name}. Give their folder with --source."
        )
    return f"{origin.name}@{origin.revision}"
