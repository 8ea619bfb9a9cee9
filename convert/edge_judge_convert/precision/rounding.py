"""Round weights to int8 so that later columns make up for the error in earlier ones.

This is the GPTQ method (Frantar et al., 2022).
"""

import numpy as np

from edge_judge.models.tables import Array

_BLOCK = 64
_DAMPING = 0.05


class Rounder:
    """Rounds any matrix that reads an input with this covariance."""

    def __init__(self, covariance: Array) -> None:
        variance = covariance.diagonal()
        self._order = np.argsort(-variance)
        damping = _DAMPING * float(variance.mean()) + 1e-12
        damped = covariance[np.ix_(self._order, self._order)] + damping * np.eye(len(variance))
        upper = np.linalg.cholesky(np.linalg.inv(damped)).T
        self._spread = (upper / upper.diagonal()[:, None]).astype(np.float32)
        # The variance that each input keeps once the others have made up for it.
        self.residual_variance = float((upper.diagonal() ** -2.0).sum())

    def round(self, weight: Array) -> tuple[Array, Array]:
        """The integers, and each output channel's step."""
        steps = np.maximum(np.abs(weight).max(axis=1), 1e-12) / np.float32(127)
        columns = np.ascontiguousarray((weight / steps[:, None]).T[self._order])
        rounded = np.empty_like(columns)
        for start in range(0, len(columns), _BLOCK):
            stop = min(start + _BLOCK, len(columns))
            errors = np.empty_like(columns[start:stop])
            for done, index in enumerate(range(start, stop)):
                wanted = columns[index] - self._spread[start:index, index] @ errors[:done]
                rounded[index] = np.clip(np.rint(wanted), -127, 127)
                errors[done] = wanted - rounded[index]
            columns[stop:] -= self._spread[start:stop, stop:].T @ errors
        return rounded[np.argsort(self._order)].T.astype(np.int8), steps
