import json

import numpy as np
import pandas as pd
import pytest
from support import needs

from rackwatch.lab.series import nab
from rackwatch.lab.series.comparison import adjusted, events


def alarms_at(*rows):
    return np.isin(np.arange(1000), rows)


def test_a_perfect_detector_scores_100_and_a_silent_one_0():
    windows = [(100, 149), (600, 699)]
    for profile in (nab.STANDARD, nab.LOW_FN):
        for alarms, expected in ((alarms_at(100, 120, 600), 100), (alarms_at(), 0)):
            raw = nab.raw_score(alarms, windows, profile)
            assert nab.normalised(raw, 2, profile) == pytest.approx(expected)


def test_late_and_false_alarms_cost():
    def raw(*rows):
        return nab.raw_score(alarms_at(*rows), [(100, 149)], nab.STANDARD)

    assert raw(100) > raw(140) > 0 > raw()
    assert raw(100) > raw(100, 155) > raw(100, 900) == raw(100, 5) == pytest.approx(0.89)


def test_point_adjustment_credits_a_whole_event():
    labels = alarms_at(0, 1, 2, 500, 999)
    assert events(labels) == [(0, 2), (500, 500), (999, 999)]
    assert adjusted(alarms_at(1, 7), labels) == (3 / 4, 3 / 5)


@pytest.fixture(scope="module")
def benchmark_series():
    """For each file: the published detector's scores, and the labelled windows as rows."""
    folder, series = needs.data("nab"), {}
    for name, spans in json.loads((folder / "labels/combined_windows.json").read_text()).items():
        group, file = name.split("/")
        times = pd.read_csv(folder / f"data/{name}.gz", parse_dates=["timestamp"])["timestamp"]
        scores = pd.read_csv(folder / f"results/numenta/{group}/numenta_{file}.gz")["anomaly_score"]
        rows = [np.flatnonzero(times.between(*map(pd.Timestamp, span))) for span in spans]
        series[name] = scores.to_numpy(), [(inside[0], inside[-1]) for inside in rows]
    return series


@pytest.mark.parametrize(
    ("name", "profile"), [("standard", nab.STANDARD), ("reward_low_FN_rate", nab.LOW_FN)]
)
def test_the_published_result_is_reproduced(benchmark_series, name, profile):
    folder = needs.data("nab")
    threshold = json.loads((folder / "config/thresholds.json").read_text())["numenta"][name]
    raw = {
        file: nab.raw_score(
            scores >= threshold["threshold"], windows, profile, nab.probation(len(scores))
        )
        for file, (scores, windows) in benchmark_series.items()
    }
    by_file = pd.read_csv(folder / f"results/numenta/numenta_{name}_scores.csv").dropna()
    assert raw == pytest.approx(dict(zip(by_file["File"], by_file["Score"], strict=True)), abs=1e-9)
    count = sum(len(windows) for _, windows in benchmark_series.values())
    published = json.loads((folder / "results/final_results.json").read_text())["numenta"][name]
    assert nab.normalised(sum(raw.values()), count, profile) == pytest.approx(published, abs=1e-8)
