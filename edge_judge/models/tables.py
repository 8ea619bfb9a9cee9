"""The weights that stay on the host. The NPU cannot look up embeddings."""

import os
import weakref
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt

from edge_judge.bundle import EMBEDDINGS, TABLES
from edge_judge.bundle.manifest import Pass

Array = npt.NDArray[Any]


class Tables:
    def __init__(self, folder: Path) -> None:
        mapped = np.load(folder / EMBEDDINGS, mmap_mode="r")
        self.word_count: int = mapped.shape[0]
        self.width: int = mapped.shape[1]
        self._start = mapped.offset
        self._file = os.open(folder / EMBEDDINGS, os.O_RDONLY)
        weakref.finalize(self, os.close, self._file)
        with np.load(folder / TABLES) as stored:
            self.small: dict[str, Array] = dict(stored)

    def words(self, ids: Sequence[int]) -> Array:
        """Read, and not mapped: the kernel would keep megabytes resident around every row."""
        size = 2 * self.width
        rows = b"".join([os.pread(self._file, size, self._start + id * size) for id in ids])
        return np.frombuffer(rows, np.float16).reshape(len(ids), self.width).astype(np.float32)

    def embed(self, given: Pass) -> Array:
        """Shape (tokens, width)."""
        rows = self.words(given.ids)
        if "positions" in self.small:
            rows += self.small["positions"][: len(rows)]
        return rows

    def question_type(self, given: Pass) -> Array:
        return self.small["question_types"][given.question_type]
