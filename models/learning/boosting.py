"""Turns scikit-learn's boosted trees into ONNX, and into the arrays that TreeSHAP reads."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.ensemble import HistGradientBoostingClassifier

from rackwatch.models.learning.onnx_export import GraphBuilder, check_export
from rackwatch.models.learning.trees import Tree, add_tree_sum, awkward_rows, round_down


class _Condition(NamedTuple):
    """All that the path to a leaf asks of one feature. The default asks nothing."""

    feature: int = 0
    above: float = -np.inf
    at_most: float = np.inf
    takes_missing: bool = True
    share: float = 1.0  # of the training rows, those that these splits let through


def export_boosting(
    classifier: HistGradientBoostingClassifier,
) -> tuple[bytes, dict[str, NDArray[Any]]]:
    """A model from float32 `[row, feature]` to `[row]` probabilities, and `TreeShap`'s arrays.

    The classifier has two classes and no categorical features.
    """
    tables = [predictor.nodes for (predictor,) in classifier._predictors]
    trees = [_convert(table) for table in tables]
    base = float(classifier._baseline_prediction.item())

    graph = GraphBuilder()
    log_odds = add_tree_sum(graph, graph.input("row", classifier.n_features_in_), trees, base)
    model = graph.finish(graph.add("Sigmoid", log_odds))
    probes = awkward_rows(trees, classifier.n_features_in_)
    check_export(model, [probes], classifier.predict_proba(probes)[:, 1])

    leaves = [
        leaf
        for tree, table in zip(trees, tables, strict=True)
        for leaf in _leaves(tree, table["count"], 0, {})
    ]
    return model, _leaf_arrays(leaves) | {"base": np.array(base)}


def _convert(nodes: NDArray[np.void]) -> Tree:
    return Tree(
        is_leaf=nodes["is_leaf"].astype(bool),
        feature=nodes["feature_idx"].astype(np.int64),
        threshold=round_down(nodes["num_threshold"]),
        missing_left=nodes["missing_go_to_left"].astype(bool),
        left=nodes["left"].astype(np.int64),
        right=nodes["right"].astype(np.int64),
        value=nodes["value"],
    )


def _leaves(
    tree: Tree, counts: NDArray[Any], node: int, path: dict[int, _Condition]
) -> Iterator[tuple[float, list[_Condition]]]:
    if tree.is_leaf[node]:
        yield tree.value[node], list(path.values())
        return
    feature, threshold = int(tree.feature[node]), float(tree.threshold[node])
    before = path.get(feature, _Condition(feature))
    for child, goes_left in ((tree.left[node], True), (tree.right[node], False)):
        after = _Condition(
            feature,
            before.above if goes_left else max(before.above, threshold),
            min(before.at_most, threshold) if goes_left else before.at_most,
            before.takes_missing and bool(tree.missing_left[node]) == goes_left,
            before.share * counts[child] / counts[node],
        )
        yield from _leaves(tree, counts, child, path | {feature: after})


def _leaf_arrays(leaves: list[tuple[float, list[_Condition]]]) -> dict[str, NDArray[Any]]:
    depth = max(1, *(len(path) for _, path in leaves))
    padded = np.array([path + [_Condition()] * (depth - len(path)) for _, path in leaves])
    feature, above, at_most, takes_missing, share = padded.T  # each [condition, leaf]
    return {
        "value": np.array([value for value, _ in leaves]),
        "feature": feature.astype(np.int32),
        "above": above.astype(np.float32),
        "at_most": at_most.astype(np.float32),
        "takes_missing": takes_missing.astype(bool),
        "share": share.copy(),
    }
