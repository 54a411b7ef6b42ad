"""Subsets, and the graph whose vertices are one signal of one node.

Its edges join the signals of a node that share context, and the same signal on nodes that do.
"""

import re
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from rackwatch.core.signals import unit_of
from rackwatch.models.detectors.interface import Indices, Panel
from rackwatch.models.detectors.scaling import correlations
from rackwatch.models.minute import Floats

STRONG, MEDIUM, WEAK = 0.8, 0.6, 0.2

_ACTIVITY = re.compile(
    r"(?P<location>[^_]+)_(?P<kind>[^_]+)_(?P<host>[^_]+)_(?P<method>[^_]+)"
    r"_(?P<status>-?\d+)_(?P<endpoint>.+)_(?P<stat>[^_]+)"
)
_FILLS = {"count": "zero", "min": "zero", "avg": "mean"}  # as the paper found best


def subsets(signals: Sequence[str]) -> list[Indices]:
    """Columns by status class and statistic where their names have them, else by unit."""
    keys = np.array([_subset_of(signal) for signal in signals])
    return [np.flatnonzero(keys == key) for key in dict.fromkeys(keys)]


def _subset_of(signal: str) -> str:
    activity = _ACTIVITY.fullmatch(signal)
    return f"{activity['status'][0]}xx {activity['stat']}" if activity else unit_of(signal)


def usual_fill(signal: str) -> str:
    activity = _ACTIVITY.fullmatch(signal)
    return _FILLS.get(activity["stat"], "median") if activity else "median"


def signal_edges(signals: Sequence[str], rows: Floats) -> Floats:
    """Weights between one subset's signals: from their names, else from correlation in `rows`."""
    activities = [found for signal in signals if (found := _ACTIVITY.fullmatch(signal))]
    if len(activities) < len(signals):
        r = np.abs(correlations(rows))
        weights = np.select([r >= 0.9, r >= 0.7, r >= 0.5], [STRONG, MEDIUM, WEAK])
    else:

        def same(*attributes: str) -> NDArray[np.bool_]:
            keys = ["_".join(one[name] for name in attributes) for one in activities]
            codes = np.unique(keys, return_inverse=True)[1]
            equal: NDArray[np.bool_] = codes == codes[:, None]
            return equal

        shared = same("kind").astype(np.int8) + same("method")
        weights = same("location", "host", "endpoint") * np.array([WEAK, MEDIUM, STRONG])[shared]
    np.fill_diagonal(weights, 1)
    return weights.astype(np.float32)


def normalised(edges: Floats) -> Floats:
    """A graph convolution's D^-1/2 A D^-1/2."""
    scale = edges.sum(axis=0) ** -0.5
    result: Floats = edges * scale * scale[:, None]
    return result


def over_nodes(panel: Panel, steps: Indices, values: Floats) -> Floats:
    """Average `[step, node, feature]` over each node, at weight 1, and those that share context.

    A context's weight is shared among its members, so a thousand nodes of one type do not drown
    the three of a job. Sums over groups keep the cost linear in nodes.
    """
    shape = values.shape[:2]
    contexts = [] if panel.jobs is None else [(STRONG, panel.jobs[steps])]
    for weight, names in ((MEDIUM, panel.pdus), (MEDIUM, panel.racks), (WEAK, panel.types)):
        if any(names):
            codes = np.where(np.array(names) == "", -1, np.unique(names, return_inverse=True)[1])
            contexts.append((weight, np.broadcast_to(codes, shape)))
    total, weights = values.copy(), np.ones((*shape, 1), np.float32)
    for weight, groups in contexts:
        sums, others = _others_in_group(values, groups)
        total += weight * sums / np.maximum(others, 1)
        weights += np.float32(weight) * (others > 0)
    return total / weights


def _others_in_group(values: Floats, groups: NDArray[np.integer]) -> tuple[Floats, Floats]:
    """For each step and node: the sum over the rest of its group, and their number."""
    flat = values.reshape(groups.size, -1)
    keys = groups.astype(np.int64) * len(groups) + np.arange(len(groups))[:, None]
    _, group, sizes = np.unique(keys.ravel(), return_inverse=True, return_counts=True)
    sums = np.add.reduceat(flat[np.argsort(group, kind="stable")], np.cumsum(sizes) - sizes)
    grouped = (groups >= 0)[..., None]
    others = (sizes[group] - 1).astype(np.float32).reshape(grouped.shape)
    return (sums[group] - flat).reshape(values.shape) * grouped, others * grouped
