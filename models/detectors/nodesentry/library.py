"""The library of patterns: what is kept of each, and how one is learnt from its segments."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rackwatch.models.detectors.gaps import mean_known
from rackwatch.models.detectors.interface import Fitted
from rackwatch.models.detectors.nodesentry.patterns import describe_each
from rackwatch.models.detectors.nodesentry.reduction import LIMIT
from rackwatch.models.detectors.nodesentry.segments import Segment
from rackwatch.models.detectors.nodesentry.tokens import Stream
from rackwatch.models.detectors.scaling import Scaling
from rackwatch.models.learning.onnx_runtime import Graph
from rackwatch.models.minute import Floats

_TRAINING_SEGMENTS = 10
_MAX_UPDATES = 500
_SIGNATURE_WINDOWS = 128
_ERROR_WINDOWS = 2048
_MIN_ERROR = 0.005
_MIN_WEIGHT = 0.05  # the paper's formula would give the liveliest metric none at all
_REACH = 1.25  # a new segment may lie this much further out than the furthest member


class Pattern(NamedTuple):
    graph: bytes
    parameters: Floats  # to fine-tune from
    weights: Floats  # by metric, of the loss
    usual_errors: Floats  # by metric, on all its segments
    centroid: Floats  # of its segments' features
    radius: float
    signature: Floats  # the mean features of one window of it, which is what a running job shows
    pinned: str


def pack(patterns: Sequence[Pattern]) -> tuple[dict[str, bytes], dict[str, NDArray[Any]]]:
    graphs = {f"pattern{number}": pattern.graph for number, pattern in enumerate(patterns)}
    fields = Pattern._fields[1:]
    return graphs, {name: np.array([getattr(one, name) for one in patterns]) for name in fields}


def unpack(fitted: Fitted) -> list[Pattern]:
    columns = zip(*(fitted.arrays[name] for name in Pattern._fields[1:]), strict=True)
    return [Pattern(fitted.graphs[f"pattern{n}"], *fields) for n, fields in enumerate(columns)]


@dataclass(frozen=True)
class PatternLearner:
    feature_scaling: Scaling
    window: int
    experts: int
    seed: int

    def features(self, segments: Sequence[Floats]) -> Floats:
        return self.feature_scaling.apply(describe_each(segments), LIMIT)

    def learn(self, members: Sequence[Segment]) -> Pattern:
        from rackwatch.models.detectors.nodesentry.transformer import train_transformer

        values = [member.values for member in members]
        features = self.features(values)
        centroid = features.mean(axis=0)
        radius = _REACH * float(np.linalg.norm(features - centroid, axis=1).max())
        typical = self._typical(members, centroid)
        weights = _steadiness(typical)
        updates = min(_MAX_UPDATES, 100 + sum(map(len, typical)))
        graph, parameters = train_transformer(
            typical, weights, experts=self.experts, updates=updates, seed=self.seed
        )
        pinned = next((member.pinned for member in members if member.pinned), "")
        errors, signature = self._usual_errors(graph, values), self._signature(values)
        return Pattern(graph, parameters, weights, errors, centroid, radius, signature, pinned)

    def fine_tune(self, pattern: Pattern, members: Sequence[Segment]) -> Pattern:
        from rackwatch.models.detectors.nodesentry.transformer import train_transformer

        graph, parameters = train_transformer(
            self._typical(members, pattern.centroid),
            pattern.weights,
            experts=self.experts,
            updates=_MAX_UPDATES // 5,
            seed=self.seed,
            start=pattern.parameters,
        )
        errors = self._usual_errors(graph, [member.values for member in members])
        return pattern._replace(graph=graph, parameters=parameters, usual_errors=errors)

    def _typical(self, members: Sequence[Segment], centroid: Floats) -> list[Floats]:
        """The segments nearest the centre, after any that an operator pinned."""
        features = self.features([member.values for member in members])
        distances = np.linalg.norm(features - centroid, axis=1)
        order = np.lexsort((distances, [member.pinned is None for member in members]))
        return [members[index].values for index in order[:_TRAINING_SEGMENTS]]

    def _usual_errors(self, graph: bytes, segments: Sequence[Floats]) -> Floats:
        inputs, places, targets = Stream(segments, self.seed).draw(_ERROR_WINDOWS)
        errors = (Graph(graph).run(inputs, places) - targets) ** 2
        return mean_known(errors[:, -1], axis=0) + np.float32(_MIN_ERROR)

    def _signature(self, segments: Sequence[Floats]) -> Floats:
        random = np.random.default_rng(self.seed)
        windows = []
        for index in random.integers(len(segments), size=_SIGNATURE_WINDOWS):
            start = random.integers(max(len(segments[index]) - self.window, 0) + 1)
            windows.append(segments[index][start : start + self.window])
        signature: Floats = self.features(windows).mean(axis=0)
        return signature


def _steadiness(segments: Sequence[Floats]) -> Floats:
    """A metric's weight: 1 minus its min-max-scaled mean absolute change."""
    change = mean_known(np.abs(np.concatenate([np.diff(one, axis=0) for one in segments])), axis=0)
    weights: Floats = 1 - (change - change.min()) / max(float(np.ptp(change)), 1e-6)
    return weights.clip(min=_MIN_WEIGHT)
