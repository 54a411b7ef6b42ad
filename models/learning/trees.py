"""A sum of decision trees as one exact ONNX operator.

General converters round thresholds to the nearest float32 and drop the routing of missing values,
and both send rows down the wrong branch.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from rackwatch.models.learning.onnx_export import GraphBuilder
from rackwatch.models.minute import Floats


@dataclass(frozen=True)
class Tree:
    """Arrays over a tree's nodes, the root first. A row goes left if `value <= threshold`."""

    is_leaf: NDArray[np.bool_]
    feature: NDArray[np.int64]
    threshold: Floats
    missing_left: NDArray[np.bool_]
    left: NDArray[np.int64]
    right: NDArray[np.int64]
    value: NDArray[np.float64]


def round_down(thresholds: NDArray[np.float64]) -> Floats:
    """The float32 thresholds that split every float32 value as these do."""
    nearest = thresholds.astype(np.float32)
    return np.where(nearest > thresholds, np.nextafter(nearest, np.float32(-np.inf)), nearest)


def add_tree_sum(graph: GraphBuilder, rows: str, trees: list[Tree], base: float = 0.0) -> str:
    """Add `base` plus the value of the leaf that each row reaches in each tree."""

    def joined(field: str) -> NDArray[np.generic]:
        return np.concatenate([getattr(tree, field) for tree in trees])

    sizes = [len(tree.value) for tree in trees]
    tree_ids = np.repeat(np.arange(len(trees)), sizes)
    node_ids = np.concatenate([np.arange(size) for size in sizes])
    leaf = joined("is_leaf").astype(bool)
    total = graph.add(
        "TreeEnsembleRegressor",
        rows,
        domain="ai.onnx.ml",
        n_targets=1,
        base_values=[base],
        nodes_treeids=tree_ids.tolist(),
        nodes_nodeids=node_ids.tolist(),
        nodes_modes=np.where(leaf, b"LEAF", b"BRANCH_LEQ").tolist(),
        nodes_featureids=np.where(leaf, 0, joined("feature")).tolist(),
        nodes_values=joined("threshold").tolist(),
        nodes_missing_value_tracks_true=np.where(leaf, 0, joined("missing_left")).tolist(),
        nodes_truenodeids=np.where(leaf, 0, joined("left")).tolist(),
        nodes_falsenodeids=np.where(leaf, 0, joined("right")).tolist(),
        target_treeids=tree_ids[leaf].tolist(),
        target_nodeids=node_ids[leaf].tolist(),
        target_ids=[0] * int(leaf.sum()),
        target_weights=joined("value")[leaf].tolist(),
    )
    return graph.add("Reshape", total, graph.integers(-1))


def awkward_rows(trees: list[Tree], width: int, count: int = 256) -> Floats:
    """Rows to check an export on: cells that lie on a threshold, just above one, or are missing."""
    random = np.random.default_rng(0)
    features = np.concatenate([tree.feature[~tree.is_leaf] for tree in trees])
    thresholds = np.concatenate([tree.threshold[~tree.is_leaf] for tree in trees])
    usable = np.abs(thresholds) < np.finfo(np.float32).max
    rows = np.zeros((count, width), np.float32)
    for feature in np.unique(features[usable]):
        rows[:, feature] = random.choice(thresholds[usable & (features == feature)], count)
    rows = np.where(random.random(rows.shape) < 0.5, rows, np.nextafter(rows, np.float32(np.inf)))
    rows[random.random(rows.shape) < 0.1] = np.nan
    return rows
