"""Describes a segment of any length by a vector of fixed width."""

import numpy as np

from rackwatch.models.minute import Floats

_TINY = 1e-4  # on scaled metrics: less than this is rounding


def describe(segments: Floats) -> Floats:
    """`[segment, feature]` from `[time, segment, metric]` with nothing missing.

    No feature grows with length, so a job's first hour compares with whole jobs.
    """
    if len(segments) == 1:
        segments = segments.repeat(2, axis=0)
    centred = segments - segments.mean(axis=0)
    variance = (centred * centred).mean(axis=0)
    unit = centred / np.sqrt(variance + _TINY)
    features = [
        *_statistical(segments, unit, variance),
        *_temporal(centred, unit),
        *_spectral(unit),
    ]
    return np.concatenate(features, axis=1, dtype=np.float32)


def _statistical(segments: Floats, unit: Floats, variance: Floats) -> list[Floats]:
    ordered = segments.transpose(1, 2, 0).copy()
    ordered.sort()
    low, lower, median, upper, high = (
        ordered[..., round(share * (len(segments) - 1))] for share in (0, 0.25, 0.5, 0.75, 1)
    )
    mean, squares = segments.mean(axis=0), unit * unit
    energy = np.sqrt(variance + mean * mean)
    skewness, kurtosis = (squares * unit).mean(axis=0), (squares * squares).mean(axis=0)
    shape = np.arcsinh(skewness), np.log1p(kurtosis)
    return [mean, np.sqrt(variance), energy, low, median, high, upper - lower, *shape]


def _temporal(centred: Floats, unit: Floats) -> list[Floats]:
    ramp = np.linspace(-1, 1, len(centred), dtype=np.float32)
    trend = np.tensordot(ramp / (ramp @ ramp), centred, 1)
    changes = np.abs(np.diff(centred, axis=0))
    neighbours = unit[1:] * unit[:-1]
    crossings = (neighbours < -_TINY).mean(axis=0, dtype=np.float32)
    return [trend, changes.mean(axis=0), changes.max(axis=0), neighbours.mean(axis=0), crossings]


def _spectral(unit: Floats) -> list[Floats]:
    spectrum = np.fft.rfft(unit, axis=0)[1:] / len(unit)
    power = spectrum.real**2 + spectrum.imag**2
    shares = power / (power.sum(axis=0) + _TINY)
    frequencies = np.fft.rfftfreq(len(unit))[1:].astype(np.float32)
    centroid = np.tensordot(frequencies, shares, 1)
    spread = np.sqrt((np.tensordot(frequencies**2, shares, 1) - centroid**2).clip(min=0))
    entropy = -(shares * np.log(shares + 1e-9)).sum(axis=0) / np.log(len(shares) + 1)
    return [centroid, spread, entropy, shares.max(axis=0)]
