"""One subset of signals: what its forecaster reads, and how its errors become a score."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rackwatch.models.arrays import zero_filled
from rackwatch.models.detectors.cloudens.context import over_nodes
from rackwatch.models.detectors.gaps import mean_known
from rackwatch.models.detectors.interface import Indices, Panel
from rackwatch.models.detectors.scaling import Scaling
from rackwatch.models.minute import Floats

PAST = 6
LONG_WINDOW, SHORT_WINDOW = 30, 2  # of the likelihood
_LIMIT = 10.0  # training ranges
_SHRINKAGE = 0.01


@dataclass(frozen=True)
class Subset:
    columns: Indices
    centre: Floats
    spread: Floats
    filler: Floats  # by signal, scaled
    counts_absence: NDArray[np.bool_]  # by signal: no value means zero, as with a count of errors
    adjacency: Floats

    @classmethod
    def load(cls, arrays: Mapping[str, NDArray[Any]], prefix: str) -> "Subset":
        return cls(*(arrays[prefix + field.name] for field in fields(cls)))

    def arrays(self, prefix: str) -> dict[str, NDArray[Any]]:
        return {prefix + name: array for name, array in vars(self).items()}

    def examples(self, panel: Panel, steps: Indices, rows: Indices) -> tuple[Floats, Floats]:
        """Inputs `[pair, PAST, signal, 6]`, and the `[pair, signal]` values to forecast from them.

        The six are a vertex's value and mask, then the same over its neighbours in the node, then
        over those on other nodes. A graph convolution is linear, so its sums are taken here and
        its weights are the network's: the graph can change with every job.
        """
        times = (steps + np.arange(-PAST, 1)[:, None]).T
        needed, where = np.unique(times, return_inverse=True)
        raw = panel.values[needed.clip(min=0)][..., self.columns]
        raw[needed < 0] = np.nan
        values = Scaling(self.centre, self.spread).apply(raw, _LIMIT)
        missing = np.isnan(values)
        own = np.stack([np.where(missing, self.filler, values), missing], axis=2, dtype=np.float32)
        across = over_nodes(panel, needed.clip(min=0), own.reshape(*own.shape[:2], -1))

        past, node = where[:, :-1], rows[:, None]
        own, across = own[past, node], across.reshape(own.shape)[past, node]
        within = (own.reshape(-1, len(self.columns)) @ self.adjacency).reshape(own.shape)
        inputs = np.concatenate([own, within, across], axis=2).swapaxes(2, 3)
        targets = values[where[:, -1], rows]
        targets = np.where(np.isnan(targets) & self.counts_absence, self.filler, targets)
        return np.ascontiguousarray(inputs), targets


def fit_mahalanobis(errors: Floats) -> tuple[Floats, Floats]:
    """The mean of `[row, signal]` errors, and the matrix that whitens them."""
    mean = mean_known(errors, axis=0)
    centred = zero_filled(errors - mean).astype(np.float64)
    covariance = centred.T @ centred / len(centred)
    ridge = _SHRINKAGE * covariance.diagonal().mean() + 1e-8  # some signals never err
    root = np.linalg.cholesky(covariance + ridge * np.eye(len(mean)))
    return mean, np.linalg.inv(root).T.astype(np.float32)


def mahalanobis(errors: Floats, mean: Floats, whitener: Floats) -> Floats:
    distances: Floats = np.linalg.norm(zero_filled(errors - mean) @ whitener, axis=1)
    return distances


def likelihood_sigmas(errors: Floats) -> Floats:
    """From `[LONG_WINDOW, pair]` errors: how far the latest lie above the rest, in deviations.

    The paper's likelihood is the normal distribution function of this. That rounds to 1 where
    ranking matters most, so the threshold is brought to this scale instead.
    """
    mean = mean_known(errors, axis=0)
    deviation = np.sqrt(mean_known((errors - mean) ** 2, axis=0))
    return (mean_known(errors[-SHORT_WINDOW:], axis=0) - mean) / (deviation + np.float32(1e-4))
