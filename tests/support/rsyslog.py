"""A real rsyslogd on sockets of its own.

with Rsyslog() as rsyslog:
    settings = {"syslog": {"address": rsyslog.address("tcp")}}
    ...
    (line,) = rsyslog.wait_for("event=opened")
    assert line.fields["jobs"] == "17"
"""

import datetime
import ipaddress
import json
import shlex
import socket
import subprocess
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from support import needs

CONFIG = """
global(workDirectory="{folder}" defaultNetstreamDriverCAFile="{folder}/cert.pem"
       defaultNetstreamDriverCertFile="{folder}/cert.pem"
       defaultNetstreamDriverKeyFile="{folder}/key.pem")
module(load="imuxsock" SysSock.Use="off")
module(load="imudp")
module(load="imptcp")
module(load="imtcp" StreamDriver.Name="gtls" StreamDriver.Mode="1"
       StreamDriver.AuthMode="{tls_clients}")
input(type="imuxsock" Socket="{folder}/log")
input(type="imudp" address="127.0.0.1" port="{udp}")
input(type="imptcp" address="127.0.0.1" port="{tcp}")
input(type="imtcp" address="127.0.0.1" port="{tls}")
template(name="json" type="list" option.jsonf="on") {{
    property(outname="severity" name="syslogseverity-text" format="jsonf")
    property(outname="facility" name="syslogfacility-text" format="jsonf")
    property(outname="text" name="msg" format="jsonf")
}}
if $programname == "rackwatch" then action(type="omfile" file="{folder}/lines" template="json")
{rules}
"""


class Received(NamedTuple):
    severity: str
    facility: str
    text: str

    @property
    def fields(self):
        return parse_fields(self.text)


def parse_fields(text):
    return dict(field.split("=", 1) for field in shlex.split(text))


class Rsyslog:
    """`rules` is more configuration. `stop()` and `start()` keep the addresses and the lines."""

    def __init__(self, rules="", tls_clients="anon"):
        self._program = needs.program("rsyslogd")
        self._scratch = tempfile.TemporaryDirectory(prefix="rsyslog")  # short enough for a socket
        self.folder = Path(self._scratch.name)
        self.ports = dict(zip(("udp", "tcp", "tls"), _free_ports(3), strict=True))
        self.cert_file, self.key_file = self.folder / "cert.pem", self.folder / "key.pem"
        _write_certificate(self.cert_file, self.key_file)
        (self.folder / "conf").write_text(
            CONFIG.format(folder=self.folder, rules=rules, tls_clients=tls_clients, **self.ports)
        )

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        self._scratch.cleanup()

    def address(self, transport="tcp"):
        if transport == "unix":
            return f"unix://{self.folder}/log"
        return f"{transport}://127.0.0.1:{self.ports[transport]}"

    def start(self):
        files = ["-f", self.folder / "conf", "-i", self.folder / "pid"]
        self._process = subprocess.Popen([self._program, "-n", *files])
        try:
            _wait(self._is_listening, lambda: "rsyslogd did not start")
        except AssertionError:
            self.stop()
            raise

    def stop(self):
        self._process.terminate()
        self._process.wait(60)

    def lines(self, containing=""):
        path = self.folder / "lines"
        rows = path.read_bytes().split(b"\n")[:-1] if path.exists() else []
        lines = [Received(**json.loads(row)) for row in rows]
        return [line._replace(text=line.text.strip()) for line in lines if containing in line.text]

    def wait_for(self, containing="", count=1, timeout=60):
        """The lines that contain the text, once there are `count` of them."""
        _wait(
            lambda: len(self.lines(containing)) >= count,
            lambda: f"fewer than {count} lines with {containing!r} in {self.lines()}",
            timeout,
        )
        return self.lines(containing)

    def _is_listening(self):
        for transport in ("tcp", "tls"):
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", self.ports[transport])):
                    return False
        return (self.folder / "log").exists()


def _wait(condition, complaint, timeout=60):
    deadline = time.monotonic() + timeout
    while not condition():
        assert time.monotonic() < deadline, complaint()
        time.sleep(0.05)


def _free_ports(count):
    servers = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    ports = [server.getsockname()[1] for server in servers]
    for server in servers:
        server.close()
    return ports


def _write_certificate(cert_file, key_file):
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name.from_rfc4514_string("CN=rsyslog")
    now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
    loopback = x509.IPAddress(ipaddress.ip_address("127.0.0.1"))
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
        .add_extension(x509.SubjectAlternativeName([loopback]), critical=False)
        .add_extension(x509.BasicConstraints(ca=True, path_length=None), critical=True)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    cert_file.write_bytes(certificate.public_bytes(pem))
    key_file.write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
