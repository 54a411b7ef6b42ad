"""The pipeline's one input, and the histories that are made of it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from rackwatch.core.alerts import BlindSpot
from rackwatch.core.jobs import Job, Maintenance

Floats = NDArray[np.float32]


@dataclass(frozen=True)
class Fleet:
    """The nodes, in the order of every array's rows. Reuse the object while nothing changes."""

    nodes: tuple[str, ...]
    racks: tuple[str, ...]  # "" where unknown
    types: tuple[str, ...]  # nodes of one type are compared with each other; "" where unknown
    cpus: tuple[int, ...]  # 0 where unknown

    @cached_property
    def row(self) -> dict[str, int]:
        return {node: row for row, node in enumerate(self.nodes)}


@dataclass(frozen=True, kw_only=True)
class Minute:
    """Readings, states and jobs as they were known when the minute closed."""

    time: int  # its end
    span_s: int = 60  # longer in a recording with a coarser cadence
    fleet: Fleet
    signals: tuple[str, ...]
    values: Floats  # [node, signal] means; NaN where missing
    states: NDArray[np.int8]  # [node] NodeState; UNKNOWN wherever job context is
    # Every job that ran in the minute; `end` is set only if it has passed.
    # Reuse the tuple while nothing changes, and the pipeline skips indexing it again.
    jobs: tuple[Job, ...] = ()
    pdu_power_w: Mapping[str, float] = field(default_factory=dict)  # by rack; all feeds or absent
    failed_parts: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # by node
    firmware: Mapping[str, str] = field(default_factory=dict)  # by node, where known
    maintenance: tuple[Maintenance, ...] = ()  # the windows in force
    blind_spots: tuple[BlindSpot, ...] = ()


class History(Protocol):
    """Past minutes that can be read again and again: a recording, or the controller's store."""

    @property
    def start(self) -> int:
        """The time of the first minute."""

    @property
    def end(self) -> int:
        """The time of the last minute."""

    def minutes(self, start: int, end: int) -> Iterator[Minute]:
        """Yield the minutes with `start <= time < end`, in order."""
