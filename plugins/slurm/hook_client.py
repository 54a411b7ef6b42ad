"""The hook's detached child: tells the controller, and takes its note to the job's output.

It runs for every job, so it loads only pyzmq, and reads one key file and no configuration.
"""

import json
import re
import signal
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import zmq

from rackwatch.plugins.slurm.job_output import append_as, output_path

VERSION = 1
KEY_FOLDER = "/etc/rackwatch-hook"
GIVE_UP_S = 1.0
CONFIRMATION_S = 90  # without the slurmctld hooks, only the next poll confirms a job's end
_LIFETIME_S = CONFIRMATION_S + 30
_CROWD = 32  # of a job with more nodes only the first speaks, sparing the controller a stampede


def report(environment: Mapping[str, str]) -> None:
    ran_at = int(time.time())
    signal.alarm(_LIFETIME_S)
    hook = environment["SLURM_SCRIPT_CONTEXT"]
    on_node = hook.endswith("_slurmd")
    if on_node and not _speaks_for_job(environment):
        return
    folder = Path(environment.get("RACKWATCH_HOOK_DIR", KEY_FOLDER))
    key = json.loads((folder / ("node.key" if on_node else "slurmctld.key")).read_bytes())
    wants_note = hook == "epilog_slurmd"
    reply = exchange(key, event(environment, ran_at), CONFIRMATION_S if wants_note else GIVE_UP_S)
    if wants_note and reply and reply["note"]:
        path = output_path(environment, reply["name"], reply["alias"])
        uid, gid = int(environment["SLURM_JOB_UID"]), int(environment["SLURM_JOB_GID"])
        append_as(environment["SLURM_JOB_USER"], uid, gid, path, reply["note"])


def event(environment: Mapping[str, str], ran_at: int) -> dict[str, Any]:
    def text(name: str) -> str:
        return environment.get(name, "").encode(errors="surrogateescape").decode(errors="replace")

    def number(name: str) -> int | None:
        return int(environment[name]) if environment.get(name, "").isdecimal() else None

    return {
        "hook": text("SLURM_SCRIPT_CONTEXT"),
        "ran_at": ran_at,
        "job_id": number("SLURM_JOB_ID"),
        "node": text("SLURMD_NODENAME"),
        "user": text("SLURM_JOB_USER"),
        "name": text("SLURM_JOB_NAME"),
        "hostlist": text("SLURM_JOB_NODELIST"),
        "cpus_per_node": text("SLURM_JOB_CPUS_PER_NODE"),
        "start": number("SLURM_JOB_START_TIME"),
        "end": number("SLURM_JOB_END_TIME"),
        "array_id": number("SLURM_ARRAY_JOB_ID"),
        "task": number("SLURM_ARRAY_TASK_ID"),
        "het_id": number("SLURM_HET_JOB_ID"),
        "offset": number("SLURM_HET_JOB_OFFSET"),
    }


def exchange(key: Mapping[str, str], message: dict[str, Any], wait_s: float) -> Any:
    """The controller's reply, or None. Waits `wait_s` only for one that has proved to be alive."""
    with zmq.Context() as context, context.socket(zmq.DEALER) as socket:
        socket.curve_publickey, socket.curve_secretkey = zmq.curve_keypair()
        socket.curve_serverkey = key["controller"].encode()
        socket.linger = 0
        socket.ipv6 = "[" in key["address"]
        handshakes = socket.get_monitor_socket(zmq.EVENT_HANDSHAKE_SUCCEEDED)
        with handshakes:
            socket.connect(key["address"])
            alive = handshakes.poll(int(GIVE_UP_S * 1000))
            socket.disable_monitor()
        if not alive:
            return None
        socket.send_json({"version": VERSION, "password": key["password"], **message})
        return socket.recv_json() if socket.poll(int(wait_s * 1000)) else None


def _speaks_for_job(environment: Mapping[str, str]) -> bool:
    hostlist = environment.get("SLURM_JOB_NODELIST") or environment.get("SLURM_NODELIST", "")
    first = re.sub(r"\[(\d+)[^\]]*\]", r"\1", hostlist).partition(",")[0]
    few = int(environment.get("SLURM_JOB_NUM_NODES", 1)) <= _CROWD
    return few or environment["SLURMD_NODENAME"] == first
