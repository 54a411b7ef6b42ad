"""The `redfish` source: a rack's BMCs, and those of its PDUs that speak Redfish."""

from collections import defaultdict
from typing import Any

from rackwatch.plugins.redfish.address import Address, resource_in
from rackwatch.plugins.redfish.bmc import Bmc
from rackwatch.plugins.redfish.client import Client
from rackwatch.plugins.redfish.pdu import Pdu
from rackwatch.plugins.source import Rack


class RedfishSource:
    def devices(self, rack: Rack, options: dict[str, Any]) -> list[Bmc | Pdu]:
        return [*_bmcs(rack), *_pdus(rack)]


def _bmcs(rack: Rack) -> list[Bmc]:
    """Nodes with one BMC share one device, and so one session."""
    settings = rack.config.redfish.over(rack.agent.redfish)
    served: dict[Address, dict[str, str]] = defaultdict(dict)
    for node, url in rack.config.bmc_addresses.items():
        served[Address.parse(url)][node] = resource_in(url)
    return [
        Bmc(
            Client(address, tuple(systems), settings, rack),
            systems,
            settings.signals or {},
            rack,
        )
        for address, systems in served.items()
    ]


def _pdus(rack: Rack) -> list[Pdu]:
    return [
        Pdu(
            Client(Address.parse(pdu.address), (name,), pdu.redfish, rack),
            name,
            resource_in(pdu.address),
            set(map(str, pdu.outlets)),
            rack,
        )
        for name, pdu in rack.config.pdus.items()
        if not pdu.speaks_snmp
    ]
