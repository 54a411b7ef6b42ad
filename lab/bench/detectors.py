"""What each detector costs on panels like the pipeline's, and `score` on tables of two sizes."""

import importlib.util
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from rackwatch.lab.series import scoring
from rackwatch.models.arrays import zero_filled
from rackwatch.models.detectors.interface import Panel, find_detector

_DETECTORS = ("iforest", "lstm-ae", "ruad", "ensemble")
_DEEP_DETECTORS = ("nodesentry", "cloudens")
_SIGNALS = 12


def run(large: bool) -> Iterator[tuple[str, str]]:
    trained, scored = (200, 10_000) if large else (16, 500)
    history, last_hour = _panel(720, trained), _panel(60, scored)
    for name in _DETECTORS + _DEEP_DETECTORS * bool(importlib.util.find_spec("torch")):
        detector, start = find_detector(name), time.process_time()
        scorer = detector.load(detector.fit([history], seed=0))
        fitted = time.process_time()
        for _ in range(3):
            scorer.score_last(last_hour, np.arange(scored))
        score_us = (time.process_time() - fitted) / 3 / scored * 1e6
        yield f"{name}: train on 12 h of {trained} nodes", f"{fitted - start:.1f} s"
        yield f"{name}: score one of {scored:,} nodes", f"{score_us:.0f} us"
    steps, nodes = (10_080, 50) if large else (2016, 1)
    yield (
        f"ensemble: read, learn and score {steps * nodes:,} rows",
        f"{_table_s(steps, nodes):.1f} s",
    )


def _panel(steps: int, nodes: int) -> Panel:
    """Jobs of four nodes and three hours, each at one of three loads; 2% of readings are lost."""
    random = np.random.default_rng(0)
    group = np.arange(nodes) // 4
    jobs = (np.arange(steps)[:, None] + 37 * group) // 180 * nodes + group
    load = random.integers(3, size=jobs.max() + 1)[jobs, None]
    values = load * random.normal(size=_SIGNALS) + random.normal(0, 0.3, (steps, nodes, _SIGNALS))
    values[random.random(values.shape) < 0.02] = np.nan
    return Panel(
        values=values.astype(np.float32),
        cadence_s=60,
        signals=tuple(f"s{column}" for column in range(_SIGNALS)),
        nodes=tuple(f"c{row}" for row in range(nodes)),
        racks=tuple(f"r{row // 32}" for row in range(nodes)),
        types=("cpu",) * nodes,
        end=1_767_225_600,
        segments=jobs,
        jobs=jobs,
    )


def _table_s(steps: int, nodes: int) -> float:
    panel = _panel(steps, nodes)
    keys = panel.times.repeat(nodes), np.tile(np.arange(nodes), steps)
    cells = np.column_stack([*keys, zero_filled(panel.values).reshape(-1, _SIGNALS)])
    with tempfile.TemporaryDirectory() as folder:
        path, header = Path(folder, "table.csv"), ",".join(("time", "node", *panel.signals))
        np.savetxt(path, cells, ["%d", "%d"] + ["%.3f"] * _SIGNALS, ",", header=header, comments="")
        start = time.process_time()
        train, test = scoring.read_pair(path, path)
        scoring.score(scoring.learn(find_detector("ensemble"), train), train, test)
        return time.process_time() - start
