"""Brings signals of any unit to a common scale, learnt in training."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rackwatch.models.arrays import zero_filled
from rackwatch.models.minute import Floats

_TRIM = 0.05


@dataclass(frozen=True)
class Scaling:
    """Made from `[row, signal]`. A signal with no readings there takes its scale from `shared`."""

    centre: Floats
    spread: Floats

    @classmethod
    def standard(cls, rows: Floats, shared: "Scaling | None" = None) -> "Scaling":
        known = np.ma.masked_invalid(rows.astype(np.float64))
        return cls._of(known.mean(axis=0), known.std(axis=0), shared)

    @classmethod
    def min_max(cls, rows: Floats, shared: "Scaling | None" = None) -> "Scaling":
        known = np.ma.masked_invalid(rows)
        return cls._of(known.min(axis=0), known.max(axis=0) - known.min(axis=0), shared)

    @classmethod
    def trimmed(cls, rows: Floats, shared: "Scaling | None" = None) -> "Scaling":
        """As `standard`, without each signal's highest and lowest 5%."""
        count = (~np.isnan(rows)).sum(axis=0)
        cut, rank = (_TRIM * count).astype(int), np.arange(len(rows))[:, None]
        ordered = np.sort(rows, axis=0).astype(np.float64)
        core: Any = np.ma.masked_array(ordered, (rank < cut) | (rank >= count - cut))
        flat = core.max(axis=0) == core.min(axis=0)  # but for rare spikes, which then set its scale
        spread = core.std(axis=0) + flat * cls.standard(rows).spread
        return cls._of(core.mean(axis=0), spread, shared)

    @classmethod
    def _of(cls, centre: Any, spread: Any, shared: "Scaling | None") -> "Scaling":
        centre = centre.filled(shared.centre if shared else 0)
        spread = spread.filled(shared.spread if shared else 0)
        # A signal that never moved has no scale of its own: a hundredth of its level stands in.
        fallback = np.where(centre == 0, 1, 0.01 * np.abs(centre))
        moved = spread > 1e-6 * np.abs(centre)
        return cls(centre.astype(np.float32), np.where(moved, spread, fallback).astype(np.float32))

    @classmethod
    def stack(cls, scalings: Sequence["Scaling"]) -> "Scaling":
        return cls(np.array([s.centre for s in scalings]), np.array([s.spread for s in scalings]))

    @classmethod
    def load(cls, arrays: Mapping[str, NDArray[Any]], prefix: str = "") -> "Scaling":
        return cls(arrays[f"{prefix}centre"], arrays[f"{prefix}spread"])

    def arrays(self, prefix: str = "") -> dict[str, Floats]:
        return {f"{prefix}centre": self.centre, f"{prefix}spread": self.spread}

    def __getitem__(self, index: Any) -> "Scaling":
        return Scaling(self.centre[index], self.spread[index])

    def apply(self, values: Floats, limit: float) -> Floats:
        """Scale the last axis, and cap the result so that no one signal drowns the rest."""
        scaled = values - self.centre
        with np.errstate(over="ignore"):
            scaled /= self.spread
        return scaled.clip(-limit, limit, out=scaled)


def correlations(rows: Floats) -> Floats:
    """Pearson's r between the signals of `[row, signal]`; 0 for one that never moves."""
    centred = zero_filled(Scaling.standard(rows).apply(rows, np.inf))
    centred -= centred.mean(axis=0)
    centred /= np.linalg.norm(centred, axis=0).clip(min=1e-2)
    return centred.T @ centred
