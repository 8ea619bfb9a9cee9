"""Softmax regression on the encoder's vectors, and on sparse features, at a cost linear in rows."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from edge_judge.models.base import softmax
from edge_judge.models.learned import Features
from edge_judge.models.tables import Array

_MOST_FEATURES, _MOST_WEIGHTS = 40_000, 5_000_000
_SHRINKAGE = 0.5
_BATCH = 64


def class_weights(labels: Array, count: int) -> Array:
    """For each row. The square root lifts a rare label without letting it swamp a common one."""
    weights = np.bincount(labels, minlength=count).clip(1)[labels] ** -0.25
    return (weights / weights.mean()).astype(np.float32)


def _batches(rows: int, epochs: int, least: int) -> Iterator[Array]:
    rng, per_epoch = np.random.default_rng(0), -(-rows // _BATCH)
    for _ in range(max(epochs, -(-least // per_epoch))):
        yield from np.array_split(rng.permutation(rows), per_epoch)


def _errors(logits: Array, labels: Array, weights: Array) -> Array:
    errors = softmax(logits)
    errors[np.arange(len(labels)), labels] -= 1
    return errors * weights[:, None]


def fit_dense(vectors: Array, labels: Array, count: int) -> tuple[Array, Array]:
    """It starts from each label's centre, in a space where the spread within labels is evened out.
    With few rows that start is most of the answer."""
    centres = centres_of(vectors, labels, count, unit=False)
    spread = vectors - centres[labels]
    covariance = spread.T @ spread / len(spread)
    floor = _SHRINKAGE * max(np.trace(covariance) / len(covariance), 1e-6)
    values, axes = np.linalg.eigh((1 - _SHRINKAGE) * covariance + floor * np.eye(len(covariance)))
    whiten, mean = (axes / np.sqrt(values)).astype(np.float32), vectors.mean(axis=0)
    whiten /= max(np.linalg.norm((vectors - mean) @ whiten, axis=1).mean(), 1e-6)
    inputs, starts = (vectors - mean) @ whiten, (centres - mean) @ whiten
    dense, bias = 20 * starts.T.copy(), -10 * (starts**2).sum(axis=1)
    weights = class_weights(labels, count)
    steps = list(_batches(len(labels), 12, 200))
    for step, rows in enumerate(steps):
        errors = _errors(inputs[rows] @ dense + bias, labels[rows], weights[rows])
        rate = 1.0 * (1 - step / len(steps))
        dense -= rate * inputs[rows].T @ errors
        bias -= rate * 0.05 * errors.sum(axis=0)
    dense = whiten @ dense
    return dense, bias - mean @ dense


def fit_sparse(rows: Sequence[Features], labels: Array, count: int) -> tuple[Array, Array, Array]:
    """The features' hashes, sorted; their weights; and the bias."""
    uses = Counter(key for row in rows for key in row)
    kept = sorted(key for key, _ in uses.most_common(min(_MOST_FEATURES, _MOST_WEIGHTS // count)))
    places = {key: place for place, key in enumerate(kept)}
    rarity = np.array([np.log(1 + len(rows) / uses[key]) for key in kept], np.float32)
    rarity = np.sqrt(rarity / max(np.log(1 + len(rows)), 1e-6))
    columns = [np.array([places[k] for k in row if k in places], np.intp) for row in rows]
    values = [
        np.array([v for k, v in row.items() if k in places], np.float32) * rarity[own]
        for row, own in zip(rows, columns, strict=True)
    ]
    sparse, bias = np.zeros((len(kept), count), np.float32), np.zeros(count, np.float32)
    weights, squares = class_weights(labels, count), np.full(len(kept), 1e-3, np.float32)
    for batch in _batches(len(rows), 6, 300):
        used, where = np.unique(
            np.concatenate([columns[row] for row in batch]), return_inverse=True
        )
        inputs = np.zeros((len(batch), len(used)), np.float32)
        owners = np.repeat(np.arange(len(batch)), [len(columns[row]) for row in batch])
        inputs[owners, where] = np.concatenate([values[row] for row in batch])
        own = sparse[used]
        errors = _errors(inputs @ own + bias, labels[batch], weights[batch])
        slope = inputs.T @ errors
        squares[used] += np.einsum("ij,ij->i", slope, slope)  # Adagrad, one rate for each feature
        sparse[used] = own - slope * (2.0 / np.sqrt(squares[used] + 0.1))[:, None]
        bias -= 0.01 * errors.sum(axis=0)
    return np.array(kept, np.uint32), sparse * rarity[:, None], bias


def centres_of(vectors: Array, labels: Array, count: int, unit: bool = True) -> Array:
    sums = np.zeros((count, vectors.shape[1]), np.float32)
    np.add.at(sums, labels, vectors)
    sizes = np.linalg.norm(sums, axis=1) if unit else np.bincount(labels, minlength=count)
    return (sums / np.maximum(sizes, 1e-6)[:, None]).astype(np.float32)


def blend(experts: Sequence[Array], labels: Array) -> Array:
    """How much of each one's logits to take. Fitted on held-out rows, this is the calibration."""
    stacked, shares = np.stack(experts).astype(np.float64), np.full(len(experts), 0.5)
    rows = np.arange(len(labels))

    def loss(shares: Array) -> float:
        chosen = softmax(np.tensordot(shares, stacked, 1))[rows, labels]
        # A mislabelled row costs only so much, and a few easy rows cannot push towards certainty.
        return float(-np.log(chosen + 1e-3).sum() + ((shares - 0.5) ** 2).sum())

    for step in (1.0, 0.5, 0.25, 0.12, 0.06, 0.03):
        moves = step * np.concatenate([np.eye(len(experts)), -np.eye(len(experts))])
        for _ in range(8):
            best = min([shares, *np.maximum(shares + moves, 0.02)], key=loss)
            if best is shares:
                break
            shares = best
    return shares
