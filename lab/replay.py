"""Runs the pipeline over a history, as a controller would have."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, field

from rackwatch.core.alerts import Alert, Trace
from rackwatch.core.config.detection import DetectionConfig
from rackwatch.core.times import DAY, format_time
from rackwatch.models.bundle import Bundle
from rackwatch.models.minute import History
from rackwatch.models.pipeline import Pipeline
from rackwatch.models.training.schedule import retrain_due

log = logging.getLogger(__name__)

WARM_UP_S = 7 * DAY  # no baseline remembers much more

# Given the bundle in use and the time, gives a better bundle or None, and the reason.
Challenge = Callable[[Bundle, int], tuple[Bundle | None, str]]


@dataclass
class Replay:
    alerts: dict[str, Alert] = field(default_factory=dict)  # the last state of each
    traces: list[Trace] = field(default_factory=list)

    def since(self, time: int) -> list[Alert]:
        alerts = (alert for alert in self.alerts.values() if alert.raised_at >= time)
        return sorted(alerts, key=lambda alert: alert.raised_at)


def replay(
    history: History,
    bundle: Bundle,
    settings: DetectionConfig,
    *,
    since: int = 0,
    challenge: Challenge | None = None,
    with_traces: bool = False,
    progress: Callable[[float], None] = lambda _: None,
) -> Replay:
    """The days before `since` only warm the baselines up. With no `challenge`, the bundle stays."""
    pipeline, result = Pipeline(bundle, settings), Replay()
    first, last = max(history.start, since - WARM_UP_S), history.end
    tried_at = bundle.trained_until
    for minute in history.minutes(first, last + 1):
        if challenge and retrain_due(first, tried_at, minute.time, settings):
            better, reason = challenge(bundle, tried_at := minute.time)
            verdict = "goes live" if better else "is not used"
            log.debug("%s: a new bundle %s: %s", format_time(minute.time), verdict, reason)
            pipeline.use(bundle := better or bundle)
        for change in pipeline.step(minute):
            result.alerts[change.alert.id] = change.alert
        if with_traces and minute.time >= since:
            result.traces += pipeline.traces()
        progress((minute.time - first) / max(last - first, 1))
    return result
