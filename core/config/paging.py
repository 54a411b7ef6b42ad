"""Where alerts go, and which of them wake somebody."""

from pathlib import Path
from typing import Annotated, Literal, get_args
from urllib.parse import urlsplit

from msgspec import Meta

from rackwatch.core.alerts import Kind
from rackwatch.core.config.section import Section

Severity = Literal["emerg", "alert", "crit", "err", "warning", "notice", "info", "debug"]
SEVERITIES: tuple[Severity, ...] = get_args(Severity)  # in the order of their syslog codes
FACILITIES = {"user": 1, "daemon": 3} | {f"local{n}": 16 + n for n in range(8)}
SYSLOG_PORTS = {"udp": 514, "tcp": 514, "tls": 6514}


class SyslogConfig(Section):
    address: Annotated[
        str,
        Meta(
            description="`unix:///PATH`, `udp://HOST:PORT`, `tcp://HOST:PORT` or `tls://HOST:PORT`."
        ),
    ] = "unix:///dev/log"
    facility: Annotated[str, Meta(description="`daemon`, `user`, or `local0` to `local7`.")] = (
        "daemon"
    )
    ca_file: Annotated[
        Path | None, Meta(description="The CA of a TLS receiver, if the system does not trust it.")
    ] = None
    cert_file: Annotated[
        Path | None, Meta(description="Our certificate, for a TLS receiver that asks for one.")
    ] = None
    key_file: Annotated[Path | None, Meta(description="The key of `cert_file`.")] = None

    def __post_init__(self) -> None:
        if not _is_syslog_address(self.address):
            raise ValueError(
                f"address {self.address!r} is not a syslog address: "
                "write unix:///dev/log, udp://HOST:514, tcp://HOST:514 or tls://HOST:6514"
            )
        if self.facility not in FACILITIES:
            raise ValueError(
                f"facility {self.facility!r} is unknown: use daemon, user, or local0 to local7"
            )
        if (self.ca_file or self.cert_file) and not self.address.startswith("tls://"):
            raise ValueError("ca_file and cert_file are for TLS: start the address with tls://")
        if self.key_file and not self.cert_file:
            raise ValueError("key_file has no certificate: set cert_file too")


def _is_syslog_address(address: str) -> bool:
    try:
        url = urlsplit(address)
        if url.scheme == "unix":
            return url.path.startswith("/") and not url.netloc
        host = (url.hostname or "").encode("idna")
        return url.scheme in SYSLOG_PORTS and bool(host) and url.port != 0
    except ValueError:
        return False


class PagingConfig(Section):
    observe_only: Annotated[
        bool,
        Meta(description="Page nobody. `rackwatch page --log` shows what would have paged."),
    ] = False
    routes: Annotated[
        dict[Kind, Severity | dict[Literal["CONFIRMED", "CRITICAL"], Severity]],
        Meta(description="Syslog severity by kind, or by kind and tier. `crit` and above page."),
    ] = {}
    remind_minutes: Annotated[
        int,
        Meta(
            ge=0,
            description="An incident that nobody acknowledges pages again after this long, "
            "then at doubling intervals of up to a day. 0 means never.",
        ),
    ] = 30
    max_pages: Annotated[
        int, Meta(ge=1, description="Pages within `digest_minutes`; the rest make one digest.")
    ] = 5
    digest_minutes: Annotated[
        int, Meta(ge=1, description="The span of `max_pages`, and the least time between digests.")
    ] = 15
    heartbeat_minutes: Annotated[
        int, Meta(ge=0, description="How often a heartbeat goes to the pager. 0 means never.")
    ] = 5
    sink: Annotated[
        str, Meta(description="What delivers the lines: a `rackwatch.sinks` entry point.")
    ] = "syslog"
