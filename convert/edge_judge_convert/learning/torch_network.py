"""The converter's own `Network`, run by PyTorch so that it can be trained. So any source that
converts can be trained, with no other model library."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from edge_judge.bundle.manifest import Pass, PooledHead
from edge_judge.models.tables import Array
from edge_judge_convert.graph.common import outside_window, rotary_angles
from edge_judge_convert.network import Activation, Attention, Linear, Norm, compute
from edge_judge_convert.sources.base import Source

Tensor = Any
_DROPOUT = 0.1


class TorchEncoder:
    """Tokens of a whole batch lie end to end, and are padded only for attention."""

    def __init__(self, source: Source, device: str) -> None:
        self._source, self._device, self.training = source, device, False
        arrays = source.network.arrays()
        self.weights = {
            name: torch.tensor(a, device=device).requires_grad_() for name, a in arrays.items()
        }
        self._by_array = {id(array): self.weights[name] for name, array in arrays.items()}

    def __call__(self, passes: Sequence[Pass]) -> Tensor:
        """A unit vector for each."""
        source, lengths = self._source, np.array([len(given.ids) for given in passes])
        present = np.arange(lengths.max()) < lengths[:, None]
        rows = source.words[[token for given in passes for token in given.ids]].astype(np.float32)
        if "positions" in source.tables:
            rows += source.tables["positions"][present.nonzero()[1]]
        self._present = self._tensor(present)
        self._places = self._tensor(present.ravel().nonzero()[0])
        hidden = self._padded(compute(source.network, self, self._tensor(rows)).float())
        return functional.normalize(self._pool(hidden, self._tensor(lengths)).float())

    def norm(self, x: Tensor, norm: Norm) -> Tensor:
        gain, bias = self._by_array[id(norm.gain)], self._by_array[id(norm.bias)]
        return functional.layer_norm(x.float(), gain.shape, gain, bias, norm.epsilon)

    def project(self, x: Tensor, linear: Linear) -> Tensor:
        return functional.linear(
            x, self._by_array[id(linear.weight)], self._by_array[id(linear.bias)]
        )

    def project_onto(self, stream: Tensor, x: Tensor, linear: Linear) -> Tensor:
        return stream + functional.dropout(self.project(x, linear), _DROPOUT, self.training)

    def attend(
        self, query: Tensor, key: Tensor, value: Tensor, attention: Attention, width: int
    ) -> Tensor:
        query, key, value = (
            self._padded(x).unflatten(2, (attention.heads, -1)).transpose(1, 2)
            for x in (query, key, value)
        )
        length, seen = query.shape[2], self._present[:, None, None]
        if attention.rotary_base:
            angles = rotary_angles(length, width // attention.heads, attention.rotary_base)
            query, key = (
                _rotated(x, self._tensor(np.tile(angles, 2).astype(np.float32)))
                for x in (query, key)
            )
        if attention.window is not None:
            near = ~outside_window(length, attention.window)
            seen = (seen & self._tensor(near)) | self._tensor(np.eye(length, dtype=bool))
        scores = (query @ key.transpose(2, 3)).masked_fill(~seen, -1e4)
        context = (scores.softmax(-1) @ value).transpose(1, 2).flatten(2).flatten(0, 1)
        return context.index_select(0, self._places)

    def activate(self, x: Tensor, activation: Activation) -> Tensor:
        return getattr(functional, activation)(x)

    def multiply(self, left: Tensor, right: Tensor) -> Tensor:
        return left * right

    def add_question_type(self, x: Tensor) -> Tensor:
        raise TypeError("only a sentence encoder is trained")

    at_markers = add_question_type

    def _tensor(self, values: Array) -> Tensor:
        return torch.as_tensor(values, device=self._device)

    def _padded(self, x: Tensor) -> Tensor:
        flat = x.new_zeros(self._present.numel(), x.shape[1]).index_copy(0, self._places, x)
        return flat.unflatten(0, self._present.shape)

    def _pool(self, hidden: Tensor, lengths: Tensor) -> Tensor:
        head, tables = self._source.head, self._source.tables
        count, ranks = lengths[:, None], self._present.cumsum(1)[..., None]
        modes: dict[str, Callable[[], Tensor]] = {
            "cls": lambda: hidden[:, 0],
            "last": lambda: hidden[torch.arange(len(hidden)), lengths - 1],
            "max": lambda: hidden.masked_fill(~self._present[..., None], -1e4).amax(1),
            "mean": lambda: hidden.sum(1) / count,
            "mean_sqrt_len": lambda: hidden.sum(1) / count.sqrt(),
            "weighted_mean": lambda: (hidden * ranks).sum(1) / (count * (count + 1) / 2),
        }
        assert isinstance(head, PooledHead)
        vector = torch.cat([modes[mode]() for mode in head.pooling], 1)
        for index, activation in enumerate(head.dense):
            weight, bias = (
                self._tensor(tables[f"dense{index}_{part}"]) for part in ("weight", "bias")
            )
            vector = functional.linear(vector, weight, bias)
            vector = vector if activation == "identity" else getattr(torch, activation)(vector)
        return vector


def _rotated(x: Tensor, angles: Tensor) -> Tensor:
    first, second = x.chunk(2, dim=-1)
    return (x * angles.cos() + torch.cat([-second, first], -1) * angles.sin()).to(x.dtype)
