"""`kill -9` of the agent, the controller and the trainer, a hundred times at random moments."""

import os
import random
import signal
import time
from collections import Counter
from dataclasses import replace

from support.site import emulated_site

from rackwatch.controller.history import StoredHistory
from rackwatch.core.errors import RackwatchError
from rackwatch.lab.feeder import Feeder, rack_minutes
from rackwatch.lab.replay import replay
from rackwatch.lab.simulator.cluster import Simulation
from rackwatch.lab.simulator.scenario import Scenario
from rackwatch.models.bundle import Bundle

VICTIMS = ["controller"] * 34 + ["r02"] * 33 + ["trainer"] * 33


class HotAndCold:
    """Rack r01, whose receipts we see. Its nodes take turns to overheat, so alerts come and go."""

    def __init__(self, site, feeder):
        self.site, self.feeder, self.sent = site, feeder, set()
        calm = Simulation(Scenario(nodes=4, days=0.1, fault_rate=0, ordinary_life=False))
        self.minutes = list(calm.minutes(calm.start, calm.end))
        self.time = int(site.config.clock.now()) // 60 * 60

    def run(self, seconds=0):
        end = time.monotonic() + seconds
        while True:
            while self.time + 60 <= self.site.config.clock.now():
                self.time += 60
                self.sent.add(self.time)
                self.feeder.send(rack_minutes(self.minute(self.time // 60), self.time))
            list(self.feeder.replies(0.01))
            if time.monotonic() >= end:
                return

    def run_until_scored(self):
        self.site.wait_for(self.site.answers)
        self.feeder.resend()
        goal = self.time
        self.site.wait_for(lambda: self.run(0.05) or (self.site.status().minute or 0) >= goal)

    def minute(self, number):
        minute = self.minutes[number % len(self.minutes)]
        values = minute.values.copy()
        values[number // 7 % 4, minute.signals.index("cpu1_temp_c")] = 99
        return replace(minute, values=values)

    def acknowledged(self):
        return {
            (time, "r01") for time in self.sent if ("r01", time) not in self.feeder.unacknowledged
        }


def kill_trainer(site, rack, moment):
    while not (pid := site.trainer_pid()):
        try:
            site.ask("retrain")
        except RackwatchError:  # it is starting up, or has no history yet
            site.wait_for(site.answers)
            rack.run(0.05)
    rack.run(moment)
    os.kill(pid, signal.SIGKILL)
    site.wait_for(lambda: site.trainer_pid() != pid)


def test_a_hundred_kills_lose_and_double_no_acknowledged_minute_and_no_alert(tmp_path):
    chance, spooled = random.Random(7), set()
    racks, quick = {"r01": "c[01-04]", "r02": "x01"}, {"recovery_minutes": 2}
    with (
        emulated_site(
            tmp_path, racks, speed=120, detection=quick, paging={"max_pages": 1000}
        ) as site,
        Feeder(site.config) as feeder,
    ):
        site.start_controller()
        site.start_agent("r02")
        rack = HotAndCold(site, feeder)
        for number, victim in enumerate(chance.sample(VICTIMS, len(VICTIMS))):
            if number % 10 == 9:  # on a loaded machine, restarts alone could fill all the time
                rack.run_until_scored()
            if victim == "trainer":
                kill_trainer(site, rack, chance.uniform(0, 0.4))
                continue
            if victim == "controller" and chance.random() < 0.7:  # the rest may hit its start-up
                site.wait_for(lambda: rack.run() or site.answers())
            rack.run(chance.uniform(0, 0.6))
            assert site.processes[victim].poll() is None, site.log(victim)
            site.kill(victim)
            spool = site.config.state_dir.glob("agents/r02/spool/*.minute")
            spooled |= {(int(path.stem), "r02") for path in spool}
            if victim == "controller":
                assert rack.acknowledged() <= set(site.stored_minutes())
                site.spawn("controller", "controller")
                feeder.resend()
            else:
                site.start_agent(victim)

        site.wait_for(site.answers)
        feeder.resend()
        site.wait_for(feeder.settled)
        site.wait_for(lambda: spooled <= set(site.stored_minutes()))
        site.wait_for(lambda: site.status().minute >= rack.time)
        assert site.stop() == 0

        stored, status = site.stored_minutes(), site.status()
        assert rack.acknowledged() == {minute for minute in stored if minute[1] == "r01"}
        assert spooled and status.agents["r02"].dropped == 0
        assert site.query("PRAGMA integrity_check") == [("ok",)]
        ((first, closed),) = site.query("SELECT min(time), count(*) FROM minutes")
        assert closed == status.minutes_scored

        history = StoredHistory(site.config, first, status.minute, as_scored=True)
        unbroken = replay(history, Bundle.starter(), site.config.detection).alerts
        assert {alert.id: alert for alert in site.alerts(tiers=())} == unbroken
        assert len(site.alerts(kinds=["overheat"])) >= 4
        lines = Counter(site.pages())
        assert {lines["opened", alert.id] for alert in site.alerts(top_level=True)} == {1}
        assert {
            lines["recovered", alert.id] for alert in site.alerts(top_level=True, open=False)
        } == {1}
        print(f"{len(stored)} minutes, {closed} scored, and {len(unbroken)} alerts came through")
