"""The weights that stay on the host. The NPU cannot look up embeddings."""

import mmap
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt

from edge_judge.bundle import EMBEDDINGS, TABLES
from edge_judge.manifest import Pass

Array = npt.NDArray[Any]


class Tables:
    def __init__(self, folder: Path) -> None:
        mapped = np.load(folder / EMBEDDINGS, mmap_mode="r")
        self._pages: mmap.mmap = mapped.base
        self._pages.madvise(mmap.MADV_RANDOM)
        self.words: Array = np.asarray(mapped)
        with np.load(folder / TABLES) as stored:
            self.small: dict[str, Array] = dict(stored)

    def embed(self, given: Pass) -> Array:
        """Shape (tokens, width)."""
        rows = self.words[list(given.ids)].astype(np.float32)
        if "positions" in self.small:
            rows += self.small["positions"][: len(rows)]
        return rows

    def question_type(self, given: Pass) -> Array:
        return self.small["question_types"][given.question_type]

    def release_pages(self) -> None:
        self._pages.madvise(mmap.MADV_DONTNEED)
