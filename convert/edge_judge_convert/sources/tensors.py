"""Read safetensors by exact name and shape, and account for every tensor."""

from pathlib import Path

import ml_dtypes  # noqa: F401  (teaches numpy bfloat16)
import numpy as np
from safetensors import SafetensorError, safe_open

from edge_judge.errors import UsageError
from edge_judge.models.tables import Array
from edge_judge_convert.network import Linear, Norm
from edge_judge_convert.sources.base import require_file


class Tensors:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._unread: dict[str, Path] = {}
        for path in sorted(folder.glob("model*.safetensors")) or [folder / "model.safetensors"]:
            try:
                with safe_open(require_file(path), "np") as file:
                    self._unread |= dict.fromkeys(file.keys(), path)
            except SafetensorError as error:
                raise UsageError(f"{path} is damaged ({error}). Download it again.") from None

    def __contains__(self, name: str) -> bool:
        return name in self._unread

    def take(self, name: str, *shape: int | None) -> Array:
        """None in `shape` stands for any size."""
        if name not in self._unread:
            raise UsageError(f"{self._folder} lacks the tensor {name}, which its config calls for.")
        with safe_open(self._unread.pop(name), "np") as file:
            stored = file.get_tensor(name)
        sizes = zip(shape, stored.shape, strict=False)
        if len(shape) != stored.ndim or any(want not in (None, have) for want, have in sizes):
            raise UsageError(
                f"the tensor {name} has shape {stored.shape}, but the config calls for {shape}."
            )
        if stored.dtype.kind in "iu":
            raise UsageError(f"the tensor {name} is already quantised. Give the float model.")
        values = stored.astype(np.float32)
        if not np.isfinite(values).all():
            raise UsageError(f"the tensor {name} holds NaN or infinity. Give a sound checkpoint.")
        return values

    def linear(self, name: str, outputs: int | None, inputs: int, *, bias: bool = True) -> Linear:
        weight = self.take(f"{name}.weight", outputs, inputs)
        return Linear(name, weight, self._bias(name, len(weight), bias))

    def norm(self, name: str, width: int, epsilon: float, *, bias: bool = True) -> Norm:
        return Norm(self.take(f"{name}.weight", width), self._bias(name, width, bias), epsilon)

    def finish(self, *unneeded: str) -> None:
        """Refuse leftovers, but for modules known to play no part in an answer."""
        unused = [
            name
            for name in self._unread
            if not any(name == module or name.startswith(f"{module}.") for module in unneeded)
        ]
        if unused:
            raise UsageError(
                f"{self._folder} has {len(unused)} tensors that this architecture does not use "
                f"({', '.join(unused[:4])}). Leaving them out could change its answers."
            )

    def _bias(self, name: str, size: int, present: bool) -> Array:
        return self.take(f"{name}.bias", size) if present else np.zeros(size, np.float32)
