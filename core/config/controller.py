"""The controller's address, timing and storage."""

from rackwatch.core.config.section import Section


class ControllerConfig(Section):
    address: str = "tcp://127.0.0.1:7470"
