"""What the pager asks of a sink. Others register under the entry point `rackwatch.sinks`."""

from typing import Protocol

from msgspec import Struct

from rackwatch.core.config.paging import Severity
from rackwatch.core.config.site import Config


class Line(Struct, frozen=True):
    time: int
    severity: Severity
    event: str
    text: str  # printable `key=value` fields


class Sink(Protocol):
    def __init__(self, config: Config) -> None: ...

    def send(self, line: Line) -> None:
        """Deliver the line, or raise OSError to be given it again. May block for some seconds."""
