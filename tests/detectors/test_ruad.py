from dataclasses import replace

import numpy as np
import pytest
from support.panels import loaded, panel

from rackwatch.models.detectors.ruad import Ruad
from rackwatch.models.detectors.sampling import sample_windows


def opposites(seed):
    """On the second node, one signal falls as the load rises."""
    values = loaded(120, 2, seed)
    values[:, 1, 0] = 900 - values[:, 1, 0]
    return panel(values)


@pytest.fixture(scope="module")
def scorer():
    return Ruad().load(Ruad().fit([opposites(0)], seed=0))


def test_each_node_is_judged_by_its_own_model(scorer):
    test = opposites(1)
    swapped = scorer.score_series(replace(test, nodes=test.nodes[::-1]))
    assert (swapped.mean(axis=0) > 1.3 * scorer.score_series(test).mean(axis=0)).all()


def test_a_score_does_not_reach_across_a_gap(scorer):
    test = opposites(1)
    test.values[50] = np.nan
    before = scorer.score_series(test)
    test.values[:50] *= 2
    np.testing.assert_equal(scorer.score_series(test)[51:], before[51:])


def test_training_windows_do_not_cross_a_gap():
    values = loaded(60, 1)
    values[25] = np.nan
    windows = sample_windows([panel(values)], 20, 1000, np.random.default_rng(0))
    assert windows.shape[1] == 6 + 15
    assert not np.isnan(windows).any()
