"""What `rackwatch probe` finds on one device."""

from msgspec import Struct


class LeftOut(Struct, frozen=True):
    name: str
    value: float | None
    unit: str
    source: str
    reason: str


class NodeFindings(Struct, kw_only=True):
    id: str
    model: str
    firmware: str
    signals: dict[str, float]
    status: dict[str, float]  # power state, power cap and thresholds
    sources: dict[str, str]
    sensors: dict[str, str]  # by signal: the BMC's own name for it
    critical_parts: list[str]
    left_out: list[LeftOut]


class PduFindings(Struct, kw_only=True):
    id: str
    power_w: float | None
    outlets: dict[str, float]
    sources: dict[str, str]  # for `power_w`, and for each outlet


class Findings(Struct, kw_only=True):
    nodes: list[NodeFindings] = []
    pdus: list[PduFindings] = []
    requests_per_poll: int | None = None
    unread: dict[str, str] = {}  # URL to the reason
