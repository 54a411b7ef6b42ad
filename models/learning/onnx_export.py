"""Writes ONNX models operator by operator, and checks each against what it was made from."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

from rackwatch.core.errors import RackwatchError
from rackwatch.models.learning.onnx_runtime import Graph

OPSET = 17
_ML_OPSET = 3  # the last with TreeEnsembleRegressor
_IR_VERSION = 8


class GraphBuilder:
    """Each method adds to the graph and returns the name of the tensor that it made."""

    def __init__(self) -> None:
        self._nodes: list[NodeProto] = []
        self._inputs: list[ValueInfoProto] = []
        self._constants: list[TensorProto] = []

    def input(self, *shape: int | str) -> str:
        name = f"input{len(self._inputs)}"
        self._inputs.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, shape))
        return name

    def constant(self, value: NDArray[Any]) -> str:
        name = f"constant{len(self._constants)}"
        self._constants.append(numpy_helper.from_array(value, name))
        return name

    def integers(self, *values: int) -> str:
        return self.constant(np.array(values, np.int64))

    def add(self, operator: str, *inputs: str, **attributes: Any) -> str:
        name = f"{operator}{len(self._nodes)}"
        self._nodes.append(helper.make_node(operator, inputs, [name], **attributes))
        return name

    def finish(self, output: str) -> bytes:
        outputs = [helper.make_tensor_value_info(output, TensorProto.FLOAT, None)]
        graph = helper.make_graph(self._nodes, "model", self._inputs, outputs, self._constants)
        opsets = [helper.make_opsetid("", OPSET), helper.make_opsetid("ai.onnx.ml", _ML_OPSET)]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=_IR_VERSION)
        return bytes(model.SerializeToString())


def check_export(model: bytes, inputs: list[NDArray[Any]], expected: NDArray[Any]) -> None:
    """Refuse a model that answers otherwise than its source, beyond float32 rounding."""
    found = Graph(model).run(*inputs)
    tolerance = 1e-4 * max(1.0, float(np.abs(expected).max()))
    if found.shape != expected.shape or not np.abs(found - expected).max() <= tolerance:
        raise RackwatchError(
            "a model answers differently in onnxruntime than in training, so it was not saved: "
            "report this with the output of `pip freeze`"
        )
