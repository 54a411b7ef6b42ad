"""One alert: what was measured against what was expected, and why fusion believed it."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from rackwatch.controller.store.alerts import AlertFilter
from rackwatch.controller.web import words
from rackwatch.controller.web.charts import Array, Chart, Line, Span, Window, chart
from rackwatch.controller.web.pages.alerts import PAGE_SIZE, listing
from rackwatch.controller.web.pages.page import NotFoundError, Page
from rackwatch.controller.web.pages.parts import alert_spans, family_lines, job_spans, spread
from rackwatch.controller.web.source import Readings, Source
from rackwatch.core import signals
from rackwatch.core.alerts import Alert, Trace
from rackwatch.core.jobs import Job
from rackwatch.core.times import DAY, HOUR, MINUTE
from rackwatch.models.minute import Minute

MOST_NODES = 8
MOST_FEATURES = 10
MOST_OTHER_SIGNALS = 4
LONGEST_WINDOW = 3 * DAY


def alert_page(source: Source, alert_id: str) -> Page:
    alert = source.alert(alert_id)
    if alert is None:
        raise NotFoundError(f"There is no alert {alert_id}. It may have passed its retention.")
    latest = source.latest()
    window = window_around(alert, latest)
    nodes = spread(alert.nodes, MOST_NODES)
    jobs = source.jobs(nodes, window) if alert.scope == "node" else []
    peers_label, peers = _peers(alert, jobs, latest)
    readings = source.readings((*nodes, *peers), window)
    traces = [
        trace for trace in source.traces(alert.id) if window.start <= trace.time <= window.end
    ]
    leading, *others = _signals_of_interest(alert, traces)
    spans = [*alert_spans([alert]), Span(alert.raised_at, alert.raised_at, "raised", "mark")]

    def signal_chart(signal: str) -> Chart | None:
        lines = family_lines(readings, peers, signal, peers_label, "peer")
        lines += _own_lines(readings, nodes, signal, traces)
        return chart(words.signal_name(signal), signals.unit_of(signal), window, lines, spans)

    members = source.alerts(AlertFilter(parent=alert.id), PAGE_SIZE)
    context = listing(source, [alert, *members]) | {
        "alert": alert,
        "members": members,
        "history": source.history(alert.id),
        "window": window,
        "leading": signal_chart(leading),
        "jobs": job_spans(jobs),
        "job_names": {job.job_id: job.name for job in jobs},
        "scores": _score_charts(traces, window, spans),
        "others": list(filter(None, map(signal_chart, others)))[:MOST_OTHER_SIGNALS],
        "attribution": sorted(alert.attribution.items(), key=lambda f: -abs(f[1]))[:MOST_FEATURES],
    }
    return Page("alert.html", f"{words.phrase(alert.kind)} {alert.id}", context)


def window_around(alert: Alert, latest: Minute | None) -> Window:
    """The alert with some calm on either side; of a very long one, the part where it paged."""
    now = max(latest.time if latest else 0, alert.raised_at, alert.end or 0)
    start = max(alert.start, alert.raised_at - LONGEST_WINDOW // 2)
    end = min(alert.end or now, start + LONGEST_WINDOW)
    margin = max((end - start) // 3, 15 * MINUTE)
    return Window(start - max(margin, HOUR // 2), min(end + margin, now))


def _signals_of_interest(alert: Alert, traces: Sequence[Trace]) -> list[str]:
    traced = [signal for signal, _ in Counter(trace.signal for trace in traces).most_common()]
    cited = [evidence.signal for evidence in alert.evidence]
    usual = [signals.POWER, signals.CPU_LOAD, "cpu1_temp_c", signals.INLET, signals.CPU_UTIL]
    return list(dict.fromkeys(filter(None, traced + cited + usual)))


def _peers(alert: Alert, jobs: Sequence[Job], latest: Minute | None) -> tuple[str, tuple[str, ...]]:
    """The other nodes of the job that is most involved, or else the node's neighbours."""
    if alert.scope != "node" or not alert.nodes:
        return "", ()
    node = alert.nodes[0]
    for share in alert.jobs:
        for job in jobs:
            if job.job_id == share.job_id and len(job.nodes) > 1:
                others = tuple(other for other in job.nodes if other != node)
                return f"Peers in job {job.job_id}", spread(others, MOST_NODES)
    if latest is None or node not in latest.fleet.row:
        return "", ()
    fleet, row = latest.fleet, latest.fleet.row[node]
    alike = [
        other
        for other, place in enumerate(zip(fleet.racks, fleet.types, strict=True))
        if other != row and place == (fleet.racks[row], fleet.types[row])
    ]
    nearest = sorted(alike, key=lambda other: abs(other - row))[:MOST_NODES]
    return "Neighbours in the rack", tuple(fleet.nodes[other] for other in nearest)


def _own_lines(
    readings: Readings, nodes: Sequence[str], signal: str, traces: Sequence[Trace]
) -> list[Line]:
    times = np.array([trace.time for trace in traces])
    observed = _traced(times, {t.time: t.observed for t in traces if t.signal == signal})
    expected = _traced(times, {t.time: t.expected for t in traces if t.signal == signal})
    expectation = Line("Expected", times, expected, "expected")
    if len(nodes) == 1 and signal in readings.signals(nodes[0]):
        return [expectation, *family_lines(readings, nodes, signal, "Measured", "measured")]
    members = family_lines(readings, nodes, signal, "Affected nodes", "member")
    return [*members, expectation, Line("Measured", times, observed, "measured")]


def _traced(times: Array, values: Mapping[int, float | None]) -> Array:
    """A trace follows the worst fan or CPU of each minute, so bridge the minutes of the others."""
    if not values:
        return np.full(len(times), np.nan)
    known = np.array([*values.values()], float)
    return np.asarray(np.interp(times, [*values], known, left=np.nan, right=np.nan))


def _score_charts(traces: Sequence[Trace], window: Window, spans: Sequence[Span]) -> list[Chart]:
    times = np.array([trace.time for trace in traces])
    scores = np.array([trace.phase_scores for trace in traces]).reshape(-1, 3)
    percent = np.array([100 * trace.probability for trace in traces])
    phases = [
        Line(name, times, scores[:, phase], f"series{phase + 1}")
        for phase, name in reversed(list(enumerate(words.PHASES)))
    ]
    belief = [Line("Fusion", times, percent, "measured")]
    both = (
        chart("Score of each phase", "", window, phases, spans, include=[0]),
        chart("Probability of a fault", "%", window, belief, spans, include=[0, 100]),
    )
    return list(filter(None, both))
