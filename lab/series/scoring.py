"""Trains a detector on one table and scores the rows of another."""

import logging
from collections.abc import Iterable, Mapping
from pathlib import Path

import msgspec
import numpy as np
from numpy.typing import NDArray

from rackwatch.core.errors import InputError
from rackwatch.lab.series.table import Rows, lay_out, read_rows
from rackwatch.models.detectors.interface import Detector, Scorer, find_detector
from rackwatch.models.detectors.thresholds import k_sigma
from rackwatch.models.minute import Floats

log = logging.getLogger(__name__)

_CADENCE_TOLERANCE = 1.5


def parse_options(pairs: Iterable[str]) -> dict[str, str]:
    return {key.strip(): value.strip() for key, _, value in (one.partition("=") for one in pairs)}


def configured(name: str, options: Mapping[str, str]) -> Detector:
    detector = find_detector(name)
    if not options:
        return detector
    known = getattr(detector, "__struct_fields__", ())
    if unknown := options.keys() - known:
        cure = f"use {', '.join(known)}" if known else "it takes none"
        raise InputError(f"{name} has no option {min(unknown)!r}: {cure}")
    try:
        return msgspec.convert(options, type(detector), strict=False)
    except msgspec.ValidationError as error:
        raise InputError(f"{name}: {error}: see `rackwatch score --help`") from None


def read_pair(train_path: Path, test_path: Path) -> tuple[Rows, Rows]:
    train, test = read_rows(train_path), read_rows(test_path)
    lacking = [signal for signal in train.signals if signal not in test.signals]
    if len(lacking) == len(train.signals):
        raise InputError(
            f"{test_path} has none of the signals of {train_path}, such as {lacking[0]!r}: "
            "give both the same columns"
        )
    if lacking:
        log.warning("%s has no readings of %s", test_path, ", ".join(map(repr, lacking)))
    if unlearnt := [signal for signal in test.signals if signal not in train.signals]:
        log.warning("%s has no readings of %s", train_path, ", ".join(map(repr, unlearnt)))
    interval, cadence = test.interval_s(), train.cadence_s()
    if interval and cadence > 1 and cadence / interval > _CADENCE_TOLERANCE:
        raise InputError(
            f"{test_path} has a row every {interval:g} s and {train_path} every {cadence} s: "
            "resample one, or add a node column if the rows are of several nodes"
        )
    return train, test


def learn(
    detector: Detector, train: Rows, *, exclude_faulty: bool = False, seed: int = 0
) -> Scorer:
    laid = lay_out(train, train.cadence_s(), exclude_faulty=exclude_faulty)
    return detector.load(detector.fit([one.panel for one in laid], seed))


def score(scorer: Scorer, train: Rows, test: Rows) -> Floats:
    """For each row of `test`; NaN if it has no reading. What `train` holds of its past is used."""
    cadence_s, first = train.cadence_s(), test.times.min()
    past = train[(train.times < first) & (train.times >= first - scorer.window * cadence_s)]
    scores = np.full(len(test.times), np.nan, np.float32)
    for panel, members, steps, rows in lay_out(past.followed_by(test), cadence_s):
        own = members >= len(past.times)
        scores[members[own] - len(past.times)] = scorer.score_pairs(panel, steps[own], rows[own])
    return scores


def k_sigma_alarms(test: Rows, scores: Floats) -> NDArray[np.bool_]:
    order = np.lexsort((test.times, test.text("node")))
    nodes = test.text("node")[order]
    alarms = np.zeros(len(scores), bool)
    for own in np.split(order, np.flatnonzero(nodes[1:] != nodes[:-1]) + 1):
        alarms[own] = k_sigma(scores[own])
    return alarms


def alarms(scorer: Scorer, test: Rows, scores: Floats) -> NDArray[np.bool_]:
    """By the detector's own threshold if it has one, else by k-sigma."""
    return k_sigma_alarms(test, scores) if scorer.threshold is None else scores > scorer.threshold
