"""A history with faults added, a few days at a time."""

from collections.abc import Iterator

from rackwatch.core.alerts import Label
from rackwatch.core.times import DAY
from rackwatch.models.minute import History, Minute
from rackwatch.models.training.injection import inject

_CHUNK_S = 3 * DAY


class Injected:
    """`labels` is whole once every minute has been read."""

    def __init__(self, history: History, since: int, rate: float, seed: int) -> None:
        self._history, self._since, self._rate, self._seed = history, since, rate, seed
        self.start, self.end = history.start, history.end
        self._labels: dict[int, list[Label]] = {}

    @property
    def labels(self) -> list[Label]:
        return [label for chunk in self._labels.values() for label in chunk]

    def minutes(self, start: int, end: int) -> Iterator[Minute]:
        for begin in range(start - (start - self.start) % _CHUNK_S, end, _CHUNK_S):
            if stretch := list(self._history.minutes(begin, begin + _CHUNK_S)):
                since = max(self._since, begin)
                minutes, self._labels[begin] = inject(
                    stretch, since, self._rate, self._seed + begin
                )
                yield from (minute for minute in minutes if start <= minute.time < end)
