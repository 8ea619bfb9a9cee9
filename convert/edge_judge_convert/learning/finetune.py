"""Train the encoder so that texts with one label lie together.

Labels are directions in the encoder's own space, so cosines keep their meaning, and the judge can
go on ranking tools that the rows never mention.
"""

import random
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch.nn import functional

from edge_judge.bundle.manifest import Pass
from edge_judge.models.pooled import SentenceEncoder
from edge_judge.models.tables import Array
from edge_judge_convert.learning import linear
from edge_judge_convert.learning.examples import Example
from edge_judge_convert.learning.torch_network import TorchEncoder
from edge_judge_convert.progress import track
from edge_judge_convert.sources.base import Source

BATCH = 48
RATE = 1e-4
SCALE = 16.0
SMOOTHING = 0.05
WORD_DROPOUT = 0.1
MARGIN = 0.1
_MOST_TOKENS = 96


class Subject(NamedTuple):
    labels: list[str]
    examples: list[Example]


def epochs_for(rows: int) -> float:
    """A few rows need many passes and many rows few; no run reads more than 60,000 rows' worth."""
    return min(10.0, max(60_000 / rows, 1.0), 4 * (12_000 / rows) ** 0.3)


class Trainer:
    def __init__(self, source: Source, reader: SentenceEncoder) -> None:
        torch.manual_seed(0)
        self._device = "cuda" if torch.cuda.is_available() else "cpu"
        self._encoder, self._reader = TorchEncoder(source, self._device), reader
        self._rng = random.Random(0)
        # Without these instructions, bfloat16 is slower than float32.
        self._fast = self._device == "cpu" and "_bf16" in Path("/proc/cpuinfo").read_text()

    def vectors(self, texts: Iterable[str]) -> dict[str, Array]:
        ordered = sorted(set(texts) - {""}, key=lambda text: (len(text), text))
        vectors = {"": np.zeros(self._reader.width, np.float32)}
        self._encoder.training = False
        with torch.no_grad():
            for start in range(0, len(ordered), 64):
                batch = ordered[start : start + 64]
                found = self._run([self._reader.read(text)[0] for text in batch])
                vectors |= zip(batch, found.cpu().numpy(), strict=True)
        return vectors

    def train(self, subjects: Sequence[Subject], share: float = 1.0) -> None:
        """`share` shortens a run that goes on from another."""
        passes = []
        targets = []
        allowed = []
        weights = []
        centres = list[Array]()
        total = sum(len(subject.labels) for subject in subjects)
        for labels, examples in subjects:
            places, first = {label: n for n, label in enumerate(labels)}, len(centres)
            own = np.array([places.get(example.label or "", -1) for example in examples])
            few = [row for label in range(len(labels)) for row in np.flatnonzero(own == label)[:16]]
            vectors = self.vectors(examples[row].text for row in few)
            matrix = np.stack([vectors[examples[row].text] for row in few])
            centres += list(linear.centres_of(matrix, own[few], len(labels)))
            passes += [self._reader.read(example.text)[0] for example in examples]
            targets += np.where(own >= 0, own + first, -1).tolist()
            allowed += [(first, len(centres))] * len(examples)
            weights += linear.class_weights(own + 1, len(labels) + 1).tolist()
        directions = torch.tensor(np.stack(centres), device=self._device).requires_grad_()
        steps = max(round(share * epochs_for(len(passes)) * len(passes) / BATCH), 20)
        groups = [
            {"params": list(self._encoder.weights.values())},
            {"params": [directions], "lr": 1e-3},
        ]
        optimiser = torch.optim.AdamW(groups, RATE * share**0.5, weight_decay=0.01, fused=True)
        schedule = torch.optim.lr_scheduler.LambdaLR(
            optimiser,
            lambda step: min((step + 1) / (0.08 * steps), (steps - step) / (0.92 * steps)),
        )
        order: list[int] = []
        self._encoder.training = True
        for _ in track(range(steps), "Training the encoder"):
            if len(order) < BATCH:
                order = self._rng.sample(range(len(passes)), len(passes)) + order
            batch, order = order[-BATCH:], order[:-BATCH]
            cosines = (
                self._run([self._thinned(passes[row]) for row in batch])
                @ functional.normalize(directions).T
            )
            wanted = np.zeros((len(batch), total), np.float32)
            inside = np.zeros((len(batch), total), bool)
            margins = np.zeros_like(wanted)
            for place, row in enumerate(batch):
                first, last = allowed[row]
                # A row out of scope belongs to every label alike, and so to none.
                even = SMOOTHING if targets[row] >= 0 else 1.0
                inside[place, first:last], wanted[place, first:last] = True, even / (last - first)
                if targets[row] >= 0:
                    wanted[place, targets[row]] += 1 - even
                    margins[place, targets[row]] = MARGIN
                wanted[place] *= weights[row]
            wanted_t, inside_t, margins_t = (
                torch.as_tensor(x, device=self._device) for x in (wanted, inside, margins)
            )
            logits = (SCALE * (cosines - margins_t)).masked_fill(~inside_t, -1e4)
            (-(wanted_t * logits.log_softmax(1)).sum(1).mean()).backward()
            optimiser.step()
            schedule.step()
            optimiser.zero_grad()

    def save(self, path: Path) -> None:
        arrays = {name: w.detach().cpu().numpy() for name, w in self._encoder.weights.items()}
        np.savez(path, **arrays)

    def _run(self, passes: Sequence[Pass]) -> "torch.Tensor":
        with torch.autocast("cpu", torch.bfloat16, enabled=self._fast):
            return self._encoder(passes)

    def _thinned(self, given: Pass) -> Pass:
        """With a few tokens left out, so that no one word carries a label."""
        head = self._reader.head
        inner = given.ids[len(head.prefix_ids) : len(given.ids) - len(head.suffix_ids)][
            :_MOST_TOKENS
        ]
        kept = [token for token in inner if len(inner) < 4 or self._rng.random() > WORD_DROPOUT]
        return Pass((*head.prefix_ids, *(kept or inner), *head.suffix_ids))
