"""Neural layers in numpy, each with its backward pass and its ONNX form.

Networks this small train as fast here as in PyTorch on a CPU, so the default install needs no
PyTorch. Sequences are `[time, batch, feature]`.
"""

from collections.abc import Sequence

import numpy as np

from rackwatch.models.learning.onnx_export import GraphBuilder
from rackwatch.models.minute import Floats


class Layer:
    weights: Sequence[Floats] = ()
    gradients: Sequence[Floats] = ()

    def forward(self, inputs: Floats) -> Floats:
        raise NotImplementedError

    def backward(self, gradient: Floats) -> Floats:
        """From the gradient of the last output: set `gradients`, and return that of the input."""
        raise NotImplementedError

    def export(self, graph: GraphBuilder, inputs: str, weights: list[str]) -> str:
        raise NotImplementedError


def _glorot(random: np.random.Generator, rows: int, columns: int) -> Floats:
    limit = np.sqrt(6 / (rows + columns))
    return random.uniform(-limit, limit, (rows, columns)).astype(np.float32)


def _rows(array: Floats) -> Floats:
    return array.reshape(-1, array.shape[-1])


class Dense(Layer):
    def __init__(self, random: np.random.Generator, inputs: int, outputs: int) -> None:
        self.weights = [_glorot(random, inputs, outputs), np.zeros(outputs, np.float32)]

    def forward(self, inputs: Floats) -> Floats:
        self._inputs = inputs
        return inputs @ self.weights[0] + self.weights[1]

    def backward(self, gradient: Floats) -> Floats:
        self.gradients = [_rows(self._inputs).T @ _rows(gradient), _rows(gradient).sum(axis=0)]
        return gradient @ self.weights[0].T

    def export(self, graph: GraphBuilder, inputs: str, weights: list[str]) -> str:
        return graph.add("Add", graph.add("MatMul", inputs, weights[0]), weights[1])


class Relu(Layer):
    def forward(self, inputs: Floats) -> Floats:
        self._open = inputs > 0
        return inputs * self._open

    def backward(self, gradient: Floats) -> Floats:
        return gradient * self._open

    def export(self, graph: GraphBuilder, inputs: str, weights: list[str]) -> str:
        return graph.add("Relu", inputs)


class LastStep(Layer):
    """Keeps a sequence's last step, as a sequence of one."""

    def forward(self, inputs: Floats) -> Floats:
        self._shape = inputs.shape
        return inputs[-1:]

    def backward(self, gradient: Floats) -> Floats:
        spread = np.zeros(self._shape, gradient.dtype)
        spread[-1:] = gradient
        return spread

    def export(self, graph: GraphBuilder, inputs: str, weights: list[str]) -> str:
        return graph.add("Gather", inputs, graph.integers(-1), axis=0)


class Repeat(Layer):
    """Turns a sequence of one into `steps` copies of it."""

    def __init__(self, steps: int) -> None:
        self._steps = steps

    def forward(self, inputs: Floats) -> Floats:
        return inputs.repeat(self._steps, axis=0)

    def backward(self, gradient: Floats) -> Floats:
        total: Floats = gradient.sum(axis=0, keepdims=True)
        return total

    def export(self, graph: GraphBuilder, inputs: str, weights: list[str]) -> str:
        return graph.add("Expand", inputs, graph.integers(self._steps, 1, 1))


class Lstm(Layer):
    """Weights are laid out as ONNX has them: the input, output and forget gates, then the cell."""

    def __init__(self, random: np.random.Generator, inputs: int, size: int) -> None:
        bias = np.zeros(4 * size, np.float32)
        bias[2 * size : 3 * size] = 1  # start by remembering
        self.weights = [_glorot(random, 4 * size, inputs), _glorot(random, 4 * size, size), bias]
        self._size = size

    def forward(self, inputs: Floats) -> Floats:
        # Inside, the batch is the last axis, which keeps each gate contiguous.
        entry, recurrent, bias = self.weights
        gates = entry @ inputs.transpose(0, 2, 1) + bias[:, None]
        steps, _, batch = gates.shape
        hidden, cells = np.zeros((2, steps + 1, self._size, batch), gates.dtype)
        for step, gate in enumerate(gates):
            gate += recurrent @ hidden[step]
            sigmoids = gate[: 3 * self._size]
            sigmoids *= 0.5  # sigmoid(x) = (tanh(x / 2) + 1) / 2, which cannot overflow
            np.tanh(gate, out=gate)
            sigmoids *= 0.5
            sigmoids += 0.5
            admit, emit, keep, fresh = gate.reshape(4, self._size, batch)
            cells[step + 1] = keep * cells[step] + admit * fresh
            hidden[step + 1] = emit * np.tanh(cells[step + 1])
        self._memory = inputs, gates, hidden, cells
        outputs: Floats = hidden[1:].transpose(0, 2, 1)
        return outputs

    def backward(self, gradient: Floats) -> Floats:
        entry, recurrent, _ = self.weights
        inputs, gates, hidden, cells = self._memory
        steps, _, batch = gates.shape
        admit, emit, keep, fresh = gates.reshape(steps, 4, self._size, batch).swapaxes(0, 1)
        squashed = np.tanh(cells[1:])
        hidden_by_cell = emit * (1 - squashed * squashed)
        by_gate = np.empty((steps, 4, self._size, batch), gates.dtype)
        by_gate[:, 0] = fresh * admit * (1 - admit)
        by_gate[:, 1] = squashed * emit * (1 - emit)
        by_gate[:, 2] = cells[:-1] * keep * (1 - keep)
        by_gate[:, 3] = admit * (1 - fresh * fresh)
        d_gates = by_gate.reshape(gates.shape)
        d_hidden, d_cell = np.zeros((2, self._size, batch), gates.dtype)
        for step in reversed(range(steps)):
            d_hidden = d_hidden + gradient[step].T
            d_cell = d_cell + d_hidden * hidden_by_cell[step]
            by_gate[step, 0] *= d_cell
            by_gate[step, 1] *= d_hidden
            by_gate[step, 2:] *= d_cell
            d_hidden, d_cell = recurrent.T @ d_gates[step], d_cell * keep[step]
        self.gradients = [
            (d_gates @ inputs).sum(axis=0),
            (d_gates @ hidden[:-1].transpose(0, 2, 1)).sum(axis=0),
            d_gates.sum(axis=0).sum(axis=1),
        ]
        d_inputs: Floats = d_gates.transpose(0, 2, 1) @ entry
        return d_inputs

    def export(self, graph: GraphBuilder, inputs: str, weights: list[str]) -> str:
        entry, recurrent, bias = weights
        bias = graph.add("Pad", bias, graph.integers(0, 4 * self._size))  # ONNX adds two biases
        directed = [
            graph.add("Unsqueeze", name, graph.integers(0)) for name in (entry, recurrent, bias)
        ]
        outputs = graph.add("LSTM", inputs, *directed, hidden_size=self._size)
        return graph.add("Squeeze", outputs, graph.integers(1))
