"""What a job's nodes drew and how hot they ran, from stored telemetry."""

from collections.abc import Iterator
from sqlite3 import Connection

import numpy as np
from msgspec import Struct

from rackwatch.controller.store.telemetry import read_series
from rackwatch.core.config.site import Config
from rackwatch.core.jobs import Job
from rackwatch.core.signals import CPU_TEMP, GPU_TEMP, POWER
from rackwatch.core.times import DAY, HOUR, MINUTE


class NodeUse(Struct, frozen=True):
    node: str
    measured_s: int  # how much of the job has a power reading
    energy_kwh: float | None  # over that time, for the whole node
    mean_power_w: float | None
    hottest_c: float | None  # its hottest CPU or GPU in any minute


class Energy(Struct, frozen=True):
    kwh: float | None
    measured_share: float  # of the job's node-seconds, 0 to 1


def total_energy(uses: list[NodeUse], seconds: int) -> Energy:
    measured_s = sum(use.measured_s for use in uses)
    kwh = round(sum(use.energy_kwh or 0 for use in uses), 4) if measured_s else None
    return Energy(kwh, measured_s / len(uses) / max(seconds, 1))


def node_uses(db: Connection, config: Config, job: Job, now: int) -> list[NodeUse]:
    uses = {node: NodeUse(node, 0, None, None, None) for node in job.nodes}
    oldest = db.execute(
        "SELECT min(time) FROM (SELECT min(time) AS time FROM rack_minutes "
        "UNION ALL SELECT min(hour) FROM rack_hours)"
    ).fetchone()[0]
    for name, rack in config.racks.items():
        nodes = [node for node in rack.node_names if node in uses]
        if nodes and oldest is not None:
            start, end = max(job.start, oldest - MINUTE), now if job.end is None else job.end
            uses |= {use.node: use for use in _rack_uses(db, name, nodes, start, end)}
    return list(uses.values())


def _rack_uses(
    db: Connection, rack: str, nodes: list[str], start: int, end: int
) -> Iterator[NodeUse]:
    joules, seconds = np.zeros(len(nodes)), np.zeros(len(nodes))
    hottest = np.full(len(nodes), np.nan)
    for day in range(start + 1, end + MINUTE, DAY):  # a day at a time bounds the memory
        series = read_series(db, rack, nodes, day, min(day + DAY, end + MINUTE))
        # The first and the last minute count only for the part that the job held.
        held = np.minimum(series.times, end) - np.maximum(series.times - MINUTE, start)
        for column, signal in enumerate(series.signals):
            values = series.values[:, :, column]
            if signal == POWER:
                joules += held @ np.nan_to_num(values)
                seconds += held @ np.isfinite(values)
            elif CPU_TEMP.fullmatch(signal) or GPU_TEMP.fullmatch(signal):
                hottest = np.fmax(hottest, np.fmax.reduce(values))
    for node, energy, span, heat in zip(nodes, joules, seconds, hottest, strict=True):
        yield NodeUse(
            node=node,
            measured_s=int(span),
            energy_kwh=round(float(energy) / HOUR / 1000, 4) if span else None,
            mean_power_w=round(float(energy / span), 1) if span else None,
            hottest_c=None if np.isnan(heat) else round(float(heat), 1),
        )
