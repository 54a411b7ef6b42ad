"""Adds faults to a copy of real minutes, each on a node and at a time where it could happen."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from rackwatch.core.alerts import Kind, Label
from rackwatch.core.jobs import NodeState
from rackwatch.core.times import DAY, HOUR
from rackwatch.models.arrays import Array
from rackwatch.models.training.effects import EFFECTS, Patch
from rackwatch.models.training.faults import FAULT_KINDS
from rackwatch.models.training.stretches import Stretch

_APART_S = 2 * HOUR
_SETTLED_S = 2700  # a node has been in the needed state for this long before its fault
_ATTEMPTS = 60
_IDLE, _SHARED, _UNUSABLE = 0, -1, -2


def inject(
    stretch: Stretch, since: int, rate: float, seed: int, kinds: Collection[Kind] = FAULT_KINDS
) -> tuple[Stretch, list[Label]]:
    """Try for `rate` faults in 1,000 node-days from `since` on; some may find no place."""
    injector = _Injector(stretch, seed)
    node_days = len(stretch[0].fleet.nodes) * max(stretch[-1].time - since, 0) / DAY
    odds = np.array([FAULT_KINDS[kind].odds for kind in kinds], float)
    drawn = injector.random.choice(len(odds), round(rate * node_days / 1000), p=odds / odds.sum())
    for kind in sorted((list(kinds)[i] for i in drawn), key=lambda k: not FAULT_KINDS[k].of_rack):
        any(injector.attempt(kind, since) for _ in range(_ATTEMPTS))
    return injector.minutes(), sorted(injector.labels, key=lambda label: label.start)


class _Injector:
    def __init__(self, stretch: Stretch, seed: int) -> None:
        self._stretch, self._fleet = stretch, stretch[0].fleet
        self.random = np.random.default_rng(seed)
        self.labels: list[Label] = []
        self._times = np.array([minute.time for minute in stretch])
        self._values = np.stack([minute.values for minute in stretch])
        self._pdus = {
            rack: np.array([minute.pdu_power_w.get(rack, np.nan) for minute in stretch])
            for rack in dict.fromkeys(self._fleet.racks)
        }
        self._jobs, self._widths = _occupancy(stretch)
        self._taken = np.zeros(self._jobs.shape, bool)

    def attempt(self, kind: Kind, since: int) -> bool:
        shape, fleet, span_s = FAULT_KINDS[kind], self._fleet, self._stretch[0].span_s
        start = self.random.uniform(since, self._times[-1])
        end = start + self.random.uniform(*shape.hours) * HOUR
        row = int(self.random.integers(len(fleet.nodes)))
        rack = fleet.racks[row]
        rows = [r for r, name in enumerate(fleet.racks) if name == rack] if shape.of_rack else [row]
        steps = self._steps(start, end)
        if (
            end > self._times[-1]
            or steps.stop - steps.start < 3
            or self._taken[steps, rows].any()
            or not (bool(rack) if shape.of_rack else self._suits(shape.needs, start, end, row))
        ):
            return False
        times = self._times[steps]
        patch = Patch(
            self._values[steps, rows],
            self._pdus[rack][steps].copy(),
            self._stretch[0].signals,
            (times - times[0] + span_s) / 60,
            fleet.cpus[row],
            self.random,
        )
        if not EFFECTS[kind](patch):
            return False
        self._values[steps, rows], self._pdus[rack][steps] = patch.values, patch.pdu
        self._taken[self._steps(start - _APART_S, end + _APART_S), rows] = True
        place = ("rack", rack) if shape.of_rack else ("node", fleet.nodes[row])
        self.labels.append(Label(int(times[0]), int(times[-1]) + span_s, *place, kind.value))
        return True

    def minutes(self) -> Stretch:
        return [
            replace(
                minute,
                values=self._values[step],
                pdu_power_w={
                    r: float(w[step]) for r, w in self._pdus.items() if w[step] == w[step]
                },
            )
            for step, minute in enumerate(self._stretch)
        ]

    def _steps(self, start: float, end: float) -> slice:
        return slice(*np.searchsorted(self._times, (start, end)).tolist())

    def _suits(self, needs: str, start: float, end: float, row: int) -> bool:
        steps = self._steps(start - _SETTLED_S, end)
        jobs, width = self._jobs[steps, row], self._widths[steps.start, row]
        one_job = jobs[0] > 0 and bool((jobs == jobs[0]).all())
        suits = {
            "any": (jobs != _UNUSABLE).all(),
            "idle": (jobs == _IDLE).all(),
            "peers": one_job and width > 2,
            "alone": one_job and width == 1,
        }
        return bool(suits.get(needs, one_job))


def _occupancy(stretch: Stretch) -> tuple[Array, Array]:
    """`[step, node]`: a number for the node's only job, or else a code; and that job's width."""
    fleet = stretch[0].fleet
    jobs, widths = np.zeros((2, len(stretch), len(fleet.nodes)), np.int32)
    numbers: dict[tuple[str, int], int] = {}
    for step, minute in enumerate(stretch):
        if step and minute.jobs is stretch[step - 1].jobs:
            jobs[step], widths[step] = jobs[step - 1], widths[step - 1]
            continue
        for job in minute.jobs:
            number = numbers.setdefault((job.job_id, job.start), len(numbers) + 1)
            for row in (fleet.row[node] for node in job.nodes if node in fleet.row):
                jobs[step, row] = number if jobs[step, row] == _IDLE else _SHARED
                widths[step, row] = len(job.nodes)
    states = np.stack([minute.states for minute in stretch])
    jobs[states == NodeState.UNKNOWN] = _SHARED
    jobs[states > NodeState.IN_SERVICE] = _UNUSABLE
    jobs[[bool(minute.maintenance) for minute in stretch]] = _UNUSABLE
    return jobs, widths
