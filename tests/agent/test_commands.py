"""`probe`, `trust`, what `init` and `doctor` call, and a rack's settings."""

import json
import re

import pytest
from click.testing import CliRunner
from support.devices import make_rack

from rackwatch.agent.devices import devices_of, rack_named
from rackwatch.agent.enrolment import pin_certificates, try_devices
from rackwatch.cli.main import main
from rackwatch.lab.emulator.rack import EmulatedRack
from rackwatch.lab.site import NO_BMC, Site

READINGS = {"power_w": 252, "cpu1_temp_c": 45, "cpu2_temp_c": 0, "cpu_limit_c": 90}


def run(*words):
    return CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False)


@pytest.fixture
def site(tmp_path):
    (tmp_path / "password").write_text("right")
    with EmulatedRack(
        tmp_path, ["c1"], lambda _: READINGS, lambda: 900, ("reader", "right")
    ) as bmcs:
        rack = {
            "nodes": "c[1-2]",
            "bmc": {"c1": bmcs.bmc_pattern, "c2": NO_BMC},
            "pdus": {"a": {"address": bmcs.pdu_address}},
        }
        account = {"username": "reader", "password_file": "password"}
        with Site(tmp_path, racks={"r01": rack}, agent={"redfish": account}) as site:
            site.bmcs, site.url = bmcs, bmcs.bmc_pattern.format(node="c1")
            yield site


def test_probe_sends_a_password_only_to_a_verified_certificate(site):
    service = site.bmcs.services["c1"]
    assert "asks for a login" in run("probe", site.url).stderr
    words = ["probe", site.url, "--username", "reader", "--password-file", site.folder / "password"]
    refusal = run(*words)
    assert (refusal.exit_code, run(*words, "--fingerprint", "ab" * 32).exit_code) == (2, 2)
    assert service.credentials_seen == 0
    text = run(*words, *refusal.stderr.split()[-2:]).stdout
    assert re.search(
        r"cpu1_temp_c +45 +CPU1 Temp +/redfish/v1/Chassis/1/Thermal#/Temperatures/0/", text
    )
    assert "Left out, as such a value stands for no reading:\n  CPU2 Temp" in text
    assert service.sessions == {}


def test_probe_by_name_uses_the_configuration(site):
    config = ["--config", site.config_path]
    assert run("trust", "c1,r01/a", *config).exit_code == 0
    (node,) = json.loads(run("probe", "c1", "--json", *config).stdout)["nodes"]
    assert node["signals"] == {"power_w": 252, "cpu1_temp_c": 45}
    assert node["status"] == {"cpu_limit_c": 90, "power_on": 1}
    assert re.search(r"power_w +900", run("probe", "a", *config).stdout)
    assert site.bmcs.services["pdu"].credentials_seen == 0
    for command in ("probe", "trust"):
        assert (run(command, "c2", *config).exit_code, run(command, "c9", *config).exit_code) == (
            1,
            2,
        )


def test_enrolment_replaces_no_pin_and_a_visit_spares_the_agents_session(site):
    verdicts = {"c1": True, "c2": False, "r01/a": True}
    assert {it.name: it.ok for it in pin_certificates(site.config)} == verdicts
    devices_of(rack_named(site.config, "r01"))[0].read()
    tried = try_devices(site.config, "r01")
    assert {it.name: it.ok for it in tried} == verdicts
    assert tried[0].signals["c1"]["power_w"] == 252
    service = site.bmcs.services["c1"]
    assert (len(service.sessions), service.credentials_seen) == (1, 1)
    site.bmcs.change_certificate()
    assert "has changed" in pin_certificates(site.config, ["c1"])[0].text
    assert "rackwatch trust" in try_devices(site.config, "r01")[0].text


@pytest.mark.parametrize(
    ("settings", "cure"),
    [
        ({}, "bmc is missing"),
        ({"bmc": "{node}-bmc"}, "https://HOST"),
        ({"bmc": "https://{host}"}, "only {node}"),
        ({"bmc": "https://{node}:99999"}, "not an address"),
        ({"bmc": "https://root:hunter2@{node}"}, "give them in a file"),
        ({"bmc": {"c1": NO_BMC}}, "c2 has no BMC"),
        ({"bmc": NO_BMC, "redfish": {"username": "reader"}}, "go together"),
        ({"bmc": NO_BMC, "redfish": {"signals": {"Inlet Temp": "x"}}}, "not a signal name"),
        (
            {"bmc": NO_BMC, "pdus": {"a": {"address": "snmp://a", "outlets": {1: "c7"}}}},
            "c7 is not in",
        ),
    ],
)
def test_bad_settings_name_their_cure(tmp_path, settings, cure):
    with pytest.raises(ValueError, match=re.escape(cure)) as refusal:
        make_rack(tmp_path, nodes="c[1-2]", **settings)
    assert "hunter2" not in str(refusal.value)
