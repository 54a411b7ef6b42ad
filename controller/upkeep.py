"""Compaction and retention, in pieces small enough to fit between two turns of the loop."""

import shutil
from collections.abc import Iterator

from sqlite_utils import Database

from rackwatch.controller.jobs import tables as jobs
from rackwatch.controller.paging import pager
from rackwatch.controller.store import alerts, minutes, telemetry
from rackwatch.core.alerts import BlindSpot
from rackwatch.core.config.controller import ControllerConfig
from rackwatch.core.config.site import Config
from rackwatch.core.times import DAY

RESERVE_BYTES = 50 << 20
RESERVE_BYTES_A_NODE = 100_000  # most of a day's telemetry


def upkeep(db: Database, settings: ControllerConfig, last: int) -> Iterator[None]:
    """Yield after each piece of the work that is due at the closed minute `last`."""
    # Days of stored history are counted, not days on the calendar,
    # so that a clock which leaps ahead deletes nothing.
    days = minutes.stored_days(db.conn, last)
    if len(days) > settings.keep_telemetry_days:
        before = days[-settings.keep_telemetry_days - 1][0] // DAY * DAY
        longer_s = (settings.keep_alerts_days - settings.keep_telemetry_days) * DAY
        while telemetry.prune_some(db, before):
            yield
        with db.atomic():
            minutes.prune(db, before)
            jobs.prune(db, before)
            alerts.prune(db, before - longer_s, traces_before=before)
            pager.prune(db, before - longer_s)
        yield
    while telemetry.compact_one(db, last - settings.keep_detail_days * DAY):
        yield


def low_disk(config: Config, nodes: int) -> list[BlindSpot]:
    """Warn while a page can still be committed."""
    free = shutil.disk_usage(config.state_dir).free
    if free > RESERVE_BYTES + nodes * RESERVE_BYTES_A_NODE:
        return []
    summary = (
        f"Only {free >> 20} MB are free in {config.state_dir}; monitoring stops when it fills."
    )
    return [BlindSpot("disk", summary, "Free some space, or lower controller.keep_telemetry_days.")]
