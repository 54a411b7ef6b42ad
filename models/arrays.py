"""Array helpers that skip missing values, and cost far less than numpy's `nan*` functions."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

_LANE = 1e6  # wider than any reading, so one sort orders by group and then by value


def quantile(values: Array, share: float) -> Array:
    """Along the first axis; NaN where all are missing."""
    ordered = np.sort(values, axis=0)
    place = (np.count_nonzero(values == values, axis=0) - 1).clip(0) * share
    below, above = (
        np.take_along_axis(ordered, np.asarray(index, np.intp)[None], 0)[0]
        for index in (np.floor(place), np.ceil(place))
    )
    result: Array = below + (above - below) * np.asarray(place % 1, np.float32)
    return result


def mean(values: Array) -> Array:
    """Along the first axis; NaN where all are missing."""
    present = values == values
    result: Array = np.where(present, values, 0).sum(0) / present.sum(0, dtype=np.float32)
    return result


def group_quantile(
    values: Array, groups: Array, size: int, share: float = 0.5
) -> tuple[Array, Array]:
    """The quantile and the count of the values present in each of `size` groups."""
    present = values == values
    groups = groups[present]
    counts = np.bincount(groups, minlength=size)
    if not len(groups):
        return np.full(size, np.nan, np.float32), counts
    ordered = groups * _LANE + values[present]
    ordered.sort()
    place = counts.cumsum() - counts + (counts - 1) * share
    middle = ordered.take(place.astype(np.intp), mode="clip")
    middle += ordered.take(np.ceil(place).astype(np.intp), mode="clip")
    result = (middle / 2 - np.arange(size) * _LANE).astype(np.float32)
    result[counts == 0] = np.nan
    return result, counts


def follow(average: Array, values: Array, rate: Array | float) -> None:
    """Move a running average in place. It starts at the first value, and waits at a missing one."""
    moved = average + (values - average) * rate
    np.copyto(moved, values, where=average != average)
    np.copyto(average, moved, where=values == values)


def smoothing(span_min: float, time_constant_min: Any) -> Any:
    """The rate that gives a running average this time constant, at any cadence."""
    return (1 - np.exp(-span_min / time_constant_min)).astype(np.float32)


def codes(labels: Any) -> tuple[Array, int]:
    """A small integer for each label, and how many different ones there are."""
    unique, inverse = np.unique(labels, return_inverse=True)
    return inverse, len(unique)
