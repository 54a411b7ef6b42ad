"""Finds a job whose signature has left every workload pattern that training saw."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rackwatch.models import checks
from rackwatch.models.arrays import Array
from rackwatch.models.checks import Finding, Reading
from rackwatch.models.learning.onnx_runtime import Graph
from rackwatch.models.portable import Portable
from rackwatch.models.preprocess.allocation import Allocation
from rackwatch.models.preprocess.channels import C
from rackwatch.models.preprocess.frame import Frame
from rackwatch.models.state import State
from rackwatch.models.workload.segments import Segments

# What a job does, as against how its node is cooled.
SIGNATURE = {
    C.POWER: "power_w",
    C.CPU_POWER: "cpu_power_w",
    C.MEM_POWER: "mem_power_w",
    C.GPU_POWER: "gpu_power_w",
    C.CPU_USE: "cpu_use",
    C.GPU_USE: "gpu_use",
    C.SWING: "power_swing",
}
_CHANNELS = np.array(list(SIGNATURE))
_SETTLED_MIN = 30


@dataclass(frozen=True)
class Archetypes(Portable):
    """The workload patterns of one node type."""

    columns: Array  # which parts of the signature this type has
    centres: Array  # [archetype, part]
    whitening: Array  # [archetype, part, part]; scaled so that 1 is the edge of the pattern
    forest_edges: Array  # [archetype] the score that its own members seldom pass
    forests: tuple[bytes, ...]

    @cached_property
    def _graphs(self) -> list[Graph]:
        return [Graph(forest) for forest in self.forests]

    def distances(self, profiles: Array) -> Array:
        """`[archetype, row]` for `[row, part]` profiles."""
        offsets = (profiles - self.centres[:, None]) @ self.whitening
        distances: Array = np.sqrt((offsets * offsets).sum(2))
        return distances

    def score(self, profiles: Array) -> Array:
        """Distance from the nearest archetype; under 1 unless its forest finds it strange too."""
        distances = self.distances(profiles)
        scores: Array = distances.min(0)
        far = np.flatnonzero(scores > 1)
        nearest = distances[:, far].argmin(0)
        for archetype in np.unique(nearest):
            rows = far[nearest == archetype]
            familiar = self._graphs[archetype].run(profiles[rows]) < self.forest_edges[archetype]
            scores[rows[familiar]] = 0.9
        return scores


def settled_signatures(allocation: Allocation, segments: Segments) -> tuple[Array, Array]:
    """The nodes that have run one job for a while, and their `[row, part]` signatures."""
    rows = np.flatnonzero(
        allocation.busy & (allocation.job_count == 1) & (segments.age_min >= _SETTLED_MIN)
    )
    return rows, segments.recent[_CHANNELS][:, rows].T


class ArchetypeCheck:
    def __init__(self, state: State) -> None:
        self.scores = state.array("archetype_score", "node")

    def check(
        self,
        frame: Frame,
        by_type: Mapping[str, Archetypes],
        allocation: Allocation,
        segments: Segments,
    ) -> Iterator[Finding]:
        if not frame.slow_span_min:
            return
        layout = frame.layout
        rows, signatures = settled_signatures(allocation, segments)
        self.scores[:] = np.nan
        scores = np.where(allocation.in_service, 0.0, np.nan)
        for code, name in enumerate(layout.types):
            mine = layout.type_of[rows] == code
            if name in by_type and mine.any():
                archetypes, nodes = by_type[name], rows[mine]
                now = self.scores[nodes] = archetypes.score(signatures[mine][:, archetypes.columns])
                start = segments.profile[_CHANNELS[archetypes.columns]][:, nodes].T
                # A job that was unusual from its start is a new application, not a drift.
                scores[nodes] = now - archetypes.distances(start).min(0).clip(0.5) + 0.5

        def read(row: int) -> Reading:
            now, start = segments.recent[_CHANNELS, row], segments.profile[_CHANNELS, row]
            part = int(np.argmax(np.nan_to_num(abs(now - start) / (now + start + 0.2))))
            return Reading(list(SIGNATURE.values())[part], now[part], start[part])

        yield Finding(checks.ARCHETYPE, scores, read, frame.slow_span_min)
