"""The score of the Numenta Anomaly Benchmark (Lavin and Ahmad, 2015).

The first alarm in a window earns more the earlier it comes, and later ones count for nothing. A
missed window costs. So does an alarm outside any, less if it closely follows one.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

Window = tuple[int, int]  # its first and last row


class Profile(NamedTuple):
    """Costs, where the earliest possible detection earns 1."""

    false_alarm: float
    miss: float


STANDARD = Profile(false_alarm=0.11, miss=1)
LOW_FN = Profile(false_alarm=0.11, miss=2)


def probation(rows: int) -> int:
    """The leading rows that the benchmark leaves unscored, for detectors that learn as they go."""
    return min(int(0.15 * rows), 750)


def raw_score(
    alarms: NDArray[np.bool_], windows: Sequence[Window], profile: Profile, unscored: int = 0
) -> float:
    """Of one series. `windows` are in order and do not overlap."""
    rows = np.flatnonzero(alarms[unscored:]) + unscored
    worth = np.full(len(rows), -profile.false_alarm)
    total = 0.0
    for first, last in windows:
        width = last - first + 1
        inside, after = (rows >= first) & (rows <= last), rows > last
        worth[inside] = 0
        worth[after] = profile.false_alarm * _sigmoid((rows[after] - last) / max(width - 1, 1))
        if inside.any():
            total += float(_sigmoid((rows[inside][0] - last - 1) / width) / _sigmoid(-1))
        elif last >= unscored:
            total -= profile.miss
    return total + float(worth.sum())


def normalised(raw: float, windows: int, profile: Profile) -> float:
    """100 for a perfect detector, and 0 for one that never raises an alarm."""
    return 100 * (raw + profile.miss * windows) / ((1 + profile.miss) * windows)


def _sigmoid(position: ArrayLike) -> NDArray[np.float64]:
    """From 1 well before a window's end, through 0 there, to -1 three widths after it."""
    widths = np.asarray(position, np.float64)
    return np.where(widths > 3, -1.0, -np.tanh(2.5 * widths))
