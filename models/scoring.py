"""The two scores of the contract: the paper's, and the strict one that on-call lives with."""

import statistics
from collections.abc import Iterable
from dataclasses import dataclass, field

from rackwatch.core.alerts import Alert, Kind, Label, Tier
from rackwatch.core.hostlist import expand
from rackwatch.core.times import MINUTE
from rackwatch.models.minute import Fleet

BEFORE_S, AFTER_S = 60 * MINUTE, 30 * MINUTE
UNSURE, HEALTHY = "unsure", "healthy"
_SLOW_KINDS = (Kind.THERMAL_DRIFT, Kind.MEMORY_LEAK, Kind.STUCK_SENSOR)


@dataclass(frozen=True)
class Score:
    right: int
    false: int
    missed: int

    @property
    def precision(self) -> float:
        return self.right / max(self.right + self.false, 1)

    @property
    def recall(self) -> float:
        return self.right / max(self.right + self.missed, 1)

    @property
    def f1(self) -> float:
        return 2 * self.right / max(2 * self.right + self.false + self.missed, 1)


@dataclass
class Evaluation:
    paper: Score
    hits: list[tuple[Label, Alert]] = field(default_factory=list)
    false_pages: list[Alert] = field(default_factory=list)
    missed: list[Label] = field(default_factory=list)

    @property
    def strict(self) -> Score:
        return Score(len(self.hits), len(self.false_pages), len(self.missed))

    @property
    def critical_precision(self) -> float | None:
        right = sum(page.tier is Tier.CRITICAL for _, page in self.hits)
        false = sum(page.tier is Tier.CRITICAL for page in self.false_pages)
        return right / (right + false) if right + false else None

    def kind_right(self, kind: str | None = None) -> float | None:
        verdicts = [page.kind == event.kind for event, page in self.hits_of(kind)]
        return statistics.mean(verdicts) if verdicts else None

    def median_delay_min(self, kind: str | None = None) -> float | None:
        delays = [
            (page.raised_at - event.start) / MINUTE
            for event, page in self.hits_of(kind)
            if kind or event.kind not in _SLOW_KINDS
        ]
        return statistics.median(delays) if delays else None

    def hits_of(self, kind: str | None) -> list[tuple[Label, Alert]]:
        return [hit for hit in self.hits if kind in (None, hit[0].kind)]


def label_nodes(label: Label, fleet: Fleet) -> frozenset[str]:
    if label.scope == "cluster":
        return frozenset(fleet.nodes)
    if label.scope == "rack":
        pairs = zip(fleet.nodes, fleet.racks, strict=True)
        return frozenset(node for node, rack in pairs if rack == label.target)
    return frozenset([label.target] if label.target in fleet.row else expand(label.target))


def evaluate(
    alerts: Iterable[Alert], labels: Iterable[Label], fleet: Fleet, since: int = 0
) -> Evaluation:
    told = sorted((label for label in labels if label.kind != HEALTHY), key=lambda x: x.start)
    located = [(label, label_nodes(label, fleet)) for label in told]
    unsure = [(label, nodes) for label, nodes in located if label.kind == UNSURE]
    events = [pair for pair in located if pair[0].kind != UNSURE and pair[0].start >= since]
    pages = [
        alert
        for alert in sorted(alerts, key=lambda alert: alert.raised_at)
        if alert.tier is not Tier.CANDIDATE
        and alert.raised_at >= since
        and not _is_unsure(alert, unsure)
    ]
    result = Evaluation(_paper_score(pages, events))
    for page in pages:
        fitting = (event for event in events if _is_for(page, *event))
        # Of overlapping events, it is for the one that it names, else for the earliest.
        match = min(fitting, key=lambda event: event[0].kind != page.kind, default=None)
        if match:
            events.remove(match)
            result.hits.append((match[0], page))
        else:
            result.false_pages.append(page)
    result.missed = [label for label, _ in events]
    return result


def _is_unsure(page: Alert, spans: list[tuple[Label, frozenset[str]]]) -> bool:
    excused = (nodes for span, nodes in spans if span.start <= page.raised_at <= span.end + AFTER_S)
    return bool(page.nodes) and set(page.nodes) <= set().union(*excused)


def _is_for(page: Alert, event: Label, nodes: frozenset[str]) -> bool:
    if not event.start <= page.raised_at <= event.end + AFTER_S:
        return False
    return 2 * len(nodes.intersection(page.nodes)) >= len(nodes.union(page.nodes))


def _paper_score(pages: list[Alert], events: list[tuple[Label, frozenset[str]]]) -> Score:
    pairs = [
        (page.id, number)
        for page in pages
        for number, (event, nodes) in enumerate(events)
        if page.start <= event.end + AFTER_S
        and (page.end is None or page.end >= event.start - BEFORE_S)
        and not nodes.isdisjoint(page.nodes)
    ]
    right, found = len({page for page, _ in pairs}), len({event for _, event in pairs})
    return Score(right, len(pages) - right, len(events) - found)
