"""An episode is one check firing on one node or rack. It gathers evidence as a CUSUM does."""

import math
from collections.abc import Iterator
from itertools import chain

import numpy as np
from msgspec import Struct

from rackwatch.core.alerts import Tier
from rackwatch.core.times import DAY
from rackwatch.models.arrays import Array
from rackwatch.models.checks import CERTAIN, CHECKS, Check, Finding, Reading
from rackwatch.models.preprocess.layout import Layout

WATCHED = 0.3  # evidence from which fusion looks, and baselines stop learning
_MOST_EVIDENCE = 4.0
_RECOVERED = 0.7  # a score between this and 1 neither builds an episode nor ends it
_MERGE_MIN = 5  # bursts this close are one episode
_LONGEST_BLIND_MIN = (30, 7 * 1440)  # before it is dropped: unconfirmed, and confirmed
_HARMLESS_MIN = 720  # what has not paged by then is learnt as the new normal
_ACTIVE_S = 1800
_WEAK_MEMORY_S = 3 * DAY


class Episode(Struct, eq=False, kw_only=True):
    check_name: str
    subject: str  # a node, or a rack
    start: int
    last_hit: int
    reading: Reading  # the latest while firing
    score: float = 0.0
    evidence: float = 0.0
    peak_evidence: float = 0.0
    minutes: float = 0.0
    hit_minutes: float = 0.0
    score_minutes: float = 0.0
    quiet_minutes: float = 0.0
    blind_minutes: float = 0.0
    features: tuple[float, ...] = ()
    probability: float = 0.0
    tier: Tier | None = None
    alert_id: str | None = None  # its own alert
    host_id: str | None = None  # the confirmed alert that speaks for it

    @property
    def check(self) -> Check:
        return CHECKS[self.check_name]

    @property
    def firing(self) -> bool:
        return self.score > 1 and not self.blind_minutes

    def active(self, time: int) -> bool:
        return time - self.last_hit <= _ACTIVE_S

    def row(self, layout: Layout) -> int:
        return (layout.rack_row if self.check.of_rack else layout.fleet.row)[self.subject]

    def advance(self, score: float, span_min: float, time: int) -> None:
        if math.isnan(score):
            self.blind_minutes += span_min
            return
        check = self.check
        self.score, self.blind_minutes = min(score, 1e3), 0.0
        self.minutes += span_min
        self.score_minutes += min(max(score, 0), 2 * CERTAIN) * span_min
        push = min(score, CERTAIN) - 1 if score > 1 else 2 * (max(score, 0) - 1)
        gain = min(push * span_min / check.patience_min, 1.02 / check.samples)
        self.evidence = min(max(self.evidence + gain, 0), _MOST_EVIDENCE)
        self.peak_evidence = max(self.peak_evidence, self.evidence)
        if score > 1:
            self.last_hit = time
            self.hit_minutes += span_min
            self.quiet_minutes = max(self.quiet_minutes - 3 * span_min, 0)
        elif score < _RECOVERED or not self.host_id:
            self.quiet_minutes += span_min


class Episodes:
    def __init__(self, recovery_min: float) -> None:
        self._recovery_min = recovery_min
        self.by_check: dict[str, dict[str, Episode]] = {name: {} for name in CHECKS}
        # "check subject", or "check" for the site: a fading count of those that came to nothing.
        self.weak: dict[str, tuple[float, int]] = {}

    def __iter__(self) -> Iterator[Episode]:
        return chain.from_iterable(map(dict.values, self.by_check.values()))

    def add(self, episode: Episode) -> None:
        self.by_check[episode.check_name][episode.subject] = episode

    def on(self, node: str) -> list[Episode]:
        found = (episodes.get(node) for episodes in self.by_check.values())
        return [episode for episode in found if episode and not episode.check.of_rack]

    def update(self, findings: list[Finding], layout: Layout, time: int) -> list[Episode]:
        """Take in a minute's findings, and return the episodes that it ended."""
        ended = []
        for finding in findings:
            self._open(finding, layout, time)
            episodes = self.by_check[finding.check.name]
            for episode in list(episodes.values()):
                row = episode.row(layout)
                episode.advance(float(finding.scores[row]), finding.span_min, time)
                if episode.firing and (episode.evidence >= WATCHED or episode.host_id):
                    episode.reading = _plain(finding.read(row))
                if self._is_over(episode):
                    ended.append(episodes.pop(episode.subject))
                    self._count_if_weak(episode, time)
        return ended

    def keep_to(self, layout: Layout) -> list[Episode]:
        """End the episodes of nodes and racks that are gone."""
        gone = [
            episode
            for episode in self
            if episode.subject
            not in (layout.rack_row if episode.check.of_rack else layout.fleet.row)
        ]
        return [self.by_check[episode.check_name].pop(episode.subject) for episode in gone]

    def healthy(self, layout: Layout, time: int) -> tuple[Array, Array]:
        """The nodes and the racks whose baselines may learn."""
        nodes, racks = np.ones(layout.size, bool), np.ones(len(layout.racks), bool)
        for episode in self:
            suspect = episode.evidence >= WATCHED and episode.minutes < _HARMLESS_MIN
            if episode.check.taints and (episode.host_id or suspect) and episode.active(time):
                (racks if episode.check.of_rack else nodes)[episode.row(layout)] = False
        return nodes & racks[layout.rack_of], racks

    def weak_count(self, key: str, time: int) -> float:
        count, then = self.weak.get(key, (0.0, time))
        return count * math.exp((then - time) / _WEAK_MEMORY_S)

    def _open(self, finding: Finding, layout: Layout, time: int) -> None:
        check, episodes = finding.check, self.by_check[finding.check.name]
        subjects = layout.racks if check.of_rack else layout.fleet.nodes
        for row in (finding.scores > 1).nonzero()[0].tolist():
            if subjects[row] not in episodes:
                reading = _plain(finding.read(row))
                episodes[subjects[row]] = Episode(
                    check_name=check.name,
                    subject=subjects[row],
                    start=min(reading.since or time, time),
                    last_hit=time,
                    reading=reading,
                )

    def _is_over(self, episode: Episode) -> bool:
        if episode.blind_minutes > _LONGEST_BLIND_MIN[bool(episode.host_id)]:
            return True
        if episode.host_id:
            # A slow fault also fades slowly in and out of sight.
            slow = min(episode.check.patience_min * 3, 120) if episode.check.taints else 0
            return episode.quiet_minutes >= max(self._recovery_min, slow)
        return episode.evidence <= 0 and episode.quiet_minutes >= _MERGE_MIN

    def _count_if_weak(self, episode: Episode, time: int) -> None:
        if episode.peak_evidence >= WATCHED and not episode.host_id:
            for key in (episode.check_name, f"{episode.check_name} {episode.subject}"):
                self.weak[key] = self.weak_count(key, time) + 1, time


def _plain(reading: Reading) -> Reading:
    observed, expected = float(reading.observed), float(reading.expected)
    return Reading(reading.signal, observed, expected, reading.detail, reading.since)
