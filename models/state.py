"""All that the pipeline remembers in arrays, with named axes.

A stage asks for its arrays once and changes them in place. Cells are matched by label against an
earlier state, so a restart, a new node and a new signal are all the same case.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from rackwatch.models.arrays import Array


class State:
    def __init__(self, labels: Mapping[str, Sequence[str]], earlier: "State | None" = None) -> None:
        self.labels = labels
        self.arrays: dict[str, Array] = {}
        self._inherited = dict(earlier.arrays) if earlier else {}
        self._matches = {
            axis: _match(names, earlier.labels.get(axis, ()) if earlier else ())
            for axis, names in labels.items()
        }
        self._of_regime: list[tuple[str, Array, Any]] = []

    def array(
        self,
        name: str,
        *axes: str | int,
        fill: float = np.nan,
        dtype: DTypeLike = np.float32,
        of_regime: bool = True,
    ) -> Array:
        """An axis is a label set's name or a length. `forget` clears it if `of_regime`."""
        shape = [len(self.labels[axis]) if isinstance(axis, str) else axis for axis in axes]
        array = self.arrays[name] = np.full(shape, fill, dtype)
        if name in self._inherited:
            here, there = zip(*map(self._places, axes), strict=True) if axes else ((), ())
            array[np.ix_(*here)] = self._inherited.pop(name)[np.ix_(*there)]
        if of_regime and axes and isinstance(axes[-1], str):
            self._of_regime.append((axes[-1], array, fill))
        return array

    def table(self, name: str, empty: Array) -> Array:
        """An array with no labelled axis, which its owner replaces in `arrays` as it sees fit."""
        return self.arrays.setdefault(name, self._inherited.pop(name, empty))

    def forget(self, axis: str, chosen: Array) -> None:
        """Start a new regime for these nodes or racks."""
        for last_axis, array, fill in self._of_regime:
            if last_axis == axis:
                array[..., chosen] = fill

    def _places(self, axis: str | int) -> tuple[Array, Array]:
        return self._matches[axis] if isinstance(axis, str) else (np.arange(axis), np.arange(axis))


def _match(names: Sequence[str], earlier: Sequence[str]) -> tuple[Array, Array]:
    known = {name: place for place, name in enumerate(earlier)}
    pairs = [(place, known[name]) for place, name in enumerate(names) if name in known]
    here, there = np.array(pairs, np.intp).reshape(-1, 2).T
    return here, there
