"""Finds the readings in any Redfish resource, for discovery and for polling alike."""

import re
from collections import Counter
from collections.abc import Iterator
from fnmatch import fnmatchcase
from typing import Any

from msgspec import Struct

from rackwatch.plugins.redfish.documents import (
    Json,
    at,
    at_pointer,
    items,
    last_step,
    link,
    number,
    text,
)
from rackwatch.plugins.redfish.rules import RULES, OemField, Origin, unit_from_name

_UNITS = {
    **dict.fromkeys(("cel", "c", "celsius", "degrees c", "degreesc", "temperature"), ("Cel", 1.0)),
    **dict.fromkeys(("w", "watt", "watts", "power"), ("W", 1.0)),
    **dict.fromkeys(("rpm", "{rev}/min", "rotational"), ("RPM", 1.0)),
    **dict.fromkeys(("%", "percent", "percentage"), ("%", 1.0)),
    "kw": ("W", 1000.0),
    "mw": ("W", 0.001),
}
_NOT_FITTED = ("Absent", "Disabled", "UnavailableOffline", "StandbyOffline")


class Sensor(Struct, kw_only=True):
    key: str = ""  # finds it again in its resource, even when a list's order has changed
    pointer: str
    name: str
    unit: str  # Cel, W, RPM or %; anything else is of no use to us
    value: float | None
    origin: Origin
    state: str = ""
    context: str = ""
    limit: float | None = None  # the critical threshold, or the power cap
    same_as: str = ""  # the URL of the Sensor resource that this is, or copies
    is_margin: bool = False

    @property
    def reading(self) -> float | None:
        return None if self.state in _NOT_FITTED else self.value


def sensors_in(body: Json) -> dict[str, Sensor]:
    """By key."""
    found: dict[str, Sensor] = {}
    repeats: Counter[str] = Counter()
    for reader in (_thermal, _power, _sensor_resources, _excerpts, _oem, _report):
        for sensor in reader(body):
            key = sensor.key or sensor.name
            repeats[key] += 1
            sensor.key = key if repeats[key] == 1 else f"{key} ({repeats[key]})"
            found[sensor.key] = sensor
    return found


def _first(item: Json, *fields: str) -> str:
    return next((field for field in fields if item.get(field) is not None), fields[0])


def _listed(pointer: str, item: Json, field: str, name: str, unit: str) -> Sensor:
    return Sensor(
        pointer=f"{pointer}/{field}",
        name=name,
        unit=unit,
        value=number(item.get(field)),
        origin="legacy",
        state=text(at(item, "Status", "State")),
        context=text(item.get("PhysicalContext")),
    )


def _thermal(body: Json) -> Iterator[Sensor]:
    for pointer, item in items(body, "Temperatures"):
        field = _first(item, "ReadingCelsius", "CurrentReading")
        sensor = _listed(pointer, item, field, text(item.get("Name")), "Cel")
        sensor.limit = number(item.get("UpperThresholdCritical")) or number(
            item.get("UpperThresholdFatal")
        )
        yield sensor
    for pointer, item in items(body, "Fans"):
        field = _first(item, "Reading", "CurrentReading", "ReadingRPM")
        if field in item:
            name = _fan_name(text(item.get("Name") or item.get("FanName")))
            likely = "%" if 0 < (number(item[field]) or 0) <= 100 else "RPM"
            unit = _unit(item.get("ReadingUnits") or item.get("Units"))[0] or likely
            yield _listed(pointer, item, field, name, unit)


def _fan_name(name: str) -> str:
    return name if "fan" in name.lower() else f"Fan {name}".strip()


def _unit(stated: Any) -> tuple[str, float]:
    name = text(stated)
    return _UNITS.get(name.lower(), (name, 1.0))


def _power(body: Json) -> Iterator[Sensor]:
    controls = items(body, "PowerControl") or [("", body)] * ("PowerConsumedWatts" in body)
    for pointer, item in controls:
        sensor = _listed(pointer, item, "PowerConsumedWatts", text(item.get("Name")), "W")
        if sensor.state == "Disabled":  # that is the capping, not the meter
            sensor.state = ""
        else:
            sensor.limit = number(at(item, "PowerLimit", "LimitInWatts"))
        sensor.name = sensor.name or "PowerControl"
        yield sensor


def _sensor_resources(body: Json) -> Iterator[Sensor]:
    """One Sensor or Fan, or an expanded collection of them."""
    for pointer, item in [("", body), *items(body, "Members")]:
        url = link(item)
        name = text(item.get("Name")) or text(item.get("Id")) or last_step(url)
        if "Reading" in item:
            sensor = _listed(pointer, item, "Reading", name, "")
            unit, scale = _unit(item.get("ReadingUnits") or item.get("ReadingType"))
            sensor.unit = unit or unit_from_name(name)
            sensor.value = sensor.value and sensor.value * scale
            sensor.origin, sensor.same_as = "sensor", url
            sensor.is_margin = item.get("ReadingBasis") in ("Headroom", "Delta")
            if unit == "Cel":
                sensor.limit = number(at(item, "Thresholds", "UpperCritical", "Reading")) or number(
                    at(item, "Thresholds", "UpperFatal", "Reading")
                )
        elif isinstance(item.get("SpeedPercent"), dict):
            sensor = _fan_excerpt(f"{pointer}/SpeedPercent", item["SpeedPercent"], name)
            sensor.state = text(at(item, "Status", "State"))
        else:
            continue
        sensor.key = (last_step(url) or name) if pointer else "Reading"
        yield sensor


