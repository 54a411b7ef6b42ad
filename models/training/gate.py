"""A new bundle goes live only if it does no worse than the current one on held-out history."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from rackwatch.core.alerts import Alert, Kind, Label
from rackwatch.core.config.detection import DetectionConfig
from rackwatch.core.times import HOUR
from rackwatch.models.bundle import Bundle
from rackwatch.models.minute import History
from rackwatch.models.pipeline import Pipeline
from rackwatch.models.scoring import UNSURE, Score, evaluate
from rackwatch.models.training.examples import INJECTION_RATE, WARM_UP_S
from rackwatch.models.training.injection import inject
from rackwatch.models.training.stretches import Stretch, read_stretch
from rackwatch.models.training.train import Runner, run_here, train

_LONGEST_HELD_OUT_S = 12 * HOUR
_SEED = 1000  # unlike any of training's


def challenge(
    history: History,
    current: Bundle,
    settings: DetectionConfig,
    until: int,
    labels: Sequence[Label] = (),
    run: Runner = run_here,
) -> tuple[Bundle | None, str]:
    """Train a challenger. Return it if it should go live, and a sentence that says why."""
    split = until - min((until - history.start) // 3, _LONGEST_HELD_OUT_S)
    stretch = read_stretch(history, split - 2 * WARM_UP_S, until, _SEED)
    if not stretch or stretch[-1].time <= split:
        return None, "there is no recent history to test a new bundle on"
    challenger = replace(
        train(history, settings, split, labels, run=run, current=current), trained_until=until
    )
    minutes, injected = inject(stretch, split, INJECTION_RATE, _SEED)
    known = [*injected, *(label for label in labels if label.kind in (*Kind, UNSURE))]
    tasks = [partial(_score, minutes, known, split, b, settings) for b in (challenger, current)]
    new, old = run(tasks)
    figures = (
        f"on held-out history with {len(injected)} added faults it missed {new.missed} and raised "
        f"{new.false} other pages, against {old.missed} and {old.false}"
    )
    return (challenger if new.missed + new.false <= old.missed + old.false else None), figures


def _score(
    minutes: Stretch, labels: list[Label], since: int, bundle: Bundle, settings: DetectionConfig
) -> Score:
    pipeline = Pipeline(bundle, settings)
    alerts: dict[str, Alert] = {}
    for minute in minutes:
        alerts |= {change.alert.id: change.alert for change in pipeline.step(minute)}
    return evaluate(alerts.values(), labels, minutes[0].fleet, since).strict
