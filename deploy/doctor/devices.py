"""BMCs and PDUs, and the faults that their signals cannot show."""

from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial

import numpy as np

from rackwatch.agent.enrolment import Outcome, try_devices
from rackwatch.controller.store.reading import reading
from rackwatch.controller.store.readings import from_message
from rackwatch.controller.store.state import read_status
from rackwatch.controller.store.telemetry import timely_messages
from rackwatch.core import signals
from rackwatch.core.config.site import Config
from rackwatch.core.errors import RackwatchError
from rackwatch.core.hostlist import fold
from rackwatch.core.times import MINUTE
from rackwatch.deploy.doctor.finding import Finding
from rackwatch.models.diagnosis.visibility import invisible_kinds

RACKS_AT_ONCE = 4
FROM_SLURM = {signals.CPU_LOAD, signals.MEM_USED}


class Devices:
    def __init__(self, config: Config, racks: Collection[str]) -> None:
        self._config, self._racks = config, racks
        self._signals: dict[str, set[str]] = {}  # by node
        self._types: dict[str, str] = {}

    def check(self) -> Iterator[Finding]:
        with ThreadPoolExecutor(RACKS_AT_ONCE) as pool:
            by_rack = pool.map(partial(try_devices, self._config), self._racks)
            outcomes = [outcome for rack in by_rack for outcome in rack]
        failures: dict[str, list[Outcome]] = {}
        for outcome in outcomes:
            self._signals |= {node: set(values) for node, values in outcome.signals.items()}
            if not outcome.ok:
                failures.setdefault(outcome.text, []).append(outcome)
        if answered := sum(outcome.ok for outcome in outcomes):
            yield Finding("BMCs", "ok", f"{answered} of {len(outcomes)} devices give readings")
        for text, alike in failures.items():
            yield Finding("BMCs", "broken", f"{fold(one.name for one in alike)}: {text}")

    def coverage(self) -> Iterator[Finding]:
        with suppress(RackwatchError):  # the database has a check of its own
            self._add_stored()
        has_jobs = self._config.slurm.source != "none"
        alike: dict[tuple[str, str], list[str]] = {}
        for rack in self._config.racks.values():
            for node in filter(self._signals.get, rack.node_names):
                known = self._signals[node] | (FROM_SLURM if has_jobs else set())
                kinds = ", ".join(invisible_kinds(known, has_jobs, bool(rack.pdus)))
                alike.setdefault((self._types.get(node, ""), kinds), []).append(node)
        for (model, kinds), nodes in alike.items():
            who = f"{fold(nodes)} ({model})" if model else fold(nodes)
            if kinds:
                yield Finding("coverage", "note", f"{who} cannot show {kinds}")
            else:
                yield Finding("coverage", "ok", f"{who} can show every kind of fault")

    def _add_stored(self) -> None:
        """What the agents sent lately covers racks on other hosts too."""
        with reading(self._config) as conn:
            last = read_status(conn).minute or 0
            messages = timely_messages(conn, last - 2 * MINUTE, last + 1)
        for message in messages:
            self._types |= message.models
            for node, means in zip(message.nodes, from_message(message, False).means, strict=True):
                given = np.compress(np.isfinite(means), message.signals)
                self._signals.setdefault(node, set()).update(given.tolist())
