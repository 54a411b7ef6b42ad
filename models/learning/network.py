"""A stack of numpy layers: its training by Adam, and its export."""

import numpy as np
from threadpoolctl import threadpool_limits

from rackwatch.models.learning.layers import Layer
from rackwatch.models.learning.onnx_export import GraphBuilder, check_export
from rackwatch.models.minute import Floats

_BATCH = 64
_MAX_GRADIENT_NORM = 1.0


class Network:
    def __init__(self, *layers: Layer) -> None:
        self._layers = layers
        self.weights = [weight for layer in layers for weight in layer.weights]

    def forward(self, inputs: Floats) -> Floats:
        for layer in self._layers:
            inputs = layer.forward(inputs)
        return inputs

    def gradients(self, inputs: Floats, targets: Floats) -> list[Floats]:
        """Of the mean Huber loss, by each of `weights`. Missing targets cost nothing."""
        gradient = np.nan_to_num(self.forward(inputs) - targets).clip(-1, 1) / targets.size
        for layer in reversed(self._layers):
            gradient = layer.backward(gradient)
        return [gradient for layer in self._layers for gradient in layer.gradients]

    def train(
        self,
        inputs: Floats,
        targets: Floats,
        random: np.random.Generator,
        updates: int,
        rate: float = 0.01,
    ) -> None:
        """Learn from `[time, example, feature]` arrays, at a rate that falls to zero."""
        means = [np.zeros_like(weight) for weight in self.weights]
        squares = [np.zeros_like(weight) for weight in self.weights]
        with threadpool_limits(1):  # matrices this small only lose by more threads
            for update in range(1, updates + 1):
                batch = random.integers(inputs.shape[1], size=_BATCH)
                gradients = self.gradients(inputs[:, batch], targets[:, batch])
                norm = sum(float(np.vdot(part, part)) for part in gradients) ** 0.5
                shrink = _MAX_GRADIENT_NORM / max(norm, _MAX_GRADIENT_NORM)
                unbias = (1 - 0.999**update) ** 0.5 / (1 - 0.9**update)
                step = rate * unbias * min(1, 2 * (1 - update / (updates + 1)))
                for weight, part, mean, square in zip(
                    self.weights, gradients, means, squares, strict=True
                ):
                    mean += 0.1 * (shrink * part - mean)
                    square += 0.001 * ((shrink * part) ** 2 - square)
                    weight -= step * mean / (np.sqrt(square) + 1e-8)

    def export(self, sample: Floats, *, weights_as_inputs: bool = False) -> bytes:
        """The network as ONNX, checked on `sample`.

        With `weights_as_inputs`, one graph serves many models of the same shape.
        """
        graph = GraphBuilder()
        tensor = graph.input(sample.shape[0], "batch", sample.shape[2])
        for layer in self._layers:
            names = [
                graph.input(*weight.shape) if weights_as_inputs else graph.constant(weight)
                for weight in layer.weights
            ]
            tensor = layer.export(graph, tensor, names)
        model = graph.finish(tensor)
        inputs = [sample, *self.weights] if weights_as_inputs else [sample]
        check_export(model, inputs, self.forward(sample))
        return model
