"""The `snmp` source: those of a rack's PDUs whose address is `snmp://`."""

from importlib.util import find_spec
from typing import Any
from urllib.parse import quote

from rackwatch.core.config.racks import PduConfig
from rackwatch.core.errors import InputError
from rackwatch.plugins.lockout import LoginTries
from rackwatch.plugins.snmp.families import FAMILIES, Meters, find_meters
from rackwatch.plugins.source import Blind, Rack, Reading, check_outlets


class SnmpSource:
    def devices(self, rack: Rack, options: dict[str, Any]) -> list["SnmpPdu"]:
        return [
            SnmpPdu(name, pdu, rack) for name, pdu in rack.config.pdus.items() if pdu.speaks_snmp
        ]


class SnmpPdu:
    nodes: tuple[str, ...] = ()

    def __init__(self, name: str, config: PduConfig, rack: Rack) -> None:
        settings = config.snmp or rack.agent.snmp
        if settings is None:
            raise InputError(f"{config.address} needs snmp.community_file, or a v3 snmp.username")
        if not find_spec("pysnmp"):
            raise InputError(f"{config.address} needs SNMP: pip install '.[snmp]' in the checkout")
        from rackwatch.plugins.snmp.session import Session

        self.name = name
        tries = LoginTries(rack.folder / "logins" / quote(config.address, safe=":"), rack.clock)
        self._session = Session(config.address, settings, tries, rack.agent.request_timeout_s)
        self._wanted = set(map(str, config.outlets))
        self._meters: Meters | None = None

    def discover(self, with_outlets: bool) -> Meters:
        meters = find_meters(self._session.walk, with_outlets)
        if meters is None:
            raise Blind(
                "pdu-unknown",
                "A PDU answers SNMP, but has no power reading that Rackwatch knows.",
                f"Check the account's view, or use Redfish. Known are {', '.join(FAMILIES)}.",
            )
        return meters

    def read(self) -> Reading:
        if self._meters is None:
            self._meters = self.discover(with_outlets=bool(self._wanted))
            check_outlets(self.name, self._wanted, self._meters.outlets)
        reading = self.sample(self._meters, self._wanted)
        if not reading.pdu_power_w:
            self._meters = None  # a chained unit may have gone, or the PDU been replaced
        return reading

    def sample(self, meters: Meters, outlets: set[str]) -> Reading:
        chosen = {name: meter for name, meter in meters.outlets.items() if name in outlets}
        every = [*meters.totals, *chosen.values()]
        values = self._session.get([oid for meter in every for oid in meter.oids])
        totals = [watts for meter in meters.totals if (watts := meter.watts(values)) is not None]
        each = {name: w for name, meter in chosen.items() if (w := meter.watts(values)) is not None}
        return Reading(
            pdu_power_w={self.name: sum(totals)} if len(totals) == len(meters.totals) else {},
            outlet_power_w={self.name: each},
        )

    def close(self) -> None:
        self._session.close()