def _excerpt(pointer: str, item: Json, name: str, unit: str, origin: Origin) -> Sensor:
    source = link(item.get("DataSourceUri"))
    sensor = _listed(pointer, item, "Reading", last_step(source) or name, unit)
    sensor.origin, sensor.same_as = origin, source
    return sensor


def _fan_excerpt(pointer: str, item: Json, name: str) -> Sensor:
    sensor = _excerpt(pointer, item, name, "%", "subsystem")
    sensor.name = _fan_name(name or sensor.name)
    # A change of unit must never pass for a change of speed, so the field's presence decides.
    if "SpeedRPM" in item:
        sensor.pointer, sensor.unit = f"{pointer}/SpeedRPM", "RPM"
        sensor.value = number(item["SpeedRPM"])
    return sensor


def _excerpts(body: Json) -> Iterator[Sensor]:
    """EnvironmentMetrics, ThermalMetrics, ProcessorMetrics, and a PDU's circuits."""
    for pointer, item in items(body, "TemperatureReadingsCelsius"):
        yield _excerpt(pointer, item, text(item.get("DeviceName")), "Cel", "subsystem")
    for side, context in (("Intake", "Intake"), ("Exhaust", "Exhaust"), ("Ambient", "Room")):
        if isinstance(item := at(body, "TemperatureSummaryCelsius", side), dict):
            sensor = _excerpt(f"/TemperatureSummaryCelsius/{side}", item, side, "Cel", "subsystem")
            sensor.key, sensor.context = f"{side} summary", context
            yield sensor
    for pointer, item in items(body, "FanSpeedsPercent"):
        yield _fan_excerpt(pointer, item, text(item.get("DeviceName")))
    for field, name, unit in (("PowerWatts", "Power", "W"), ("TemperatureCelsius", "Temp", "Cel")):
        for pointer, item in items(body, field):
            sensor = _excerpt(pointer, item, name, unit, "summary")
            sensor.key = field
            if unit == "W" and at(body, "PowerLimitWatts", "ControlMode") != "Disabled":
                sensor.limit = number(at(body, "PowerLimitWatts", "SetPoint"))
            yield sensor
    for field, name, unit in (
        ("BandwidthPercent", "Usage", "%"),
        ("ConsumedPowerWatt", "Power", "W"),
        ("TemperatureCelsius", "Temp", "Cel"),
    ):
        if field in body and not isinstance(body[field], dict):
            sensor = _listed("", body, field, name, unit)
            sensor.origin = "processor"
            yield sensor


def _oem(body: Json) -> Iterator[Sensor]:
    for pointer, item in [("", body), *items(body, "Members")]:
        for field in RULES.oem_fields:
            if field.pointer.split("/")[1] in item:
                yield from _oem_field(pointer, item, field)


def _oem_field(pointer: str, item: Json, field: OemField) -> Iterator[Sensor]:
    parent, _, pattern = field.pointer.rpartition("/")
    holder = at_pointer(item, parent)
    member = text(item.get("DeviceID") or item.get("Id")) if pointer else ""
    for key in holder if isinstance(holder, dict) else ():
        if fnmatchcase(key, pattern) and key.isalnum():
            name = f"{member} {field.name or text(key)}".strip()
            sensor = _listed(pointer + parent, holder, key, name, field.unit)
            sensor.origin, sensor.value = "oem", sensor.value and sensor.value * field.scale
            yield sensor


def _report(body: Json) -> Iterator[Sensor]:
    """The newest value of each series. Reports come in either order of time."""
    newest: dict[str, tuple[str, str, Json]] = {}
    for pointer, item in items(body, "MetricValues"):
        name, stamp = _metric_name(item), text(item.get("Timestamp"))
        if name and (name not in newest or stamp >= newest[name][0]):
            newest[name] = stamp, pointer, item
    for name, (_, pointer, item) in newest.items():
        sensor = _listed(pointer, item, "MetricValue", name, unit_from_name(name))
        sensor.origin, sensor.same_as = "report", _metric_sensor(item)
        for pattern, scale in RULES.report_scales:
            if sensor.value and re.search(pattern, name):
                sensor.value *= scale
        yield sensor


def _metric_sensor(item: Json) -> str:
    url, _, field = link(item.get("MetricProperty")).partition("#")
    return url if "/Sensors/" in url and field in ("", "/Reading", "Reading") else ""


def _metric_name(item: Json) -> str:
    """Empty for the copy of a property, which is better read where it lives."""
    label = next(filter(None, (text(at_pointer(item, at)) for at in RULES.report_labels)), "")
    metric = text(item.get("MetricId"))
    return f"{label} {metric}" if label else last_step(_metric_sensor(item)) or metric
