"""Discovers one BMC or PDU and reads it once, for a person to look at."""

from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from rackwatch.agent.devices import rack_named
from rackwatch.core import signals
from rackwatch.core.clock import Clock
from rackwatch.core.config.racks import AgentConfig, PduConfig, RackConfig, RedfishConfig
from rackwatch.core.config.site import Config
from rackwatch.core.errors import InputError
from rackwatch.plugins.findings import Findings, PduFindings
from rackwatch.plugins.redfish.address import Address, resource_in
from rackwatch.plugins.redfish.client import Client
from rackwatch.plugins.redfish.pins import fetch_fingerprint
from rackwatch.plugins.redfish.probing import probe_service
from rackwatch.plugins.snmp.source import SnmpPdu
from rackwatch.plugins.source import Rack


def probe_configured(config: Config, name: str) -> Findings:
    """`name` is a node, a PDU, or RACK/PDU. It is reached just as its agent would reach it."""
    matches = []
    for rack in (rack_named(config, rack, is_visit=True) for rack in config.racks):
        if address := rack.config.bmc_addresses.get(name):
            settings = rack.config.redfish.over(rack.agent.redfish)
            return _probe(name, PduConfig(address=address, redfish=settings), rack)
        matches += [
            (feed, pdu, rack)
            for feed, pdu in rack.config.pdus.items()
            if name in (feed, f"{rack.name}/{feed}")
        ]
    if len(matches) > 1:
        raise InputError(f"several racks have a PDU {name!r}: write it as RACK/{name}")
    if not matches:
        raise InputError(f"no node or PDU is called {name!r}: give one, or a URL as https://HOST")
    return _probe(*matches[0])


def probe_address(device: PduConfig, fingerprint: str | None) -> Findings:
    """Remembers nothing. A password goes only to a certificate with that fingerprint, or a CA's."""
    with TemporaryDirectory() as folder:
        rack = Rack(
            name="probe",
            config=RackConfig(nodes="probe", sources={"redfish": None}),
            agent=AgentConfig(),
            folder=Path(folder),
            clock=Clock(),
        )
        if not device.speaks_snmp:
            _pin(Address.parse(device.address), device.redfish, fingerprint, rack)
        return _probe("probe", device, rack)


def _pin(address: Address, settings: RedfishConfig, wanted: str | None, rack: Rack) -> None:
    client = Client(address, ("probe",), settings, rack)
    if not client.needs_pin:
        return
    shown = fetch_fingerprint(address, client.context, rack.agent.request_timeout_s)
    if wanted and wanted.replace(":", "").lower() != shown:
        raise InputError(f"{address} shows another certificate, with SHA-256 {shown}")
    if settings.username and not wanted:
        raise InputError(
            f"{address} is sent no password until its certificate is verified: "
            f"give --ca-file, or if you trust the one that it shows, --fingerprint {shown}"
        )
    client.pin.write(shown)


def _probe(name: str, device: PduConfig, rack: Rack) -> Findings:
    if device.speaks_snmp:
        with closing(SnmpPdu(name, device, rack)) as pdu:
            return _probe_snmp(pdu)
    with closing(Client(Address.parse(device.address), (name,), device.redfish, rack)) as client:
        return probe_service(client, resource_in(device.address), device.redfish.signals or {})


def _probe_snmp(pdu: SnmpPdu) -> Findings:
    meters = pdu.discover(with_outlets=True)
    reading = pdu.sample(meters, set(meters.outlets))
    total = {signals.POWER: " + ".join(meter.oid for meter in meters.totals)}
    found = PduFindings(
        id=meters.family,
        power_w=reading.pdu_power_w.get(pdu.name),
        outlets=reading.outlet_power_w[pdu.name],
        sources=total | {name: meter.oid for name, meter in meters.outlets.items()},
    )
    return Findings(pdus=[found])
