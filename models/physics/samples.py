"""A few dozen healthy samples of each node, from which all its baselines are fitted.

Light and heavy load have a ring each, so that weeks of one do not crowd out the other. Samples
thin out with age: the rings span most of a young node's life, and about five days of an old one's.
"""

import numpy as np

from rackwatch.models.arrays import Array
from rackwatch.models.state import State

RING = 20
_SLOWING = 15
_LONGEST_WAIT_MIN = 360


class Samples:
    def __init__(self, state: State, width: int) -> None:
        self.values = state.array("samples", width, 2 * RING, "node")
        self._taken = state.array("samples_taken", 2, "node", fill=0, dtype=np.int32)
        self._age_min = state.array("samples_age_min", 2, "node", fill=0)
        self._due_min = state.array("samples_due_min", 2, "node", fill=0)

    def offer(self, values: Array, heavy: Array, healthy: Array, span_min: float) -> None:
        chosen = np.array([healthy & ~heavy, healthy & heavy])
        self._age_min += chosen * np.float32(span_min)
        rings, rows = np.nonzero(chosen & (self._age_min >= self._due_min))
        self.values[:, rings * RING + self._taken[rings, rows] % RING, rows] = values[:, rows]
        self._taken[rings, rows] += 1
        age = self._age_min[rings, rows]
        self._due_min[rings, rows] = age + np.minimum(age / _SLOWING, _LONGEST_WAIT_MIN)
