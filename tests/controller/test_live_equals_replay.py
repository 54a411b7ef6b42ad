"""The same minutes give the same alerts from a real controller and from `rackwatch replay`."""

import json
import subprocess
from dataclasses import replace

from support.site import START, DrivenSite

from rackwatch.core.alerts import Kind
from rackwatch.core.hostlist import fold
from rackwatch.lab.fake_slurm import FakeSlurm
from rackwatch.lab.feeder import rack_minutes, slurm_of
from rackwatch.lab.recording.writer import write_recording
from rackwatch.lab.simulator.cluster import Simulation
from rackwatch.lab.simulator.scenario import Fault, demo_scenario

MINUTES = 150


def simulation(start):
    scenario = demo_scenario(start)
    faults = (*scenario.faults[:3], Fault(Kind.SENSOR_DROPOUT, 11, 50, 90))
    return Simulation(replace(scenario, days=(MINUTES + 0.5) / 1440, faults=faults))


def replayed(site, folder):
    command = [*site.program, "replay", str(folder), "--json"]
    lines = subprocess.run(command, capture_output=True, check=True).stdout.splitlines()
    return {alert["id"]: alert for alert in map(json.loads, lines)}


def assert_same(site, alerts):
    live = {alert["id"]: alert for alert in site.json("alerts", "--all")}
    assert live.keys() == alerts.keys()
    for key, alert in alerts.items():
        assert {field: live[key][field] for field in alert} == alert


class Jobless:
    """A simulation as it looks with no Slurm."""

    def __init__(self, whole):
        self.whole, self.start, self.end = whole, whole.start, whole.end

    def minutes(self, start, end):
        fleet = replace(self.whole.fleet, cpus=(0,) * len(self.whole.fleet.nodes))
        for minute in self.whole.minutes(start, end):
            yield replace(minute, fleet=fleet, jobs=(), states=0 * minute.states)


def test_a_recording_gives_the_same_alerts_when_sent_live_even_across_crashes(tmp_path):
    history = Jobless(simulation(START + 60))
    write_recording(tmp_path / "recording", history)
    with DrivenSite(tmp_path, {"r01": fold(history.whole.fleet.nodes)}) as site:
        site.start_controller()
        for number, minute in enumerate(history.minutes(history.start, history.end + 1)):
            site.close(rack_minutes(minute), minute.time)
            if number in (58, 82):  # one with a dropout building up, one with a fan fault
                site.kill()
                site.start_controller()
        alerts = replayed(site, tmp_path / "recording")
        assert_same(site, alerts)
        assert {"fan_drop", "sensor_dropout"} <= {alert["kind"] for alert in alerts.values()}


def test_what_ran_live_with_slurm_gives_the_same_alerts_when_exported_and_replayed(tmp_path):
    cluster = simulation(START + 60)
    minutes = cluster.minutes(cluster.start, cluster.end + 1)
    nodes, sent = cluster.fleet.nodes, [next(minutes)]
    cpus = dict(zip(nodes, cluster.fleet.cpus, strict=True))
    with FakeSlurm(tmp_path / "slurm", lambda: slurm_of(sent[-1]), cpus) as slurm:
        settings = {"slurm": {"source": "rest", "url": slurm.url}, "clock": {"speed": 6000}}
        with DrivenSite(tmp_path, {"r01": fold(nodes)}, cluster.start, **settings) as site:
            site.start_controller()
            for number, minute in enumerate(minutes):
                sent.append(minute)
                site.close(rack_minutes(minute), minute.time)
                if number == 101:  # as a node begins to depart from its peers
                    site.kill()
                    site.start_controller()
            site.output("export", tmp_path / "export")
            alerts = replayed(site, tmp_path / "export")
            assert_same(site, alerts)
            assert any(alert["jobs"] for alert in alerts.values())
