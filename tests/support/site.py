"""Sites of real processes. `rackwatch.lab.site.Site` says what they all can do.

With real agents on an emulated rack and a fast clock:

    with emulated_site(tmp_path) as site:
        site.start_controller()
        site.start_agent("r01")
        site.readings["c01"]["cpu1_temp_c"] = 99
        (alert,) = site.wait_for(site.alerts)

With a real controller whose clock the test moves, and minutes sent over the wire by the test:

    with DrivenSite(tmp_path) as site:
        site.start_controller()
        site.readings["c01"]["cpu1_temp_c"] = 99
        site.play(3)
"""

import contextlib
import json
import time
from pathlib import Path

import numpy as np

from rackwatch.controller.local_socket import send_request
from rackwatch.controller.store.alerts import AlertFilter, find_alerts
from rackwatch.controller.store.reading import reading
from rackwatch.controller.store.telemetry import read_readings
from rackwatch.core.hostlist import expand
from rackwatch.core.wire import RackMinute
from rackwatch.lab import site as lab
from rackwatch.lab.emulator.rack import EmulatedRack
from rackwatch.lab.feeder import Feeder

HEALTHY = {"power_w": 300, "inlet_temp_c": 21, "cpu1_temp_c": 45, "fan1_rpm": 6000}
TWO_RACKS = {"r01": "c[01-04]", "r02": "c[05-08]"}
START = 1_800_000_000  # a whole hour


class Site(lab.Site):
    def alerts(self, **wanted):
        """Those that page, unless `tiers` is given; the latest first."""
        with reading(self.config) as conn:
            return find_alerts(conn, AlertFilter(**{"tiers": ("CONFIRMED", "CRITICAL")} | wanted))

    def query(self, sql, *values):
        with reading(self.config) as conn:
            return conn.execute(sql, values).fetchall()

    def stored_minutes(self):
        """The time and rack of each, in order, compacted or not."""
        hours = "SELECT hour FROM rack_hours UNION SELECT time / 3600 * 3600 FROM rack_minutes"
        with reading(self.config) as conn:
            return [
                (readings.notes.time, readings.rack)
                for (hour,) in sorted(conn.execute(hours))
                for readings in read_readings(conn, hour, hour + 3600)
            ]

    def trainer_pid(self):
        pid = self.processes["controller"].pid
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
        return int(children[0]) if children else None

    def ask(self, name, /, **arguments):
        return send_request(self.config, name, arguments)

    def output(self, *words):
        done = self.run(*words)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def json(self, *words):
        return [json.loads(line) for line in self.output(*words, "--json").splitlines()]

    def pages(self):
        """The event and alert id of each line about an alert that has entered the outbox."""
        return self.query("SELECT event, alert_id FROM outbox WHERE alert_id NOT NULL ORDER BY id")


def fast_clock(speed):
    return {"speed": speed, "origin": time.time()}


def rack_settings(racks):
    return {rack: {"nodes": nodes, "bmc": lab.NO_BMC} for rack, nodes in racks.items()}


def jittered(readings, generator):
    """Sensors that never move would be reported as stuck."""
    return {
        signal: round(value + generator.uniform(-1, 1), 1) for signal, value in readings.items()
    }


@contextlib.contextmanager
def emulated_site(folder, racks=None, speed=60, **settings):
    racks, generator = racks or {"r01": "c[01-02]"}, np.random.default_rng(0)
    readings = {node: dict(HEALTHY) for nodes in racks.values() for node in expand(nodes)}
    with EmulatedRack(folder, readings, lambda node: jittered(readings[node], generator)) as bmcs:
        settings = {
            "racks": {rack: {"nodes": racks[rack], "bmc": bmcs.bmc_pattern} for rack in racks},
            "agent": {"redfish": {"ca_file": str(bmcs.ca_file)}, "sample_interval_s": 30},
            "clock": fast_clock(speed),
        } | settings
        with Site(folder, **settings) as site:
            site.readings, site.bmcs = readings, bmcs
            yield site


class DrivenSite(Site):
    """Its clock stands still but for `set_time`, so a loaded machine changes no outcome."""

    def __init__(self, folder, racks=TWO_RACKS, start=START, **settings):
        super().__init__(folder, racks=rack_settings(racks), **settings)
        self.readings = {node: dict(HEALTHY) for nodes in racks.values() for node in expand(nodes)}
        self.feeder = Feeder(self.config)
        self.minute = start  # the last that was played
        self.set_time(start + 1)

    def __exit__(self, *_):
        self.feeder.__exit__()
        super().__exit__()

    def set_time(self, now):
        self.now = now
        super().set_time(now)

    def leap(self, seconds):
        """Move the clock so far ahead that the controller gives up the minutes between."""
        skipped = self.ask("status")["minutes_skipped"]
        self.minute += seconds
        self.set_time(self.minute + 1)
        self.wait_for(lambda: self.ask("status")["minutes_skipped"] > skipped)

    def message(self, rack, time, **fields):
        """The same readings and time always give the same message."""
        nodes, generator = self.config.racks[rack].node_names, np.random.default_rng(time)
        signals = tuple(dict.fromkeys(name for node in nodes for name in self.readings[node]))
        noisy = [jittered(self.readings[node], generator) for node in nodes]
        means = np.array([[one.get(name, np.nan) for name in signals] for one in noisy], "<f4")
        layout = {"nodes": nodes, "signals": signals, "statistics": means.tobytes() * 4}
        return RackMinute(rack=rack, time=time, **layout | fields)

    def deliver(self, messages):
        self.feeder.send(messages)
        self.wait_for(self.feeder.settled)

    def play(self, minutes=1, racks=None):
        """Deliver the next minutes from some racks, by default all, and see each one close."""
        for _ in range(minutes):
            time = self.minute + 60
            heard = self.config.racks if racks is None else racks
            self.close({rack: self.message(rack, time) for rack in heard}, time)

    def close(self, messages, time):
        self.minute = time
        self.set_time(time + 1)
        self.deliver(messages)
        if messages.keys() != self.config.racks.keys():
            self.set_time(time + 2 + self.config.controller.grace_s)
        self.wait_for(lambda: self.ask("ping") == time)
