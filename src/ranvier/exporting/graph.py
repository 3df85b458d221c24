"""An ONNX graph that is built by doing arithmetic on its values."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper


class Graph:
    """A subgraph shares its `outer` graph's names and constants."""

    def __init__(self, dtype: str, outer: Graph | None = None) -> None:
        self.dtype = dtype
        """Of the inputs, constants and outputs that are added from now on."""
        self._numbers: Iterator[int] = outer._numbers if outer else itertools.count()
        self._constants: dict[Any, onnx.TensorProto] = outer._constants if outer else {}
        self._nodes: list[onnx.NodeProto] = []
        self._inputs: list[onnx.ValueInfoProto] = []
        self._is_inner = outer is not None

    @property
    def type(self) -> int:
        return helper.np_dtype_to_tensor_dtype(np.dtype(self.dtype))

    def _name(self) -> str:
        return f"v{next(self._numbers)}"

    def input(self, shape: Sequence[int | str], name: str = "") -> Value:
        self._inputs.append(helper.make_tensor_value_info(name or self._name(), self.type, shape))
        return Value(self, self._inputs[-1].name)

    def _refer(self, value: Any) -> str:
        """Lists and integer arrays are shapes, axes or places; all else takes the graph's type."""
        if isinstance(value, Value):
            return value.name
        is_index = isinstance(value, list | np.integer)
        array = np.asarray(value, np.int64 if is_index else self.dtype)
        key = (array.shape, array.dtype, array.tobytes())
        if key not in self._constants:
            self._constants[key] = numpy_helper.from_array(array, self._name())
        return self._constants[key].name

    def apply(self, operator: str, *inputs: Any, outputs: int = 1, **attributes: Any) -> Value:
        """Return the operator's last output."""
        names = [self._name() for _ in range(outputs)]
        self._nodes.append(
            helper.make_node(operator, list(map(self._refer, inputs)), names, **attributes)
        )
        return Value(self, names[-1])

    def finish(self, outputs: dict[str, tuple[Value, Sequence[int | str]]]) -> onnx.GraphProto:
        """`outputs` maps names to values and their shapes."""
        described = []
        for name, (value, shape) in outputs.items():
            self._nodes.append(helper.make_node("Identity", [value.name], [name]))
            described.append(helper.make_tensor_value_info(name, self.type, shape))
        constants = [] if self._is_inner else list(self._constants.values())
        return helper.make_graph(self._nodes, "ranvier", self._inputs, described, constants)


@dataclass(frozen=True, eq=False)
class Value:
    """A tensor. Comparisons give 0 or 1, so the neuron's equations run on it as they stand."""

    graph: Graph
    name: str

    __array_ufunc__ = None

    def apply(self, operator: str, *others: Any, **attributes: Any) -> Value:
        return self.graph.apply(operator, self, *others, **attributes)

    def cast(self) -> Value:
        return self.apply("Cast", to=self.graph.type)

    def __add__(self, other: Any) -> Value:
        return self if isinstance(other, int) and other == 0 else self.apply("Add", other)

    def __mul__(self, other: Any) -> Value:
        return self if isinstance(other, int) and other == 1 else self.apply("Mul", other)

    __radd__, __rmul__ = __add__, __mul__

    def __sub__(self, other: Any) -> Value:
        return self.apply("Sub", other)

    def __truediv__(self, other: Any) -> Value:
        return self.apply("Div", other)

    def __matmul__(self, other: Any) -> Value:
        return self.apply("MatMul", other)

    def __gt__(self, other: Any) -> Value:
        return self.apply("Greater", other).cast()

    def __le__(self, other: Any) -> Value:
        return self.apply("LessOrEqual", other).cast()
