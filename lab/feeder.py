"""Speaks for many racks at once as their agents would, over real ZeroMQ, with no BMC behind it."""

from collections.abc import Iterator, Mapping
from typing import Self

import numpy as np
import zmq

from rackwatch.core import wire
from rackwatch.core.config.site import Config
from rackwatch.core.jobs import NodeState
from rackwatch.core.signals import CPU_LOAD, MEM_USED
from rackwatch.core.wire import Message, RackMinute, Receipt
from rackwatch.lab.fake_slurm import Cluster
from rackwatch.models.minute import Minute
from rackwatch.plugins.curve import agent_keys, secure_client


def rack_minutes(minute: Minute, time: int | None = None) -> dict[str, RackMinute]:
    """What each rack's agent would have sent, optionally as if at another time."""
    fleet, messages = minute.fleet, {}
    rack_of = np.array(fleet.racks)
    for rack in dict.fromkeys(fleet.racks):
        rows = np.flatnonzero(rack_of == rack)
        means, nodes = minute.values[rows], tuple(fleet.nodes[row] for row in rows)
        statistics = np.stack([means, np.floor(means - 1), np.ceil(means + 1), 4 + 0 * means])
        watts = minute.pdu_power_w.get(rack)
        messages[rack] = RackMinute(
            rack=rack,
            time=time or minute.time,
            nodes=nodes,
            signals=minute.signals,
            statistics=statistics.astype("<f4").tobytes(),
            pdu_power_w={} if watts is None else {"a": float(watts)},
            failed_parts={n: minute.failed_parts[n] for n in nodes if n in minute.failed_parts},
            firmware={n: minute.firmware[n] for n in nodes if n in minute.firmware},
            models={fleet.nodes[row]: fleet.types[row] for row in rows},
        )
    return messages


def slurm_of(minute: Minute) -> Cluster:
    """What a `FakeSlurm` should answer in this minute."""
    nodes = minute.fleet.nodes
    columns = {name: minute.signals.index(name) for name in (CPU_LOAD, MEM_USED)}
    loads = ({name: row[at] for name, at in columns.items()} for row in minute.values.tolist())
    states = dict(zip(nodes, map(NodeState, minute.states), strict=True))
    return minute.jobs, states, dict(zip(nodes, loads, strict=True))


class Feeder:
    def __init__(self, config: Config) -> None:
        self._config = config
        self._context = zmq.Context()
        self._context.linger = 0
        self._poller = zmq.Poller()
        self._sockets: dict[str, zmq.Socket[bytes]] = {}
        self.unacknowledged: dict[tuple[str, int], RackMinute] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._context.destroy()

    def send_frames(self, rack: str, *frames: bytes) -> None:
        """Send anything at all under a rack's key."""
        if rack not in self._sockets:
            socket = self._sockets[rack] = self._context.socket(zmq.DEALER)
            secure_client(socket, agent_keys(self._config, rack))
            socket.connect(self._config.controller.address)
            self._poller.register(socket, zmq.POLLIN)
        self._sockets[rack].send_multipart(frames)

    def send(self, messages: Mapping[str, Message]) -> None:
        for rack, message in messages.items():
            self.send_frames(rack, wire.encode(message))
            if isinstance(message, RackMinute):
                self.unacknowledged[rack, message.time] = message

    def resend(self) -> None:
        for (rack, _), message in self.unacknowledged.items():
            self.send_frames(rack, wire.encode(message))

    def replies(self, timeout_s: float = 0) -> Iterator[tuple[str, Message]]:
        racks = {socket: rack for rack, socket in self._sockets.items()}
        for socket, _ in self._poller.poll(int(1000 * timeout_s)):
            while socket.poll(0):
                reply = wire.decode(socket.recv())
                if isinstance(reply, Receipt):
                    self.unacknowledged.pop((racks[socket], reply.time), None)
                yield racks[socket], reply

    def settled(self) -> bool:
        """Whether every minute has had its receipt."""
        list(self.replies())
        return not self.unacknowledged
