"""Choose the rows for each part, and top up a user's file that is too small or too easy."""

from dataclasses import dataclass, field

from edge_judge.bundle.manifest import Pass
from edge_judge.models.base import Model
from edge_judge_convert.calibration import SIZES, Examples, Part
from edge_judge_convert.gate import compare
from edge_judge_convert.trial import CpuRun, Trial, passes_of, prepare

# With fewer, 99% says little; with fewer near a boundary, any plan agrees.
_LEAST_ROWS = 200
_LEAST_HARD = 30
# Built-in rows always help to set ranges, so that both languages and long states stay in range.
_LEAST_BUILTIN_SCALES = 96
# fp16 alone needs only ranges, and a check for gross faults.
_FP16_ROWS = 64, 250


@dataclass
class Rows:
    scales: list[Pass]
    search: Trial
    gate: Trial
    notes: list[str]
    _held_back: Examples = field(repr=False)

    def second_gate(self, reference: CpuRun) -> Trial:
        return _trial(self._held_back, "second gate", reference)[0]


def select_rows(
    examples: dict[Part, Examples], model: Model, reference: CpuRun, mixed: bool
) -> Rows:
    fitting, judging = examples["scales"], examples["gate"]
    if not mixed:
        fitting, judging = fitting.first(_FP16_ROWS[0]), judging.first(_FP16_ROWS[1])
    builtin = max(_LEAST_BUILTIN_SCALES, SIZES["scales"] - len(fitting.users))
    scales = passes_of(prepare(model, fitting.users + fitting.builtin[:builtin]))
    search = _trial(examples["search"], "search", reference)[0] if mixed else Trial([], [])
    gate, shortfall = _trial(judging, "gate", reference)
    notes = []
    if shortfall and any(part.users for part in examples.values()):
        notes.append(f"The calibration file is {shortfall}, so built-in rows were added to it.")
    if remaining := _shortfall(gate):
        notes.append(f"The gate's result is weak evidence, because its set of rows is {remaining}.")
    return Rows(scales, search, gate, notes, examples["second gate"])


def _trial(examples: Examples, part: Part, reference: CpuRun) -> tuple[Trial, str | None]:
    title = f"Asking the float model: {part}"
    trial = reference.trial(examples.users, title)
    if shortfall := _shortfall(trial):
        count = max(SIZES[part] - len(trial.rows), SIZES[part] // 2)
        trial += reference.trial(examples.builtin[:count], title)
    return trial, shortfall


def _shortfall(trial: Trial) -> str | None:
    found = compare(trial.reference, trial.reference)
    if len(trial.rows) < _LEAST_ROWS:
        return f"too small ({len(trial.rows)} rows for the gate, which needs {_LEAST_ROWS})"
    if found.decisive < _LEAST_ROWS // 2:
        return f"too close to call (only {found.decisive} have a clear answer)"
    if found.hard < _LEAST_HARD:
        return f"too easy ({found.hard} rows near a boundary, and the gate needs {_LEAST_HARD})"
    return None
