"""Brings signals of any unit to a common scale, learnt in training."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rackwatch.models.minute import Floats


@dataclass(frozen=True)
class Scaling:
    centre: Floats
    spread: Floats

    @classmethod
    def standard(cls, rows: Floats) -> "Scaling":
        """Mean and deviation of `[row, signal]`."""
        known = np.ma.masked_invalid(rows.astype(np.float64))
        return cls._of(known.mean(axis=0), known.std(axis=0))

    @classmethod
    def min_max(cls, rows: Floats) -> "Scaling":
        known = np.ma.masked_invalid(rows)
        return cls._of(known.min(axis=0), known.max(axis=0) - known.min(axis=0))

    @classmethod
    def _of(cls, centre: Any, spread: Any) -> "Scaling":
        centre, spread = centre.filled(0), spread.filled(0)
        # A signal that never moved has no scale of its own: a hundredth of its level stands in.
        fallback = np.where(centre == 0, 1, 0.01 * np.abs(centre))
        moved = spread > 1e-6 * np.abs(centre)
        return cls(centre.astype(np.float32), np.where(moved, spread, fallback).astype(np.float32))

    @classmethod
    def load(cls, arrays: Mapping[str, NDArray[Any]]) -> "Scaling":
        return cls(arrays["centre"], arrays["spread"])

    def arrays(self) -> dict[str, Floats]:
        return {"centre": self.centre, "spread": self.spread}

    def apply(self, values: Floats, limit: float) -> Floats:
        """Scale the last axis, and cap the result so that no one signal drowns the rest."""
        scaled = values - self.centre
        scaled /= self.spread
        return scaled.clip(-limit, limit, out=scaled)


def zero_filled(values: Floats) -> Floats:
    filled: Floats = np.fmax(values, 0)  # fmax and fmin skip NaN, and are faster than a mask
    filled += np.fmin(values, 0)
    return filled


def mean_known(values: Floats, axis: int | tuple[int, ...]) -> Floats:
    """The mean of what is not missing; 0 where all is."""
    count = (~np.isnan(values)).sum(axis, dtype=np.float32)
    mean: Floats = zero_filled(values).sum(axis) / np.maximum(count, 1)
    return mean
