"""The heads that `edge-judge learn` adds to a sentence encoder. Each is linear in the encoder's
vector and in named features: pieces of the text, and the state of the task."""

import re
import unicodedata
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np

from edge_judge.bundle import LEARNED
from edge_judge.bundle.manifest import INTENT_TASK, Task
from edge_judge.models.base import softmax
from edge_judge.models.tables import Array

Features = dict[int, float]

_WORDS = re.compile(r"[\u4e00-\u9fff]|[^\W\u4e00-\u9fff]+|[?$%]")
_READ_CHARACTERS = 600
PARTS = ("features", "sparse", "dense", "bias", "centres")


def hashed(named: Mapping[str, float]) -> Features:
    """Stored heads depend on this, and on the names that the functions above it give."""
    return {zlib.crc32(name.encode(errors="replace")): value for name, value in named.items()}


def text_features(text: str) -> Features:
    """Words, pairs of them and runs of letters: what an encoder blurs."""
    words = _WORDS.findall(unicodedata.normalize("NFKC", text[:_READ_CHARACTERS]).lower())
    whole = {f"w {word}" for word in words} | {
        f"p {a} {b}" for a, b in pairwise(["", *words, ""]) if words
    }
    runs = {
        padded[start : start + size]
        for padded in (f"<{word}>" for word in words if len(word) > 2)
        for size in (3, 4)
        for start in range(len(padded) - size + 1)
    }
    return hashed({name: len(group) ** -0.5 for group in (whole, runs) for name in group})


@dataclass
class LearnedHead:
    task: Task
    features: Array  # sorted hashes, one for each row of `sparse`
    sparse: Array
    dense: Array  # the last row is a bias of its own
    bias: Array
    centres: Array  # of each label's texts

    def logits(self, vector: Array, features: Features) -> Array:
        logits = self.bias + (vector @ self.dense[:-1] + self.dense[-1] if vector.any() else 0)
        if features and len(self.features):
            keys = np.fromiter(features, np.uint32, len(features))
            rows = np.searchsorted(self.features, keys).clip(max=len(self.features) - 1)
            values = np.fromiter(features.values(), np.float32) * (self.features[rows] == keys)
            logits += values @ self.sparse[rows].astype(np.float32)
        return logits

    def familiarity(self, vector: Array, label: int) -> float:
        """A head is sure of something even for text unlike any that it saw. This is not."""
        return float(self.centres[label] @ vector) if vector.any() else 1.0

    def choose(self, vector: Array, features: Features) -> tuple[str | None, float, bool]:
        """The likeliest label, its probability, and whether that is enough to go by."""
        shares = softmax(self.logits(vector, features))
        best, task = int(shares.argmax()), self.task
        share, familiarity = float(shares[best]), self.familiarity(vector, best)
        sure = sureness_of(task.name, share, familiarity) >= task.thresholds[best]
        return task.labels[best], share, sure and familiarity >= task.least_familiarity


def sureness_of(task: str, share: float, familiarity: float) -> float:
    """What a threshold applies to. Text that is out of scope shows best in the two together."""
    return share * max(familiarity, 0.0) if task == INTENT_TASK else share


def load_heads(folder: Path, tasks: list[Task]) -> dict[str, LearnedHead]:
    if not tasks:
        return {}
    with np.load(folder / LEARNED) as stored:
        return {
            task.name: LearnedHead(task, *(stored[f"{task.name}.{part}"] for part in PARTS))
            for task in tasks
        }
