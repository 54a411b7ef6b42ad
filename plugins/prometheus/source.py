"""Maps PromQL queries to a rack's signals, once a minute."""

import json
import logging
import math
import re
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from rackwatch.core.times import MINUTE
from rackwatch.plugins.prometheus.client import Client, Sample
from rackwatch.plugins.prometheus.options import Options, read_options
from rackwatch.plugins.source import Device, Gap, Rack, Reading

log = logging.getLogger(__name__)


class PrometheusSource:
    def devices(self, rack: Rack, options: dict[str, Any]) -> Sequence[Device]:
        return [_Server(rack, read_options(rack.name, options))]


class _Server:
    def __init__(self, rack: Rack, options: Options) -> None:
        self.nodes = rack.nodes
        self._known = frozenset(self.nodes)
        self._clock = rack.clock
        self._label = options.node_label
        self._client = Client(options, rack.agent.request_timeout_s)
        self.name = f"Prometheus at {self._client.address}"
        names = "|".join(re.escape(node) for node in self.nodes)
        matcher = f"{self._label}=~{json.dumps(f'({names})([.:].*)?')}"
        self._queries = {
            signal: query.replace("$label", self._label).replace("$nodes", matcher)
            for signal, query in options.signals.items()
        }
        self._minute_read: int | None = None
        self._warned: set[str] = set()

    def read(self) -> Reading:
        """Exporters are seldom scraped faster than that, so the minute's later calls are empty."""
        minute = int(self._clock.now() // MINUTE)
        if minute == self._minute_read:
            return Reading()
        signals: dict[str, dict[str, float]] = defaultdict(dict)
        for signal, query in self._queries.items():
            for (node, name), value in self._values(
                signal, self._client.query(signal, query)
            ).items():
                signals[node][name] = value
        if not signals:
            raise Gap(f"no series has a node of this rack in its {self._label} label")
        self._minute_read = minute
        return Reading(signals=dict(signals))

    def close(self) -> None:
        self._client.close()

    def _values(self, signal: str, samples: list[Sample]) -> dict[tuple[str, str], float]:
        found: dict[tuple[str, str], list[float]] = defaultdict(list)
        for sample in samples:
            node = self._node_of(sample.metric.get(self._label, ""))
            if node and (name := self._name(signal, sample)) and math.isfinite(sample.value[1]):
                found[node, name].append(sample.value[1])
        if any(len(values) > 1 for values in found.values()):
            self._warn(signal, "several series for one node: use sum by ($label) or the like")
        return {key: values[0] for key, values in found.items() if len(values) == 1}

    def _node_of(self, target: str) -> str | None:
        """Take `c01.example.org:9100` for `c01.example.org` or `c01`."""
        name = target if target in self._known else target.partition(":")[0]
        while name and name not in self._known:
            name = name.rpartition(".")[0]
        return name or None

    def _name(self, signal: str, sample: Sample) -> str | None:
        """Exporters count parts from 0, and signals from 1."""
        if "N" not in signal:
            return signal
        part = sample.metric.get(signal.partition("N")[0], "")
        if not re.fullmatch(r"[0-9]{1,3}", part):
            self._warn(signal, f"no number in the label {signal.partition('N')[0]}")
            return None
        return signal.replace("N", str(int(part) + 1))

    def _warn(self, signal: str, problem: str) -> None:
        if signal not in self._warned:
            self._warned.add(signal)
            log.warning("%s: %s is left out where its query gives %s", self.name, signal, problem)
