"""Groups job segments into workload patterns. Needs no PyTorch, so the web page can use it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.cluster import AgglomerativeClustering
from sklearn.metrics import pairwise_distances, silhouette_score

from rackwatch.models.arrays import zero_filled
from rackwatch.models.detectors.gaps import interpolated
from rackwatch.models.detectors.interface import Indices
from rackwatch.models.detectors.nodesentry.features import describe
from rackwatch.models.detectors.nodesentry.reduction import LIMIT
from rackwatch.models.detectors.scaling import Scaling
from rackwatch.models.minute import Floats

MAX_PATTERNS = 8
MIN_MEMBERS = 3  # a model of one or two odd segments would learn a fault as a pattern


class Patterns(NamedTuple):
    cluster: Indices  # by segment, from 0
    xy: Floats  # [segment, 2]: the first two principal components, for drawing
    distance: Floats  # to the centre of the segment's own cluster


def group_segments(segments: Sequence[Floats], pinned: Sequence[str | None]) -> Patterns:
    """Cluster `[time, signal]` segments of raw readings.

    Segments pinned to one name end in one cluster, and those pinned to different names do not.
    """
    if not segments:
        return Patterns(np.zeros(0, np.intp), np.zeros((0, 2), np.float32), np.zeros(0, np.float32))
    scaling = Scaling.trimmed(np.concatenate(segments))
    features = describe_each([scaling.apply(segment, LIMIT) for segment in segments])
    features = feature_scaling(features).apply(features, LIMIT)
    clusters = cluster(features, pinned)
    left, sizes, _ = np.linalg.svd(features - features.mean(axis=0), full_matrices=False)
    xy = np.pad(left * sizes, ((0, 0), (0, 1)))[:, :2]
    distance = np.linalg.norm(features - centres(features, clusters)[clusters], axis=1)
    return Patterns(clusters, xy, distance)


def describe_each(segments: Sequence[Floats]) -> Floats:
    return np.concatenate([describe(zero_filled(interpolated(one))[:, None]) for one in segments])


def feature_scaling(features: Floats) -> Scaling:
    """Features are all of order one, so the floor keeps those that barely vary from counting."""
    return Scaling(features.mean(axis=0), features.std(axis=0) + np.float32(0.05))


def centres(features: Floats, clusters: Indices) -> Floats:
    return np.array([features[clusters == one].mean(axis=0) for one in range(clusters.max() + 1)])


def cluster(features: Floats, pinned: Sequence[str | None], most: int = MAX_PATTERNS) -> Indices:
    """Complete linkage, cut where the silhouette is best."""
    names = np.array([name or "" for name in pinned])
    is_pinned = names != ""
    distances = pairwise_distances(features.astype(np.float64))
    # Pins act through the distances: the same name joins first, and different names last.
    guided = np.where(
        is_pinned & is_pinned[:, None],
        np.where(names == names[:, None], 0, 2 * distances.max() + 2),
        distances + 1e-6,
    )
    fewest = max(1, len(set(names[is_pinned])))
    separable = fewest + int((~is_pinned).sum()) - (not is_pinned.any())
    cuts = [
        _absorb_small(features, _cut(guided, count), is_pinned)
        for count in range(fewest, min(max(most, fewest), separable) + 1)
    ]
    return max(cuts, key=lambda cut: _silhouette(distances, cut))


def _cut(distances: NDArray[np.float64], count: int) -> Indices:
    if count == 1:
        return np.zeros(len(distances), np.intp)
    tree = AgglomerativeClustering(count, metric="precomputed", linkage="complete")
    clusters: Indices = tree.fit_predict(distances)
    return clusters


def _absorb_small(features: Floats, clusters: Indices, is_pinned: NDArray[np.bool_]) -> Indices:
    sizes = np.bincount(clusters)
    stays = (sizes >= min(MIN_MEMBERS, sizes.max())) | (np.bincount(clusters, is_pinned) > 0)
    nearest = pairwise_distances(features, centres(features, clusters)[stays]).argmin(axis=1)
    return np.where(stays[clusters], (np.cumsum(stays) - 1)[clusters], nearest)


def _silhouette(distances: NDArray[np.float64], clusters: Indices) -> float:
    if not 0 < clusters.max() < len(clusters) - 1:
        return 0.0
    return float(silhouette_score(distances, clusters, metric="precomputed"))
