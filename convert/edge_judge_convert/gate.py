"""The accuracy gate: how far a build's answers may stray from the float model's."""

from collections.abc import Sequence

import numpy as np

from edge_judge.bundle.manifest import Agreement
from edge_judge.models.base import softmax
from edge_judge.models.tables import Array

LEAST_AGREEMENT = 0.99
MOST_MEAN_SHIFT = 0.02
_DECISIVE_GAP = 0.1
_HARD_GAP = 0.5
_CONFIDENT = 0.9


def compare(reference: Sequence[Array], logits: Sequence[Array]) -> Agreement:
    """A row's shift is the largest change in any of its probabilities."""
    decisive = hard = changed = confident_flips = 0
    shifts = []
    for expected, given in zip(map(softmax, reference), map(softmax, logits), strict=True):
        second, first = np.sort(np.append(expected, 0))[-2:]
        sound = bool(np.isfinite(given).all())
        shifts.append(float(np.abs(given - expected).max()) if sound else 1.0)
        if first - second > _DECISIVE_GAP:
            flipped = not sound or bool(given.argmax() != expected.argmax())
            decisive += 1
            hard += bool(first - second < _HARD_GAP)
            changed += flipped
            confident_flips += flipped and bool(first >= _CONFIDENT)
    mean, most = float(np.mean(shifts or 0)), max(shifts, default=0.0)
    return Agreement(len(shifts), decisive, hard, changed, confident_flips, mean, most)


def passes_gate(agreement: Agreement) -> bool:
    return (
        agreement.rate >= LEAST_AGREEMENT
        and agreement.confident_flips == 0
        and agreement.mean_shift <= MOST_MEAN_SHIFT
    )


def passes_with_margin(reference: Sequence[Array], logits: Sequence[Array], margin: float) -> bool:
    """Whether it would still pass with each error `margin` times as large, in either direction."""
    strained = [
        expected + sign * margin * (given - expected)
        for sign in (1, -1)
        for expected, given in zip(reference, logits, strict=True)
    ]
    return passes_gate(compare([*reference, *reference], strained))


def describe(agreement: Agreement) -> str:
    return (
        f"{agreement.rate:.1%} of {agreement.decisive} decisive answers agree "
        f"({agreement.hard} hard), {agreement.confident_flips} confident ones flipped, "
        f"mean shift {agreement.mean_shift:.4f}"
    )
