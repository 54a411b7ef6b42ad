"""Drains the node of a chosen kind of CRITICAL alert: once, within caps, and one at a time."""

import logging
from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from sqlite3 import Connection

from rackwatch.core.alerts import Alert, AlertChange, Tier
from rackwatch.core.config.site import Config
from rackwatch.core.config.slurm import DrainConfig
from rackwatch.core.jobs import NodeState
from rackwatch.core.times import HOUR, MINUTE
from rackwatch.plugins.slurm.draining import NodeControl

log = logging.getLogger(__name__)

MARK = "rackwatch:"
OLD_DATA_S = 3 * MINUTE
# `asked` is written first, and stays if we die meanwhile. It counts, as `failed` does: Slurm may
# have obeyed a request that it did not answer.
_COUNTED = "outcome IN ('asked', 'drained', 'failed', 'dry run')"

_Outcome = tuple[str, str]  # a word for the table, and a sentence


class Drainer:
    def __init__(self, config: Config, settings: DrainConfig, db: Connection) -> None:
        self._settings = settings
        self._token_file = (
            None if settings.dry_run or config.paging.observe_only else settings.token_file
        )
        self._clock = config.clock
        self._db = db
        self._slurm = NodeControl(config.slurm)
        self._worker = ThreadPoolExecutor(1, "drain")
        self._queue: deque[tuple[int, Alert]] = deque()
        self._acting: tuple[Alert, Future[_Outcome]] | None = None
        self._lines: list[str] = []

    def close(self) -> None:
        self._queue.clear()
        self._worker.shutdown()
        self.tick()

    def after_minute(self, time: int, changes: Sequence[AlertChange]) -> list[str]:
        """Gives a line for each act since the last call."""
        self._queue.extend((time, one.alert) for one in changes if self._calls_for_it(one.alert))
        self.tick()
        lines, self._lines = self._lines, []
        return lines

    def tick(self) -> None:
        if self._acting and self._acting[1].done():
            alert, act = self._acting
            error = act.exception()
            self._record(
                alert, *(("failed", f"Could not drain it: {error}") if error else act.result())
            )
            self._acting = None
        while self._queue and not self._acting:
            self._begin(*self._queue.popleft())

    def _calls_for_it(self, alert: Alert) -> bool:
        alone = alert.scope == "node" and len(alert.nodes) == 1 and alert.parent is None
        chosen = alert.tier == Tier.CRITICAL and alert.kind in self._settings.kinds
        return alone and chosen and alert.end is None

    def _begin(self, time: int, alert: Alert) -> None:
        # Once for each alert, so that an admin's `resume` is never undone.
        if self._is_old(time) or self._count("alert_id = ?", alert.id):
            return
        cap = self._settings.max_per_hour
        if self._count(f"{_COUNTED} AND time > ?", self._clock.now() - HOUR) >= cap:
            self._record(alert, "capped", f"Not drained: the cap of {cap} an hour is reached.")
            return
        pretended = "outcome = 'dry run' AND alert_id IN (SELECT id FROM alerts WHERE end IS NULL)"
        imagined = 0 if self._token_file else self._count(pretended)
        self._store(alert, "asked")
        self._acting = alert, self._worker.submit(self._act, time, alert, imagined)

    def _act(self, time: int, alert: Alert, imagined: int) -> _Outcome:
        """On the worker's thread. The last poll is too old to rule out another's drain."""
        nodes = self._slurm.nodes()
        node = nodes.get(alert.nodes[0])
        if (
            not node
            or node.reason
            or node.state not in (NodeState.IN_SERVICE, NodeState.COMPLETING)
        ):
            return "left", "Not drained: Slurm does not have it in service."
        cap = self._settings.max_total
        if imagined + sum(one.reason.startswith(MARK) for one in nodes.values()) >= cap:
            return "capped", f"Not drained: the cap of {cap} drained nodes is reached."
        if self._is_old(time):
            return "left", "Not drained: Slurm took too long to answer."
        if self._token_file is None:
            return "dry run", "Would have drained it (dry run)."
        self._slurm.drain(
            alert.nodes[0], f"{MARK} {alert.kind}, alert {alert.id}", self._token_file
        )
        return (
            "drained",
            f"Drained it. Undo: scontrol update NodeName={alert.nodes[0]} State=RESUME",
        )

    def _is_old(self, time: int) -> bool:
        return self._clock.now() - time > OLD_DATA_S

    def _count(self, where: str, *values: object) -> int:
        return int(
            self._db.execute(f"SELECT count(*) FROM drains WHERE {where}", values).fetchone()[0]
        )

    def _store(self, alert: Alert, outcome: str) -> None:
        row = alert.id, alert.nodes[0], int(self._clock.now()), outcome
        self._db.execute("INSERT OR REPLACE INTO drains VALUES (?, ?, ?, ?)", row)

    def _record(self, alert: Alert, outcome: str, sentence: str) -> None:
        self._store(alert, outcome)
        line = f"{alert.nodes[0]} has {alert.kind} (alert {alert.id}). {sentence}"
        log.warning("%s", line)
        self._lines.append(line)
