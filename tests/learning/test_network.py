import numpy as np

from rackwatch.models.learning.layers import Dense, LastStep, Lstm, Relu, Repeat
from rackwatch.models.learning.network import Network
from rackwatch.models.learning.onnx_runtime import Graph


def every_kind_of_layer(random):
    encoder = [Lstm(random, 3, 4), Lstm(random, 4, 2), LastStep()]
    return [
        *encoder,
        Repeat(5),
        Lstm(random, 2, 4),
        Dense(random, 4, 6),
        Relu(),
        Dense(random, 6, 3),
    ]


def test_gradients_match_finite_differences():
    random = np.random.default_rng(0)
    layers = every_kind_of_layer(random)
    for layer in layers:
        layer.weights = [weight + random.normal(0, 0.3, weight.shape) for weight in layer.weights]
    network = Network(*layers)
    inputs, targets = random.normal(size=(2, 5, 7, 3))
    targets[0, 0] = np.nan

    def huber_loss():
        errors = np.abs(np.nan_to_num(network.forward(inputs) - targets))
        return np.where(errors < 1, errors**2 / 2, errors - 0.5).mean()

    for weight, gradient in zip(network.weights, network.gradients(inputs, targets), strict=True):
        slopes = np.empty_like(weight)
        for index in np.ndindex(weight.shape):
            weight[index] += 1e-6
            above = huber_loss()
            weight[index] -= 2e-6
            slopes[index] = (above - huber_loss()) / 2e-6
            weight[index] += 1e-6
        assert np.abs(gradient).max() > 1e-6
        np.testing.assert_allclose(gradient, slopes, atol=1e-8)


def test_an_lstm_learns_to_remember():
    random = np.random.default_rng(0)
    network = Network(Lstm(random, 1, 8), LastStep(), Dense(random, 8, 1))
    inputs = random.normal(size=(5, 600, 1)).astype(np.float32)
    network.train(inputs[:, :500], inputs[:1, :500], random, updates=400, rate=0.03)
    assert np.abs(network.forward(inputs[:, 500:]) - inputs[:1, 500:]).mean() < 0.15


def test_one_graph_runs_the_weights_of_another_network():
    random = np.random.default_rng(0)
    first, second = (Network(*every_kind_of_layer(random)) for _ in range(2))
    inputs = random.normal(size=(5, 9, 3)).astype(np.float32)
    graph = Graph(first.export(inputs[:, :2], weights_as_inputs=True))
    np.testing.assert_allclose(
        graph.run(inputs, *second.weights), second.forward(inputs), atol=1e-5
    )
