"""A small builder of ONNX graphs."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper

# AVX2 adds the products of two neighbouring weights in 16 bits. Within this sum none can overflow.
PAIR_RANGE = 127
_ZERO, _LEAST_PEAK = np.uint8(38), 1.0  # The bytes under this zero reach GELU's least, -0.17.


class Graph:
    """Values are names. An operand that is not a name becomes a constant."""

    def __init__(self) -> None:
        self._nodes: list[Any] = []
        self._constants: list[Any] = []
        self._rounded: set[str] = set()

    def op(self, kind: str, *operands: Any, **attributes: Any) -> str:
        names = [x if isinstance(x, str) else self._constant(x) for x in operands]
        output = f"value{len(self._nodes)}"
        self._nodes.append(helper.make_node(kind, names, [output], **attributes))
        return output

    def _constant(self, value: Any) -> str:
        array = np.asarray(value)
        if array.dtype.kind in "fi" and array.dtype != np.int8:
            array = array.astype(np.float32 if array.dtype.kind == "f" else np.int64)
        self._constants.append(numpy_helper.from_array(array, f"constant{len(self._constants)}"))
        return self._constants[-1].name

    def linear(self, x: str, weight: np.ndarray, bias: np.ndarray) -> str:
        """``x @ weight + bias`` in float32."""
        return self.op("Add", self.op("MatMul", x, weight), bias)

    def integer_linear(self, x: str, weight: np.ndarray, bias: np.ndarray) -> str:
        """``x @ weight + bias`` in bytes: one scale for all of ``x``, and one for each column."""
        rounded, step = _to_bytes(weight, any_rows=False)
        values, scale, zero = (f"{x} {part}" for part in ("bytes", "scale", "zero"))
        if x not in self._rounded:  # Queries, keys and values share theirs.
            self._rounded.add(x)
            self._nodes.append(
                helper.make_node("DynamicQuantizeLinear", [x], [values, scale, zero])
            )
        operands = values, rounded, scale, step, zero, "", bias
        return self.op("MatMulIntegerToFloat", *operands, domain="com.microsoft")

    def integer_linear_by_row(
        self, x: str, weight: np.ndarray, bias: np.ndarray, rows: str | None = None
    ) -> str:
        """`integer_linear` of a GELU's output: each row gets the full range of a byte.

        With ``rows``, ``x`` has columns for those rows of ``weight`` alone.
        """
        rounded, step = _to_bytes(weight, any_rows=rows is not None)
        size = self.op("Max", self.op("ReduceMax", x, [1]), _LEAST_PEAK)
        unit = self.op("Reshape", self.op("Div", size, 255.0 - _ZERO), [-1])
        zeros = self.op("Expand", _ZERO, self.op("Shape", unit))
        product = self.op(
            "MatMulIntegerToFloat",
            self.op("QuantizeLinear", x, unit, zeros, axis=0),
            self.op("Gather", rounded, rows) if rows else rounded,
            1 / (255.0 - _ZERO),
            step,
            _ZERO,
            domain="com.microsoft",
        )
        return self.op("Add", self.op("Mul", product, size), bias)

    def serialise(self, inputs: Mapping[str, int], outputs: list[str]) -> bytes:
        """``inputs`` gives the number of axes of each float32 input."""
        graph = helper.make_graph(
            self._nodes,
            "stepseg",
            [
                helper.make_tensor_value_info(name, TensorProto.FLOAT, [None] * axes)
                for name, axes in inputs.items()
            ],
            [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs],
            self._constants,
        )
        versions = [helper.make_opsetid("", 20), helper.make_opsetid("com.microsoft", 1)]
        return helper.make_model(graph, opset_imports=versions, ir_version=10).SerializeToString()


def _to_bytes(weight: np.ndarray, any_rows: bool) -> tuple[np.ndarray, np.ndarray]:
    """Whole numbers, and each column's step. With ``any_rows``, any two may become neighbours."""
    size = np.abs(weight)
    pairs = 2 * size if any_rows else size[0::2] + size[1::2]
    step = np.maximum(pairs.max(axis=0), 1e-12) / PAIR_RANGE
    return np.rint(weight / step).astype(np.int8), step
