import numpy as np
import pandas as pd
import pytest
from support.panels import loaded, panel

from rackwatch.models.detectors.gaps import interpolated
from rackwatch.models.detectors.iforest import spans_at
from rackwatch.models.detectors.lstm_ae import LstmAutoencoder
from rackwatch.models.detectors.short_term import short_term_features
from rackwatch.models.learning.network import Network


def test_spans_are_durations():
    assert [spans_at(cadence) for cadence in (60, 300, 900)] == [[5, 15, 60], [2, 3, 12], [2, 4]]


def test_rolling_features_skip_missing_values():
    series = 1e6 + np.array([9, 1, 4, np.nan, 2, 7, 3], np.float32)
    found = short_term_features(series.reshape(-1, 1, 1), [6])[0]
    recent = pd.Series(series[-6:], dtype=float)
    expected = [series[-1], 2 / 5, recent.mean(), recent.std(ddof=0), recent.min(), recent.max()]
    assert found.tolist() == pytest.approx(expected, rel=1e-6)


def test_holes_are_filled_linearly_and_ends_held():
    holed = np.array([[np.nan, 1, np.nan, np.nan, 4, np.nan], [np.nan] * 6], np.float32).T
    np.testing.assert_equal(interpolated(holed).T, [[1, 1, 2, 3, 4, 4], [np.nan] * 6])


def test_the_autoencoders_two_cleaning_passes_drop_an_unlabelled_fault(monkeypatch):
    seen, train = [], Network.train

    def spy(network, inputs, *arguments, **options):
        seen.append((inputs.shape[1], int((inputs > 6).any(axis=(0, 2)).sum())))
        train(network, inputs, *arguments, **options)

    monkeypatch.setattr(Network, "train", spy)
    values = loaded(405, 2)
    values[200, 0] *= 3
    LstmAutoencoder().fit([panel(values)], seed=0)
    (first, faulty_first), (second, faulty_second) = seen
    assert (first, second) == (796, 788)  # of 800
    assert faulty_first < 6
    assert faulty_second == 0
