"""Runs an exported model. This is all that scoring needs of the learning machinery."""

import os
from typing import Any

from numpy.typing import NDArray

from rackwatch.models.minute import Floats

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # or importing it starts an uploader to its makers
import onnxruntime


class Graph:
    """An ONNX model with one output, run on the calling thread."""

    def __init__(self, model: bytes) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.log_severity_level = 3
        self._session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
        self._input_names = [item.name for item in self._session.get_inputs()]

    def run(self, *inputs: NDArray[Any]) -> Floats:
        """Take the inputs in the order in which the model declares them."""
        feeds = dict(zip(self._input_names, inputs, strict=True))
        output: Floats = self._session.run(None, feeds)[0]
        return output
