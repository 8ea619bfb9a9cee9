"""Write ONNX nodes, with large constants streamed to a file that several graphs can share."""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from edge_judge.models.tables import Array

_INLINE_BYTES = 1024
_ALIGNMENT = 64


class WeightFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._offsets: dict[bytes, int] = {}
        path.write_bytes(b"")

    def offset_of(self, values: Array) -> int:
        key = hashlib.sha256(values.data).digest()
        if key not in self._offsets:
            with self.path.open("ab") as file:
                file.write(bytes(-file.tell() % _ALIGNMENT))
                self._offsets[key] = file.tell()
                file.write(values.data)
        return self._offsets[key]


class GraphWriter:
    """Asking twice for the same constant or node gives the same tensor."""

    def __init__(self, weights: WeightFile) -> None:
        self._weights = weights
        self._inputs: list[onnx.ValueInfoProto] = []
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []
        self._known: dict[object, str] = {}

    def input(self, name: str, shape: Sequence[int | str], dtype: Any = np.float32) -> str:
        element = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        self._inputs.append(helper.make_tensor_value_info(name, element, shape))
        return name

    def constant(self, values: Any, dtype: Any = np.float32, owner: str = "") -> str:
        array = np.asarray(values, dtype, order="C")
        inline = array.nbytes < _INLINE_BYTES
        content = array.tobytes() if inline else self._weights.offset_of(array)
        key = (array.dtype.str, array.shape, content, owner)
        if key not in self._known:
            name = self._known[key] = f"constant_{len(self._constants)}"
            if inline:
                tensor = numpy_helper.from_array(array, name)
            else:
                element = helper.np_dtype_to_tensor_dtype(array.dtype)
                tensor = onnx.TensorProto(name=name, data_type=element, dims=array.shape)
                tensor.data_location = onnx.TensorProto.EXTERNAL
                place = {"location": self._weights.path.name, "offset": content}
                for field, value in (place | {"length": array.nbytes}).items():
                    tensor.external_data.add(key=field, value=str(value))
            self._constants.append(tensor)
        return self._known[key]

    def integers(self, *values: int) -> str:
        return self.constant(values, np.int64)

    def node(self, operator: str, *inputs: str, **attributes: Any) -> str:
        key = (operator, inputs, repr(attributes))
        if key not in self._known:
            name = self._known[key] = f"{operator}_{len(self._nodes)}"
            self._nodes.append(helper.make_node(operator, inputs, [name], name, **attributes))
        return self._known[key]

    def split_channels(self, x: str, sizes: Sequence[int]) -> list[str]:
        if len(sizes) == 1:
            return [x]
        first = self.node("Split", x, self.integers(*sizes), axis=1)
        names = [first, *(f"{first}_{index}" for index in range(1, len(sizes)))]
        if self._nodes[-1].name == first:
            self._nodes[-1].output[:] = names
        return names

    def reshape(self, x: str, *shape: int) -> str:
        return self.node("Reshape", x, self.integers(*shape))

    def save(self, path: Path, output: str, shape: Sequence[int | str]) -> None:
        result = helper.make_tensor_value_info(output, onnx.TensorProto.FLOAT, shape)
        graph = helper.make_graph(self._nodes, path.stem, self._inputs, [result], self._constants)
        opsets = [helper.make_opsetid("", 17)]
        opsets += [helper.make_opsetid(d, 1) for d in {node.domain for node in self._nodes} - {""}]
        # The newest opset and IR version that every supported toolkit reads.
        model = helper.make_model(graph, opset_imports=opsets, ir_version=8)
        path.write_bytes(model.SerializeToString())
