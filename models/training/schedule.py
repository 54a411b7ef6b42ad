"""When to train: soon at first, then as history doubles, then at a steady interval."""

from rackwatch.core.config.detection import DetectionConfig
from rackwatch.core.times import DAY, HOUR

FIRST_TRAINING_S = 12 * HOUR


def retrain_due(
    first_time: int, trained_until: int | None, now: int, settings: DetectionConfig
) -> bool:
    if not settings.retrain_days:
        return False
    if trained_until is None or trained_until <= first_time:
        return now - first_time >= FIRST_TRAINING_S
    wait = max(trained_until - first_time, FIRST_TRAINING_S)
    return now - trained_until >= min(wait, settings.retrain_days * DAY)
