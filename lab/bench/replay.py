"""`train` and `replay` as users run them, beside a plain pandas and scikit-learn baseline."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from rackwatch.core.errors import RackwatchError
from rackwatch.core.times import DAY, format_time
from rackwatch.lab.recording.context import write_labels
from rackwatch.lab.recording.writer import write_recording
from rackwatch.lab.simulator.cluster import Simulation
from rackwatch.lab.simulator.scenario import Scenario

_SEED = 700  # no setting was tuned on it
_BASELINE_NODES = 12  # its cost is linear in nodes, so a few are enough


class Cost(NamedTuple):
    cpu_s: float
    wall_s: float
    peak_mb: float


def run(large: bool) -> Iterator[tuple[str, str]]:
    sizes = [(118, 79), (1180, 8)] if large else [(118, 8)]
    for nodes, days in sizes:
        scenario = Scenario(nodes=nodes, days=days, quiet_days=days * 67 / 79, seed=_SEED)
        with tempfile.TemporaryDirectory() as folder:
            for what, figure in _measure(Path(folder), Simulation(scenario)):
                yield f"{nodes} nodes, {days} days: {what}", figure


def _measure(folder: Path, simulation: Simulation) -> Iterator[tuple[str, str]]:
    recording, labels, model, alerts = (
        folder / name for name in ("r", "labels.csv", "model", "alerts")
    )
    write_recording(recording, simulation)
    write_labels(labels, simulation.labels)
    since = format_time(simulation.start + simulation.scenario.quiet_days * DAY)

    costs = [
        _command(alerts, "replay", recording, "--learn-until", since, "--json"),
        _command(folder / "score", "evaluate", alerts, labels, "--recording", recording),
    ]
    wall_s, peak_mb = sum(cost.wall_s for cost in costs), max(cost.peak_mb for cost in costs)
    yield "train and evaluate", f"{wall_s:.0f} s, {peak_mb:.0f} MB in the largest process"

    _command(folder / "log", "train", recording, "--until", since, "--out", model)
    frozen = _command(alerts, "replay", recording, "--model", model, "--json")
    ours = frozen.cpu_s / (len(simulation.fleet.nodes) * simulation.scenario.minutes) * 1e6
    plain = _baseline_us(recording / "telemetry.parquet", simulation)
    yield "frozen replay", f"{ours:.1f} us a node-minute, {frozen.peak_mb:.0f} MB"
    yield "the baseline", f"{plain:.1f} us a node-minute; ours is {ours / plain:.2f} of it"


def _command(output: Path, *words: object) -> Cost:
    began = time.perf_counter()
    with output.open("wb") as file:
        process = subprocess.Popen(
            [sys.executable, "-m", "rackwatch", *map(str, words)],
            stdout=file,
            stderr=subprocess.DEVNULL,
        )
        _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise RackwatchError(f"rackwatch {words[0]} failed")
    cpu_s = usage.ru_utime + usage.ru_stime
    return Cost(cpu_s, time.perf_counter() - began, usage.ru_maxrss / 1024)


def _baseline_us(telemetry: Path, simulation: Simulation) -> float:
    """The paper's rolling features in pandas, scored by a forest of 200 trees. Fitting is free."""
    import duckdb
    import pandas as pd
    from sklearn.ensemble import IsolationForest

    def features(node: str) -> pd.DataFrame:
        table = readings[readings.node == node].select_dtypes("float32").dropna(axis=1, how="all")
        parts = [table.diff(5)]
        for window in (table.rolling(minutes, min_periods=1) for minutes in (5, 15, 60)):
            parts += [window.mean(), window.std(), *map(window.quantile, (0.25, 0.5, 0.75))]
        return pd.concat(parts, axis=1, ignore_index=True).fillna(0)

    nodes = list(simulation.fleet.nodes[:_BASELINE_NODES])
    query = "FROM read_parquet(?) WHERE list_contains(?, node) ORDER BY time"
    readings = duckdb.execute(query, [str(telemetry), nodes]).df()
    forest = IsolationForest(n_estimators=200, random_state=0).fit(features(nodes[0]))
    began = time.process_time()
    for node in nodes:
        forest.score_samples(features(node))
    return (time.process_time() - began) / len(readings) * 1e6
