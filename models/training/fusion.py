"""Fits the fusion model, and sets its three tiers on episodes that it was not fitted on."""

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier

from rackwatch.models.arrays import Array
from rackwatch.models.bundle import STARTER
from rackwatch.models.fusion.model import FEATURES, Fusion, tiers_by_evidence
from rackwatch.models.learning.boosting import export_boosting
from rackwatch.models.training.examples import Examples

STARTER_EXAMPLES = STARTER / "examples.npz"
_FALSE_WEIGHT = 3  # injected faults are far more common than real ones
_VALIDATION_EVERY = 4
_CANDIDATE = 0.1
# Validation holds few false episodes, so it may move a threshold only this far.
_CONFIRMED, _CRITICAL = np.arange(0.5, 0.81, 0.05), np.arange(0.85, 0.971, 0.01)
_CRITICAL_PRECISION = 0.98


def starter_examples() -> Examples:
    return Examples(**np.load(STARTER_EXAMPLES))


def fit_fusion(examples: Examples, seed: int) -> tuple[Fusion, dict[str, float]]:
    held_out = examples.episodes % _VALIDATION_EVERY == 0
    training, validation = examples.where(~held_out), examples.where(held_out)
    model = HistGradientBoostingClassifier(
        learning_rate=0.05,
        max_iter=200,
        max_depth=4,
        min_samples_leaf=40,
        l2_regularization=5,
        monotonic_cst=list(FEATURES.values()),
        early_stopping=False,
        random_state=seed,
    )
    faulty = training.kinds != ""
    weights = np.where(faulty, 1, _FALSE_WEIGHT) / np.bincount(training.episodes)[training.episodes]
    rows = training.rows.copy()
    rows[:, np.isnan(rows).all(0)] = 0  # a feature that no example has cannot be binned
    model.fit(rows, faulty, sample_weight=weights / weights.mean())
    thresholds, precision, recall = _choose_tiers(
        validation, model.predict_proba(validation.rows)[:, 1]
    )
    notes = {
        "episodes": float(len(np.unique(examples.episodes))),
        "validation_precision": round(precision, 3),
        "validation_recall": round(recall, 3),
    }
    return Fusion(*export_boosting(model), thresholds), notes


def _choose_tiers(
    examples: Examples, probabilities: Array
) -> tuple[tuple[float, ...], float, float]:
    levels, faulty = tiers_by_evidence(examples.rows), examples.kinds != ""

    def measure(level: int, threshold: float) -> tuple[float, float]:
        reached = (levels >= level) & (probabilities >= threshold)
        right, false = (
            len(np.unique(examples.episodes[reached & side])) for side in (faulty, ~faulty)
        )
        possible = len(np.unique(examples.episodes[faulty & (levels >= level)]))
        return right / max(right + _FALSE_WEIGHT * false, 1), right / max(possible, 1)

    def f1(threshold: float) -> float:
        precision, recall = measure(2, threshold)
        return 2 * precision * recall / max(precision + recall, 1e-9)

    confirmed = max(_CONFIRMED, key=f1)
    precise = (t for t in _CRITICAL if measure(3, t)[0] >= _CRITICAL_PRECISION)
    critical = next(precise, _CRITICAL[-1])
    thresholds = (_CANDIDATE, round(float(confirmed), 2), round(float(critical), 2))
    return thresholds, *measure(2, confirmed)
