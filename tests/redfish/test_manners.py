"""No harm to a BMC or its account, and no credential where it does not belong."""

import logging
import socket
import ssl
import time
from contextlib import suppress

import pytest

from rackwatch.core.errors import InputError
from rackwatch.lab.emulator.resources import SESSIONS
from rackwatch.lab.emulator.service import HTML_ERROR, MAX_SESSIONS, Reply
from rackwatch.plugins.redfish.connection import MAX_REPLY_BYTES
from rackwatch.plugins.redfish.pins import fetch_fingerprint
from rackwatch.plugins.source import Blind, Gap

PASSWORD = "c0rrect hörse"
ACCOUNT = {"username": "reader", "password_file": "password"}


def trust(device):
    client = device.client
    client.pin.write(fetch_fingerprint(client.address, client.context, 30))


@pytest.fixture
def guarded(bench):
    bench.service.account = ("reader", PASSWORD)
    (bench.folder / "password").write_text(f"{PASSWORD} \r\n\r\n", encoding="utf-8-sig")
    trust(bench.start(**ACCOUNT))
    return bench


def blind_key(bench, after_s=15):
    with pytest.raises(Blind) as caught:
        bench.read(after_s)
    return caught.value.key


def test_one_session_is_reused_reclaimed_and_closed(guarded):
    for _ in range(12):
        assert guarded.signals()["power_w"] == 300
        guarded.start(**ACCOUNT)
    guarded.read()
    guarded.device.close()
    assert (guarded.service.credentials_seen, guarded.service.sessions) == (1, {})
    changes = {
        (verb, path[: len(SESSIONS)]) for verb, path in guarded.service.requests if verb != "GET"
    }
    assert changes == {("POST", SESSIONS), ("DELETE", SESSIONS)}


