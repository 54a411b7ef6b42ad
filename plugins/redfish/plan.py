"""What discovery leaves behind: one pinned source for each signal. It outlives restarts."""

from collections.abc import Iterable, Mapping
from typing import Literal

from msgspec import Struct

from rackwatch.plugins.redfish.documents import Json, at_pointer, number
from rackwatch.plugins.redfish.sensors import Sensor, sensors_in

Combine = Literal["sum", "mean", "max"]
_COMBINERS = {"sum": sum, "mean": lambda values: sum(values) / len(values), "max": max}


class Point(Struct, frozen=True):
    url: str
    key: str  # of a sensor in that resource, or `#/pointer`


class Series(Struct, frozen=True):
    points: tuple[Point, ...]
    combine: Combine = "max"
    low: float = -1e30  # beyond these, a reading is the BMC's way of saying "none"
    high: float = 1e30
    limit_signal: str = ""
    limit: float | None = None  # as discovered, for a source that does not carry its own


class NodePlan(Struct, frozen=True, kw_only=True):
    id: str
    system: str
    manager: str
    series: dict[str, Series]
    parts: tuple[str, ...]
    awaited: tuple[Series, ...]  # sensors that would be of use, but had no reading


class Plan(Struct, frozen=True, kw_only=True):
    basis: str  # a digest of the rules and of the site's own signals
    nodes: tuple[NodePlan, ...]
    each_poll: tuple[str, ...]  # the series' other resources are read once a minute
    versions: dict[str, str]  # firmware, by the URL that tells it
    incomplete: bool  # a node was off, or a resource could not be read

    def firmware(self, node: NodePlan) -> str:
        """The BMC's, then the BIOS's."""
        return " / ".join(filter(None, map(self.versions.get, (node.manager, node.system))))

    @property
    def size(self) -> int:
        return sum(len(series.points) for node in self.nodes for series in node.series.values())


class Snapshot:
    """The readings in the resources that one poll has read."""

    def __init__(self, bodies: Mapping[str, Json]) -> None:
        self._bodies = bodies
        self._sensors: dict[str, dict[str, Sensor]] = {}
        self._kept: dict[Point, Sensor | None] = {}

    def add(self, url: str, body: Json, points: Iterable[Point]) -> None:
        """Keeps just these points. A rack's parsed replies, held at once, take megabytes."""
        whole = Snapshot({url: body})
        self._kept |= {point: whole.sensor(point) for point in points}

    def sensor(self, point: Point) -> Sensor | None:
        if point.url not in self._bodies:
            return self._kept.get(point)
        if point.key.startswith("#/"):
            value = number(at_pointer(self._bodies[point.url], point.key[1:]))
            return Sensor(pointer=point.key[1:], name="", unit="", value=value, origin="oem")
        if point.url not in self._sensors:
            self._sensors[point.url] = sensors_in(self._bodies[point.url])
        return self._sensors[point.url].get(point.key)

    def value(self, series: Series) -> float | None:
        """None unless every point has a reading: part of a sum would look like a fault."""
        values = []
        for point in series.points:
            sensor = self.sensor(point)
            reading = sensor.reading if sensor else None
            if reading is None or not series.low <= reading <= series.high:
                return None
            values.append(reading)
        return float(_COMBINERS[series.combine](values))  # type: ignore[operator]

    def signals(self, node: NodePlan) -> dict[str, float]:
        found: dict[str, float] = {}
        for name, series in node.series.items():
            if (value := self.value(series)) is None:
                continue
            found[name] = value
            if series.limit_signal and (limit := self._limit(series)):
                found[series.limit_signal] = min(limit, found.get(series.limit_signal, limit))
        return found

    def _limit(self, series: Series) -> float | None:
        """Thresholds of 0, 127 or 255 stand for none."""
        sensor = self.sensor(series.points[0])
        limit = (sensor and sensor.limit) or series.limit
        return limit if limit and max(series.low, 20) <= limit <= series.high else None
