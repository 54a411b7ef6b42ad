"""A JobContext on a real database, with a clock and a Slurm that the test moves by hand."""

import contextlib
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer
from socketserver import UnixStreamServer
from unittest import mock

from msgspec import structs

from rackwatch.controller.jobs.context import JobContext
from rackwatch.controller.store.alerts import save_alerts
from rackwatch.controller.store.database import writing
from rackwatch.core.alerts import Alert, AlertChange, Event, Kind, Tier
from rackwatch.core.config.paging import PagingConfig, SyslogConfig
from rackwatch.core.config.racks import RackConfig
from rackwatch.core.config.site import Config
from rackwatch.core.config.slurm import SlurmConfig
from rackwatch.plugins.slurm.hook_client import exchange
from rackwatch.plugins.slurm.hook_keys import hook_key
from rackwatch.plugins.slurm.nodes import make_node
from rackwatch.plugins.slurm.records import Listing, make_queue, node_names
from support.slurm import wait_for

T0 = 1_800_000_000
NODES = ("node01", "node02", "node03", "node04")


def free_address():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return f"tcp://127.0.0.1:{probe.getsockname()[1]}"


def make_config(folder, clock, observe_only=False, **slurm):
    return Config(
        racks={"r01": RackConfig(nodes="node[01-04],login", bmc="https://127.0.0.1:1/{node}")},
        state_dir=folder / "state",
        slurm=SlurmConfig(**slurm),
        syslog=SyslogConfig(address=f"unix://{folder}/log"),
        paging=PagingConfig(observe_only=observe_only),
        clock=clock,
    )


def make_alert(alert_id="a1", **changes):
    fields = {
        "tier": Tier.CRITICAL,
        "kind": Kind.FAN_DROP,
        "scope": "node",
        "nodes": ("node01",),
        "start": T0,
        "raised_at": T0 + 60,
        "probability": 0.9,
        "summary": "Fan 2 runs at 900 rpm, where 8,400 is expected.",
        "action": "Replace the fan.",
    }
    return Alert(id=alert_id, **fields | changes)


class HandClock:
    def __init__(self, time=T0):
        self.time = time

    def now(self):
        return self.time


class ScriptedSlurm:
    def __init__(self, clock):
        self.clock = clock
        self.jobs, self.flags, self.past = {}, {}, []
        self.error, self.private = None, False

    def start(self, job_id, hostlist, **changes):
        now = self.clock.time
        fields = {"states": ["RUNNING"], "user": "alice", "name": "sim", "cpus": 4, "end": 0}
        fields |= {"submitted": now, "start": now} | changes
        self.jobs[job_id] = Listing(job_id=job_id, hostlist=hostlist, **fields)

    def change(self, job_id, **changes):
        self.jobs[job_id] = structs.replace(self.jobs[job_id], **changes)

    def end(self, job_id):
        self.change(job_id, states=["COMPLETED"], end=self.clock.time)

    def poll(self):
        if self.error:
            raise self.error
        running = (job for job in self.jobs.values() if job.states == ["RUNNING"])
        busy = {node for job in running for node in node_names(job.hostlist)}
        states = {name: ["MIXED" if name in busy else "IDLE"] for name in NODES}
        nodes = {
            name: make_node(states[name] + self.flags.get(name, []), 4, 1.5, 4000, 3000, "")
            for name in NODES
        }
        return nodes, make_queue([] if self.private else list(self.jobs.values()))

    def accounting(self, start, end):
        return list(make_queue([job for job in self.past if start <= job.end <= end]).runs)


class Rig:
    """With `real`, the configured source is used in place of the scripted one."""

    def __init__(self, folder, real=False, clock=None, **settings):
        self.clock = clock or HandClock()
        self.config = make_config(folder, self.clock, **settings)
        self.slurm = None if real else ScriptedSlurm(self.clock)
        self.lines = []

    def __enter__(self):
        self._stack = contextlib.ExitStack()
        self.db = self._stack.enter_context(writing(self.config))
        self._stack.enter_context(mock.patch("rackwatch.controller.jobs.poller.Poller.start"))
        if self.slurm:
            opener = "rackwatch.controller.jobs.context.open_source"
            self._stack.enter_context(mock.patch(opener, return_value=self.slurm))
        self._start()
        return self

    def __exit__(self, *_):
        self.context.stop()
        self._stack.close()

    def _start(self):
        self.context = JobContext(self.config, self.db)
        self.context.start()

    def restart(self):
        self.context.stop()
        self._start()

    def wait(self, seconds):
        self.clock.time += seconds

    def poll(self):
        self.context.poller.poll()
        self.context.tick()

    def minute(self, *alerts, poll=True):
        """Go on to the end of this minute, and close it as the controller does."""
        time = self.clock.time = int(self.clock.time) // 60 * 60 + 60
        if poll:
            self.poll()
        view = self.context.view(time)
        save_alerts(self.db, alerts)
        changes = [AlertChange(Event.OPENED, alert) for alert in alerts]
        self.lines += self.context.after_minute(time, changes)
        return view

    def until(self, condition):
        return wait_for(lambda: self.context.tick() or condition())

    def rows(self, sql):
        return self.db.execute(sql).fetchall()

    def send(self, role, **event):
        """Begin a hook's exchange. Its reply is this future's result."""
        key = structs.asdict(hook_key(self.config, role))
        event = {"ran_at": self.clock.time} | event
        return self.in_background(lambda: wait_for(lambda: exchange(key, event, 30)))

    def in_background(self, work):
        return self._stack.enter_context(ThreadPoolExecutor(1)).submit(work)

    def hook(self, role, **event):
        reply = self.send(role, **event)
        self.until(reply.done)
        return reply.result()


@contextlib.contextmanager
def canned_server(where, answer, tls=None):
    """HTTP on a Unix socket, or HTTPS on loopback. `answer(request)` gives a status and bytes."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            status, body = answer(self)
            self.send_response(status)
            self.end_headers()
            self.wfile.write(body)

        do_POST = do_GET

        def log_message(self, *_):
            pass

    if tls:
        server = HTTPServer(("127.0.0.1", 0), Handler)
        server.socket = tls.wrap_socket(server.socket, server_side=True)
    else:
        server = UnixStreamServer(str(where), Handler)
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    with server:
        yield f"https://127.0.0.1:{server.server_port}" if tls else f"unix://{where}"
        server.shutdown()
