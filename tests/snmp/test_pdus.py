"""SNMP PDUs, served by snmpsim: captures of real ones, and tables of our own."""

import json
import shutil
from contextlib import closing

import pytest
from click.testing import CliRunner
from support import needs
from support.devices import HandClock, make_rack, snmpsim

from rackwatch.agent.devices import devices_of
from rackwatch.cli.main import main
from rackwatch.core.errors import InputError
from rackwatch.plugins.source import Blind, Gap

CAPTURES = ["apc-ap7902b", "apc-ap8641", "apc-ap8932", "cyberpower-pdu44005", "raritan-pdu2"]
TABLES = {  # values under 1.3.6.1.4.1, then the total and the outlets that they stand for
    "sentry4": (
        {"1718.4.1.3.3.1.3.1.1": 900, "1718.4.1.3.3.1.3.2.1": 800}
        | {"1718.4.1.8.3.1.7.1.1.1": 210, "1718.4.1.8.3.1.7.2.1.1": 190},
        1700,
        {"1/1/1": 210, "2/1/1": 190},
    ),
    "eaton": (
        {"534.6.6.7.3.5.1.4.0.1": 1500, "534.6.6.7.6.5.1.3.0.1": 0, "534.6.6.7.6.5.1.3.0.2": 310},
        1500,
        {"1": 0, "2": 310},
    ),
    "geist": ({"21239.5.2.3.1.1.9.1": 2400, "21239.5.2.3.6.1.12.7": 333}, 2400, {"7": 333}),
    "raritan": (
        {"13742.6.3.3.4.1.7.1.1.5": 1, "13742.6.5.2.3.1.4.1.1.5": 24215}
        | {"13742.6.5.2.3.1.4.1.1.6": 30000, "13742.6.5.4.3.1.3.1.2.5": -1}
        | {"13742.6.5.4.3.1.4.1.1.5": 56, "13742.6.5.4.3.1.4.1.2.5": 0},
        2421.5,
        {"1": 56},
    ),
    "cyberpower": (
        {f"3808.1.1.3.2.3.1.1.5.{row}": bank for row, bank in enumerate([0, 0, 0, 1], 1)}
        | {f"3808.1.1.3.2.3.1.1.7.{row}": 500 for row in range(1, 5)},
        1500,
        {},
    ),
    "switch": ({"9.1.1.0": 1}, None, {}),
}
V3 = {"username": "watcher", "auth_password_file": "auth", "privacy_password_file": "privacy"}
V3_SERVER = ["--v3-user=watcher", "--v3-auth-key=open-sesame", "--v3-auth-proto=SHA256"]
V3_SERVER += ["--v3-priv-key=under-cover", "--v3-priv-proto=AES"]


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    needs.module("pysnmp")
    folder = tmp_path_factory.mktemp("own") / "data"
    folder.mkdir()
    for name, (values, _, _) in TABLES.items():
        oids = sorted(values, key=lambda oid: [int(step) for step in oid.split(".")])
        lines = [f"1.3.6.1.4.1.{oid}|2|{values[oid]}\n" for oid in oids]
        (folder / f"{name}.snmprec").write_text("".join(lines))
    with snmpsim(folder, *V3_SERVER) as address:
        yield address


@pytest.fixture(scope="module")
def captured(tmp_path_factory):
    needs.module("pysnmp")
    folder = tmp_path_factory.mktemp("captured") / "data"
    folder.mkdir()
    for name in CAPTURES:
        shutil.copy(needs.data(f"snmp/{name}/{name}.snmprec"), folder)
    with snmpsim(folder) as address:
        yield address


def probe(address, community, folder):
    (folder / "community").write_text(f"{community}\n")
    options = ["--community-file", str(folder / "community"), "--json"]
    result = CliRunner().invoke(main, ["probe", address, *options], catch_exceptions=False)
    return json.loads(result.stdout)["pdus"][0] if result.exit_code == 0 else result


def v3_pdu(address, folder, clock=None, auth="open-sesame"):
    (folder / "auth").write_text(auth)
    (folder / "privacy").write_text("under-cover")
    agent = {"snmp": V3 | {"auth_protocol": "sha256", "context": "eaton"}}
    pdus = {"left": {"address": address, "outlets": {2: "c1"}}}
    rack = make_rack(folder, agent, clock, nodes="c1", bmc="https://127.0.0.1:1", pdus=pdus)
    return closing(devices_of(rack)[-1])


@pytest.mark.parametrize("name", CAPTURES)
def test_capture(name, captured, tmp_path):
    expected = json.loads(needs.data(f"snmp/{name}/expected.json").read_text())
    found = probe(captured, name, tmp_path)
    assert found["power_w"] == expected["pdu_total_w"]["value"]
    assert found["sources"]["power_w"] == expected["pdu_total_w"]["oid"]
    assert list(found["outlets"].values()) == [
        it["value"] for it in expected["pdu_outlets_w"] or []
    ]


@pytest.mark.parametrize("name", list(TABLES)[:-1])
def test_family(name, own, tmp_path):
    found = probe(own, name, tmp_path)
    assert (found["power_w"], found["outlets"]) == TABLES[name][1:]


def test_a_device_that_is_no_pdu_says_so(own, tmp_path):
    assert "no power reading that Rackwatch knows" in probe(own, "switch", tmp_path).stderr


def test_v3_reads_the_total_and_the_mapped_outlets(own, tmp_path):
    with v3_pdu(own, tmp_path) as pdu:
        for _ in range(2):
            reading = pdu.read()
            assert reading.pdu_power_w == {"left": 1500}
            assert reading.outlet_power_w == {"left": {"2": 310}}


def test_a_refused_v3_passphrase_waits_until_it_changes(own, tmp_path):
    clock = HandClock()
    for _ in range(2):
        with (
            v3_pdu(own, tmp_path, clock, auth="not-this-one") as pdu,
            pytest.raises(Blind) as refusal,
        ):
            pdu.read()
        clock.advance(600)
    assert refusal.value.key == "bmc-login"
    assert "not-this-one" not in str(refusal.value)
    with v3_pdu(own, tmp_path, clock) as pdu:
        assert pdu.read().pdu_power_w == {"left": 1500}


def test_a_wrong_community_is_a_gap(own, tmp_path):
    (tmp_path / "community").write_text("private")
    pdus = {"left": {"address": own, "snmp": {"community_file": "community"}}}
    rack = make_rack(
        tmp_path, {"request_timeout_s": 0.4}, nodes="c1", bmc="https://127.0.0.1:1", pdus=pdus
    )
    with closing(devices_of(rack)[-1]) as pdu, pytest.raises(Gap, match="no SNMP reply"):
        pdu.read()


def test_snmp_without_settings_is_refused(tmp_path):
    pdus = {"left": {"address": "snmp://127.0.0.1:1"}}
    with pytest.raises(InputError, match="community_file"):
        devices_of(make_rack(tmp_path, nodes="c1", bmc="https://127.0.0.1:1", pdus=pdus))
