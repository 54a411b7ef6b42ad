"""Clusters a node type's workload profiles into archetypes, and fits a forest to each."""

import warnings

import numpy as np
from sklearn.cluster import HDBSCAN, KMeans
from sklearn.metrics import silhouette_score

from rackwatch.models.arrays import Array
from rackwatch.models.learning.forest import fit_forest
from rackwatch.models.learning.onnx_runtime import Graph
from rackwatch.models.workload.archetypes import Archetypes

_FEWEST_JOBS = 30  # with fewer, "every known pattern" means nothing
_FEWEST_PARTS = 3
_UNMETERED = 1.4  # with only those, a new phase looks much like a drift, so patterns are wider
_MOST_ROWS = 1500
_SMALLEST_CLUSTER = 10
_CLUSTER_COUNTS = (4, 8, 12)
_AS_GOOD = 0.1  # of silhouette; within this the finer clustering wins, as it fits more closely
_LEAST_SPREAD = 0.1  # of the spread over all jobs, in any direction
_EDGE = 1.3  # times the distance that 95% of members stay within


def fit_archetypes(signatures: Array, jobs: Array, seed: int) -> Archetypes | None:
    columns = np.flatnonzero(np.isfinite(signatures).mean(0) > 0.9)
    whole = np.isfinite(signatures[:, columns]).all(1)
    if len(columns) < _FEWEST_PARTS or len(np.unique(jobs[whole])) < _FEWEST_JOBS:
        return None
    profiles = np.random.default_rng(seed).permutation(signatures[whole][:, columns])[:_MOST_ROWS]
    scale = profiles.std(0) + 0.02 * abs(profiles).mean(0) + 1e-3
    scaled = (profiles / scale).astype(np.float64)
    labels = _merge_small(scaled, _cluster(scaled, seed))
    groups = [profiles[labels == label] for label in np.unique(labels)]
    forests = tuple(fit_forest(group, seed, trees=50) for group in groups)
    edges = [np.quantile(Graph(f).run(g), 0.9) for f, g in zip(forests, groups, strict=True)]
    caution = _UNMETERED if len(columns) == _FEWEST_PARTS else 1
    return Archetypes(
        columns,
        np.stack([group.mean(0) for group in groups]),
        np.stack([_whitening(group / scale) / scale[:, None] for group in groups]) / caution,
        np.array(edges),
        forests,
    )


def _cluster(rows: Array, seed: int) -> Array:
    """K-Means or HDBSCAN, whichever has the better silhouette."""
    methods = [KMeans(count, n_init=1, random_state=seed) for count in _CLUSTER_COUNTS]
    methods.append(HDBSCAN(min_cluster_size=max(len(rows) // 25, _SMALLEST_CLUSTER), copy=True))
    with warnings.catch_warnings(action="ignore"):  # that identical jobs give too few clusters
        candidates = [method.fit_predict(rows) for method in methods]
    split = [labels for labels in candidates if len(np.unique(labels)) > 1]
    silhouettes = [silhouette_score(rows, labels) for labels in split]
    good = (
        labels
        for labels, silhouette in zip(split, silhouettes, strict=True)
        if silhouette >= max(silhouettes) - _AS_GOOD
    )
    finest: Array = max(good, key=lambda labels: len(np.unique(labels)), default=candidates[0])
    return finest


def _merge_small(rows: Array, labels: Array) -> Array:
    """Noise, and clusters too small to model, go to the nearest centre."""
    names, counts = np.unique(labels, return_counts=True)
    kept = names[(counts >= _SMALLEST_CLUSTER) & (names >= 0)]
    if not len(kept):
        return np.zeros_like(labels)
    centres = np.stack([rows[labels == name].mean(0) for name in kept])
    nearest = kept[((rows[:, None] - centres) ** 2).sum(2).argmin(1)]
    return np.where(np.isin(labels, kept), labels, nearest)


def _whitening(rows: Array) -> Array:
    """Shaped by the cluster's core, so that strays and past faults do not stretch it."""
    offsets, core = rows - rows.mean(0), np.ones(len(rows), bool)
    for _ in range(2):
        variances, axes = np.linalg.eigh(np.cov(offsets[core].T))
        whitening = axes / np.sqrt(variances.clip(0) + _LEAST_SPREAD**2)
        distances = np.linalg.norm(offsets @ whitening, axis=1)
        core = distances <= np.quantile(distances, 0.9)
    scaled: Array = whitening / (_EDGE * max(np.quantile(distances, 0.95), 3))
    return scaled
