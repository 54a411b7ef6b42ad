"""The REST source's tokens and transport, and the Slurm settings."""

import base64
import json
import ssl
import subprocess
import time

import pytest
from support import needs
from support.slurm_rig import canned_server

from rackwatch.core.config.loading import parse_config
from rackwatch.core.config.slurm import SlurmConfig
from rackwatch.core.errors import InputError
from rackwatch.plugins.slurm.draining import NodeControl
from rackwatch.plugins.slurm.records import SlurmError
from rackwatch.plugins.slurm.rest import RestSource
from rackwatch.plugins.slurm.tokens import read_token

NODES = b'{"nodes": [{"name": "n1", "state": ["IDLE"]}], "jobs": []}'


def jwt(user, lifetime=3600):
    claims = json.dumps({"sun": user, "exp": int(time.time()) + lifetime}).encode()
    return f"eyJhbGciOiJIUzI1NiJ9.{base64.urlsafe_b64encode(claims).decode().strip('=')}.c2ln"


class Api:
    def __init__(self, version=45):
        self.version, self.requests = version, []

    def __call__(self, request):
        self.requests.append(request)
        return (200, NODES) if f"/v0.0.{self.version}/" in request.path else (404, b"")


@pytest.mark.parametrize("form", ["{}", "SLURM_JWT={}\n", "\ufeff{}\r\n", 'export SLURM_JWT="{}"'])
def test_a_token_is_read_however_it_was_saved(tmp_path, form):
    token = jwt("watch")
    (tmp_path / "t").write_text(form.format(token))
    assert (read_token(tmp_path / "t").secret, read_token(tmp_path / "t").user) == (token, "watch")


@pytest.mark.parametrize(
    ("text", "problem"), [("", "no JWT"), ("eyJa.b.c", "no JWT"), (jwt("w", -5), "expired at")]
)
def test_a_bad_token_is_named_and_never_shown(tmp_path, text, problem):
    (tmp_path / "t").write_text(text)
    with pytest.raises(SlurmError, match=problem) as caught:
        read_token(tmp_path / "t")
    assert "eyJ" not in str(caught.value)


def test_a_rotated_token_and_an_upgraded_slurm_need_no_restart(tmp_path):
    api, token = Api(41), tmp_path / "t"
    token.write_text(jwt("old"))
    with canned_server(tmp_path / "s", api) as url:
        source = RestSource(SlurmConfig(url=url, token_file=token))
        source.poll()
        api.requests.clear()
        token.write_text(jwt("new"))
        source.poll()
        assert [one.headers["X-SLURM-USER-NAME"] for one in api.requests] == ["new", "new"]
        api.version = 44
        assert "n1" in source.poll()[0]


def test_https_is_verified(tmp_path):
    cert, key, api = tmp_path / "cert", tmp_path / "key", Api()
    words = "req -x509 -newkey ed25519 -nodes -subj /CN=rest -addext subjectAltName=IP:127.0.0.1"
    command = [needs.program("openssl"), *words.split(), "-out", cert, "-keyout", key]
    subprocess.run(command, check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(cert, key)
    with canned_server(None, api, tls) as url:
        with pytest.raises(SlurmError, match="certificate"):
            RestSource(SlurmConfig(url=url)).poll()
        assert not api.requests
        assert "n1" in RestSource(SlurmConfig(url=url, ca_file=cert)).poll()[0]


def test_only_the_drain_itself_carries_the_draining_token(tmp_path):
    api = Api(40)
    for user in ("reader", "operator"):
        (tmp_path / user).write_text(jwt(user))
    with canned_server(tmp_path / "s", api) as url:
        control = NodeControl(SlurmConfig(url=url, token_file=tmp_path / "reader"))
        control.nodes()
        control.drain("n1", "why", tmp_path / "operator")
    *looks, act = api.requests
    assert {one.headers["X-SLURM-USER-NAME"] for one in looks} == {"reader"}
    assert (act.command, act.path) == ("POST", "/slurm/v0.0.40/node/n1")
    assert act.headers["X-SLURM-USER-NAME"] == "operator"
    assert json.loads(act.body) == {"state": ["DRAIN"], "reason": "why"}


@pytest.mark.parametrize(
    ("section", "cure"),
    [
        ("{source: squeue}", "use auto, none, cli"),
        ("{source: rest}", "needs `url`"),
        ("{url: 'http://rest.example:6820'}", "plain HTTP"),
        ("{url: /run/rest.sock}", "unix:///PATH"),
        ("{hook_address: 'tcp://*:7472'}", "that hooks reach"),
        ("{drain: {kinds: [rack_common_mode]}}", "no fault of one node"),
        ("{drain: {kinds: [fan_drop], dry_run: false}}", "credential of its own"),
        ("{token_file: t, drain: {kinds: [fan_drop], token_file: t}}", "credential of its own"),
        ("{mail: {sender: hpc, domain: example.org}}", "must be an address"),
    ],
)
def test_a_bad_setting_is_refused_with_its_cure(tmp_path, section, cure):
    text = f"racks: {{r: {{nodes: n1, bmc: 'https://{{node}}'}}}}\nslurm: {section}"
    with pytest.raises(InputError, match=cure):
        parse_config(text.encode(), tmp_path / "c.yaml")
