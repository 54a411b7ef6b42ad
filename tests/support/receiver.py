"""The controller's end of the uplink, for tests that watch what an agent sends."""

import math
import struct

import zmq

from rackwatch.core import wire
from rackwatch.plugins.curve import controller_keys


class Receiver:
    def __init__(self, config):
        self.context = zmq.Context()
        self.socket = self.context.socket(zmq.ROUTER)
        self.socket.linger = 0
        self.socket.curve_server = True
        self.socket.curve_secretkey = controller_keys(config).secret.encode()
        self.socket.bind(config.controller.address)
        self.minutes, self.heartbeats = [], []
        self.answer = lambda minute: wire.Receipt(time=minute.time)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.context.destroy()

    def take(self):
        """Answer what has come, and give every minute so far."""
        while self.socket.poll(0):
            sender, frame = self.socket.recv_multipart()
            message = wire.decode(frame)
            is_beat = isinstance(message, wire.Heartbeat)
            (self.heartbeats if is_beat else self.minutes).append(message)
            if reply := message if is_beat else self.answer(message):
                self.socket.send_multipart([sender, wire.encode(reply)])
        return self.minutes


def cells(minute):
    """By node and signal: mean, minimum, maximum and count, where there was a sample."""
    keys = [(node, signal) for node in minute.nodes for signal in minute.signals]
    values = struct.unpack(f"<{4 * len(keys)}f", minute.statistics)
    return {
        key: values[at :: len(keys)] for at, key in enumerate(keys) if not math.isnan(values[at])
    }
