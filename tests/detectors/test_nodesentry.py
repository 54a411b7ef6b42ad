import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from support import needs
from support.panels import panel

from rackwatch.core.alerts import Label
from rackwatch.models.detectors.interface import refit
from rackwatch.models.detectors.nodesentry import NodeSentry, library
from rackwatch.models.detectors.nodesentry.patterns import group_segments
from rackwatch.models.detectors.nodesentry.reduction import fit_reduction
from rackwatch.models.detectors.nodesentry.tokens import TOKENS, positions
from rackwatch.models.detectors.scaling import Scaling
from rackwatch.models.detectors.thresholds import k_sigma


def job(kind, steps, random):
    wave = np.sin(np.arange(steps) * 2.5)[:, None]
    shape = {"idle": [0, 0], "steady": [8, 3], "pulsing": 5 + wave * [4, -3]}[kind]
    return (shape + random.normal(0, 0.2, (steps, 2))).astype(np.float32)


def running(kinds, seed=0):
    """One node that runs these jobs in turn, 24 steps each."""
    random = np.random.default_rng(seed)
    values = np.concatenate([job(kind, 24, random) for kind in kinds])[:, None]
    return panel(values, segments=np.arange(len(values))[:, None] // 24)


def patterns_of_jobs(fitted, kinds):
    """The pattern that each job is matched to, 40 minutes in."""
    steps = np.arange(len(kinds)) * 24 + 7
    return NodeSentry().load(fitted).patterns_at(running(kinds, seed=5), steps, steps * 0).tolist()


@pytest.fixture(scope="module", autouse=True)
def short_training():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(library, "_MAX_UPDATES", 40)
        yield


@pytest.fixture(scope="module")
def fitted():
    needs.module("torch")
    return NodeSentry().fit([running(["idle", "steady"] * 8)], seed=0)


def test_like_metrics_are_averaged_and_copies_pruned():
    values = np.random.default_rng(0).normal(size=(200, 1, 6))
    values[..., 5] = 3 * values[..., 4] + 1
    signals = ("cpu1_temp_c", "cpu2_temp_c", "metric_1", "metric_2", "power_w", "current_a")
    arrays = fit_reduction([panel(values, signals=signals)], np.random.default_rng(0))
    assert arrays["metrics"].tolist() == ["cpuN_temp_c", "metric_1", "metric_2", "power_w"]
    assert arrays["members"][:, 0].tolist() == [1, 1, 0, 0, 0, 0]


def test_scaling_ignores_the_extreme_twentieths():
    rows = np.r_[np.tile([9, 11], 45), [1e6] * 5, [-1e3] * 5, np.nan].astype(np.float32)[:, None]
    scaling = Scaling.trimmed(rows)
    assert (scaling.centre, scaling.spread) == (10, 1)


@pytest.fixture
def segments():
    random = np.random.default_rng(0)
    return [
        job(kind, random.integers(20, 90), random) for kind in ["idle", "steady", "pulsing"] * 6
    ]


def test_segments_of_unequal_length_group_by_workload(segments):
    patterns = group_segments(segments, [None] * 18)
    assert patterns.cluster.tolist() == patterns.cluster[:3].tolist() * 6
    assert set(patterns.cluster) == {0, 1, 2}
    assert patterns.xy.shape == (18, 2)


def test_pins_join_and_part_segments(segments):
    pinned = ["a", None, "a", None, "b", None, None, "c"] + [None] * 10
    clusters = group_segments(segments, pinned).cluster
    assert clusters[0] == clusters[2]
    assert len({clusters[0], clusters[4], clusters[7]}) == 3


@pytest.mark.parametrize("pinned", [[], [None], [None, None], ["a", "b"], ["a", "a", None]])
def test_very_few_segments_can_be_grouped(segments, pinned):
    patterns = group_segments([segment[:1] for segment in segments[: len(pinned)]], pinned)
    assert patterns.xy.shape == (len(pinned), 2)
    assert len(set(patterns.cluster)) == len(set(pinned) - {None} or set(pinned))


def test_one_odd_segment_does_not_become_a_pattern(segments):
    clusters = group_segments([*segments, segments[0] * 50 - 40], [None] * 19).cluster
    assert np.bincount(clusters).min() >= 3


def test_positions_restart_with_each_segment():
    places = positions(np.array([[7, 7, 2, 2, 2, 7]]).T)
    assert places[0].T.tolist() == [[0, 1, 0, 1, 2, 0], [0, 0, 1, 1, 1, 2]]


def test_attention_is_causal_and_each_token_meets_one_expert():
    torch = needs.module("torch")
    from rackwatch.models.detectors.nodesentry.transformer import Transformer

    model, served = Transformer(metrics=2, experts=3), []
    for expert in model.blocks[0].mix[1].experts:
        expert.register_forward_hook(lambda _, inputs, __: served.append(len(inputs[0])))
    values, places = torch.randn(5, TOKENS, 2), torch.zeros(5, TOKENS, 2, dtype=torch.int64)
    before = model(values, places)
    assert sum(served) == 5 * TOKENS
    values[:, 6:] += 3
    assert torch.allclose(model(values, places)[:, :6], before[:, :6], atol=1e-5)


def test_a_new_job_is_matched_to_its_pattern(fitted):
    idle, steady, idle_again = patterns_of_jobs(fitted, ["idle", "steady", "idle"])
    assert len(fitted.graphs) == 2
    assert idle == idle_again != steady


def test_an_update_tunes_matched_patterns_and_adds_one_for_the_rest(fitted):
    updated = refit(NodeSentry(), [running(["steady", "pulsing"] * 4, seed=1)], 0, fitted)
    idle, steady, pulsing = patterns_of_jobs(updated, ["idle", "steady", "pulsing"])
    assert [idle, steady] == patterns_of_jobs(fitted, ["idle", "steady"])
    assert pulsing >= 2
    moved = np.abs(updated.arrays["parameters"][:2] - fitted.arrays["parameters"]).max(axis=1)
    assert moved[idle] == 0
    assert 0 < moved[steady] < 0.05


def test_an_operators_pin_makes_a_pattern(fitted):
    history = running(["idle", "steady"] * 8)
    times = history.times.tolist()
    pins = [
        Label(times[first], times[first + 23], "node", "c0", f"pattern:{name}")
        for first, name in ((0, "asleep"), (48, "waiting"))
    ]
    updated = refit(NodeSentry(), [replace(history, pins=pins)], 0, fitted)
    assert {"asleep", "waiting"} <= set(updated.arrays["pinned"])


def test_k_sigma_flags_a_jump_against_the_scores_before_it():
    scores = np.tile(np.float32([1, 3]), 100)
    scores[[3, 100, 190]] = 9, 5.1, 4.9
    scores[95] = np.nan
    assert np.flatnonzero(k_sigma(scores)).tolist() == [100]
    assert not k_sigma(np.full(200, 0.1, np.float32)).any()


@pytest.mark.parametrize("name", ["nodesentry", "cloudens"])
def test_training_without_pytorch_names_the_extra(name, tmp_path):
    table = tmp_path / "table.csv"
    table.write_text("time,x\n" + "".join(f"{1_700_000_000 + 60 * n},{n % 7}\n" for n in range(50)))
    (tmp_path / "torch.py").write_text("raise ModuleNotFoundError(name='torch')")
    command = [sys.executable, "-m", "rackwatch", "score", table, table, "--detector", name]
    done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert done.returncode == 2
    assert ".[deep]" in done.stderr
    assert "Traceback" not in done.stderr
