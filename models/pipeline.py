"""The one `step` that live, replay, training and the demo all loop over."""

import math
from collections.abc import Iterable

import numpy as np

from rackwatch.core.alerts import Alert, AlertChange, Tier, Trace
from rackwatch.core.config.detection import DetectionConfig
from rackwatch.models import snapshot
from rackwatch.models.alerting.explanation import finite
from rackwatch.models.alerting.monitoring import PREFIX, Monitoring
from rackwatch.models.alerting.tracker import Round
from rackwatch.models.bundle import Bundle
from rackwatch.models.checks import CHECKS, Finding, Reading
from rackwatch.models.fusion.episodes import WATCHED, Episode, Episodes
from rackwatch.models.fusion.features import Context, phase_scores
from rackwatch.models.fusion.model import judge
from rackwatch.models.minute import Minute
from rackwatch.models.phases import Phases
from rackwatch.models.preprocess.layout import Layout
from rackwatch.models.state import State


class Pipeline:
    """The same minutes and bundles give the same alerts, ids included."""

    def __init__(self, bundle: Bundle, settings: DetectionConfig) -> None:
        self._bundle, self._settings = bundle, settings
        self._state = State({})
        self._phases: Phases | None = None
        self._layout: Layout | None = None  # None has the next step set the phases up again
        self._alerts: dict[str, Alert] = {}
        self._monitoring = Monitoring()
        self._findings: list[Finding] = []
        self.episodes = Episodes(settings.recovery_minutes)
        self.judged: list[Episode] = []  # the episodes that fusion scored in the last step

    @property
    def phases(self) -> Phases:
        assert self._phases is not None, "no minute has been stepped"
        return self._phases

    def step(self, minute: Minute) -> list[AlertChange]:
        ended = self._fit_to(minute)
        phases, layout = self.phases, self.phases.layout
        with np.errstate(all="ignore"):  # NaN means missing, and flows through on purpose
            self._findings = phases.examine(minute, *self.episodes.healthy(layout, minute.time))
            ended += self.episodes.update(self._findings, layout, minute.time)
            self._fuse()
            changes = Round(self._alerts, self.episodes, phases, self._bundle.fusion).run(ended)
        return [*self._monitoring.update(minute, layout), *changes]

    def use(self, bundle: Bundle) -> None:
        self._bundle, self._layout = bundle, None

    def traces(self) -> list[Trace]:
        """The last step's figures for each open alert whose check could tell."""
        traces = []
        findings = {finding.check.name: finding for finding in self._findings}
        for episode in self.episodes:
            finding = findings.get(episode.check_name)
            if episode.alert_id and finding and not episode.blind_minutes:
                with np.errstate(all="ignore"):
                    traces.append(self._trace(episode, finding))
        return traces

    def snapshot(self) -> bytes:
        labels = {axis: tuple(names) for axis, names in self._state.labels.items()}
        record = snapshot.Record(
            labels, list(self.episodes), self.episodes.weak, self._alerts, self._monitoring
        )
        return snapshot.encode(record, self._state)

    @classmethod
    def restore(cls, data: bytes, bundle: Bundle, settings: DetectionConfig) -> "Pipeline":
        pipeline = cls(bundle, settings)
        record, pipeline._state = snapshot.decode(data)
        pipeline._alerts, pipeline._monitoring = record.alerts, record.monitoring
        pipeline.episodes.weak = record.weak
        for episode in record.episodes:
            pipeline.episodes.add(episode)
        return pipeline

    def adopt(self, open_alerts: Iterable[Alert]) -> None:
        """Make these, and no others, the open alerts, so that none of them pages again."""
        alerts = {alert.id: alert for alert in open_alerts}
        self._monitoring.open = {
            alert.check.removeprefix(PREFIX): alert
            for alert in alerts.values()
            if alert.check.startswith(PREFIX)
        }
        kept = {key: alert for key, alert in alerts.items() if not alert.check.startswith(PREFIX)}
        pages = {key for key, alert in kept.items() if alert.tier is not Tier.CANDIDATE}
        for episode in self.episodes:
            if episode.host_id and episode.host_id not in pages:
                episode.host_id = episode.tier = None
            own = episode.alert_id
            if own not in kept or (own in pages and own != episode.host_id):
                episode.alert_id = None
        spoken_for = {key for e in self.episodes for key in (e.host_id, e.alert_id)}
        # Pages first, so that a member's own alert takes its place in its incident.
        for alert in sorted(kept.values(), key=lambda alert: alert.id not in pages):
            if alert.id not in spoken_for and alert.check in CHECKS:
                host_id = next((key for key in (alert.id, alert.parent) if key in pages), None)
                for episode in _episodes_of(alert, host_id):
                    self._take_on(episode)
        self._alerts, self._layout, self._findings = kept, None, []

    def _take_on(self, episode: Episode) -> None:
        known = self.episodes.by_check[episode.check_name].get(episode.subject)
        if known and known.alert_id and known.alert_id != known.host_id and not episode.alert_id:
            episode.alert_id = known.alert_id
        if episode.host_id or not (known and known.host_id):
            self.episodes.add(episode)

    def _fit_to(self, minute: Minute) -> list[Episode]:
        layout = self._layout
        same_fleet = layout and (minute.fleet is layout.fleet or minute.fleet == layout.fleet)
        if layout and same_fleet and minute.signals == layout.given:
            return []
        layout = Layout(minute.fleet, minute.signals, self._state.labels.get("sensor", ()))
        self._phases = Phases(layout, self._state, self._bundle, self._settings)
        self._state, self._layout = self._phases.state, layout
        return self.episodes.keep_to(layout)

    def _fuse(self) -> None:
        self.judged = [
            episode
            for episode in self.episodes
            if episode.evidence >= WATCHED
            and episode.last_hit == self.phases.frame.time
            and episode.tier is not Tier.CRITICAL
        ]
        if not self.judged:
            return
        context = Context(self.episodes, self.phases)
        for episode in self.judged:
            episode.features = context.features(episode)
        rows = np.array([episode.features for episode in self.judged], np.float32)
        for episode, probability, tier in zip(
            self.judged, *judge(self._bundle.fusion, rows), strict=True
        ):
            episode.probability = probability
            if episode.check.hard:
                tier = Tier.CRITICAL if episode.evidence >= 1 else None
            if tier and (episode.tier is None or tier.rank > episode.tier.rank):
                episode.tier = tier

    def _trace(self, episode: Episode, finding: Finding) -> Trace:
        assert episode.alert_id
        reading = finding.read(episode.row(self.phases.layout))
        beside = [episode] if episode.check.of_rack else self.episodes.on(episode.subject)
        return Trace(
            episode.alert_id,
            self.phases.frame.time,
            reading.signal,
            finite(float(reading.observed)),
            finite(float(reading.expected)),
            phase_scores(beside),
            episode.probability,
        )


def _episodes_of(alert: Alert, host_id: str | None) -> list[Episode]:
    subjects = alert.racks if CHECKS[alert.check].of_rack else alert.nodes
    return [
        Episode(
            check_name=alert.check,
            subject=subject,
            start=alert.start,
            last_hit=alert.raised_at,
            reading=Reading("", math.nan, math.nan),
            probability=alert.probability,
            tier=alert.tier,
            alert_id=alert.id if subject == subjects[0] else None,
            host_id=host_id,
        )
        for subject in subjects
    ]
