"""One poll of a BMC by its plan: the sensors, then whatever else has fallen due."""

import time
from collections.abc import Iterable
from dataclasses import dataclass, field

from rackwatch.core import signals
from rackwatch.core.times import MINUTE
from rackwatch.plugins.redfish.client import Client, Missing
from rackwatch.plugins.redfish.connection import BadReply
from rackwatch.plugins.redfish.documents import Json
from rackwatch.plugins.redfish.health import (
    PartsRecord,
    critical_parts,
    is_on,
    model_of,
    version_in,
    with_power_state,
)
from rackwatch.plugins.redfish.plan import NodePlan, Plan, Snapshot
from rackwatch.plugins.redfish.planner import Planner
from rackwatch.plugins.redfish.rota import Errand, Rota
from rackwatch.plugins.source import Gap, Rack, Reading

SYSTEM_EVERY_S = 2 * MINUTE  # and at once when the readings hint at a change of power state
PARTS_EVERY_S = 10 * MINUTE
GONE_AFTER_S = 10 * MINUTE


@dataclass
class _Haul:
    """What one poll keeps of its replies."""

    urls: set[str] = field(default_factory=set)
    snapshot: Snapshot = field(default_factory=lambda: Snapshot({}))
    parts: list[tuple[str, str, dict[str, bool]]] = field(default_factory=list)  # node, URL, health


class Poll:
    def __init__(
        self,
        client: Client,
        plan: Plan,
        nodes: dict[str, NodePlan],
        planner: Planner,
        parts: PartsRecord,
        rack: Rack,
    ) -> None:
        self.plan = plan
        self._client = client
        self._nodes = nodes
        self._planner = planner
        self._parts = parts
        self._clock = rack.clock
        sources = [
            tuple(dict.fromkeys(point.url for point in series.points))
            for node in nodes.values()
            for series in node.series.values()
        ]
        self._each_poll = [url for url in plan.each_poll if any(url in urls for urls in sources)]
        self._rota = Rota(self._periods(sources), rack.agent.sample_interval_s, rack.clock)
        self._rota.hasten(*plan.versions, *(urls[0] for urls in sources))
        self._on: dict[str, bool | None] = {}
        self._power_w: dict[str, float] = {}
        self._heard: dict[str, int] = {}
        self._models: dict[str, str] = {}
        self._missing_since: dict[str, float] = {}

    def read(self) -> Reading:
        began, haul = time.monotonic(), _Haul()
        try:
            self._fetch(self._each_poll or self.plan.versions, haul)
            self._fetch(list(self._systems_in_doubt(haul.snapshot)), haul)
            self._fetch(self._rota.due(began), haul)
        except Gap:
            if not haul.urls:
                self._rota.hasten(*self.plan.versions)  # it may come back with new firmware
                raise
        for name, url, is_critical in haul.parts:
            if self._on.get(name) is not False:  # stopped fans are Critical on some BMCs
                self._parts.update(name, url, is_critical)
        reading = Reading()
        for name, node in self._nodes.items():
            if any(map(haul.snapshot.value, node.awaited)):
                self._planner.doubt()
            self._report(name, node, haul.snapshot, reading)
        return reading

    def _periods(self, sources: list[Errand]) -> dict[Errand, int]:
        periods = dict.fromkeys(sources, MINUTE)
        for node in self._nodes.values():
            periods.setdefault((node.system,), SYSTEM_EVERY_S)
            for url in (node.manager, *node.parts, *(it.points[0].url for it in node.awaited)):
                periods.setdefault((url,), PARTS_EVERY_S)
        polled = {"", *self._each_poll}
        return {urls: period for urls, period in periods.items() if not polled.issuperset(urls)}

    def _fetch(self, urls: Iterable[str], haul: _Haul) -> None:
        """One bad resource costs only its own readings. Three in a row end the poll."""
        errors: list[Gap] = []
        for url in urls:
            try:
                if url not in haul.urls:
                    self._take(url, self._client.get(url), haul)
                    self._missing_since.pop(url, None)
                    errors.clear()
            except Missing:
                self._note_missing(url)
            except BadReply as error:
                errors.append(error)
                if len(errors) == 3:
                    raise
        if errors and not haul.urls:
            raise errors[0]

    def _note_missing(self, url: str) -> None:
        if url not in self._missing_since:
            self._rota.hasten(*self.plan.versions)
        since = self._missing_since.setdefault(url, self._clock.now())
        needed = url in self._each_poll or url in self.plan.versions
        if needed and self._clock.now() - since > GONE_AFTER_S and False not in self._on.values():
            self._missing_since.clear()
            self._planner.discard(f"{url} is gone")

    def _systems_in_doubt(self, snapshot: Snapshot) -> Iterable[str]:
        """Those whose power state may just have changed, so that a minute is told it in time."""
        for name, node in self._nodes.items():
            now = snapshot.signals(node)
            power_w, before_w = now.get(signals.POWER, 0), self._power_w.get(name, 0)
            stirred = len(now) != self._heard.get(name) or power_w < before_w / 2
            self._power_w[name], self._heard[name] = power_w, len(now)
            if node.system and (stirred or self._on.get(name) is False):
                yield node.system

    def _take(self, url: str, body: Json, haul: _Haul) -> None:
        haul.urls.add(url)
        for name, node in self._nodes.items():
            every = (*node.series.values(), *node.awaited)
            haul.snapshot.add(url, body, (p for it in every for p in it.points if p.url == url))
            if url == node.system and body:
                if self._on.get(name) is False and is_on(body) and self.plan.incomplete:
                    self._planner.doubt(soon=True)
                self._on[name], self._models[name] = is_on(body), model_of(body)
            if url == node.system or url in node.parts:
                haul.parts.append((name, url, dict(critical_parts(url, body, url == node.system))))
        if url in self.plan.versions and version_in(body) not in ("", self.plan.versions[url]):
            self._planner.discard("its firmware has changed")

    def _report(self, name: str, node: NodePlan, snapshot: Snapshot, reading: Reading) -> None:
        reading.signals[name] = with_power_state(snapshot.signals(node), self._on.get(name))
        reading.failed_parts[name] = self._parts.having("failed", [node.system, *node.parts])
        if firmware := self.plan.firmware(node):
            reading.firmware[name] = firmware
        if model := self._models.get(name):
            reading.models[name] = model
