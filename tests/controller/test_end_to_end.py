"""From a real BMC's capture to a real rsyslog, with a real job, through both real services."""

import contextlib
import json
import os
import shutil
import socket
import subprocess

from support import needs
from support.rsyslog import Rsyslog
from support.site import Site, fast_clock
from support.slurm import sandbox, wait_for

from rackwatch.lab.site import free_port

THERMAL = "redfish/v1/Chassis/System.Embedded.1/Thermal/index.json"


@contextlib.contextmanager
def sushy_static(capture):
    port = free_port()
    options = ["-i", "127.0.0.1", "-p", str(port), "-m", capture / "redfish/v1"]
    server = subprocess.Popen([needs.program("sushy-static"), *options], stderr=subprocess.DEVNULL)

    def listens():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    try:
        wait_for(listens)
        yield f"http://127.0.0.1:{port}"
    finally:
        server.kill()
        server.wait()


def heat_to_threshold(capture):
    path = capture / THERMAL
    thermal = json.loads(path.read_text())
    cpu = next(sensor for sensor in thermal["Temperatures"] if sensor["Name"] == "CPU1 Temp")
    cpu["ReadingCelsius"] = cpu["UpperThresholdCritical"]
    path.parent.chmod(0o700)
    path.with_suffix(".new").write_text(json.dumps(thermal))
    path.with_suffix(".new").replace(path)
    return cpu["ReadingCelsius"]


def test_a_hot_cpu_is_one_alert_that_names_the_job_in_sqlite_and_syslog(tmp_path):
    capture = shutil.copytree(needs.data("redfish/dell-r750-idrac9-fw7"), tmp_path / "dell")
    with sandbox(nodes=1) as slurm, Rsyslog() as rsyslog, sushy_static(capture) as bmc:
        job_id = slurm.submit("-w", "node01")
        settings = {
            "racks": {"r01": {"nodes": "node01", "bmc": bmc}},
            "slurm": {"source": "cli"},
            "syslog": {"address": rsyslog.address("tcp")},
            "clock": fast_clock(20),
        }
        with Site(tmp_path, **settings) as site:
            site.environment = os.environ | {"PATH": f"{slurm.bin}:{os.environ['PATH']}"}
            site.start_controller()
            site.start_agent("r01")
            site.wait_for(lambda: (status := site.status()).reporting and status.jobs)
            assert site.alerts() == []

            degrees = heat_to_threshold(capture)
            (alert,) = site.wait_for(site.alerts)
            site.wait_for(lambda: site.status().minute >= alert.raised_at + 120)
            (line,) = rsyslog.wait_for("event=opened")
            (listed,) = (row for row in site.json("alerts") if row["tier"] != "CANDIDATE")
            card = site.output("show", alert.id)

    assert (alert.kind, alert.tier, alert.nodes) == ("overheat", "CRITICAL", ("node01",))
    assert [(job.job_id, job.user) for job in alert.jobs] == [(job_id, "alice")]
    assert f"{degrees:g} C" in alert.summary
    assert listed["id"] == line.fields["id"] == alert.id
    assert line.fields["jobs"] == job_id
    assert f"{job_id} (alice" in card
