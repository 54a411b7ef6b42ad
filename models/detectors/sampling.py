"""What every detector does first with its training stretches."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rackwatch.core.errors import InputError
from rackwatch.models.detectors.interface import Indices, Panel
from rackwatch.models.minute import Floats


def learnable(panels: Sequence[Panel]) -> list[Panel]:
    """The panels with known faults blanked, all with the same signals: those that have readings."""
    blanked = [_without_faults(panel) for panel in panels if panel.values.size]
    signals = dict.fromkeys(
        signal
        for panel in blanked
        for signal, empty in zip(panel.signals, np.isnan(panel.values).all((0, 1)), strict=True)
        if not empty
    )
    if not signals:
        raise InputError("there are no readings to learn from")
    return [panel.with_signals(tuple(signals)) for panel in blanked]


def _without_faults(panel: Panel) -> Panel:
    if panel.exclude is None:
        return panel
    values = np.where(panel.exclude[..., None], np.float32(np.nan), panel.values)
    return replace(panel, values=values, exclude=None)


def run_lengths(panel: Panel) -> Indices:
    """`[time, node]`: for how many steps on end, up to this one, the node has had readings."""
    steps = np.arange(len(panel.values))[:, None]
    silent = np.isnan(panel.values).all(axis=2)
    lengths: Indices = steps - np.maximum.accumulate(np.where(silent, steps, -1), axis=0)
    return lengths


def sample_pairs(
    panels: Sequence[Panel], length: int, limit: int, random: np.random.Generator
) -> list[tuple[Panel, Indices, Indices]]:
    """Up to `limit` steps and rows that end `length` steps without a gap.

    Where gaps leave under a tenth of the readings in such windows, any reading may end one.
    """
    runs = [run_lengths(panel) for panel in panels]
    whole, readings = (sum(int((run >= least).sum()) for run in runs) for least in (length, 1))
    least, total = (length, whole) if 10 * whole >= readings else (1, readings)
    samples = []
    for panel, run in zip(panels, runs, strict=True):
        ends = np.flatnonzero(run >= least)
        if len(ends):
            count = min(len(ends), -(-limit * len(ends) // total))
            steps, rows = np.divmod(np.sort(random.choice(ends, count, False)), run.shape[1])
            samples.append((panel, steps, rows))
    return samples


def sample_windows(
    panels: Sequence[Panel], length: int, limit: int, random: np.random.Generator
) -> Floats:
    """`[length, window, signal]`, drawn evenly from all nodes and times."""
    pairs = sample_pairs(panels, length, limit, random)
    return np.concatenate([panel.windows(steps, rows, length) for panel, steps, rows in pairs], 1)


def header(panels: Sequence[Panel], window: int) -> dict[str, NDArray[Any]]:
    """The arrays that every `Scorer` reads."""
    return {"signals": np.array(panels[0].signals), "window": np.array(window)}
