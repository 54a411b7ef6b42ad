"""The controller's end of the hook."""

import hmac
import logging
import re
import socket
from collections.abc import Iterator
from typing import Annotated, Literal
from urllib.parse import urlsplit

import msgspec
import zmq
from msgspec import Meta, Struct

from rackwatch.core.config.site import Config
from rackwatch.core.errors import RackwatchError
from rackwatch.core.jobs import Job
from rackwatch.plugins.slurm.hook_client import VERSION
from rackwatch.plugins.slurm.hook_keys import ROLES, hook_key, listener_keys, make_hook_keys
from rackwatch.plugins.slurm.records import HOOK_LAG_S, NO_VALUE, Run, make_alias, node_names

log = logging.getLogger(__name__)

MAX_EVENT_BYTES = 256 << 10
_EVENTS_PER_TURN = 1000

_Number = Annotated[int, Meta(ge=0, le=NO_VALUE + 1)]


class HookEvent(Struct, frozen=True, kw_only=True):
    version: int
    password: str
    hook: Literal["prolog_slurmctld", "epilog_slurmctld", "prolog_slurmd", "epilog_slurmd", "ping"]
    ran_at: _Number = 0
    job_id: _Number = 0
    node: str = ""
    user: str = ""
    name: str = ""
    hostlist: str = ""
    cpus_per_node: str = ""  # such as "4(x2),1"
    start: _Number | None = None  # these two from Slurm 23.02 on
    end: _Number | None = None
    array_id: _Number | None = None
    task: _Number | None = None
    het_id: _Number | None = None
    offset: _Number | None = None

    def run(self) -> Run:
        """What a slurmctld hook knows. Without a start time, an epilog's run starts as it ends."""
        nodes = node_names(self.hostlist)
        shares = re.findall(r"([0-9]{1,6})(?:\(x([0-9]{1,6})\))?", self.cpus_per_node)
        start = self.start or self.ran_at
        ended = self.hook == "epilog_slurmctld"
        job = Job(
            job_id=str(self.job_id),
            user=self.user,
            name=self.name,
            nodes=nodes,
            cpus=sum(int(cpus) * int(repeats or 1) for cpus, repeats in shares),
            start=start,
            end=max(start, min(self.end or self.ran_at, self.ran_at)) if ended else None,
            # An uneven split is in Slurm's order of nodes, which only a poll tells.
            node_cpus=(int(shares[0][0]),) * len(nodes) if len(shares) == 1 else (),
        )
        alias = make_alias(self.array_id, self.task, self.het_id, self.offset)
        if self.start:
            return Run(job, alias, submitted=start)
        return Run(job, alias, submitted=0 if ended else start - HOOK_LAG_S)


class HookListener:
    def __init__(self, config: Config) -> None:
        make_hook_keys(config)
        self._passwords = {role: hook_key(config, role).password.encode() for role in ROLES}
        self.refused = 0
        self._socket: zmq.Socket[bytes] = zmq.Context().socket(zmq.ROUTER)
        self._socket.curve_secretkey = listener_keys(config).secret.encode()
        self._socket.curve_server = True
        self._socket.maxmsgsize = MAX_EVENT_BYTES
        self._socket.rcvhwm = 4  # for each hook, which sends one
        self._socket.handshake_ivl = 5000
        self._socket.linger = 0
        self._bind(config.slurm.hook_address or "")

    def close(self) -> None:
        self._socket.context.destroy()

    def events(self) -> Iterator[tuple[bytes, HookEvent]]:
        """What has arrived with the right key, and whom to answer."""
        for _ in range(_EVENTS_PER_TURN):
            if not self._socket.poll(0):
                return
            sender, *frames = self._socket.recv_multipart()
            try:
                yield sender, self._admit(frames[0])
            except (ValueError, msgspec.DecodeError, RecursionError) as error:
                self.refuse(sender, str(error))

    def answer(self, sender: bytes, note: str = "", run: Run | None = None) -> None:
        about = {"name": run.job.name, "alias": run.alias} if run and note else {}
        self._socket.send_multipart([sender, msgspec.json.encode({"note": note, **about})])

    def refuse(self, sender: bytes, reason: str) -> None:
        self.refused += 1
        if self.refused.bit_count() == 1:  # ever more rarely, so that nobody can fill the log
            log.warning("Refused a hook's event (%d so far): %.200r", self.refused, reason)
        self._socket.send_multipart([sender, msgspec.json.encode({"note": "", "refusal": reason})])

    def _admit(self, frame: bytes) -> HookEvent:
        event = msgspec.json.decode(frame, type=HookEvent)
        password = self._passwords["node" if event.hook.endswith("_slurmd") else "slurmctld"]
        if not hmac.compare_digest(event.password.encode(), password):
            raise ValueError(f"its key may not speak as {event.hook}")
        if event.version != VERSION:
            raise ValueError(f"hook version {event.version} is unknown: upgrade the older end")
        return event

    def _bind(self, address: str) -> None:
        parts = urlsplit(address)
        self._socket.ipv6 = "[" in address
        try:  # ZeroMQ connects to names, but binds only to addresses
            host = (
                f"[{parts.hostname}]"
                if "[" in address
                else socket.gethostbyname(parts.hostname or "")
            )
            self._socket.bind(f"tcp://{host}:{parts.port}")
        except (OSError, zmq.ZMQError) as error:
            self.close()
            raise RackwatchError(
                f"cannot listen for hooks on {address} ({error}): "
                "set `slurm.hook_address` to this host and a free port"
            ) from None
