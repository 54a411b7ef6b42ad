"""One job: its nodes side by side, and the alerts that touched it."""

import numpy as np

from rackwatch.controller.store.alerts import AlertFilter
from rackwatch.controller.web import words
from rackwatch.controller.web.charts import Window, chart
from rackwatch.controller.web.pages.alerts import PAGE_SIZE, listing
from rackwatch.controller.web.pages.page import NotFoundError, Page
from rackwatch.controller.web.pages.parts import alert_spans, family_lines, spread
from rackwatch.controller.web.source import Readings, Source
from rackwatch.core import signals
from rackwatch.core.alerts import Tier
from rackwatch.core.times import DAY, MINUTE

MOST_NODES = 16
LONGEST_WINDOW = DAY
SIGNALS = (
    signals.POWER,
    signals.GPU_POWER,
    "cpu1_temp_c",
    signals.CPU_UTIL,
    signals.CPU_LOAD,
    signals.MEM_USED,
)


def job_page(source: Source, job_id: str) -> Page:
    runs, latest = source.runs(job_id), source.latest()
    if not runs:
        raise NotFoundError(f"There is no job {job_id}. It may have passed its retention.")
    job = next((run for run in reversed(runs) if run.job_id == job_id), runs[-1])
    end = job.end or max(latest.time if latest else 0, job.start)
    run = Window(max(job.start, end - LONGEST_WINDOW), end)
    window = Window(run.start - 10 * MINUTE, run.end + (10 * MINUTE if job.end else 0))
    alerts = source.alerts(AlertFilter(nodes=job.nodes, since=job.start, until=end), PAGE_SIZE)
    pages = [alert for alert in alerts if alert.tier is not Tier.CANDIDATE]
    alerted = {alert.nodes[0]: alert for alert in pages if alert.scope == "node"}
    suspects = tuple(alerted)[: MOST_NODES // 2]
    rest = spread(tuple(n for n in job.nodes if n not in alerted), MOST_NODES - len(suspects))
    readings = source.readings(suspects + rest, window)
    charts = [
        chart(
            words.signal_name(signal),
            signals.unit_of(signal),
            window,
            family_lines(readings, rest, signal, "Nodes", "member")
            + family_lines(readings, suspects, signal, "Nodes with an alert", "suspect"),
            alert_spans(pages),
        )
        for signal in SIGNALS
    ]
    context = listing(source, alerts) | {
        "job": job,
        "end": end,
        "energy": source.energy(job, end),
        "other_runs": [run for run in runs if run is not job],
        "charts": charts,
        "alerted": alerted,
        "means": {node: _means(readings, node, run) for node in suspects + rest},
        "columns": [s for s in SIGNALS if any(s in readings.signals(n) for n in suspects + rest)],
    }
    return Page("job.html", f"Job {job.job_id}", context)


def _means(readings: Readings, node: str, run: Window) -> dict[str, float | None]:
    during = (readings.times > run.start) & (readings.times <= run.end)
    series = {signal: readings.of(node, signal)[during] for signal in SIGNALS}
    return {
        signal: float(np.nanmean(values)) if np.isfinite(values).any() else None
        for signal, values in series.items()
    }
