"""The doctor on a site of real processes, first whole and then with links broken."""

import json

import pytest
from click.testing import CliRunner
from support.rsyslog import Rsyslog
from support.site import DrivenSite, emulated_site

from rackwatch.cli.main import main
from rackwatch.plugins.curve import keys_folder


def examine(site):
    result = CliRunner().invoke(main, ["doctor", "--json", "--config", str(site.config_path)])
    findings = [json.loads(line) for line in result.stdout.splitlines()]
    broken = {one["link"]: one["text"] for one in findings if one["state"] == "broken"}
    assert result.exit_code == bool(broken), result.output
    return findings, broken


@pytest.fixture
def rsyslog():
    with Rsyslog() as running:
        yield running


def test_it_passes_a_sound_site_and_names_each_link_that_breaks(tmp_path, rsyslog):
    with emulated_site(tmp_path, syslog={"address": rsyslog.address()}) as site:
        site.start_controller()
        site.start_agent("r01")
        site.wait_for(lambda: site.ask("status")["reporting"] == 2)
        findings, broken = examine(site)
        assert broken == {}
        links = {"configuration", "keys", "BMCs", "controller", "agents", "clocks", "Slurm"}
        assert links | {"database", "models", "syslog"} <= {one["link"] for one in findings}
        (coverage,) = [one["text"] for one in findings if one["link"] == "coverage"]
        assert "c[01-02]" in coverage and "gpu_thermal_runaway" in coverage
        assert "fan_drop" not in coverage
        assert rsyslog.lines("event=test") == []

        site.bmcs.services["c02"].down = True
        rsyslog.stop()
        (keys_folder(site.config) / "agent-r01.pub").unlink()
        _, broken = examine(site)
        assert broken["BMCs"].startswith("c02")
        assert "Connection refused" in broken["syslog"]
        assert "r01" in broken["keys"]


def test_a_host_with_only_an_agents_key_tries_its_rack_and_the_way_to_the_controller(tmp_path):
    with emulated_site(tmp_path, {"r01": "c01", "r02": "c02"}) as site:
        for key in keys_folder(site.config).iterdir():
            if key.name != "agent-r02.key":
                key.unlink()
        findings, broken = examine(site)
    assert list(broken) == ["controller"]
    assert "Connection refused" in broken["controller"]
    assert "1 of 1 devices give readings" in [one["text"] for one in findings]


def test_it_names_a_stopped_controller_an_unheard_agent_and_a_damaged_database(tmp_path):
    with DrivenSite(tmp_path) as site:
        assert "does not answer" in examine(site)[1]["controller"]
        site.start_controller()
        assert "r[01-02]" in examine(site)[1]["agents"]
    for file in site.config.state_dir.glob("rackwatch.db*"):
        file.write_bytes(b"not a database" * 100)
    assert "rackwatch restore" in examine(site)[1]["database"]
