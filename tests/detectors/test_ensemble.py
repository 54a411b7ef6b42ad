from dataclasses import replace

import numpy as np
import pytest
from support.panels import panel

from rackwatch.models.detectors.ensemble import Ensemble
from rackwatch.models.detectors.ensemble.surprise import fit_knots, surprise

DAY = 96
TEST = 10 * DAY


def server(seed=0):
    """Four signals that follow a daily load, and one that spikes at will."""
    random = np.random.default_rng(seed)
    steps = 14 * DAY
    load = np.sin(2 * np.pi * np.arange(steps) / DAY) + random.normal(0, 0.15, steps)
    following = load[:, None] * [1, 2, 50, 0.1] + random.normal(0, 0.02, (steps, 4)) * [
        1,
        2,
        50,
        0.1,
    ]
    spiky = random.normal(0, 0.1, steps) + (random.random(steps) < 0.03) * random.uniform(
        5, 30, steps
    )
    return np.c_[following, spiky][:, None]


@pytest.fixture(scope="module")
def score():
    scorer = Ensemble().load(Ensemble().fit([panel(server()[:TEST], 900)], seed=0))
    return lambda values: scorer.score_series(panel(values, 900))[TEST:, 0]


def test_a_small_broken_relation_outranks_habitual_spikes(score):
    values = server()
    values[TEST + 200 : TEST + 206, 0, 0] += 0.25  # an eighth of its range
    scores = score(values)
    assert scores[201:206].min() > scores[:200].max()


def test_a_usual_load_at_an_unusual_hour_is_strange(score):
    values = server()
    values[TEST + 213 : TEST + 219] = values[TEST + 165 : TEST + 171]
    scores = score(values)
    assert scores[214:219].min() > scores[:213].max()


def test_a_missing_signal_breaks_no_relation(score):
    values = server()
    whole = score(values)
    values[TEST:, 0, :2] = np.nan
    assert score(values).mean() < 1.05 * whole.mean()


def test_the_first_reading_after_a_gap_is_no_stranger_than_the_rest(score):
    values = server()
    whole = score(values)
    values[TEST:][np.arange(4 * DAY) % 10 > 0] = np.nan
    assert score(values)[::10].mean() < 1.05 * whole[::10].mean()


def test_a_lasting_shift_fades_but_stays_visible(score):
    values = server()
    values[TEST + DAY :, 0, 0] += 0.5
    scores = score(values)
    before, fresh, old = scores[:DAY].max(), scores[DAY + 9 : DAY + 40], scores[3 * DAY :]
    assert before < old.min()
    assert old.mean() < 0.7 * fresh.mean()


def test_each_of_a_few_nodes_gets_its_own_model():
    values = np.concatenate([server(0), server(1) * [1, -1, 1, 1, 1]], axis=1)
    history = panel(values, 900)
    scorer = Ensemble().load(Ensemble().fit([panel(values[:TEST], 900)], seed=0))
    swapped = scorer.score_series(replace(history, nodes=history.nodes[::-1]))
    assert (swapped.mean(axis=0) > 2 * scorer.score_series(history).mean(axis=0)).all()


@pytest.mark.parametrize("shape", ["normal", "exponential", "standard_cauchy"])
def test_equal_rarity_is_equal_surprise_for_any_distribution(shape):
    residuals = getattr(np.random.default_rng(0), shape)(size=(20_000, 1)).astype(np.float32)
    found = surprise(residuals, fit_knots(residuals, np.zeros(1, np.float32)))
    assert (found > -np.log(0.05)).mean() == pytest.approx(0.05, abs=0.005)
