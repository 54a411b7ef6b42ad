"""The whole configuration file."""

import re
from pathlib import Path
from typing import Annotated

from msgspec import Meta, field

from rackwatch.core.clock import Clock
from rackwatch.core.config.controller import ControllerConfig
from rackwatch.core.config.detection import DetectionConfig
from rackwatch.core.config.paging import PagingConfig, SyslogConfig
from rackwatch.core.config.racks import AgentConfig, RackConfig
from rackwatch.core.config.section import Section
from rackwatch.core.config.slurm import SlurmConfig
from rackwatch.core.config.web import WebConfig
from rackwatch.core.hostlist import fold

DEFAULT_PATH = Path("/etc/rackwatch/rackwatch.yaml")
DEFAULT_STATE_DIR = Path("/var/lib/rackwatch")
# A rack's name is part of file names and of its systemd unit's name.
RACK_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}")
NODE_NAME = re.compile(r"[A-Za-z0-9_.-]+")


class Config(Section):
    racks: Annotated[dict[str, RackConfig], Meta(description="The racks, by name.")]
    state_dir: Annotated[Path, Meta(description="Holds the database, spools and models.")] = (
        DEFAULT_STATE_DIR
    )
    agent: Annotated[AgentConfig, Meta(description="How agents poll.")] = field(
        default_factory=AgentConfig
    )
    controller: Annotated[
        ControllerConfig, Meta(description="The controller's address, timing and storage.")
    ] = field(default_factory=ControllerConfig)
    slurm: Annotated[SlurmConfig, Meta(description="Job context, notes and draining.")] = field(
        default_factory=SlurmConfig
    )
    detection: Annotated[DetectionConfig, Meta(description="What counts as a fault.")] = field(
        default_factory=DetectionConfig
    )
    syslog: Annotated[SyslogConfig, Meta(description="Where lines are sent.")] = field(
        default_factory=SyslogConfig
    )
    paging: Annotated[PagingConfig, Meta(description="Which alerts wake somebody.")] = field(
        default_factory=PagingConfig
    )
    web: Annotated[WebConfig, Meta(description="The web page and metrics.")] = field(
        default_factory=WebConfig
    )
    clock: Annotated[Clock, Meta(description="A fast clock, for the demo and tests.")] = Clock()

    def __post_init__(self) -> None:
        if not self.racks:
            raise ValueError('racks is empty: add one, as in r01: {nodes: "c[01-16]", bmc: ...}')
        rack_of: dict[str, str] = {}
        for name, rack in self.racks.items():
            if not RACK_NAME.fullmatch(name):
                raise ValueError(
                    f"racks: {name!r} cannot name a rack: use up to 64 letters, digits, "
                    "dots, dashes and underscores, beginning with a letter or a digit"
                )
            if odd := [node for node in rack.node_names if not NODE_NAME.fullmatch(node)]:
                raise ValueError(
                    f"racks.{name}.nodes: {odd[0]!r} is no host name: separate nodes with commas"
                )
            if shared := [node for node in rack.node_names if node in rack_of]:
                other = rack_of[shared[0]]
                nodes = fold(node for node in shared if rack_of[node] == other)
                raise ValueError(
                    f"racks.{name}.nodes: {nodes} is in racks.{other}.nodes too: keep it in one"
                )
            rack_of |= dict.fromkeys(rack.node_names, name)
