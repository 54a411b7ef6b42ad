"""RUAD (Molan et al.): an LSTM encoder and a dense decoder rebuild a window's last step.

Each node has its own weights and scaling, and all run through one ONNX graph. They start from a
model of all nodes together, which also scores the nodes that training did not see.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from rackwatch.models.arrays import zero_filled
from rackwatch.models.detectors.gaps import interpolated, mean_known, since_last_gap
from rackwatch.models.detectors.interface import Fitted, Indices, Panel, Scorer
from rackwatch.models.detectors.sampling import (
    NodeSlots,
    by_node,
    header,
    learnable,
    sample_windows,
)
from rackwatch.models.detectors.scaling import Scaling
from rackwatch.models.learning.onnx_runtime import Graph
from rackwatch.models.minute import Floats

if TYPE_CHECKING:
    from rackwatch.models.learning.layers import Layer
    from rackwatch.models.learning.network import Network

_LIMIT = 10.0  # training ranges
_MAX_WINDOWS = 8192
_MAX_SHARED_UPDATES = 1500
_NODE_UPDATES = 6000  # shared out among the nodes, within these bounds:
_MIN_NODE_UPDATES, _MAX_NODE_UPDATES = 20, 200


class Ruad:
    name: ClassVar = "ruad"
    window: ClassVar = 20

    def encoder(self, random: np.random.Generator, width: int) -> list["Layer"]:
        from rackwatch.models.learning.layers import LastStep, Lstm

        return [Lstm(random, width, 16), Lstm(random, 16, 16), Lstm(random, 16, 8), LastStep()]

    def fit(self, panels: Sequence[Panel], seed: int) -> Fitted:
        panels = learnable(panels)
        random = np.random.default_rng(seed)
        nodes = by_node(panels)
        everyone = sample_windows(panels, self.window, _MAX_WINDOWS, random)
        shared = Scaling.min_max(everyone[-1])
        network = self._network(random, everyone.shape[2])

        if len(nodes) == 1:
            nodes = {}  # the shared model is its own
        updates = min(_MAX_SHARED_UPDATES, 200 + everyone.shape[1])
        models = [_train(network, everyone, shared, random, updates, rate=0.01)]
        own_scalings = []
        updates = min(_MAX_NODE_UPDATES, max(_MIN_NODE_UPDATES, _NODE_UPDATES // (len(nodes) or 1)))
        for stretches in nodes.values():
            windows = sample_windows(stretches, self.window, _MAX_WINDOWS // 8, random)
            own_scalings.append(Scaling.min_max(windows[-1], shared))
            for weight, start in zip(network.weights, models[0][0], strict=True):
                weight[...] = start
            models.append(_train(network, windows, own_scalings[-1], random, updates, rate=0.005))

        graph = network.export(_prepare(everyone[:, :64], shared)[0], weights_as_inputs=True)
        weights, worst = zip(*models, strict=True)
        arrays = header(panels, self.window) | Scaling.stack([shared, *own_scalings]).arrays()
        arrays |= {"nodes": np.array(list(nodes), str), "worst": np.array(worst, np.float32)}
        for index, stack in enumerate(zip(*weights, strict=True)):
            arrays[f"weight{index:02}"] = np.array(stack)
        return Fitted(self.name, {"autoencoder": graph}, arrays)

    def load(self, fitted: Fitted) -> Scorer:
        return _NodeScorer(fitted)

    def _network(self, random: np.random.Generator, width: int) -> "Network":
        from rackwatch.models.learning.layers import Dense, Relu
        from rackwatch.models.learning.network import Network

        hidden = Dense(random, 8, 16), Relu(), Dense(random, 16, 16), Relu()
        return Network(*self.encoder(random, width), *hidden, Dense(random, 16, width))


class DenseAutoencoder(Ruad):
    """RUAD's main baseline: the same sizes and training, with no notion of time."""

    name: ClassVar = "dense-ae"
    window: ClassVar = 1

    def encoder(self, random: np.random.Generator, width: int) -> list["Layer"]:
        from rackwatch.models.learning.layers import Dense, Relu

        return [
            Dense(random, width, 16),
            Relu(),
            Dense(random, 16, 16),
            Relu(),
            Dense(random, 16, 8),
        ]


class _NodeScorer(Scorer):
    def __init__(self, fitted: Fitted) -> None:
        super().__init__(fitted)
        arrays = fitted.arrays
        self._slots = NodeSlots(arrays["nodes"])
        self._scaling = Scaling.load(arrays)
        self._worst = arrays["worst"]
        self._weights = [arrays[name] for name in sorted(arrays) if name.startswith("weight")]
        self._autoencoder = Graph(fitted.graphs["autoencoder"])

    def score_at(self, panel: Panel, steps: Indices, rows: Indices) -> Floats:
        """The error as a share of the node's worst in training. The paper caps it at 1."""
        slots = self._slots.of(panel, rows)
        inputs, targets = _prepare(panel.windows(steps, rows, self.window), self._scaling[slots])
        rebuilt = np.empty_like(targets)
        for slot in np.unique(slots):
            own = np.flatnonzero(slots == slot)
            weights = [stack[slot] for stack in self._weights]
            rebuilt[:, own] = self._autoencoder.run(inputs[:, own], *weights)
        scores: Floats = _errors(rebuilt, targets) / self._worst[slots]
        return scores


def _prepare(windows: Floats, scaling: Scaling) -> tuple[Floats, Floats]:
    """Inputs that reach back no further than the last gap, and targets."""
    scaled = scaling.apply(windows, _LIMIT) - np.float32(0.5)
    return zero_filled(interpolated(since_last_gap(scaled))), scaled[-1:]


def _errors(rebuilt: Floats, targets: Floats) -> Floats:
    return mean_known(np.abs(rebuilt - targets), axis=(0, 2))


def _train(
    network: "Network",
    windows: Floats,
    scaling: Scaling,
    random: np.random.Generator,
    updates: int,
    rate: float,
) -> tuple[list[Floats], float]:
    """Return a copy of the weights, and the worst error that they leave."""
    inputs, targets = _prepare(windows, scaling)
    network.train(inputs, targets, random, updates, rate)
    worst = float(_errors(network.forward(inputs), targets).max())
    return [weight.copy() for weight in network.weights], max(worst, 1e-3)
