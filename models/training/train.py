"""Trains a bundle: survey the history, fit detectors and archetypes, then inject and fit fusion."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from rackwatch.core.alerts import Label
from rackwatch.core.config.detection import DetectionConfig
from rackwatch.core.errors import InputError
from rackwatch.core.times import format_time
from rackwatch.models.arrays import quantile
from rackwatch.models.bundle import Bundle
from rackwatch.models.detectors.interface import Fitted, Panel, find_detector, refit
from rackwatch.models.minute import History
from rackwatch.models.training.archetypes import fit_archetypes
from rackwatch.models.training.examples import Examples, trial
from rackwatch.models.training.fusion import fit_fusion, starter_examples
from rackwatch.models.training.stretches import sample_stretches
from rackwatch.models.training.survey import Survey, survey

# Runs independent tasks, here or elsewhere, and gives their results in order.
Runner = Callable[[Sequence[Callable[[], Any]]], list[Any]]

_SEED = 0
_FEWEST_STEPS = 40  # detectors learn nothing from fewer
_TRIAL_STEPS = 2000  # a short history is injected several times, up to about this many steps
_MOST_TRIALS = 4
_SCALE_SAMPLES = 4000


def run_here(tasks: Sequence[Callable[[], Any]]) -> list[Any]:
    return [task() for task in tasks]


def train(
    history: History,
    settings: DetectionConfig,
    until: int | None = None,
    labels: Sequence[Label] = (),
    progress: Callable[[float], None] = lambda _: None,
    run: Runner = run_here,
    current: Bundle | None = None,
) -> Bundle:
    """Learn from the minutes before `until`. `labels` are operators' verdicts, if there are any.

    A detector that can fine-tune starts from its state in the `current` bundle.
    """
    bundle, examples = gather(history, settings, until, labels, progress, run, current)
    with threadpool_limits(1):
        fusion, notes = fit_fusion(Examples.join([starter_examples(), examples]), _SEED)
    return replace(bundle, fusion=fusion, notes=notes)


def gather(
    history: History,
    settings: DetectionConfig,
    until: int | None,
    labels: Sequence[Label] = (),
    progress: Callable[[float], None] = lambda _: None,
    run: Runner = run_here,
    current: Bundle | None = None,
) -> tuple[Bundle, Examples]:
    """All of a bundle but fusion, and the site's examples for that."""
    until = history.end + 1 if until is None else min(until, history.end + 1)
    stretches = sample_stretches(history, until)
    if not stretches:
        start = format_time(history.start)
        raise InputError(
            f"there is nothing to learn from before {format_time(until)}: history starts at {start}"
        )
    progress(0.1)
    surveys: list[Survey] = run([partial(survey, part, labels, settings) for part in stretches])
    progress(0.4)
    bundle = replace(
        _fit_unsupervised(surveys, settings, run, current or Bundle()), trained_until=until
    )
    progress(0.55)
    repeats = int(np.clip(_TRIAL_STEPS // sum(map(len, stretches)), 1, _MOST_TRIALS))
    trials = [
        partial(trial, stretch, labels, bundle, settings, seed)
        for seed, stretch in enumerate(stretches * repeats)
    ]
    examples = Examples.join(run(trials))
    progress(0.95)
    return bundle, examples


def _fit_unsupervised(
    surveys: list[Survey], settings: DetectionConfig, run: Runner, current: Bundle
) -> Bundle:
    cadence_s = surveys[0].panel.cadence_s
    panels = [s.panel for s in surveys if s.panel.cadence_s == cadence_s]
    names = settings.detectors if sum(len(p.values) for p in panels) >= _FEWEST_STEPS else ()
    fitted = dict(
        zip(
            names,
            run([partial(_fit_detector, n, panels, current.detectors.get(n)) for n in names]),
            strict=True,
        )
    )
    signatures, types, jobs = map(np.concatenate, zip(*(s[1:] for s in surveys), strict=True))
    with threadpool_limits(1):
        archetypes = {
            str(name): fit_archetypes(signatures[types == name], jobs[types == name], _SEED)
            for name in np.unique(types)
        }
    return Bundle(
        detectors={name: detector for name, (detector, _) in fitted.items()},
        detector_scales={name: scale for name, (_, scale) in fitted.items()},
        archetypes={name: found for name, found in archetypes.items() if found},
    )


def _fit_detector(
    name: str, panels: list[Panel], earlier: Fitted | None
) -> tuple[Fitted, tuple[float, float]]:
    detector, random = find_detector(name), np.random.default_rng(_SEED)
    fitted = refit(detector, panels, _SEED, earlier)
    scorer = detector.load(fitted)
    scores = np.concatenate(
        [
            scorer.score_pairs(
                panel, *(random.integers(n, size=_SCALE_SAMPLES) for n in panel.values.shape[:2])
            )
            for panel in panels
        ]
    )
    usual, rare = (float(quantile(scores, share)) for share in (0.5, 0.995))
    return fitted, (usual, max(rare, usual + 1e-3))
