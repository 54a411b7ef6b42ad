"""Tells systemd how a `Type=notify` service is doing."""

import logging
import os
import socket

log = logging.getLogger(__name__)


def notify(text: str) -> None:
    """Send `READY=1`, `WATCHDOG=1`, `RELOADING=1` or the like. Does nothing outside systemd."""
    address = os.environ.get("NOTIFY_SOCKET")
    if not address:
        return
    if address.startswith("@"):  # the abstract namespace
        address = "\0" + address[1:]
    try:
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel:
            channel.settimeout(1)
            channel.sendto(text.encode(), address)
    except OSError as error:
        log.warning("cannot notify systemd: %s", error)
