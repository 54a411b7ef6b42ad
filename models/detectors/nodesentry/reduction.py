"""From raw signals to a few scaled metrics: aggregation, pruning and trimmed scaling."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rackwatch.models.arrays import zero_filled
from rackwatch.models.detectors.interface import Indices, Panel
from rackwatch.models.detectors.sampling import NodeSlots, by_node, sample_rows
from rackwatch.models.detectors.scaling import Scaling, correlations
from rackwatch.models.minute import Floats

LIMIT = 5.0
_REDUNDANT = 0.99
_MAX_ROWS = 20_000
_PART_NUMBER = re.compile(r"(?<=[a-z_])\d+(?=_[a-z])")  # cpu2_temp_c; not load15 or metric_7


def fit_reduction(panels: Sequence[Panel], random: np.random.Generator) -> dict[str, NDArray[Any]]:
    rows = sample_rows(panels, _MAX_ROWS, random)
    metrics = np.array([_PART_NUMBER.sub("N", signal) for signal in panels[0].signals])
    names = np.array(list(dict.fromkeys(metrics)))
    members = (metrics[:, None] == names).astype(np.float32)
    kept = _distinct(_aggregate(rows, members))
    members = members[:, kept]

    shared = Scaling.trimmed(_aggregate(rows, members))
    nodes = by_node(panels)
    own = [
        Scaling.trimmed(_aggregate(sample_rows(stretches, _MAX_ROWS, random), members), shared)
        for stretches in nodes.values()
    ]
    arrays = {"metrics": names[kept], "members": members, "nodes": np.array(list(nodes))}
    return arrays | Scaling.stack([shared, *own]).arrays()


class Reduction:
    def __init__(self, arrays: Mapping[str, NDArray[Any]]) -> None:
        self._members = arrays["members"]
        self._slots = NodeSlots(arrays["nodes"])
        self._scaling = Scaling.load(arrays)

    def apply(self, values: Floats, panel: Panel, rows: Indices) -> Floats:
        """`[time, row, signal]`, of these rows of the panel, to `[time, row, metric]`."""
        scaling = self._scaling[self._slots.of(panel, rows)]
        return scaling.apply(_aggregate(values, self._members), LIMIT)


def _aggregate(values: Floats, members: Floats) -> Floats:
    """Each metric is the mean of those of its signals that have a reading."""
    with np.errstate(invalid="ignore"):
        return zero_filled(values) @ members / (np.isfinite(values).astype(np.float32) @ members)


def _distinct(rows: Floats) -> list[int]:
    """The columns that are not near copies of an earlier one."""
    alike = correlations(rows) >= _REDUNDANT
    kept: list[int] = []
    for column in range(rows.shape[1]):
        if not alike[column, kept].any():
            kept.append(column)
    return kept
