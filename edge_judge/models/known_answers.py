"""Compare an output with the one that the converter recorded."""

import numpy as np

from edge_judge.bundle.manifest import KnownAnswer
from edge_judge.models.tables import Array


def distance(vector: Array, expected: Array) -> float:
    """Relative to the size of what was expected. Zeros are at 1, and NaN passes no limit."""
    return float(np.linalg.norm(vector - expected)) / max(float(np.linalg.norm(expected)), 1e-6)


def reproduces(vector: Array, known: KnownAnswer) -> bool:
    expected = np.array(known.expected)
    return vector.shape == expected.shape and distance(vector, expected) <= known.tolerance
