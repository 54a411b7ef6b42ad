"""One prepared minute: what every check reads."""

from dataclasses import dataclass

from rackwatch.models.arrays import Array
from rackwatch.models.minute import Minute
from rackwatch.models.preprocess.layout import Layout

SLOW_S = 300  # checks of slow faults run this seldom


@dataclass
class Frame:
    minute: Minute
    layout: Layout
    time: int
    span_min: float
    slow_span_min: float  # what a slow check stands for if it is due now, else 0
    values: Array  # [signal, node]; impossible readings are NaN
    off: Array  # [node] switched off
    awake: Array  # [node] on, settled since booting, and not under maintenance

    def signal(self, name: str) -> Array:
        row: Array = self.values[self.layout.row[name]]
        return row
