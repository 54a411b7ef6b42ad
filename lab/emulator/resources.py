"""The Redfish resources of an emulated server and PDU, built from their current readings."""

import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from rackwatch.core import signals

Json = dict[str, Any]
Readings = Mapping[str, float]
ROOT = "/redfish/v1"
SESSIONS = f"{ROOT}/SessionService/Sessions"
SYSTEM, CHASSIS, MANAGER = (f"{ROOT}/{kind}/1" for kind in ("Systems", "Chassis", "Managers"))
REPORTS = f"{ROOT}/TelemetryService/MetricReports"
PDU = f"{ROOT}/PowerEquipment/RackPDUs/1"

_TEMPERATURES = (  # signal, sensor name, and the signal that gives its threshold
    (r"inlet_temp_c", "Inlet Temp", signals.INLET_LIMIT),
    (r"exhaust_temp_c", "Exhaust Temp", ""),
    (r"cpu(\d+)_temp_c", r"CPU\1 Temp", signals.CPU_LIMIT),
    (r"gpu(\d+)_temp_c", r"GPU\1 Temp", signals.GPU_LIMIT),
)
_POWERS = {
    signals.POWER: "System Power Control",
    signals.CPU_POWER: "CPU Sub-system Power",
    signals.MEM_POWER: "Memory Sub-system Power",
    signals.GPU_POWER: "GPU Sub-system Power",
}
_USAGES = {signals.CPU_UTIL: "CPUUsage", signals.GPU_UTIL: "GPUUsage"}


def link(url: str) -> Json:
    return {"@odata.id": url}


def collection(*urls: str) -> Json:
    return {"Members": [link(url) for url in urls], "Members@odata.count": len(urls)}


def _service_root(*names: str) -> Json:
    links = {name: link(f"{ROOT}/{name}") for name in names}
    return {"RedfishVersion": "1.15.0", "Links": {"Sessions": link(SESSIONS)}, **links}


def _number(value: float | None) -> float | None:
    return None if value is None or math.isnan(value) else round(float(value), 3)


@dataclass
class Server:
    """A signal that is NaN reads as null. While all are, the BMC answers 503."""

    readings: Callable[[], Readings]
    model: str = "EM-1000"
    firmware: str = "1.0.0"
    failed_parts: set[str] = field(default_factory=set)  # such as "PSU 2", "Fan 1" or "Memory"

    def resource(self, path: str) -> Json | None:
        now = self.readings()
        if all(map(math.isnan, now.values())):
            raise ConnectionError
        if path == f"{CHASSIS}/Thermal":
            return {"Temperatures": self._temperatures(now), "Fans": self._fans(now)}
        if path == f"{CHASSIS}/Power":
            return self._power(now)
        if path == f"{REPORTS}/Usage":
            return {"MetricValues": self._usage(now)}
        return self._system(now) if path == SYSTEM else self._inventory().get(path)

    def _inventory(self) -> dict[str, Json]:
        return {
            ROOT: _service_root("Systems", "Chassis", "Managers", "TelemetryService"),
            f"{ROOT}/Systems": collection(SYSTEM),
            f"{ROOT}/Chassis": collection(CHASSIS),
            f"{ROOT}/Managers": collection(MANAGER),
            f"{ROOT}/TelemetryService": {"MetricReports": link(REPORTS)},
            REPORTS: collection(f"{REPORTS}/Usage"),
            MANAGER: {"Id": "1", "ManagerType": "BMC", "FirmwareVersion": self.firmware},
            CHASSIS: {
                "Id": "1",
                "ChassisType": "RackMount",
                "Thermal": link(f"{CHASSIS}/Thermal"),
                "Power": link(f"{CHASSIS}/Power"),
            },
        }

    def _status(self, part: str) -> Json:
        return {"State": "Enabled", "Health": "Critical" if part in self.failed_parts else "OK"}

    def _system(self, now: Readings) -> Json:
        return {
            "Id": "1",
            "Manufacturer": "Rackwatch",
            "Model": self.model,
            "PowerState": "Off" if now.get(signals.POWER_ON) == 0 else "On",
            "Status": self._status("System"),
            "MemorySummary": {"Status": self._status("Memory")},
            "Links": {"Chassis": [link(CHASSIS)], "ManagedBy": [link(MANAGER)]},
        }

    def _temperatures(self, now: Readings) -> list[Json]:
        return [
            {
                "Name": match.expand(name),
                "ReadingCelsius": _number(value),
                "UpperThresholdCritical": _number(now.get(limit)),
                "Status": self._status(""),
            }
            for signal, value in now.items()
            if signal.endswith("_temp_c")
            for pattern, name, limit in _TEMPERATURES
            if (match := re.fullmatch(pattern, signal))
        ]

    def _fans(self, now: Readings) -> list[Json]:
        return [
            {
                "Name": f"Fan {match[1]}",
                "Reading": _number(value),
                "ReadingUnits": "RPM" if match[2] == "rpm" else "Percent",
                "Status": self._status(f"Fan {match[1]}"),
            }
            for signal, value in now.items()
            if (match := re.fullmatch(r"fan(\d+)_(rpm|pct)", signal))
        ]

    def _power(self, now: Readings) -> Json:
        controls: list[Json] = [
            {"Name": name, "PowerConsumedWatts": _number(now[signal])}
            for signal, name in _POWERS.items()
            if signal in now
        ]
        if signals.POWER in now:
            controls[0]["PowerLimit"] = {"LimitInWatts": _number(now.get(signals.POWER_LIMIT))}
        supplies = [{"Name": name, "Status": self._status(name)} for name in ("PSU 1", "PSU 2")]
        return {"PowerControl": controls, "PowerSupplies": supplies}

    def _usage(self, now: Readings) -> list[Json]:
        return [
            {"MetricId": name, "MetricValue": str(_number(now[signal]))}
            for signal, name in _USAGES.items()
            if signal in now
        ]


@dataclass
class Pdu:
    watts: Callable[[], float | None]
    outlets: Callable[[], Readings] = dict

    def resource(self, path: str) -> Json | None:
        if path == f"{PDU}/Metrics":
            return {"PowerWatts": {"Reading": _number(self.watts())}}
        outlets = {
            f"{PDU}/Outlets/{name}": {"Id": name, "PowerWatts": {"Reading": _number(watts)}}
            for name, watts in self.outlets().items()
        }
        return {
            ROOT: _service_root("PowerEquipment"),
            f"{ROOT}/PowerEquipment": {"RackPDUs": link(f"{ROOT}/PowerEquipment/RackPDUs")},
            f"{ROOT}/PowerEquipment/RackPDUs": collection(PDU),
            PDU: {"Id": "1", "Metrics": link(f"{PDU}/Metrics"), "Outlets": link(f"{PDU}/Outlets")},
            f"{PDU}/Outlets": collection(*outlets),
            **outlets,
        }.get(path)
