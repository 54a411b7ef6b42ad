"""The certificate that each device showed at enrolment."""

import logging
import socket
import ssl
from pathlib import Path

from rackwatch.plugins.redfish.address import Address
from rackwatch.plugins.redfish.connection import fingerprint_of
from rackwatch.plugins.source import Blind, Gap
from rackwatch.plugins.state import Remembered

log = logging.getLogger(__name__)


class Pin(Remembered[str]):
    """Read at each new connection, so `rackwatch trust` takes effect without a reload."""

    def __init__(self, folder: Path, address: Address, guards_password: bool) -> None:
        super().__init__(folder / "pins" / address.file_name, str)
        self._address = address
        self._guards_password = guards_password

    def check(self, fingerprint: str) -> None:
        pinned = self.load()
        if pinned is None and not self._guards_password:
            log.info("%s: pinned its certificate, SHA-256 %s", self._address, fingerprint)
            self.keep(fingerprint)
        elif pinned is None:
            raise Blind(
                "bmc-certificate-new",
                "A device's certificate is not pinned yet, so it is sent no password.",
                "Run `rackwatch trust HOSTLIST` on the agent's host, or set ca_file.",
            )
        elif pinned != fingerprint:
            raise Blind(
                "bmc-certificate",
                "A device's certificate has changed, so it is no longer polled.",
                "If you expected that, as after a firmware update, "
                "run `rackwatch trust HOSTLIST` on the agent's host.",
            )


def fetch_fingerprint(address: Address, context: ssl.SSLContext, timeout_s: float) -> str:
    """Shake hands, and send nothing."""
    try:
        with (
            socket.create_connection((address.host, address.port), timeout_s) as plain,
            context.wrap_socket(plain, server_hostname=address.host) as secure,
        ):
            return fingerprint_of(secure)
    except (OSError, UnicodeError) as error:
        raise Gap(getattr(error, "strerror", None) or str(error)) from None
