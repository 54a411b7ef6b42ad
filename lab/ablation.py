"""What each part of the pipeline adds: the paper's tables III and IV, detectors, unseen faults."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from msgspec import structs

from rackwatch.core.alerts import Alert, Kind, Label, Tier
from rackwatch.core.config.detection import DetectionConfig
from rackwatch.core.times import MINUTE
from rackwatch.lab.replay import WARM_UP_S, replay
from rackwatch.models.arrays import Array
from rackwatch.models.bundle import Bundle
from rackwatch.models.fusion.features import PHASES
from rackwatch.models.minute import Fleet, History
from rackwatch.models.pipeline import Pipeline
from rackwatch.models.scoring import Evaluation, evaluate
from rackwatch.models.training.examples import Examples
from rackwatch.models.training.faults import FAULT_KINDS
from rackwatch.models.training.fusion import fit_fusion, starter_examples
from rackwatch.models.training.train import gather, train

_SUSTAINED_S, _MERGED_S = 5 * MINUTE, 30 * MINUTE
_COMBINATIONS: dict[str, Callable[[Array], Array]] = {
    "Phase I": lambda flags: flags[0],
    "Phase II": lambda flags: flags[1],
    "Phase III": lambda flags: flags[2],
    "I and II": lambda flags: flags[0] & flags[1],
    "I and II and III": lambda flags: flags[0] & flags[1] & flags[2],
    "I or II or III": lambda flags: flags[0] | flags[1] | flags[2],
    "Two of three": lambda flags: flags.sum(0) >= 2,
}


@dataclass(frozen=True)
class Study:
    history: History
    fleet: Fleet
    labels: Sequence[Label]
    since: int
    settings: DetectionConfig

    def phases(self) -> Iterator[tuple[str, Evaluation]]:
        bundle = train(self.history, self.settings, self.since)
        yield "Rackwatch", self._run(bundle)
        yield "Without the fusion model", self._run(replace(bundle, fusion=None))
        pagers = {name: _Pager(self.fleet) for name in (*_COMBINATIONS, *bundle.detectors)}
        for now, flags, by_detector in self._flags(bundle):
            for name, combine in _COMBINATIONS.items():
                pagers[name].step(now, combine(flags))
            for name, flagged in zip(bundle.detectors, by_detector, strict=True):
                pagers[name].step(now, flagged)
        for name, pager in pagers.items():
            yield name, evaluate(pager.alerts(), self.labels, self.fleet, self.since)

    def detectors(self, names: Sequence[str]) -> Iterator[tuple[str, Evaluation, float]]:
        """With each detector alone, and the replay's CPU microseconds a node-minute."""
        minutes = (self.history.end - max(self.history.start, self.since - WARM_UP_S)) / MINUTE
        for chosen in ((), *((name,) for name in names), self.settings.detectors):
            settings = structs.replace(self.settings, detectors=chosen)
            bundle = train(self.history, settings, self.since)
            began = time.process_time()
            evaluation = self._run(bundle)
            cost_us = (time.process_time() - began) / minutes / len(self.fleet.nodes) * 1e6
            yield " + ".join(chosen) or "none", evaluation, cost_us

    def left_out(self) -> Iterator[tuple[str, int, int]]:
        """For each kind: its faults, and how many page when fusion has never seen the kind."""
        bundle, own = gather(self.history, self.settings, self.since)
        examples = Examples.join([starter_examples(), own])
        for kind in FAULT_KINDS:
            if any(label.kind == kind and label.start >= self.since for label in self.labels):
                fusion, _ = fit_fusion(examples.where(examples.kinds != kind), seed=0)
                evaluation = self._run(replace(bundle, fusion=fusion))
                found = len(evaluation.hits_of(kind))
                yield kind, found + sum(event.kind == kind for event in evaluation.missed), found

    def _run(self, bundle: Bundle) -> Evaluation:
        alerts = replay(self.history, bundle, self.settings, since=self.since).since(self.since)
        return evaluate(alerts, self.labels, self.fleet, self.since)

    def _flags(self, bundle: Bundle) -> Iterator[tuple[int, Array, Array]]:
        """Each minute's `[phase, node]` and `[detector, node]`: past the edge of normal."""
        pipeline = Pipeline(bundle, self.settings)
        for minute in self.history.minutes(self.since - WARM_UP_S, self.history.end + 1):
            pipeline.step(minute)
            layout, screening = pipeline.phases.layout, pipeline.phases.screening
            flags = np.zeros((len(PHASES), layout.size), bool)
            flags[0] = screening.excess > 1
            for episode in pipeline.episodes:
                if episode.score > 1:
                    row = episode.row(layout)
                    nodes = layout.rack_of == row if episode.check.of_rack else row
                    flags[PHASES.index(episode.check.phase), nodes] = True
            yield minute.time, flags, screening.by_detector > 1


class _Pager:
    """Pages for each node whose flag is sustained, as the paper's baselines do."""

    def __init__(self, fleet: Fleet) -> None:
        self._nodes = fleet.nodes
        self._run_start, self._last = np.zeros((2, len(fleet.nodes)), np.int64)
        self._open = np.zeros(len(fleet.nodes), bool)
        self._pages: list[list[int]] = []  # row, start, raised, end
        self._page_of: dict[int, list[int]] = {}

    def step(self, now: int, flagged: Array) -> None:
        self._open &= self._last >= now - _MERGED_S
        self._run_start = np.where(flagged, np.where(self._run_start, self._run_start, now), 0)
        for row in np.flatnonzero(flagged & (self._run_start <= now - _SUSTAINED_S)).tolist():
            if not self._open[row]:
                self._page_of[row] = [row, int(self._run_start[row]), now, now]
                self._pages.append(self._page_of[row])
            self._open[row], self._last[row], self._page_of[row][3] = True, now, now

    def alerts(self) -> list[Alert]:
        return [
            Alert(
                id=str(number),
                tier=Tier.CONFIRMED,
                kind=Kind.UNEXPLAINED,
                scope="node",
                nodes=(self._nodes[row],),
                start=start,
                raised_at=raised,
                end=end,
                probability=1,
                summary="",
                action="",
            )
            for number, (row, start, raised, end) in enumerate(self._pages)
        ]
