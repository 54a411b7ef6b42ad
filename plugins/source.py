"""What the agent asks of a source of readings. Sources register under `rackwatch.sources`."""

import logging
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Protocol

from msgspec import Struct

from rackwatch.core.clock import Clock
from rackwatch.core.config.racks import AgentConfig, RackConfig
from rackwatch.core.errors import RackwatchError

log = logging.getLogger(__name__)


class Rack(Struct, frozen=True, kw_only=True):
    """The rack that a source is asked to read."""

    name: str
    config: RackConfig
    agent: AgentConfig
    folder: Path  # for whatever must outlive a restart
    clock: Clock
    is_visit: bool = False  # a command is reading it once, perhaps beside its running agent

    @property
    def nodes(self) -> tuple[str, ...]:
        return self.config.node_names


class Reading(Struct, kw_only=True):
    """One sample. Leave out what is unknown: missing is never zero."""

    signals: dict[str, dict[str, float]] = {}  # by node, then by signal
    pdu_power_w: dict[str, float] = {}  # by feed
    outlet_power_w: dict[str, dict[str, float]] = {}  # by feed, then by outlet
    failed_parts: dict[str, tuple[str, ...]] = {}  # by node
    firmware: dict[str, str] = {}
    models: dict[str, str] = {}
    pending: bool = False  # it is still being discovered: read it again at once


class Gap(RackwatchError):
    """No reading this time. It may well pass by itself."""


class Blind(RackwatchError):
    """No reading until somebody acts. All with one `key` make one `monitoring` alert."""

    def __init__(self, key: str, summary: str, action: str) -> None:
        super().__init__(f"{summary} {action}")
        self.key = key
        self.summary = summary
        self.action = action


class Device(Protocol):
    """One thing to poll. Each has a thread to itself, so a slow one delays no other."""

    @property
    def name(self) -> str: ...

    @property
    def nodes(self) -> tuple[str, ...]:
        """The nodes whose readings are missing when this device fails."""

    def read(self) -> Reading:
        """Take one sample within a deadline, or raise `Gap` or `Blind`."""

    def close(self) -> None: ...


class Source(Protocol):
    def devices(self, rack: Rack, options: dict[str, Any]) -> Sequence[Device]:
        """Check `options`, raising `InputError`, and list the devices without contacting any."""


def read_secret(path: Path) -> str:
    """Read at each use, so that a changed secret takes effect without a restart."""
    try:
        secret = path.read_text(encoding="utf-8-sig").strip()
        if secret and "\n" not in secret and "\0" not in secret:
            return secret
        # A secret that cannot be right is never tried, since each try counts towards a lock-out.
        cause = "it must hold the secret alone, on one line" if secret else "it is empty"
    except OSError as error:
        cause = str(error.strerror)
    except UnicodeDecodeError:
        cause = "it is not UTF-8 text"
    raise Blind(
        "secret-file",
        f"The agent cannot read {path}: {cause}.",
        "Put the secret there, readable by the agent's user.",
    )


def check_outlets(feed: str, mapped: set[str], metered: Iterable[str]) -> None:
    if unknown := mapped.difference(metered):
        names = ", ".join(sorted(unknown))
        log.warning("%s has no metered outlet %s: see `rackwatch probe %s`", feed, names, feed)
