"""Exact, path-dependent TreeSHAP (Lundberg et al., 2020), for all leaves at once.

A leaf's part of the expected output is a product with a factor for each feature on its path:
`met` (1 or 0) if the feature is known, `share` if it is not. The Shapley value of a factor in such
a product is `(met - share)` times the integral over t in 0..1 of the other factors, each taken as
`share + t * (met - share)`. That is a polynomial, so Gauss-Legendre quadrature gives it exactly.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray


class TreeShap:
    """Explains the log-odds of a model from `export_boosting`, given its arrays."""

    def __init__(self, arrays: Mapping[str, NDArray[Any]]) -> None:
        self._value = arrays["value"]
        self._feature = np.ascontiguousarray(arrays["feature"], np.intp)
        self._above, self._at_most, self._takes_missing, self._share = (
            np.ascontiguousarray(arrays[name])
            for name in ("above", "at_most", "takes_missing", "share")
        )
        points, weights = np.polynomial.legendre.leggauss((len(self._share) + 1) // 2)
        self._quadrature = list(zip((points + 1) / 2, weights / 2, strict=True))
        self.expected = float(arrays["base"] + self._value @ self._share.prod(axis=0))

    def explain(self, row: ArrayLike) -> NDArray[np.float64]:
        """A value for each feature. With `expected`, they add up to the row's log-odds."""
        cells = np.asarray(row, np.float32).clip(min=np.finfo(np.float32).min)
        seen = cells[self._feature]
        met = (seen > self._above) & (seen <= self._at_most)
        met |= np.isnan(seen) & self._takes_missing
        gain = met - self._share
        integral = np.zeros_like(gain)
        for point, weight in self._quadrature:
            factors = self._share + point * gain
            integral += weight * self._value * factors.prod(axis=0) / factors
        totals = np.bincount(self._feature.ravel(), (gain * integral).ravel(), len(cells))
        return totals.astype(np.float64)
