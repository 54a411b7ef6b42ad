"""Puts residuals of any shape of distribution on one scale: minus the log of their rarity.

A signal that spikes every day then counts for little when it spikes, and a steady one for much.
"""

import numpy as np

from rackwatch.models.arrays import zero_filled
from rackwatch.models.detectors.gaps import quantiles_known
from rackwatch.models.minute import Floats

# Rarer values than the last are left out: in a history with faults, they are the faults.
_RARITY = np.array([1, 0.5, 0.2, 0.1, 0.05, 0.02, 0.01])
_SURPRISE = -np.log(_RARITY).astype(np.float32)
_TAIL_FROM = 3
_SOFTENING = 3  # real tails are heavier than exponential, so surprise grows slowly out there


def fit_knots(residuals: Floats, resolution: Floats) -> Floats:
    """`[side, knot, ...]`: the quantiles of `[row, ...]` above the median, and of its negative."""
    sides = [quantiles_known(sign * residuals, 1 - _RARITY / 2) for sign in (1, -1)]
    # One step of a coarse sensor is never a surprise of its own.
    growth = (_SURPRISE / _SURPRISE[-1]).reshape(-1, *[1] * (residuals.ndim - 1))
    knots: Floats = np.array(sides) + growth * (0.5 * resolution + 1e-3)
    return knots


def surprise(residuals: Floats, knots: Floats) -> Floats:
    """0 at the median and for what is missing; 4.6 for one in a hundred."""
    total = np.zeros_like(residuals)
    for signed, side in zip((residuals, -residuals), knots, strict=True):
        for low, high, gain in zip(side, side[1:], np.diff(_SURPRISE), strict=False):
            total += gain * ((signed - low) / (high - low).clip(min=1e-6)).clip(0, 1)
        per_unit = (side[-1] - side[_TAIL_FROM]) / (_SURPRISE[-1] - _SURPRISE[_TAIL_FROM])
        beyond = (signed - side[-1]).clip(min=0) / per_unit.clip(min=1e-6)
        total += _SOFTENING * np.log1p(beyond / _SOFTENING)
    return zero_filled(total)
