"""Boosted trees that turn an episode's features into a probability, and that into a tier."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rackwatch.core.alerts import Tier
from rackwatch.models.arrays import Array
from rackwatch.models.learning.onnx_runtime import Graph
from rackwatch.models.learning.tree_shap import TreeShap
from rackwatch.models.portable import Portable

# Each with the only way in which it may move the probability; 0 is either.
FEATURES = {
    "accumulated_evidence": 1,
    "departure_now": 1,
    "mean_departure": 1,
    "persistence": 1,
    "host_false_starts": -1,
    "site_false_starts": -1,
    "phase_i_support": 1,
    "phase_ii_support": 1,
    "phase_iii_support": 1,
    "detector_rank": 1,
    "detector_excess": 1,
    "rack_share": 0,
    "fleet_share": -1,
    "job_share": -1,
    "minutes_after_job_change": 1,
    "shared_node": -1,
}

# A site's history is too short to prove a rare false page impossible, so no model may page on less
# evidence than this: for CANDIDATE, CONFIRMED and CRITICAL.
LEAST_EVIDENCE = np.array([0.55, 0.9, 1.5])
OVERWHELMING = 2.5  # a mean score from which full evidence is enough for CRITICAL
_FAINT = 1.5  # and below which no amount is
_TIERS = (None, *Tier)


@dataclass(frozen=True)
class Fusion(Portable):
    graph: bytes
    trees: Mapping[str, Array]
    thresholds: tuple[float, ...]  # the probability that each tier needs

    @cached_property
    def _runtime(self) -> Graph:
        return Graph(self.graph)

    @cached_property
    def _shap(self) -> TreeShap:
        return TreeShap(self.trees)

    def probabilities(self, rows: Array) -> Array:
        return self._runtime.run(rows)

    def explain(self, features: Sequence[float]) -> dict[str, float]:
        values = self._shap.explain(np.array(features, np.float32))
        return dict(zip(FEATURES, values.round(4).tolist(), strict=True))


def tiers_by_evidence(rows: Array) -> Array:
    """0 for none, then 1 to 3."""
    evidence, mean_score = rows[:, 0], rows[:, 2]
    levels = np.searchsorted(LEAST_EVIDENCE, evidence, side="right")
    levels = np.where(mean_score < _FAINT, np.minimum(levels, 2), levels)
    return np.where((evidence >= 1) & (mean_score >= OVERWHELMING), 3, levels)


def judge(fusion: Fusion | None, rows: Array) -> tuple[list[float], list[Tier | None]]:
    """With no model, as while the first one is being trained, evidence alone decides."""
    levels = tiers_by_evidence(rows)
    if fusion is None:
        probabilities = 1 - 0.2 ** rows[:, 0]
    else:
        probabilities = fusion.probabilities(rows)
        levels = np.minimum(levels, np.searchsorted(fusion.thresholds, probabilities, side="right"))
    return probabilities.tolist(), [_TIERS[level] for level in levels]
