"""Asks the running controller to do something, since it alone writes to the database."""

import socket
from typing import Any

import msgspec

from rackwatch.controller.api import TIMEOUT_S
from rackwatch.controller.local_socket import Reply, Request, short_address, socket_path
from rackwatch.core.config.site import Config
from rackwatch.core.errors import InputError, RackwatchError


class ControllerDown(RackwatchError):
    """Nothing answers on the controller's socket."""


def ask(config: Config, name: str, /, **arguments: Any) -> Any:
    return ask_within(TIMEOUT_S + 5, config, name, arguments)


def ask_within(timeout_s: float, config: Config, name: str, arguments: dict[str, Any]) -> Any:
    path = socket_path(config)
    try:
        with socket.socket(socket.AF_UNIX) as link, short_address(path) as address:
            link.settimeout(timeout_s)
            link.connect(address)
            link.sendall(msgspec.json.encode(Request(name, arguments)) + b"\n")
            with link.makefile("rb") as lines:
                reply = msgspec.json.decode(lines.readline(), type=Reply)
    except (OSError, msgspec.DecodeError) as error:
        cause = getattr(error, "strerror", None) or "no reply"
        raise ControllerDown(
            f"the controller does not answer on {path} ({cause}): check that it runs on this host"
        ) from None
    if reply.exit_code:
        raise (InputError if reply.exit_code == 2 else RackwatchError)(reply.error)
    return reply.result
