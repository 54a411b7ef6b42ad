"""A robust Ridge model for a group of like nodes, with a bias and a gain for each node."""

from typing import NamedTuple

import numpy as np

from rackwatch.models.arrays import Array, mean, quantile, zero_filled

_RIDGE = 1e-3
_ROUNDS = 3
_MOST_NODES = 96  # more add nothing to the shared part
_GAIN_PRIOR = 0.05  # nodes of a type differ by about this much in their response to load
_FEWEST_SAMPLES = 3
_LEAST_SPREAD = 0.08  # of a feature, in any direction


class Fit(NamedTuple):
    slopes: Array  # [feature, node]
    intercepts: Array
    biases: Array  # against the group; NaN for a node with too few samples
    support: Array  # how many it has
    lowest: Array  # the range of each node's predictions: beyond it, its gain is a guess
    highest: Array
    whitening: Array  # [direction, feature and 1]: gives length 1 at the edge of what was seen


def fit_nodes(features: Array, target: Array) -> Fit:
    """`features` is `[feature, sample, node]`. `target` is `[sample, node]`, NaN if unusable."""
    usable = target == target
    some = slice(None, None, -(-target.shape[1] // _MOST_NODES))
    some = some if usable[:, some].sum() >= _MOST_NODES else slice(None)
    known = features[..., some][:, usable[:, some]]
    centre, scale = known.mean(1), known.std(1) + 0.02 * abs(known).mean(1) + 1e-6
    design = np.where(usable, (features - centre[:, None, None]) / scale[:, None, None], 0)
    slopes, level = _shared_fit(design[..., some], target[:, some])

    shared = np.tensordot(slopes, design, 1) + level + 0 * target
    residuals = target - shared
    biases = np.where(usable.sum(0) >= _FEWEST_SAMPLES, quantile(residuals, 0.5), np.nan)
    errors = residuals - biases
    sigma = _robust_sigma(errors[:, some])
    middle = mean(shared)
    lever = zero_filled(shared - middle)
    weighted = _weights(errors, sigma) * lever
    gains = (weighted * zero_filled(errors)).sum(0)
    gains /= (weighted * lever).sum(0) + (sigma / _GAIN_PRIOR) ** 2
    offsets = zero_filled(biases - gains * middle)
    own = shared * (1 + gains) + offsets
    natural = slopes / scale
    return Fit(
        natural[:, None] * (1 + gains),
        (level - natural @ centre) * (1 + gains) + offsets,
        biases,
        usable.sum(0),
        np.fmin.reduce(own),
        np.fmax.reduce(own),
        _whitening((known - centre[:, None]) / scale[:, None], centre, scale),
    )


def _whitening(design: Array, centre: Array, scale: Array) -> Array:
    if not len(design):
        return np.zeros((0, 1))
    variances, axes = np.linalg.eigh(design @ design.T / design.shape[1])
    whitening = (axes / np.sqrt(variances.clip(0) + _LEAST_SPREAD**2)).T
    edge = quantile(np.linalg.norm(whitening @ design, axis=0), 0.97)
    whitening /= max(float(edge), 2.5) * scale
    return np.column_stack([whitening, -whitening @ centre])


def _shared_fit(design: Array, target: Array) -> tuple[Array, float]:
    columns = np.concatenate([design, np.ones((1, *target.shape))]).reshape(len(design) + 1, -1)
    weights = (target == target).astype(np.float64)
    biases = np.zeros(target.shape[1])
    penalty = _RIDGE * np.diag([1.0] * len(design) + [1e-6])
    for _ in range(_ROUNDS):
        weighted = columns * weights.ravel()
        solution = np.linalg.solve(
            weighted @ columns.T + penalty * (weights.sum() + 1),
            weighted @ zero_filled(target - biases).ravel(),
        )
        residuals = target - (solution @ columns).reshape(target.shape)
        biases = quantile(residuals, 0.5)
        typical = zero_filled(quantile(biases, 0.5))
        weights = _weights(residuals - biases, _robust_sigma(residuals - biases))
        biases -= typical
    return solution[:-1].astype(np.float32), float(solution[-1] + typical)


def _robust_sigma(errors: Array) -> float:
    return float(zero_filled(quantile(abs(errors).ravel(), 0.8))) / 1.28 + 1e-3


def _weights(errors: Array, sigma: float) -> Array:
    """Cauchy weights: a fault in the history pulls on the fit hardly at all."""
    weights: Array = zero_filled(1 / (1 + (errors / (3 * sigma)) ** 2))
    return weights