def test_a_crash_in_the_middle_of_a_login_opens_no_second_session(guarded, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr("rackwatch.plugins.redfish.login._location", lambda _: exit())
        guarded.read()
    guarded.start(**ACCOUNT)
    assert guarded.signals(after_s=300)["power_w"] == 300
    assert guarded.service.most_sessions == 1


def test_a_reboot_costs_one_login(guarded):
    guarded.read()
    guarded.service.down = True
    with pytest.raises(Gap):
        guarded.read()
    guarded.service.reboot()
    guarded.service.down = False
    assert guarded.signals(after_s=150)["power_w"] == 300
    assert (guarded.service.credentials_seen, guarded.service.most_sessions) == (2, 1)


def test_stray_refusals_from_a_starting_bmc_raise_no_alert(guarded):
    guarded.read()
    guarded.service.reboot()
    guarded.service.canned = Reply(401)
    for _ in range(4):
        with pytest.raises(Gap):
            guarded.read(after_s=130 if _ == 0 else 15)
    guarded.service.canned = None
    assert guarded.signals(after_s=300)["power_w"] == 300
    assert guarded.gets("Sessions") == 3


@pytest.mark.parametrize("offers_sessions", [True, False])
def test_a_wrong_password_never_locks_the_account(guarded, offers_sessions, caplog):
    caplog.set_level(logging.DEBUG)
    guarded.service.offers_sessions = offers_sessions
    (guarded.folder / "password").write_text("wr0ng-guess")
    for _ in range(30):  # two and a half hours, with a restart before each poll
        guarded.start(**ACCOUNT)
        assert blind_key(guarded, after_s=300) == "bmc-login"
    first, *later = guarded.service.bad_logins
    assert [(time - first) / 60 for time in later] == [5, 65, 125]
    (guarded.folder / "password").write_text(PASSWORD)
    assert guarded.signals()["power_w"] == 300
    assert not guarded.service.locked_out
    files = [path for path in (guarded.folder / "state").rglob("*") if path.is_file()]
    assert {path.stat().st_mode & 0o077 for path in files} == {0}
    written = caplog.text + "".join(path.read_text() for path in files)
    assert "wr0ng-guess" not in written and "c0rrect" not in written


def test_basic_authentication_bridges_a_full_session_table(guarded):
    guarded.service.sessions = {str(n): f"{SESSIONS}/{n}" for n in range(MAX_SESSIONS)}
    assert guarded.run(minutes=2).signals["c1"]["power_w"] == 300
    assert (guarded.gets("Sessions"), len(guarded.service.sessions)) == (1, MAX_SESSIONS)
    guarded.service.sessions.clear()
    guarded.read(after_s=1800)
    assert len(guarded.service.sessions) == 1


def test_no_password_goes_to_a_certificate_that_nobody_vouched_for(bench):
    bench.service.account = ("reader", PASSWORD)
    (bench.folder / "password").write_text(PASSWORD)
    bench.start(**ACCOUNT)
    assert blind_key(bench) == "bmc-certificate-new"
    assert not bench.service.requests
    bench.start(**ACCOUNT, ca_file=str(bench.rack.ca_file))
    assert bench.signals()["power_w"] == 300
    bench.rack.change_certificate()
    with suppress(Gap, Blind):
        bench.read()  # may still meet the old connection's end
    assert blind_key(bench) == "bmc-certificate-ca"


@pytest.mark.parametrize("fixture", ["bench", "guarded"])
def test_a_changed_certificate_stops_polling_until_it_is_trusted(fixture, request):
    bench = request.getfixturevalue(fixture)
    bench.read()
    bench.rack.change_certificate()
    heard = bench.gets()
    with suppress(Gap, Blind):
        bench.read()
    assert blind_key(bench) == "bmc-certificate"
    assert bench.gets() == heard
    trust(bench.device)
    assert bench.signals()["power_w"] == 300


def test_no_password_goes_over_http_unasked(bench):
    bench.config["bmc"] = "http://127.0.0.1:1"
    with pytest.raises(InputError, match="password_over_http"):
        bench.start(**ACCOUNT)


def test_a_bmc_that_wants_a_login_says_so(bench):
    bench.service.account = ("reader", PASSWORD)
    assert blind_key(bench) == "bmc-account"
    assert bench.service.credentials_seen == 0


def test_links_redirects_and_proxies_lead_nowhere_else(guarded, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as elsewhere:
        other = f"https://127.0.0.1:{elsewhere.getsockname()[1]}"
        for name in ("https_proxy", "HTTPS_PROXY", "all_proxy"):
            monkeypatch.setenv(name, other)
        assert guarded.signals()["power_w"] == 300
        for link in (
            f"{other}/redfish/v1",
            other.removeprefix("https:"),
            guarded.url.replace("s:", ":"),
        ):
            with pytest.raises(Gap, match="another address"):
                guarded.device.client.get(link)
        guarded.service.canned = Reply(307, headers=(("Location", f"{other}/redfish/v1"),))
        with pytest.raises(Gap, match="another address"):
            guarded.device.client.get("/redfish/v1/Systems")
        elsewhere.setblocking(False)
        with pytest.raises(BlockingIOError):
            elsewhere.accept()


@pytest.mark.parametrize(
    ("trouble", "cause"),
    [
        ({"canned": Reply(503)}, "HTTP 503"),
        ({"canned": Reply(429)}, "HTTP 429"),
        ({"canned": HTML_ERROR}, "not a JSON object"),
        ({"canned": Reply(200, b" " * (MAX_REPLY_BYTES + 1))}, "over the limit"),
        ({"canned": Reply(200, b'{"a":[[],' * 20 + b"0" + b"]}" * 20)}, "nested more than"),
        ({"canned": Reply(200, b"[" * 100_000)}, "not a JSON object"),
        ({"down": True}, "connection broke"),
        ({"delay_s": 20}, "no whole reply in 1 s"),
        ({"trickle_s": 0.3}, "no whole reply in 1 s"),  # in the headers
        ({"trickle_s": 0.005, "canned": Reply(200, b" " * 9000)}, "no whole reply in 1 s"),
    ],
)
def test_trouble_is_a_gap_and_passes(bench, trouble, cause):
    bench.read()
    bench.agent = {"request_timeout_s": 1 if "1 s" in cause else 30}
    bench.start()
    healthy = {name: getattr(bench.service, name) for name in trouble}
    vars(bench.service).update(trouble)
    began = time.monotonic()
    with pytest.raises(Gap, match=cause):
        bench.read()
    assert time.monotonic() - began < 15  # the slow replies take 20 s or more
    vars(bench.service).update(healthy)
    assert bench.signals()["power_w"] == 300


def test_retry_after_is_obeyed(bench):
    bench.read()
    bench.service.canned = Reply(503, headers=(("Retry-After", "100"),))
    heard = bench.gets()
    for _ in range(5):
        with pytest.raises(Gap):
            bench.read()
    assert bench.gets() == heard + 1
    bench.service.canned = None
    assert bench.signals(after_s=60)["power_w"] == 300


@pytest.mark.parametrize(
    "content",
    [b"", b"\n", PASSWORD.encode("utf-16"), PASSWORD.encode("utf-16-le"), b"reader\nsecret\n"],
)
def test_an_unusable_password_file_costs_no_login(guarded, content):
    (guarded.folder / "password").write_bytes(content)
    assert (blind_key(guarded), guarded.service.credentials_seen) == ("secret-file", 0)


@pytest.mark.filterwarnings("ignore:ssl.TLSVersion")
def test_old_tls_only_on_request(bench):
    bench.rack.tls.set_ciphers("DEFAULT:@SECLEVEL=0")
    bench.rack.tls.minimum_version = bench.rack.tls.maximum_version = ssl.TLSVersion.TLSv1
    bench.start(old_ciphers="c2")
    with pytest.raises(Gap, match="old_ciphers"):
        bench.read()
    bench.start(old_ciphers="c[1-2]")
    assert bench.signals()["power_w"] == 300
