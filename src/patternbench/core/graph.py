"""Building ONNX graphs, and running them on ONNX Runtime."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

from patternbench.core.exceptions import InputError

OPSET = 21
_IR_VERSION = 10

type Tensor = str
"""The name of a value in a graph."""


class Graph:
    """An ONNX graph under construction.

    Examples
    --------
    >>> graph = Graph()
    >>> x = graph.add_input("x", np.float32, ["n"])
    >>> graph.add_output("y", graph.add_node("Mul", x, 2.0), np.float32, ["n"])
    >>> create_session(graph.to_model()).run(None, {"x": np.array([1, 4], np.float32)})
    [array([2., 8.], dtype=float32)]
    """

    def __init__(self) -> None:
        self.proto = onnx.GraphProto(name="patternbench")
        self._name_counter = count()
        self._opsets = {"": OPSET}
        self._functions: list[onnx.FunctionProto] = []

    def add_input(self, name: str, dtype: type, shape: Sequence[int | str | None]) -> Tensor:
        """Declare an input. A string in ``shape`` names a dimension of any size."""
        self.proto.input.append(helper.make_tensor_value_info(name, get_element_type(dtype), shape))
        return name

    def add_output(self, name: str, value: Tensor, dtype: type, shape: Sequence[int | str | None] | None) -> None:
        """Declare ``value`` as the output ``name``."""
        self.proto.node.append(helper.make_node("Identity", [value], [name]))
        self.proto.output.append(helper.make_tensor_value_info(name, get_element_type(dtype), shape))

    def add_constant(self, value: Any) -> Tensor:
        """Store ``value``. An array keeps its dtype; Python floats become float32, and Python integers int64."""
        array = np.asarray(value)
        if not isinstance(value, np.ndarray | np.generic) and array.dtype.kind == "f":
            array = array.astype(np.float32)
        name = self._create_name("constant")
        self.proto.initializer.append(numpy_helper.from_array(array, name))
        return name

    def add_node(self, operator: str, *inputs: Any, **attributes: Any) -> Tensor:
        """Apply an ONNX ``operator`` to ``inputs``: tensors, constants, or ``""`` for an omitted optional input."""
        return self.add_multi_output_node(operator, 1, *inputs, **attributes)[0]

    def add_multi_output_node(self, operator: str, output_count: int, *inputs: Any, **attributes: Any) -> list[Tensor]:
        """Like `add_node`, for an ``operator`` with ``output_count`` outputs."""
        names = [value if isinstance(value, str) else self.add_constant(value) for value in inputs]
        outputs = [self._create_name(operator) for _ in range(output_count)]
        self.proto.node.append(helper.make_node(operator, names, outputs, **attributes))
        return outputs

    def add_cast(self, value: Tensor, dtype: type) -> Tensor:
        """Convert ``value`` to ``dtype``."""
        return self.add_node("Cast", value, to=get_element_type(dtype))

    def round_to_dtype(self, value: Tensor, dtype: np.dtype) -> Tensor:
        """Round and clip the float32 ``value`` to 0..255 if ``dtype`` is uint8. The result stays float32."""
        return self.add_node("Clip", self.add_node("Round", value), 0.0, 255.0) if dtype == np.uint8 else value

    def map_samples(
        self, add_body: Callable[[Tensor], Tensor], X: Tensor, dtype: type, sample_shape: Sequence[int]
    ) -> Tensor:
        """Process the samples of ``X`` one at a time, and stack the float32 results.

        ``add_body`` is called once. It adds the nodes for one sample of ``dtype`` and ``sample_shape``.
        """
        outer_proto = self.proto
        body = self.proto = onnx.GraphProto(name=self._create_name("body"))
        try:
            sample = self.add_input(self._create_name("sample"), dtype, sample_shape)
            self.add_output(self._create_name("result"), add_body(sample), np.float32, None)
            self._remove_unused_values()
        finally:
            self.proto = outer_proto
        return self.add_node("Scan", X, body=body, num_scan_inputs=1)

    def include_model(self, model: onnx.ModelProto) -> None:
        """Add the nodes of ``model``, whose inputs are tensors of this graph, and whose opset is `OPSET` or later."""
        self.proto.node.extend(model.graph.node)
        self.proto.initializer.extend(model.graph.initializer)
        self._functions.extend(model.functions)
        self._opsets |= {
            "" if entry.domain == "ai.onnx" else entry.domain: entry.version for entry in model.opset_import
        }

    def to_model(self) -> onnx.ModelProto:
        """Return the graph as a model, without the nodes and constants that no output needs."""
        self._remove_unused_values()
        opsets = [helper.make_opsetid(domain, version) for domain, version in self._opsets.items()]
        return helper.make_model(self.proto, opset_imports=opsets, functions=self._functions, ir_version=_IR_VERSION)

    def _remove_unused_values(self) -> None:
        used = {output.name for output in self.proto.output}
        for index, node in reversed(list(enumerate(self.proto.node))):
            if used.isdisjoint(node.output):
                del self.proto.node[index]
            else:
                used.update(_iter_inputs(node))
        for index, tensor in reversed(list(enumerate(self.proto.initializer))):
            if tensor.name not in used:
                del self.proto.initializer[index]

    def _create_name(self, prefix: str) -> str:
        return f"{prefix}_{next(self._name_counter)}"


def _iter_inputs(node: onnx.NodeProto) -> Iterator[Tensor]:
    """Yield the inputs of ``node``, and those of the nodes in its loop body or branches."""
    yield from filter(None, node.input)
    for attribute in node.attribute:
        for nested_node in attribute.g.node:
            yield from _iter_inputs(nested_node)


def get_element_type(dtype: type) -> int:
    """Return the ONNX element type of a NumPy ``dtype``."""
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def create_session(model: onnx.ModelProto, thread_count: int = 1) -> onnxruntime.InferenceSession:
    """Load ``model`` on the CPU. Each run uses ``thread_count`` threads, and several threads may run it at once."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = thread_count
    options.log_severity_level = 4  # errors are raised, and need not be printed as well
    return onnxruntime.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])


@contextmanager
def translate_runtime_errors(model_name: str) -> Iterator[None]:
    """Convert the exceptions of ONNX Runtime, which have no common base class, to `InputError`."""
    try:
        yield
    except Exception as error:
        if not type(error).__module__.startswith("onnxruntime"):
            raise
        raise InputError(f"ONNX Runtime cannot run {model_name}: {error}") from None
