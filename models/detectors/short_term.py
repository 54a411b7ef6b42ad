"""Short-term change: each signal's rate of change and rolling statistics."""

from collections.abc import Sequence

import numpy as np

from rackwatch.models.arrays import zero_filled
from rackwatch.models.minute import Floats

_QUANTILES = (0.1, 0.9)


def short_term_features(windows: Floats, spans: Sequence[int]) -> Floats:
    """`[window, feature]` from `[time, window, signal]`, over trailing spans given in samples."""
    last = windows[-1]
    missing = np.isnan(windows)
    origin = zero_filled(last)  # measured from here, float32 keeps the variance
    offsets = zero_filled(windows - origin)
    features = [last]
    for span in spans:
        count = span - missing[-span:].sum(axis=0, dtype=np.int16)
        divisor = np.where(count, count, np.nan).astype(np.float32)
        recent = offsets[-span:]
        mean = recent.sum(axis=0) / divisor
        variance = np.einsum("tws,tws->ws", recent, recent) / divisor - mean * mean
        features += [
            (last - windows[-span]) / (span - 1),
            mean + origin,
            np.sqrt(variance.clip(min=0)),
            *_quantiles(windows[-span:], count),
        ]
    return np.concatenate(features, axis=1)


def _quantiles(windows: Floats, count: np.ndarray) -> list[Floats]:
    """By nearest rank. Sorting puts NaN last, and is hundreds of times faster than nanquantile."""
    ordered = windows.transpose(1, 2, 0).copy()
    ordered.sort()
    starts = np.arange(0, ordered.size, len(windows)).reshape(count.shape)
    top = np.maximum(count - 1, 0).astype(np.float32)
    return [ordered.take(starts + (share * top + 0.5).astype(np.intp)) for share in _QUANTILES]
