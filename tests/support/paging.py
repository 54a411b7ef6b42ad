"""Alerts and settings for tests of paging."""

from rackwatch.core.alerts import Alert, Kind, Tier
from rackwatch.core.config.paging import PagingConfig, SyslogConfig
from rackwatch.core.config.racks import RackConfig
from rackwatch.core.config.site import Config

START = 1_773_172_800


class SteppedClock:
    def __init__(self):
        self._now = START

    def now(self):
        return self._now

    def advance(self, seconds):
        self._now += seconds


def make_config(clock, syslog=None, **paging):
    return Config(
        racks={"r01": RackConfig(nodes="c[01-16]", bmc="https://127.0.0.1:1/{node}")},
        syslog=syslog or SyslogConfig(address="unix:///nonexistent/log"),
        paging=PagingConfig(**paging),
        clock=clock,
    )


def alert(alert_id, **changes):
    fields = {
        "tier": Tier.CONFIRMED,
        "kind": Kind.FAN_DROP,
        "scope": "node",
        "nodes": ("c01",),
        "racks": ("r01",),
        "start": START,
        "raised_at": START + 180,
        "probability": 0.9,
        "summary": "Fan 2 runs at 900 rpm, where 8,400 is expected.",
        "action": "Replace the fan.",
    }
    return Alert(id=alert_id, **fields | changes)
