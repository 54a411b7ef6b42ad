import numpy as np
import pytest
from scipy.spatial.distance import mahalanobis as reference_distance
from support import needs
from support.panels import panel

from rackwatch.models.detectors.cloudens import ClouDens, context, subset

ACTIVITIES = (
    "dc1_CLIENT_auth_GET_500_login_count",
    "dc1_CLIENT_auth_GET_503_login_count",
    "dc1_CLIENT_auth_POST_500_login_count",
    "dc1_SERVER_auth_POST_500_login_count",
    "dc2_CLIENT_auth_GET_500_login_count",
    "dc1_CLIENT_auth_GET_404_login_count",
    "dc1_CLIENT_auth_GET_500_login_avg",
)


def test_subsets_follow_status_and_statistic_or_else_unit():
    found = context.subsets([*ACTIVITIES, "power_w", "inlet_temp_c", "cpu_power_w"])
    assert [columns.tolist() for columns in found] == [[0, 1, 2, 3, 4], [5], [6], [7, 9], [8]]


def test_edges_come_from_the_attributes_in_names():
    edges = context.signal_edges(ACTIVITIES[:5], np.zeros((3, 5), np.float32))
    assert edges[0].tolist() == pytest.approx([1, 0.8, 0.6, 0.2, 0])


def test_without_context_edges_come_from_correlation():
    first, second = np.random.default_rng(0).normal(size=(2, 2000))
    rows = np.stack([first, -first, first + 0.8 * second, second, 0 * first], 1).astype(np.float32)
    assert context.signal_edges("abcde", rows)[0].tolist() == pytest.approx([1, 0.8, 0.6, 0, 0])


def test_nodes_are_joined_by_rack_type_and_the_job_of_the_moment():
    jobs = np.array([[4, -1, -1, 4], [-1, -1, -1, -1]])
    racks, types = ("r1", "r1", "", ""), ("a", "a", "a", "b")
    fleet = panel(np.zeros((2, 4, 1)), racks=racks, types=types, jobs=jobs)
    weights = context.over_nodes(fleet, np.arange(2), np.tile(np.eye(4, dtype="f4"), (2, 1, 1)))
    assert weights[0, 0] * 2.6 == pytest.approx([1, 0.6 + 0.1, 0.1, 0.8])
    assert weights[1, 0] * 1.8 == pytest.approx([1, 0.6 + 0.1, 0.1, 0])
    assert weights[1, 3].tolist() == [0, 0, 0, 1]


@pytest.mark.parametrize(("fill", "value"), [("zero", 0), ("mean", 4), ("median", 2)])
def test_a_hole_is_filled_and_flagged(fill, value):
    needs.module("torch")
    history = panel(np.array([1, 2, 9, np.nan] * 3).reshape(-1, 1, 1))
    fitted = ClouDens(fill=fill, forecaster="gru").fit([history], seed=0)
    part = subset.Subset.load(fitted.arrays, "subset0_")
    inputs, _ = part.examples(history, np.array([8]), np.array([0]))
    values, mask = inputs[0, :, 0, :2].T
    assert values * part.spread + part.centre == pytest.approx([9, value, 1, 2, 9, value])
    assert mask.tolist() == [0, 1, 0, 0, 0, 1]


def test_the_distance_is_mahalanobis():
    random = np.random.default_rng(0)
    errors = (random.normal(size=(3000, 2)) @ [[1, 0.7], [0, 0.7]] + 5).astype(np.float32)
    probe = np.float32([7, 3])
    expected = reference_distance(probe, errors.mean(axis=0), np.linalg.inv(np.cov(errors.T)))
    found = subset.mahalanobis(probe[None], *subset.fit_mahalanobis(errors))
    assert found == pytest.approx(expected, rel=0.03)


def test_likelihood_compares_the_last_two_errors_with_the_last_thirty():
    errors = np.float32([1] * 28 + [11] * 2)
    expected = (11 - errors.mean()) / errors.std()
    assert subset.likelihood_sigmas(errors[:, None]) == pytest.approx(expected, rel=1e-3)


def test_one_subsets_vote_raises_the_alarm_on_a_sparse_table():
    needs.module("torch")
    random = np.random.default_rng(0)
    values = random.integers(1, 4, (400, 1, 7)).astype(float)
    values[random.random(values.shape) < 0.7] = np.nan
    values[380, 0, 5] = 30
    detector = ClouDens(forecaster="gru")
    scorer = detector.load(detector.fit([panel(values[:300], signals=ACTIVITIES)], seed=0))
    alarms = scorer.score_series(panel(values, signals=ACTIVITIES))[:381, 0] > scorer.threshold
    assert alarms[380]
    assert alarms.mean() < 0.05


def test_forecasts_use_the_other_nodes_of_a_job():
    """Each node follows what its peer did a step earlier, which only the graph can tell."""
    needs.module("torch")
    values = np.random.default_rng(0).normal(size=(300, 2, 1))
    for step in range(1, 300):
        values[step] += 0.9 * values[step - 1, ::-1]
    pair = panel(values, jobs=np.zeros((300, 2), int))

    def error_of(forecaster):
        return ClouDens(forecaster=forecaster).fit([pair], seed=0).arrays["subset0_mean"]

    assert error_of("a3t-gcn") < 0.92 * error_of("gru")  # a perfect forecast gives 0.74
