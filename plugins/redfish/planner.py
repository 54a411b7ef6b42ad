"""Keeps a BMC's plan, and decides when to discover it again."""

import logging
from pathlib import Path

from msgspec.structs import replace

from rackwatch.core.clock import Clock
from rackwatch.core.times import DAY, MINUTE
from rackwatch.plugins.redfish.client import Client
from rackwatch.plugins.redfish.crawl import Crawl, Unfinished
from rackwatch.plugins.redfish.discovery import Overrides, basis_of, discover
from rackwatch.plugins.redfish.plan import Plan
from rackwatch.plugins.state import Remembered

log = logging.getLogger(__name__)
SETTLE_S = 5 * MINUTE  # for a node or a BMC that is starting to bring up all its sensors


class Planner:
    def __init__(self, client: Client, overrides: Overrides, path: Path, clock: Clock) -> None:
        self._client = client
        self._overrides = overrides
        self._clock = clock
        self._stored = Remembered(path, Plan)
        self.plan = self._stored.load()
        if self.plan and self.plan.basis != basis_of(overrides):
            self.plan = None
        self._crawl: Crawl | None = None
        self._due: float | None = None
        self._patience_s: float = SETTLE_S
        self._void = False

    def discard(self, reason: str) -> None:
        """The plan no longer describes the BMC: replace it at once, with whatever is found."""
        if not self._void:
            log.info("%s: discovering it again, as %s", self._client.address, reason)
            self._void, self._crawl, self._due = True, None, self._clock.now()

    def doubt(self, soon: bool = False) -> None:
        """There may be more to find. Each look that finds nothing puts the next one further off."""
        due = self._clock.now() + (SETTLE_S if soon else self._patience_s)
        self._due = due if self._due is None else min(due, self._due)

    def work(self, seconds: float) -> None:
        """Spend up to about `seconds` on discovery, if any is due."""
        if self.plan and (self._due is None or 0 < self._due - self._clock.now() <= DAY):
            return
        self._crawl = self._crawl or Crawl(self._client)
        try:
            found = self._crawl.run(lambda crawl: discover(crawl, self._overrides).plan, seconds)
        except Unfinished:
            return
        old, void = self.plan, self._void
        self._crawl, self._due, self._void = None, None, False
        # A source stays pinned unless that costs readings: a change of source looks like a fault.
        if old is None or void or found.size > old.size:
            self._adopt(found, doubtful=old is not None and found.size < old.size)
        else:
            self._adopt(replace(old, incomplete=found.incomplete))
            self._patience_s = min(4 * self._patience_s, DAY)

    def _adopt(self, plan: Plan, doubtful: bool = False) -> None:
        if doubtful:
            plan = replace(plan, incomplete=True)
        if plan != self.plan:
            self.plan = plan
            self._stored.keep(plan)
            self._patience_s = SETTLE_S
