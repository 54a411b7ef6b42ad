"""Isolation Forest: fitted by scikit-learn, kept as ONNX."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.ensemble import IsolationForest

from rackwatch.models.learning.onnx_export import GraphBuilder, check_export
from rackwatch.models.learning.trees import Tree, add_tree_sum, awkward_rows, round_down
from rackwatch.models.minute import Floats


def fit_forest(rows: Floats, seed: int, trees: int = 200) -> bytes:
    """A model from float32 `[row, feature]`, NaN allowed, to `[row]` scores in 0..1.

    Higher is stranger; an ordinary row scores about 0.5 or less.
    """
    rows = np.asarray(rows, np.float32)
    if len(rows) == 1:
        rows = rows.repeat(2, axis=0)  # the depth that scores are relative to is 0 for one row
    forest = IsolationForest(n_estimators=trees, random_state=seed).fit(rows)
    usual_depth = trees * float(_search_depth(forest.max_samples_))
    parts = [_convert(member.tree_, -1 / usual_depth) for member in forest.estimators_]

    graph = GraphBuilder()
    exponent = add_tree_sum(graph, graph.input("row", rows.shape[1]), parts)
    model = graph.finish(graph.add("Pow", graph.constant(np.array(2, np.float32)), exponent))
    probes = np.concatenate([rows[:256], awkward_rows(parts, rows.shape[1])])
    check_export(model, [probes], -forest.score_samples(probes))
    return model


def _convert(tree: Any, weight: float) -> Tree:
    depth = tree.compute_node_depths() - 1 + _search_depth(tree.n_node_samples)
    return Tree(
        is_leaf=tree.children_left < 0,
        feature=tree.feature,
        threshold=round_down(tree.threshold),
        missing_left=tree.missing_go_to_left.astype(bool),
        left=tree.children_left,
        right=tree.children_right,
        value=weight * depth,
    )


def _search_depth(samples: ArrayLike) -> NDArray[np.float64]:
    """c(n): how much deeper a tree would have gone, on average, to isolate one of n samples."""
    count = np.asarray(samples, np.float64)
    harmonic = np.log(np.maximum(count - 1, 1)) + np.euler_gamma
    return np.where(count > 2, 2 * harmonic - 2 * (count - 1) / count, count - 1)
