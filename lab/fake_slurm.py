"""A small slurmrestd on a Unix socket, so that the demo runs the real REST source."""

import json
import threading
from collections.abc import Callable, Iterable, Mapping
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from socketserver import ThreadingUnixStreamServer
from typing import Any, Self

from rackwatch.core.jobs import Job, NodeState
from rackwatch.core.signals import CPU_LOAD, MEM_USED

Cluster = tuple[Iterable[Job], Mapping[str, NodeState], Mapping[str, Mapping[str, float]]]

API = "/slurm/v0.0.45"
MEMORY_MB = 256_000
_FLAGS = {
    NodeState.IN_SERVICE: [],
    NodeState.DRAINED: ["DRAIN"],
    NodeState.DOWN: ["NOT_RESPONDING"],
    NodeState.BOOTING: ["REBOOT_ISSUED"],
    NodeState.COMPLETING: ["COMPLETING"],
    NodeState.POWER_SAVING: ["POWERED_DOWN"],
}


class FakeSlurm:
    """Serves what `cluster` gives: jobs with numeric ids, node states, and load and memory.

    `cpus` is each node's count. A job whose `end` is set is listed as completed.
    """

    def __init__(
        self, socket: Path, cluster: Callable[[], Cluster], cpus: int | Mapping[str, int] = 64
    ) -> None:
        self.url = f"unix://{socket}"
        self._socket = socket
        self._cluster = cluster
        self._cpus = cpus

    def __enter__(self) -> Self:
        reply = self._reply

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self) -> None:
                body = reply(self.path)
                self.send_response(404 if body is None else 200)
                self.end_headers()
                self.wfile.write(json.dumps(body).encode())

            def log_message(self, *_: Any) -> None:
                pass

        self._server = ThreadingUnixStreamServer(str(self._socket), Handler)
        threading.Thread(target=self._server.serve_forever, args=[0.05], daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._server.shutdown()
        self._server.server_close()
        self._socket.unlink()

    def _reply(self, path: str) -> dict[str, Any] | None:
        jobs, states, signals = self._cluster()
        if path == f"{API}/jobs":
            return {"jobs": [_job(job) for job in jobs]}
        if path == f"{API}/nodes":
            busy = {node for job in jobs if job.end is None for node in job.nodes}
            return {
                "nodes": [
                    self._node(name, NodeState(state), name in busy, signals.get(name, {}))
                    for name, state in states.items()
                    if state != NodeState.UNKNOWN
                ]
            }
        return None

    def _node(
        self, name: str, state: NodeState, busy: bool, signals: Mapping[str, float]
    ) -> dict[str, Any]:
        load, used = signals.get(CPU_LOAD, -1), signals.get(MEM_USED, -1)
        return {
            "name": name,
            "state": ["ALLOCATED" if busy else "IDLE", *_FLAGS[state]],
            "cpus": self._cpus if isinstance(self._cpus, int) else int(self._cpus[name]),
            "cpu_load": round(100 * float(load)) if load >= 0 else None,
            "real_memory": MEMORY_MB,
            "free_mem": _wrapped(MEMORY_MB * (1 - used / 100) if used >= 0 else None),
        }


def _wrapped(number: float | None) -> dict[str, Any]:
    return {"set": number is not None, "infinite": False, "number": int(number or 0)}


def _job(job: Job) -> dict[str, Any]:
    running = "SUSPENDED" if job.suspended else "RUNNING"
    cpus = job.node_cpus or [job.cpus // len(job.nodes)] * len(job.nodes)
    shares = [
        {"name": node, "cpus": {"count": int(count)}}
        for node, count in zip(job.nodes, cpus, strict=True)
    ]
    return {
        "job_id": int(job.job_id),
        "job_state": [running if job.end is None else "COMPLETED"],
        "user_name": job.user,
        "name": job.name,
        "nodes": ",".join(job.nodes),
        "batch_host": job.nodes[0],
        "cpus": _wrapped(job.cpus),
        "submit_time": _wrapped(job.start),
        "start_time": _wrapped(job.start),
        "end_time": _wrapped(job.end),
        "gres_detail": [f"gpu:{count}" for count in job.node_gpus],
        "job_resources": {"nodes": {"allocation": shares}},
    }
