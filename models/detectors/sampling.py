"""What every detector does first with its training stretches."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rackwatch.core.errors import InputError
from rackwatch.models.detectors.interface import Indices, Panel
from rackwatch.models.minute import Floats

_MAX_CELLS = 1 << 24  # a very wide table gets fewer samples


def learnable(panels: Sequence[Panel]) -> list[Panel]:
    """The panels with known faults blanked, all with the same signals: those that have readings."""
    blanked = [_without_faults(panel) for panel in panels if panel.values.size]
    signals = dict.fromkeys(
        panel.signals[column]
        for panel in blanked
        for column in np.flatnonzero(~np.isnan(panel.values).all(axis=(0, 1)))
    )
    if not signals:
        raise InputError("there are no readings to learn from")
    return [
        panel.with_signals(tuple(signals)) for panel in blanked if not np.isnan(panel.values).all()
    ]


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
    limit = min(limit, max(64, _MAX_CELLS // (length * len(panels[0].signals))))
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


def sample_rows(panels: Sequence[Panel], limit: int, random: np.random.Generator) -> Floats:
    """`[row, signal]`: single readings."""
    rows: Floats = sample_windows(panels, 1, limit, random)[0]
    return rows


def by_node(panels: Sequence[Panel]) -> dict[str, list[Panel]]:
    """The stretches of each node that has readings, as panels of that one node."""
    stretches: dict[str, list[Panel]] = {}
    for panel in panels:
        for row in np.flatnonzero(~np.isnan(panel.values).all(axis=(0, 2))):
            node = panel.nodes[row]
            stretches.setdefault(node, []).append(
                Panel(
                    values=panel.values[:, [row]],
                    cadence_s=panel.cadence_s,
                    signals=panel.signals,
                    nodes=(node,),
                    end=panel.end,
                )
            )
    return stretches


class NodeSlots:
    """Finds a node's place in arrays that hold all nodes together first, then one node each."""

    def __init__(self, nodes: NDArray[np.str_]) -> None:
        self._slots = {node: slot for slot, node in enumerate(nodes.tolist(), 1)}

    def of(self, panel: Panel, rows: Indices) -> Indices:
        return np.array([self._slots.get(panel.nodes[row], 0) for row in rows.tolist()], np.intp)


def header(panels: Sequence[Panel], window: int) -> dict[str, NDArray[Any]]:
    """The arrays that every `Scorer` reads."""
    return {"signals": np.array(panels[0].signals), "window": np.array(window)}
