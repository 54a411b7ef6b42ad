"""Serves captures of real devices with sushy-static and snmpsim, and folders of our own."""

import os
import socket
import subprocess
import time
from contextlib import contextmanager

import msgspec

from rackwatch.core.clock import Clock
from rackwatch.core.config.racks import AgentConfig, RackConfig
from rackwatch.lab.site import free_port
from rackwatch.plugins.source import Rack
from support import needs


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return result


@contextmanager
def running(command, **options):
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, **quiet | options) as process:
        try:
            yield process
        finally:
            process.kill()


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def sushy(capture):
    port = free_port()
    program = needs.program("sushy-static")
    with running([program, "-i", "127.0.0.1", "-p", str(port), "-m", capture / "redfish/v1"]):
        wait_for(lambda: is_listening(port))
        yield f"http://127.0.0.1:{port}"


@contextmanager
def snmpsim(folder, *options):
    """Each NAME.snmprec in `folder` answers to the community, or the v3 context, NAME."""
    with socket.socket(type=socket.SOCK_DGRAM) as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    log = folder.parent / "snmpsim.log"
    command = [
        needs.program("snmpsim-command-responder"),
        f"--cache-dir={folder.parent / 'snmpsim-cache'}",
        f"--logging-method=file:{log}",
        f"--data-dir={folder}",
        *options,
        f"--agent-udpv4-endpoint=127.0.0.1:{port}",
    ]
    with running(command, env=os.environ | {"SNMPSIM_ALLOW_ROOT": "true"}) as process:
        wait_for(lambda: process.poll() or (log.exists() and "Listening at" in log.read_text()))
        assert process.poll() is None, "snmpsim did not start"
        yield f"snmp://127.0.0.1:{port}"


class HandClock(Clock, frozen=True, dict=True):
    """Stands still until it is told to move."""

    def now(self):
        return self.__dict__.get("time", 1_800_000_000)

    def advance(self, seconds):
        self.__dict__["time"] = self.now() + seconds


def make_rack(folder, agent=None, clock=None, **config):
    def convert(settings, kind):
        return msgspec.convert(settings, kind, dec_hook=lambda _, path: folder / path)

    return Rack(
        name="r1",
        config=convert(config, RackConfig),
        agent=convert(agent or {}, AgentConfig),
        folder=folder / "state",
        clock=clock or HandClock(),
    )
