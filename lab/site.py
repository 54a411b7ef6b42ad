"""A throw-away site whose services are real processes, for benchmarks and tests."""

import ctypes
import resource
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, Self, TypeVar

import yaml

from rackwatch.controller.local_socket import ControllerDown, send_request
from rackwatch.controller.store.reading import reading
from rackwatch.controller.store.state import Status, read_status
from rackwatch.core.config.loading import load_config
from rackwatch.core.errors import RackwatchError
from rackwatch.core.hostlist import fold
from rackwatch.models.minute import Fleet
from rackwatch.plugins.curve import make_keys

Result = TypeVar("Result")
NO_BMC = "https://127.0.0.1:1/{node}"
PR_SET_PDEATHSIG = 1  # so that a killed test or demo leaves no service behind


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return int(server.getsockname()[1])


def racks_of(fleet: Fleet) -> dict[str, dict[str, str]]:
    """The `racks` section for a fleet whose minutes a `Feeder` sends, so that no BMC is read."""
    nodes: dict[str, list[str]] = {}
    for node, rack in zip(fleet.nodes, fleet.racks, strict=True):
        nodes.setdefault(rack, []).append(node)
    return {rack: {"nodes": fold(own), "bmc": NO_BMC} for rack, own in nodes.items()}


class Site:
    """Talks only to itself: loopback, no Slurm, no web page, and a syslog socket of its own.

    `settings` are the sections of the configuration file. Leaving a `with` block ends whatever
    was started.
    """

    program: tuple[str, ...] = (sys.executable, "-P", "-m", "rackwatch")

    def __init__(self, folder: Path, **settings: Any) -> None:
        self.folder, self.config_path = folder, folder / "rackwatch.yaml"
        self.environment: dict[str, str] | None = None
        self.processes: dict[str, subprocess.Popen[bytes]] = {}
        self.syslog = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        self.syslog.bind(("127.0.0.1", 0))
        self.settings: dict[str, Any] = {
            "state_dir": str(folder / "state"),
            "controller": {"address": f"tcp://127.0.0.1:{free_port()}", "retrain": False},
            "syslog": {"address": f"udp://127.0.0.1:{self.syslog.getsockname()[1]}"},
            "slurm": {"source": "none"},
            "web": {"enabled": False},
        }
        self.configure(**settings)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for name in list(self.processes):
            self.kill(name)
        self.syslog.close()

    def configure(self, **settings: Any) -> None:
        """Merge into each section, except that `racks` is replaced."""
        for name, value in settings.items():
            merged = isinstance(value, dict) and name != "racks"
            self.settings[name] = self.settings.get(name, {}) | value if merged else value
        self.config_path.write_text(yaml.safe_dump(self.settings))
        self.config = load_config(self.config_path)
        make_keys(self.config)

    def set_clock(self, speed: float, now: float) -> None:
        """A fast clock that reads `now` at this moment, for services that start after it."""
        self.configure(clock={"speed": speed, "origin": (time.time() * speed - now) / (speed - 1)})

    def set_time(self, now: float) -> None:
        """Stop the clock here, until the next call."""
        clock = self.config.clock
        self.set_wall_clock(f"at {clock.origin + (now - clock.origin) / clock.speed}")

    def set_wall_clock(self, text: str) -> None:
        """Processes that start after the first call follow every call. See `lab.stepped`."""
        scratch = self.folder / "clock.new"
        scratch.write_text(text)
        path = scratch.replace(self.folder / "clock")
        self.program = (sys.executable, "-P", "-m", "rackwatch.lab.stepped", str(path))

    def command(self, *words: object) -> list[str]:
        return [*self.program, *map(str, words), "--config", str(self.config_path)]

    def run(self, *words: object) -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            self.command(*words), env=self.environment, capture_output=True, text=True, timeout=900
        )

    def cpu_s(self, *words: object) -> float:
        """Run a command that must succeed, and give the CPU time that it took."""
        began = resource.getrusage(resource.RUSAGE_CHILDREN)
        done = self.run(*words)
        ended = resource.getrusage(resource.RUSAGE_CHILDREN)
        if done.returncode:
            raise RackwatchError(f"{done.args} failed: {done.stderr}")
        return ended.ru_utime + ended.ru_stime - began.ru_utime - began.ru_stime

    def spawn(self, name: str, *words: object) -> subprocess.Popen[bytes]:
        with (self.folder / f"{name}.log").open("ab") as log:
            self.processes[name] = subprocess.Popen(
                self.command(*words),
                env=self.environment,
                stdout=log,
                stderr=log,
                preexec_fn=partial(ctypes.CDLL(None).prctl, PR_SET_PDEATHSIG, signal.SIGKILL),
            )
        return self.processes[name]

    def start_controller(self) -> None:
        """Returns once it answers."""
        self.spawn("controller", "controller")
        self.wait_for(self.answers)

    def start_agent(self, rack: str) -> None:
        """Its process is named after the rack."""
        self.spawn(rack, "agent", "--rack", rack)

    def stop(self, name: str = "controller") -> int:
        self.processes[name].terminate()
        status = self.processes[name].wait(120)
        del self.processes[name]
        return status

    def kill(self, name: str = "controller") -> None:
        process = self.processes.pop(name)
        process.kill()
        process.wait()

    def log(self, name: str = "controller") -> str:
        return (self.folder / f"{name}.log").read_text()

    def answers(self) -> bool:
        try:
            send_request(self.config, "ping", {})
        except ControllerDown:
            return False
        return True

    def status(self) -> Status:
        """As committed with the last minute."""
        with reading(self.config) as conn:
            return read_status(conn)

    def wait_for(self, condition: Callable[[], Result], timeout_s: float = 180) -> Result:
        """Give the condition's first true result. Fails at once if a service has died."""
        deadline = time.monotonic() + timeout_s
        while not (result := condition()):
            for name, process in self.processes.items():
                if process.poll() is not None:
                    raise RackwatchError(f"{name} has ended:\n{self.log(name)[-4000:]}")
            if time.monotonic() > deadline:
                logs = "".join(self.log(name)[-2000:] for name in self.processes)
                raise RackwatchError(f"gave up waiting after {timeout_s:.0f} s:\n{logs}")
            time.sleep(0.01)
        return result
