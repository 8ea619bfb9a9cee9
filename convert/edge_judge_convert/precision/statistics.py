"""What calibration saw, per channel, and how that changes when a channel is rescaled."""

from dataclasses import dataclass

import numpy as np

from edge_judge.models.tables import Array
from edge_judge_convert.network import Norm


@dataclass(eq=False)
class Channels:
    low: Array
    high: Array
    mean: Array
    importance: Array  # summed squares of the answer's gradient
    scale: Array  # what each channel has been divided by since it was seen
    rows: int = 0

    @classmethod
    def empty(cls, width: int) -> "Channels":
        infinite, zeros = np.full(width, np.inf), np.zeros(width)
        return cls(infinite, -infinite, zeros, zeros.copy(), np.ones(width))

    def see(self, rows: Array) -> None:
        self.low = np.minimum(self.low, rows.min(axis=0))
        self.high = np.maximum(self.high, rows.max(axis=0))
        self.rows += len(rows)
        self.mean = self.mean + (rows.mean(axis=0) - self.mean) * (len(rows) / self.rows)

    def see_gradient(self, rows: Array) -> None:
        self.importance = self.importance + np.einsum("ij,ij->j", rows, rows)

    @property
    def centre(self) -> Array:
        return (self.low + self.high) / 2

    @property
    def radius(self) -> Array:
        return (self.high - self.low) / 2

    @property
    def peak(self) -> Array:
        return np.maximum(-self.low, self.high)

    def rescaled(self, scale: Array, shift: Array | float = 0.0) -> "Channels":
        """The same observations of `(x - shift) / scale`."""
        low, high, mean = ((x - shift) / scale for x in (self.low, self.high, self.mean))
        return Channels(low, high, mean, self.importance * scale**2, self.scale * scale, self.rows)


class Moments:
    """The covariance of an input, shared by the projections that read it."""

    def __init__(self, first_rows: Array) -> None:
        # Measured from near the mean, so that float32 keeps the digits that matter.
        self._origin = first_rows.mean(axis=0)
        self._sum = np.zeros_like(self._origin)
        self._products = np.zeros((len(self._sum), len(self._sum)), np.float32)
        self._rows = 0

    def see(self, rows: Array) -> None:
        rows = rows - self._origin
        self._products += rows.T @ rows
        self._sum += rows.sum(axis=0)
        self._rows += len(rows)

    def variance(self) -> Array:
        return np.maximum(self._products.diagonal() / self._rows - (self._sum / self._rows) ** 2, 0)

    def covariance(self) -> Array:
        mean = self._sum.astype(np.float64) / self._rows
        return self._products / self._rows - np.outer(mean, mean)


@dataclass(eq=False)
class Seen:
    input: Channels
    output: Channels
    moments: Moments


class Statistics:
    def __init__(self) -> None:
        self.projections: dict[str, Seen] = {}
        self.norm_input_peaks: dict[Norm, float] = {}
        self.score_peak = 0.0

    def see_projection(self, name: str, first_reader: str, given: Array, result: Array) -> Seen:
        if name not in self.projections:
            shared = self.projections.get(first_reader)
            moments = shared.moments if shared else Moments(given)
            widths = given.shape[1], result.shape[1]
            self.projections[name] = Seen(
                Channels.empty(widths[0]), Channels.empty(widths[1]), moments
            )
        seen = self.projections[name]
        seen.input.see(given)
        seen.output.see(result)
        if name == first_reader:
            seen.moments.see(given)
        return seen

    def see_norm_input(self, norm: Norm, rows: Array) -> None:
        self.norm_input_peaks[norm] = max(self.norm_input_peaks.get(norm, 0.0), _peak(rows))

    def see_scores(self, scores: Array) -> None:
        self.score_peak = max(self.score_peak, _peak(scores))


def _peak(values: Array) -> float:
    return float(max(values.max(), -values.min()))
