"""Write ONNX nodes, with large constants streamed to a file that several graphs can share."""

import hashlib
import itertools
from collections.abc import Callable, Sequence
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
        self._constant_names: dict[object, str] = {}
        self._known: dict[object, str] = {}
        self._domains: set[str] = set()
        self._numbers = itertools.count()

    def input(self, name: str, shape: Sequence[int | str], dtype: Any = np.float32) -> str:
        element = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        self._inputs.append(helper.make_tensor_value_info(name, element, shape))
        return name

    def constant(self, values: Any, dtype: Any = np.float32, owner: str = "") -> str:
        array = np.asarray(values, dtype, order="C")
        inline = array.nbytes < _INLINE_BYTES
        content = array.tobytes() if inline else self._weights.offset_of(array)
        key = (array.dtype.str, array.shape, content, owner)
        if key not in self._constant_names:
            name = self._constant_names[key] = f"constant_{len(self._constants)}"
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
        return self._constant_names[key]

    def integers(self, *values: int) -> str:
        return self.constant(values, np.int64)

    def node(self, operator: str, *inputs: str, **attributes: Any) -> str:
        key = (operator, inputs, repr(attributes))
        if key not in self._known:
            name = self._known[key] = f"{operator}_{next(self._numbers)}"
            self._nodes.append(helper.make_node(operator, inputs, [name], name, **attributes))
            self._domains.add(self._nodes[-1].domain)
        return self._known[key]

    def split(self, x: str, sizes: Sequence[int], axis: int) -> list[str]:
        if len(sizes) == 1:
            return [x]
        first = self.node("Split", x, self.integers(*sizes), axis=axis)
        names = [first, *(f"{first}_{index}" for index in range(1, len(sizes)))]
        if self._nodes[-1].name == first:
            self._nodes[-1].output[:] = names
        return names

    def reshape(self, x: str, *shape: int) -> str:
        return self.node("Reshape", x, self.integers(*shape))

    def either(self, condition: str, then: Callable[[], str], otherwise: Callable[[], str]) -> str:
        """Both give a float tensor."""
        branches = {}
        for name, write in (("then_branch", then), ("else_branch", otherwise)):
            nodes, output = self._apart(write)
            result = helper.make_tensor_value_info(output, onnx.TensorProto.FLOAT, None)
            branches[name] = helper.make_graph(nodes, output, [], [result])
        return self.node("If", condition, **branches)

    def loop(
        self, count: str, first: str, kind: onnx.TypeProto, step: Callable[[str, str], str]
    ) -> str:
        """`step` makes the next value from the turn's number and the last value."""
        turn, going, last = (f"{x}_{next(self._numbers)}" for x in ("turn", "going", "last"))
        nodes, output = self._apart(lambda: step(turn, last))
        inputs = [
            helper.make_tensor_value_info(turn, onnx.TensorProto.INT64, ()),
            helper.make_tensor_value_info(going, onnx.TensorProto.BOOL, ()),
            helper.make_value_info(last, kind),
        ]
        outputs = [inputs[1], helper.make_value_info(output, kind)]
        return self.node(
            "Loop", count, "", first, body=helper.make_graph(nodes, output, inputs, outputs)
        )

    def _apart(self, write: Callable[[], str]) -> tuple[list[onnx.NodeProto], str]:
        """The nodes that `write` adds, which nothing written later may read, and their result."""
        outer = self._nodes, self._known
        self._nodes, self._known = [], dict(self._known)
        output, nodes = write(), self._nodes
        self._nodes, self._known = outer
        return nodes, output

    def save(self, path: Path, output: str, shape: Sequence[int | str]) -> None:
        result = helper.make_tensor_value_info(output, onnx.TensorProto.FLOAT, shape)
        graph = helper.make_graph(self._nodes, path.stem, self._inputs, [result], self._constants)
        opsets = [helper.make_opsetid("", 17)]
        opsets += [helper.make_opsetid(d, 1) for d in sorted(self._domains - {""})]
        # The newest opset and IR version that every supported toolkit reads.
        model = helper.make_model(graph, opset_imports=opsets, ir_version=8)
        path.write_bytes(model.SerializeToString())
