"""Measures every detector, baseline and ablation on labelled series."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import average_precision_score, roc_auc_score

from rackwatch.core.errors import InputError
from rackwatch.lab.recording.tables import SUFFIXES
from rackwatch.lab.series import nab, scoring
from rackwatch.lab.series.faults import with_faults
from rackwatch.lab.series.table import Rows, read_rows

# A detector's name, then its options.
CONTESTANTS = (
    *("pca", "smoothing", "kmeans", "iforest", "lstm-ae"),
    *("dense-ae", "ruad"),
    *("nodesentry", "nodesentry patterns=1", "nodesentry experts=1"),
    *("cloudens", "cloudens forecaster=gru"),
    *("cloudens scoring=likelihood", "cloudens scoring=likelihood forecaster=gru"),
    "ensemble",
)
_ALARM_QUANTILE = 0.998  # ClouDens's rule, on training scores, for detectors with no threshold
_INJECTIONS = 4


class Series(NamedTuple):
    train: Rows
    tests: list[Rows]


class Result(NamedTuple):
    auroc: float
    average_precision: float
    by_series: list[float]  # average precision
    adjusted_f1: float
    nab_standard: float
    nab_low_fn: float
    train_s: float  # CPU time for a series
    score_us: float  # and for a row


def find_series(folder: Path, *, injected: bool, seed: int) -> dict[str, list[Series]]:
    """By the folder that holds them. With `injected`, no test file is opened."""
    found: dict[str, list[Series]] = {}
    for path in sorted(path for suffix in SUFFIXES for path in folder.rglob(f"*.train{suffix}")):
        series = _injected(path, seed) if injected else _labelled(path)
        for test in series.tests:
            if len(set(test.text("node"))) > 1 or len(set(test.faulty)) < 2:
                raise InputError(
                    f"{path}: its test rows must be of one node, and have a label of 0 on some "
                    "and 1 on others"
                )
        found.setdefault(path.absolute().parent.name, []).append(series)
    if not found:
        raise InputError(f"{folder} holds no series: name each NAME.train.csv and NAME.test.csv")
    return found


def _labelled(path: Path) -> Series:
    name, _, suffix = path.name.rpartition(".train")
    train, test = scoring.read_pair(path, path.with_name(f"{name}.test{suffix}"))
    return Series(train, [test[np.argsort(test.times)]])


def _injected(path: Path, seed: int) -> Series:
    """Learn from two thirds of the training file, and add faults to copies of the rest."""
    rows = read_rows(path)
    rows = rows[np.argsort(rows.times)]
    cut = 2 * len(rows.times) // 3
    if cut < 50:
        raise InputError(f"{path} is too short to add faults to: it needs 75 rows")
    tests = []
    for copy in range(_INJECTIONS):
        values, labels = with_faults(rows.values[cut:], seed * _INJECTIONS + copy)
        texts = {**rows[cut:].texts, "label": labels.astype(str)}
        tests.append(replace(rows[cut:], values=values, texts=texts))
    return Series(rows[:cut], tests)


def measure(contestant: str, all_series: Sequence[Series], seed: int) -> Result:
    """Means over the series. F1 is of the mean precision and recall, as NodeSentry has it."""
    runs = [run for series in all_series for run in _runs(contestant, series, seed)]
    precisions = [float(average_precision_score(run.labels, run.scores)) for run in runs]
    precision, recall = np.mean([adjusted(run.k_sigma, run.labels) for run in runs], axis=0)
    return Result(
        float(np.mean([roc_auc_score(run.labels, run.scores) for run in runs])),
        float(np.mean(precisions)),
        np.reshape(precisions, (len(all_series), -1)).mean(axis=1).tolist(),
        2 * precision * recall / max(precision + recall, 1e-9),
        _nab(runs, nab.STANDARD),
        _nab(runs, nab.LOW_FN),
        float(np.mean([run.train_s for run in runs])),
        1e6 * sum(run.score_s for run in runs) / sum(len(run.scores) for run in runs),
    )


class _Run(NamedTuple):
    labels: NDArray[np.bool_]
    scores: NDArray[np.floating]
    k_sigma: NDArray[np.bool_]
    over_threshold: NDArray[np.bool_]
    train_s: float
    score_s: float


def _runs(contestant: str, series: Series, seed: int) -> Iterator[_Run]:
    name, *options = contestant.split()
    detector = scoring.configured(name, scoring.parse_options(options))
    start = time.process_time()
    scorer = scoring.learn(detector, series.train, seed=seed)
    train_s = time.process_time() - start
    threshold = scorer.threshold or np.nanquantile(
        scoring.score(scorer, series.train, series.train), _ALARM_QUANTILE
    )
    for test in series.tests:
        start = time.process_time()
        scores = scoring.score(scorer, series.train, test)
        score_s = time.process_time() - start
        alarms = scoring.k_sigma_alarms(test, scores), scores > threshold
        yield _Run(test.faulty, np.nan_to_num(scores), *alarms, train_s, score_s)


def events(labels: NDArray[np.bool_]) -> list[nab.Window]:
    edges = np.flatnonzero(np.diff(labels, prepend=False, append=False)).tolist()
    return [(first, stop - 1) for first, stop in zip(edges[::2], edges[1::2], strict=True)]


def adjusted(alarms: NDArray[np.bool_], labels: NDArray[np.bool_]) -> tuple[float, float]:
    """Precision and recall with point adjustment: one alarm in an event finds all its rows."""
    found = sum(
        last + 1 - first for first, last in events(labels) if alarms[first : last + 1].any()
    )
    return found / max(found + int((alarms & ~labels).sum()), 1), found / int(labels.sum())


def _nab(runs: Sequence[_Run], profile: nab.Profile) -> float:
    raw = sum(nab.raw_score(run.over_threshold, events(run.labels), profile) for run in runs)
    return nab.normalised(raw, sum(len(events(run.labels)) for run in runs), profile)
