import socket
import stat
from urllib.parse import urlsplit

import pytest
from click.testing import CliRunner
from support.web import served

from rackwatch.cli.main import main
from rackwatch.controller.web.access import read_token, token_path
from rackwatch.controller.web.server import WebServer
from rackwatch.core.config.web import WebConfig
from rackwatch.lab.bench.web import PAGES


def test_by_default_it_is_on_loopback_and_every_page_needs_the_token(site, visit):
    assert WebConfig().host == "127.0.0.1"
    stranger = visit(site)
    for path in [*PAGES.values(), "/find?q=c00003", "/?token=wrong", "/?token=é", "/nowhere"]:
        if path != "/metrics":
            reply = stranger.get(path)
            assert urlsplit(reply.url).path == "/sign-in"
            assert "c00003 draws" not in reply.text
    stranger.submit("/alerts/A0", act="acknowledge")
    assert "Acknowledged" not in stranger.sign_in().get("/alerts/A0").text


def test_the_token_leaves_the_address_and_is_not_in_the_cookie(site, visit):
    visitor, token = visit(site), read_token(site.config)
    reply = visitor.get(f"/alerts?token={token}&state=open")
    assert reply.url == f"{site.config.web.url}/alerts?state=open"
    cookie = reply.history[0].headers["Set-Cookie"]
    assert "HttpOnly" in cookie and "SameSite=Lax" in cookie and token not in cookie


def test_signing_in_returns_to_the_page_that_was_wanted_and_signing_out_ends_it(site, visit):
    visitor = visit(site)
    assert visitor.submit("/sign-in", token="wrong").status_code == 403
    reply = visitor.submit("/sign-in?next=/alerts/A0", token=f" {read_token(site.config)}\n")
    assert reply.url.endswith("/alerts/A0")
    visitor.submit("/sign-out")
    assert "/sign-in" in visitor.get("/").url


def test_signing_in_never_leads_to_another_site(site, admin):
    own = site.config.web.url
    for target in (f"{own}/alerts", own.removeprefix("http:") + "/alerts", "/\\x", "/\t/x"):
        path = f"/sign-in?next={target}"
        assert admin.submit(path, token=read_token(site.config)).url == f"{own}/"


def test_a_form_from_another_site_changes_nothing(admin):
    fields = {"act": "acknowledge", "name": "x"}
    assert admin.post("/alerts/A0", data=fields).status_code == 403
    assert admin.post("/alerts/A0", data=fields | {"csrf": "é"}).status_code == 403
    admin.headers["Sec-Fetch-Site"] = "same-site"
    assert admin.submit("/alerts/A0", **fields).status_code == 403
    page = admin.get("/alerts/A0")
    assert "Acknowledged" not in page.text
    assert "frame-ancestors 'none'" in page.headers["Content-Security-Policy"]


def test_only_known_host_names_are_served(tmp_path, visit):
    with served(tmp_path, hostnames=("Watch.example",)) as site:
        replies = {
            host: visit(site).get("/metrics", headers={"Host": host})
            for host in ("localhost:9", "[::1]:9", "watch.example", "other.example")
        }
    assert [reply.status_code for reply in replies.values()] == [200, 200, 200, 400]
    assert "web.hostnames" in replies["other.example"].text


def test_a_public_page_shows_no_job_or_person_and_takes_no_action(tmp_path, visit):
    with served(tmp_path, public=True) as site:
        visit(site).sign_in().submit("/alerts/A0", act="acknowledge")
        stranger = visit(site)
        assert "c00003 draws" in stranger.get("/alerts/A0").text
        for path in PAGES.values():
            text = stranger.get(path).text
            assert not any(secret in text for secret in ("user1", "lammps", "on-call", "/jobs/"))
        assert "/sign-in" in stranger.get("/alerts?job=1000").url
        assert stranger.get("/find?q=1000").status_code == 404
        assert "/sign-in" in stranger.submit("/alerts/A0", act="false").url


def test_the_token_is_private_and_a_new_one_ends_every_session(site, admin):
    path = token_path(site.config)
    assert not path.stat().st_mode & stat.S_IRWXO
    for keeps_token in (True, False):
        site.server.stop()
        if not keeps_token:
            path.unlink()
        site.server = WebServer(site.config, site)
        site.server.start()
        assert ("/sign-in" not in admin.get("/").url) == keeps_token


@pytest.mark.parametrize("problem", ["port", "token"])
def test_a_page_that_cannot_start_is_logged_and_stops_nothing(site, caplog, problem):
    if problem == "token":
        site.server.stop()
        token_path(site.config).write_text("\n")
    second = WebServer(site.config, site)
    second.start()
    second.stop()
    assert ("in use" if problem == "port" else "too short") in caplog.text


def test_stopping_frees_the_port(site, admin):
    site.server.stop()
    socket.create_server(("127.0.0.1", site.config.web.port)).close()


def test_the_command_prints_an_address_that_signs_in(site, visit, tmp_path):
    path = tmp_path / "rackwatch.yaml"
    path.write_text(
        f"state_dir: {tmp_path}\nweb: {{port: {site.config.web.port}}}\n"
        "racks: {r001: {nodes: c1, bmc: 'https://c1.invalid'}}"
    )
    address = CliRunner().invoke(main, ["web", "--config", str(path)]).output.strip()
    assert "Open alerts" in visit(site).get(address.removeprefix(site.config.web.url)).text
