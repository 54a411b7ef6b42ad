"""A rack's job segments, clustered as NodeSentry clusters them, for a person to correct."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from rackwatch.controller.web import words
from rackwatch.controller.web.charts import Array, Chart, Line, Window
from rackwatch.controller.web.pages.page import NotFoundError, Page
from rackwatch.controller.web.pages.parts import spread
from rackwatch.controller.web.pages.room import MOST_NODES_CHARTED, Room
from rackwatch.controller.web.source import Readings, Source
from rackwatch.core import signals
from rackwatch.core.jobs import Job
from rackwatch.core.times import DAY, HOUR
from rackwatch.models.detectors.interface import PIN_PREFIX

MOST_SEGMENTS = 120
NODES_OF_A_JOB = 2  # its nodes are much alike, and a wide job would fill the page
FEWEST_STEPS = 10
JOBLESS_LENGTH = 2 * HOUR
SKETCH_POINTS = 60


@dataclass(frozen=True)
class Segment:
    node: str
    window: Window
    job: Job | None
    times: Array
    values: Array  # [time, signal]
    pin: str | None

    @property
    def key(self) -> str:
        return f"{self.window.start} {self.window.end} {self.node}"


def patterns_page(source: Source, rack: str = "") -> Page:
    # Imported here, since scikit-learn would slow every start of the controller.
    from rackwatch.models.detectors.nodesentry.patterns import group_segments

    minute = source.latest()
    racks = Room(minute, ()).racks if minute else {}
    rack = rack or next(iter(racks), "")
    if minute is None or rack not in racks:
        raise NotFoundError(f"There are no readings from rack {rack or '…'} yet.")
    nodes = [minute.fleet.nodes[row] for row in racks[rack].rows[:MOST_NODES_CHARTED]]
    window = Window(minute.time - DAY, minute.time)
    readings = source.readings(nodes, window, devices_only=True)
    found = {signal for node in nodes for signal in readings.signals(node)}
    names = sorted(found - {*signals.STATUS_SIGNALS}, key=lambda s: (s != signals.POWER, s))
    segments = list(_segments(source, readings, nodes, names, window)) if names else []
    segments.sort(key=lambda segment: (segment.pin is None, -segment.window.start))
    segments = segments[:MOST_SEGMENTS]
    context = {"rack": rack, "racks": racks, "segments": segments, "clusters": []}
    if segments:
        patterns = group_segments([s.values for s in segments], [s.pin for s in segments])
        context |= {
            "clusters": _clusters(segments, patterns.cluster, patterns.distance),
            "places": _places(patterns.xy),
            "sketches": _sketches(segments),
            "sketched": words.signal_name(names[0]),
        }
    return Page("patterns.html", "Workload patterns", context)


def _segments(
    source: Source, readings: Readings, nodes: Sequence[str], names: Sequence[str], window: Window
) -> Iterator[Segment]:
    tables = {node: np.stack([readings.of(node, s) for s in names], axis=1) for node in nodes}
    pins = {
        node: [label for label in source.labels(node, window) if label.kind.startswith(PIN_PREFIX)]
        for node in nodes
    }
    for node, span, job in _stretches(source.jobs(nodes, window), nodes, window):
        steps = (readings.times > span.start) & (readings.times <= span.end)
        steps &= np.isfinite(tables[node]).any(axis=1)
        if steps.sum() >= FEWEST_STEPS:
            covering = (p.kind for p in pins[node] if p.start < span.end and p.end > span.start)
            pin = next(covering, None)
            yield Segment(node, span, job, readings.times[steps], tables[node][steps], pin)


def _stretches(
    jobs: Sequence[Job], nodes: Sequence[str], window: Window
) -> Iterator[tuple[str, Window, Job | None]]:
    """Each job's time on its nodes; or fixed lengths, where no job is known."""
    here = set(nodes)
    for job in jobs:
        span = Window(max(job.start, window.start), min(job.end or window.end, window.end))
        for node in spread(tuple(node for node in job.nodes if node in here), NODES_OF_A_JOB):
            yield node, span, job
    if not jobs:
        first = window.start + -window.start % JOBLESS_LENGTH
        for start in range(first, window.end, JOBLESS_LENGTH):
            span = Window(start, min(start + JOBLESS_LENGTH, window.end))
            yield from ((node, span, None) for node in nodes)


def _clusters(segments: Sequence[Segment], cluster: Array, distance: Array) -> list[list[int]]:
    """Largest first. Each starts with the segment that stands for it: pinned, or most central."""
    order = sorted(range(len(segments)), key=lambda i: (segments[i].pin is None, distance[i]))
    members = [[i for i in order if cluster[i] == number] for number in np.unique(cluster)]
    return sorted(members, key=len, reverse=True)


def _places(xy: Array) -> list[list[float]]:
    centred = xy - (xy.min(axis=0) + xy.max(axis=0)) / 2
    places: list[list[float]] = (50 + 92 * centred / (np.ptp(xy, axis=0) + 1e-9)).round(1).tolist()
    return places


def _sketches(segments: Sequence[Segment]) -> list[str]:
    """Each segment's first signal as an SVG path, all to one scale."""
    values = np.concatenate([segment.values[:, 0] for segment in segments])
    finite = values[np.isfinite(values)]
    low, high = (finite.min(), finite.max() + 1e-3) if len(finite) else (0, 1)
    paths = []
    for segment in segments:
        stride = -(-len(segment.times) // SKETCH_POINTS)
        line = Line("", segment.times[::stride], segment.values[::stride, 0], "")
        paths.append(Chart("", "", segment.window, [line], low, high, high - low).path(line))
    return paths
