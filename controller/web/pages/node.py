"""One node: its signals over any stretch of time. Intervals are labelled here too."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence

from rackwatch.controller.store.alerts import AlertFilter
from rackwatch.controller.web import words
from rackwatch.controller.web.charts import Chart, Line, Span, Window, chart
from rackwatch.controller.web.pages.alerts import PAGE_SIZE, by_urgency, listing
from rackwatch.controller.web.pages.page import NotFoundError, Page
from rackwatch.controller.web.pages.parts import alert_spans, job_spans
from rackwatch.controller.web.pages.room import NO_RACK, Room, room_page
from rackwatch.controller.web.source import Readings, Source
from rackwatch.core import signals
from rackwatch.core.alerts import Label, Tier
from rackwatch.core.errors import InputError
from rackwatch.core.times import DAY, HOUR, MINUTE
from rackwatch.models.detectors.interface import PIN_PREFIX

RANGES = {"1 h": HOUR, "6 h": 6 * HOUR, "24 h": DAY, "3 days": 3 * DAY, "7 days": 7 * DAY}
LONGEST_WINDOW = 7 * DAY
SERIES_STYLES = 6
# Signals that share a chart. Any other has one to itself.
_FAMILIES = {
    "Power": re.compile(r"(cpu_|mem_|gpu_|outlet_)?power_w"),
    "CPU temperature": signals.CPU_TEMP,
    "GPU temperature": signals.GPU_TEMP,
    "Air temperature": re.compile(r"(inlet|exhaust)_temp_c"),
    "Fans": signals.FAN,
    "Use": re.compile(r"(cpu_util|gpu_util|mem_used)_pct"),
}


def node_page(
    source: Source, node: str, asked: Window | None = None, chosen: Collection[str] = ()
) -> Page:
    minute = source.latest()
    if minute is None:
        return room_page(source)
    if node not in minute.fleet.row:
        raise NotFoundError(f"There is no node called {node}.")
    window = asked or Window(minute.time - 6 * HOUR, minute.time)
    if not MINUTE <= window.end - window.start <= LONGEST_WINDOW:
        raise InputError("A chart spans from a minute to 7 days, and ends after it starts")
    if not 0 <= window.start <= minute.time + DAY:
        raise InputError("A chart starts neither in the future nor before 1970")
    readings = source.readings([node], window)
    window = asked or window.from_first(readings.times)
    available = sorted(readings.signals(node), key=_chart_order)
    shown = [signal for signal in available if signal in chosen] or [
        signal for signal in available if signal not in signals.STATUS_SIGNALS
    ]
    alerts = source.alerts(AlertFilter(nodes=[node]), PAGE_SIZE)
    in_view = source.alerts(
        AlertFilter(nodes=[node], since=window.start, until=window.end), PAGE_SIZE
    )
    labels = [one for one in source.labels(node, window) if not one.kind.startswith(PIN_PREFIX)]
    pages = alert_spans(alert for alert in in_view if alert.tier is not Tier.CANDIDATE)
    row = minute.fleet.row[node]
    room = Room(minute, by_urgency(alert for alert in alerts if alert.end is None))
    context = listing(source, alerts) | {
        "node": node,
        "row": row,
        "room": room,
        "rack": minute.fleet.racks[row] or NO_RACK,
        "window": window,
        "ranges": RANGES,
        "longest": LONGEST_WINDOW,
        "available": available,
        "chosen": [signal for signal in available if signal in chosen],
        "shown": shown,
        "charts": _charts(readings, node, shown, window, pages + _label_spans(labels)),
        "tracks": job_spans(source.jobs([node], window)),
        "alert_tracks": alert_spans(in_view) + _label_spans(labels),
        "labels": labels,
    }
    return Page("node.html", node, context)


def _family(signal: str) -> str | None:
    return next((name for name, pattern in _FAMILIES.items() if pattern.fullmatch(signal)), None)


def _chart_order(signal: str) -> tuple[int, bool, list[str]]:
    family = [*_FAMILIES, None].index(_family(signal))
    return family, signal not in (signals.POWER, signals.INLET), words.in_natural_order(signal)


def _charts(
    readings: Readings, node: str, shown: Sequence[str], window: Window, spans: Sequence[Span]
) -> list[Chart | None]:
    groups: dict[tuple[str, str], list[Line]] = defaultdict(list)
    for signal in shown:
        name = words.signal_name(signal)
        lines = groups[_family(signal) or name, signals.unit_of(signal)]
        style = f"series{len(lines) % SERIES_STYLES}"
        lines.insert(0, Line(name, readings.times, readings.of(node, signal), style))
    return [chart(title, unit, window, lines, spans) for (title, unit), lines in groups.items()]


def _label_spans(labels: Sequence[Label]) -> list[Span]:
    return [
        Span(label.start, label.end, f"Labelled {label.kind.replace('_', ' ')}", "label")
        for label in labels
    ]
