"""What the Transformer reads: a token for each step, and where it stands among job segments."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from rackwatch.models.arrays import zero_filled
from rackwatch.models.detectors.gaps import interpolated
from rackwatch.models.minute import Floats

TOKENS = 12


def positions(segment_ids: NDArray[np.integer]) -> NDArray[np.int64]:
    """`[window, token, 2]` from `[token, window]`: the place in its segment, and that segment's."""
    starts = np.diff(segment_ids, axis=0, prepend=segment_ids[:1]) != 0
    steps = np.arange(len(segment_ids))[:, None]
    within = steps - np.maximum.accumulate(starts * steps)
    return np.stack([within.T, starts.cumsum(axis=0).T], axis=2).astype(np.int64)


def batch_first(windows: Floats) -> Floats:
    return np.ascontiguousarray(windows.swapaxes(0, 1))


class Stream:
    """`[time, metric]` segments laid end to end in a ring, to draw windows from."""

    def __init__(self, segments: Sequence[Floats], seed: int) -> None:
        self._random = np.random.default_rng(seed)
        self._readings = np.concatenate(segments)
        self._filled = np.concatenate([zero_filled(interpolated(one)) for one in segments])
        self._ids = np.repeat(np.arange(len(segments)), [len(one) for one in segments])

    def draw(self, count: int) -> tuple[Floats, NDArray[np.int64], Floats]:
        """Tokens, their positions, and the readings to rebuild, which may be missing."""
        starts = self._random.integers(len(self._ids), size=(count, 1))
        steps = (starts + np.arange(TOKENS)) % len(self._ids)
        return self._filled[steps], positions(self._ids[steps.T]), self._readings[steps]
