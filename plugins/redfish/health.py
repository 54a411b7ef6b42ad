"""What a BMC says of a node's state: power, firmware, and parts that have turned Critical."""

import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

from rackwatch.core import signals
from rackwatch.plugins.redfish.documents import Json, at, at_pointer, items, last_step, link, text
from rackwatch.plugins.redfish.rules import RULES
from rackwatch.plugins.state import Remembered

log = logging.getLogger(__name__)
WHOLE_SYSTEM = "System (see the BMC's event log)"
_TRUE_WHILE_OFF = (signals.POWER, signals.INLET, *signals.STATUS_SIGNALS)
_Verdict = Literal["sound", "failed", "failed at enrolment"]


def is_on(system: Json) -> bool | None:
    state = text(system.get("PowerState") or system.get("Power"))
    if state in ("On", "Paused"):
        return True
    return False if state in ("Off", "PoweringOn", "PoweringOff") else None


def with_power_state(values: dict[str, float], on: bool | None) -> dict[str, float]:
    """Most sensors of a node that is off read 0, or are frozen."""
    if on is None:
        return values
    kept = values if on else {name: values[name] for name in _TRUE_WHILE_OFF if name in values}
    return kept | {signals.POWER_ON: float(on)}


def version_in(body: Json) -> str:
    return text(body.get("FirmwareVersion") or body.get("BiosVersion"))


def model_of(system: Json) -> str:
    make, model = text(system.get("Manufacturer")), text(system.get("Model"))
    return model if not model or model.startswith(make) else f"{make} {model}"


def critical_parts(url: str, body: Json, is_system: bool) -> Iterator[tuple[str, bool]]:
    """Each part whose health is known, and whether that is Critical."""
    for name, status in _statuses(url, body, is_system):
        healths = {text(at(status, "Health")), text(at(status, "HealthRollup"))}
        if at(status, "State") in ("Absent", "Disabled"):  # empty bays are often Critical
            yield name, False
        elif healths & {"OK", "Warning", "Critical", "Error"}:
            yield name, bool(healths & {"Critical", "Error"})


def _statuses(url: str, body: Json, is_system: bool) -> Iterator[tuple[str, Any]]:
    if is_system:
        yield WHOLE_SYSTEM, body.get("Status")
        yield "Processors", at(body, "ProcessorSummary", "Status")
        yield "Memory", at(body, "MemorySummary", "Status")
        for pointer in RULES.oem_health:
            name = pointer.split("/")[4].removesuffix("RollupStatus")
            yield name, {"Health": at_pointer(body, pointer)}
        return
    listed = [
        item for field in ("Fans", "PowerSupplies", "Members") for _, item in items(body, field)
    ]
    names = [text(item.get("Name") or item.get("FanName")) or "Part" for item in listed]
    for n, (name, item) in enumerate(zip(names, listed, strict=True)):
        # HPE gives all its supplies one name.
        yield name if names.count(name) == 1 else f"{name} {n + 1}", item.get("Status")
    if not listed:
        name, step = text(body.get("Name")), last_step(link(body) or url)
        yield name if step in name else f"{name} {step}".strip(), body.get("Status")


class PartsRecord:
    """Tells a part that fails under our eyes from one that was Critical when first seen."""

    def __init__(self, path: Path) -> None:
        self._stored = Remembered(path, dict[str, dict[str, _Verdict]])
        self._verdicts = self._stored.load() or {}

    def update(self, node: str, url: str, is_critical: dict[str, bool]) -> None:
        verdicts = self._verdicts.setdefault(url, {})
        changes: dict[str, _Verdict] = {}
        for name, critical in is_critical.items():
            before = verdicts.get(name)
            if critical and before is None:
                log.warning("%s: %s is Critical at enrolment, which pages nobody", node, name)
                changes[name] = "failed at enrolment"
            elif critical == (before == "sound") or before is None:
                changes[name] = "failed" if critical else "sound"
        if changes:
            verdicts.update(changes)
            self._stored.keep(self._verdicts)

    def having(self, verdict: _Verdict, urls: list[str]) -> tuple[str, ...]:
        names = {
            name
            for url in urls
            for name, its in self._verdicts.get(url, {}).items()
            if its == verdict
        }
        return tuple(sorted(names - {WHOLE_SYSTEM} or names))
