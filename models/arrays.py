"""Array helpers that skip missing values, and cost far less than numpy's `nan*` functions."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

_LANE = 1e6  # wider than any reading, so one sort orders by group and then by value


def quantile(values: Array, share: float) -> Array:
    """Along the first axis; NaN where all are missing."""
    ordered = np.sort(values, axis=0).reshape(len(values), -1)
    place = np.maximum(np.add.reduce(ordered == ordered) - 1, 0) * share
    columns, low = np.arange(ordered.shape[1]), place.astype(np.intp)
    below, above = ordered[low, columns], ordered[np.ceil(place).astype(np.intp), columns]
    result: Array = below + (above - below) * (place - low).astype(np.float32)
    return result.reshape(values.shape[1:])


def zero_filled(values: Array) -> Array:
    filled: Array = np.fmax(values, 0) + np.fmin(values, 0)  # these skip NaN faster than a mask
    return filled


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
    np.copyto(average, values, where=average != average)
    np.add(average, (values - average) * rate, out=average, where=values == values)


def smoothing(span_min: float, time_constant_min: Any) -> Any:
    """The rate that gives a running average this time constant, at any cadence."""
    return (1 - np.exp(-span_min / time_constant_min)).astype(np.float32)


def codes(labels: Any) -> tuple[Array, int]:
    """A small integer for each label, and how many different ones there are."""
    unique, inverse = np.unique(labels, return_inverse=True)
    return inverse, len(unique)
