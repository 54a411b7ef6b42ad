"""Builds a rack's devices from its configuration, through the `rackwatch.sources` entry points."""

from typing import Any

from rackwatch.core import registry
from rackwatch.core.config.site import Config
from rackwatch.core.errors import InputError
from rackwatch.plugins.source import Device, Rack, Source


def rack_named(config: Config, name: str, is_visit: bool = False) -> Rack:
    if name not in config.racks:
        raise InputError(f"there is no rack {name!r}: use one of {', '.join(config.racks)}")
    return Rack(
        name=name,
        config=config.racks[name],
        agent=config.agent,
        folder=config.state_dir / "agents" / name,
        clock=config.clock,
        is_visit=is_visit,
    )


def devices_of(rack: Rack) -> list[Device]:
    """Where two devices give a node the same signal, the later one in this list wins."""
    sources: dict[str, dict[str, Any] | None] = {"redfish": None}
    if any(pdu.speaks_snmp for pdu in rack.config.pdus.values()):
        sources["snmp"] = None
    devices: list[Device] = []
    for name, options in (sources | rack.config.sources).items():
        source: Source = registry.load("sources", name)()
        devices += source.devices(rack, options or {})
    return devices
