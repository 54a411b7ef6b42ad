"""Stores samples of the current database and wire formats. Never remake a released format's.

PYTHONPATH=tests python tests/controller/samples/make.py
"""

import gzip
import tempfile
from pathlib import Path

import numpy as np
from support.site import START, DrivenSite

from rackwatch.controller.store.reading import SCHEMA_VERSION, database_path
from rackwatch.core import wire
from rackwatch.core.alerts import BlindSpot
from rackwatch.core.times import DAY

HERE = Path(__file__).parent


def database():
    """Three compacted minutes, and three in full with an open alert that is labelled."""
    with tempfile.TemporaryDirectory() as folder, DrivenSite(Path(folder)) as site:
        site.start_controller()
        site.play(3)
        site.leap(3 * DAY)
        site.readings["c01"]["cpu1_temp_c"] = 99
        site.play(3)
        site.ask("label", verdict="true", alert_id=site.alerts()[0].id)
        site.wait_for(lambda: len(site.query("SELECT * FROM rack_hours")) == 2)
        site.stop()
        return database_path(site.config).read_bytes()


def messages():
    minute = wire.RackMinute(
        rack="r01",
        time=START,
        nodes=("c01", "c02"),
        signals=("power_w",),
        statistics=np.array([300.5, 410, 299, 400, 302, 420, 4, 4], "<f4").tobytes(),
        pdu_power_w={"a": 720.0, "b": None},
        failed_parts={"c02": ("PSU 2",)},
        firmware={"c01": "7.10"},
        models={"c01": "R750"},
        blind_spots=(BlindSpot("bmc-login", "Refused.", "Check the password.", ("c02",)),),
    )
    heartbeat = wire.Heartbeat(rack="r01", time=START + 0.5, instance="a1", spooled=3)
    return minute, heartbeat, wire.Receipt(time=START)


if __name__ == "__main__":
    (HERE / f"database-{SCHEMA_VERSION}.db.gz").write_bytes(gzip.compress(database(), mtime=0))
    lines = "".join(f"{wire.encode(message).hex()}\n" for message in messages())
    (HERE / f"wire-{wire.WIRE_VERSION}.hex").write_text(lines)
