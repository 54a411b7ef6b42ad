"""Pins certificates and tries devices, for `trust`, `init` and `doctor`."""

from collections.abc import Callable, Collection, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from typing import NamedTuple, TypeVar

from rackwatch.agent.devices import devices_of, rack_named
from rackwatch.core.config.site import Config
from rackwatch.core.errors import InputError, RackwatchError
from rackwatch.core.hostlist import fold
from rackwatch.plugins.redfish.bmc import Bmc
from rackwatch.plugins.redfish.pdu import Pdu
from rackwatch.plugins.redfish.pins import fetch_fingerprint
from rackwatch.plugins.redfish.source import RedfishSource
from rackwatch.plugins.source import Device, Gap

AT_ONCE = 64
HANDSHAKE_S = 10
T = TypeVar("T")


class Outcome(NamedTuple):
    name: str  # the BMC's nodes as a hostlist, or RACK/PDU
    nodes: tuple[str, ...]
    ok: bool
    text: str  # what was done, or the cause and its cure
    signals: dict[str, dict[str, float]] = {}  # by node


def pin_certificates(
    config: Config, names: Collection[str] | None = None, replace: bool = False
) -> list[Outcome]:
    """Pin what the named nodes and PDUs show now. Only `replace` touches an existing pin."""
    every = [
        (device, _label(device, rack))
        for rack in config.racks
        for device in RedfishSource().devices(rack_named(config, rack), {})
    ]
    if names is not None:
        wanted = set(names)
        known = {name for device, label in every for name in (*device.nodes, device.name, label)}
        if strangers := wanted - known:
            raise InputError(f"{fold(strangers)} is no configured node or Redfish PDU")
        every = [(it, label) for it, label in every if wanted & {*it.nodes, it.name, label}]
    timeout_s = min(config.agent.request_timeout_s, HANDSHAKE_S)
    pinnable = [(device, label) for device, label in every if device.client.needs_pin]
    return _at_once(lambda it: _pin(*it, replace, timeout_s), pinnable)


def try_devices(config: Config, rack: str) -> list[Outcome]:
    """Read each device once. It shares the agent's plans, sessions and count of refused logins."""
    devices = devices_of(rack_named(config, rack, is_visit=True))
    return _at_once(lambda device: _try(device, _label(device, rack)), devices)


def _label(device: Device, rack: str) -> str:
    return device.name if device.nodes else f"{rack}/{device.name}"


def _at_once(work: Callable[[T], Outcome], items: Iterable[T]) -> list[Outcome]:
    with ThreadPoolExecutor(AT_ONCE) as pool:
        return list(pool.map(work, items))


def _pin(device: Bmc | Pdu, label: str, replace: bool, timeout_s: float) -> Outcome:
    client = device.client
    try:
        shown = fetch_fingerprint(client.address, client.context, timeout_s)
    except Gap as error:
        text = f"not pinned ({error}): run `rackwatch trust` once it answers"
        return Outcome(label, device.nodes, False, text)
    pinned = client.pin.load()
    if pinned == shown:
        return Outcome(label, device.nodes, True, "unchanged")
    if pinned and not replace:
        text = "its certificate has changed: if you expected that, run `rackwatch trust`"
        return Outcome(label, device.nodes, False, text)
    client.pin.write(shown)
    return Outcome(label, device.nodes, True, f"pinned SHA-256 {shown}")


def _try(device: Device, label: str) -> Outcome:
    with closing(device):
        try:
            while (reading := device.read()).pending:
                pass
        except Gap as error:
            text = f"No reading: {error}. Check its address, and the route to it."
            return Outcome(label, device.nodes, False, text)
        except RackwatchError as error:
            return Outcome(label, device.nodes, False, str(error))
    if not (any(reading.signals.values()) or reading.pdu_power_w or reading.outlet_power_w):
        return Outcome(label, device.nodes, False, "It has no readings. See `rackwatch probe`.")
    return Outcome(label, device.nodes, True, "answers", reading.signals)
