"""The whole configuration file."""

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

DEFAULT_PATH = Path("/etc/rackwatch/rackwatch.yaml")


class Config(Section):
    racks: Annotated[dict[str, RackConfig], Meta(description="The racks, by name.")]
    state_dir: Annotated[Path, Meta(description="Holds the database, spools and models.")] = Path(
        "/var/lib/rackwatch"
    )
    agent: AgentConfig = field(default_factory=AgentConfig)
    controller: ControllerConfig = field(default_factory=ControllerConfig)
    slurm: SlurmConfig = field(default_factory=SlurmConfig)
    detection: DetectionConfig = field(default_factory=DetectionConfig)
    syslog: SyslogConfig = field(default_factory=SyslogConfig)
    paging: PagingConfig = field(default_factory=PagingConfig)
    web: WebConfig = field(default_factory=WebConfig)
    clock: Annotated[Clock, Meta(description="A fast clock, for the demo and tests.")] = Clock()
