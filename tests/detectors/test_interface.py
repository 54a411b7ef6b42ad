"""What holds for every detector."""

import io
import json
import subprocess
import sys
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from support import needs
from support.panels import loaded, panel

from rackwatch.core import registry
from rackwatch.core.errors import InputError
from rackwatch.lab.series.scoring import configured, parse_options
from rackwatch.models.detectors.interface import Fitted

VARIANTS = [*registry.names("detectors"), "cloudens scoring=likelihood forecaster=gru"]
pytestmark = pytest.mark.parametrize("variant", VARIANTS)


def detector_for(variant):
    name, *options = variant.split()
    if name in ("nodesentry", "cloudens"):
        needs.module("torch")
    return configured(name, parse_options(options))


def with_jobs(values):
    jobs = np.arange(len(values))[:, None] // 25 + np.zeros(values.shape[1], int)
    return panel(values, segments=jobs, jobs=jobs, racks=("r1",) * values.shape[1])


def with_holes(values):
    values[np.random.default_rng(0).random(values.shape) < 0.03] = np.nan
    values[30:33, 0] = np.nan
    return values


@cache
def fitted(variant):
    return detector_for(variant).fit([with_jobs(with_holes(loaded(100, 2)))], seed=0)


@cache
def scorer_for(variant):
    """As a bundle gives it back: through a file, with no pickles."""
    model, file = fitted(variant), io.BytesIO()
    np.savez(file, **model.arrays)
    file.seek(0)
    return detector_for(variant).load(Fitted(model.name, model.graphs, dict(np.load(file))))


def test_a_fault_outscores_everything_before_it(variant):
    values = loaded(80, 2, seed=1)
    values[70:, 1] += [600, -50, 3000, -2]
    scores = scorer_for(variant).score_series(with_jobs(values))
    assert scores[70:75, 1].max() > scores[36:70, 1].max()


def test_the_trailing_window_alone_gives_the_score_of_the_series(variant):
    scorer, whole = scorer_for(variant), with_jobs(with_holes(loaded(330, 3, seed=1)))
    series = scorer.score_series(whole)
    for step in (0, 3, 31, 34, 52, 320):
        span = slice(max(0, step + 1 - scorer.window), step + 1)
        recent = replace(
            whole,
            values=whole.values[span],
            end=int(whole.times[step]),
            jobs=whole.jobs[span],
            segments=whole.segments[span],
        )
        last = scorer.score_last(recent, [2, 0])
        assert last.dtype == np.float32
        np.testing.assert_allclose(last, series[step, [2, 0]], rtol=2e-3, atol=1e-4)


def test_a_score_is_missing_just_where_all_readings_are(variant):
    values = with_holes(loaded(60, 3, seed=1))
    values[:, 1, 2] = np.nan
    scores = scorer_for(variant).score_series(panel(values))
    assert (np.isfinite(scores) == ~np.isnan(values).all(axis=2)).all()
    assert len(scorer_for(variant).score_last(panel(values), [])) == 0


def test_nodes_and_signals_are_matched_by_name(variant):
    usual = panel(loaded(40, 3, seed=1))
    values = np.concatenate([usual.values, np.ones((40, 3, 1))], axis=2)[:, ::-1, ::-1]
    turned = panel(values, signals=("new", *usual.signals[::-1]), nodes=usual.nodes[::-1])
    scorer = scorer_for(variant)
    np.testing.assert_allclose(
        scorer.score_series(turned)[:, ::-1], scorer.score_series(usual), rtol=1e-3, atol=1e-4
    )


def test_known_faults_leave_no_trace_and_training_repeats(variant):
    exclude = np.zeros((30, 1), bool)
    exclude[5:8] = True
    models = []
    for damage in (0, 1e4):
        values = loaded(30, 1)
        values[5:8] += damage
        models.append(detector_for(variant).fit([panel(values, exclude=exclude)], seed=0))
    np.testing.assert_equal(dict(models[0].arrays), dict(models[1].arrays))
    assert models[0].graphs == models[1].graphs


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_one_reading_of_a_constant_is_enough_to_fit(variant):
    detector = detector_for(variant)
    values = np.array([[[5, 0, np.nan]]])
    scorer = detector.load(detector.fit([panel(values * np.nan), panel(values)], seed=0))
    assert np.isfinite(scorer.score_series(panel(np.array([[[5, 0, 1]], [[1e17, -3, 2]]])))).all()


def test_no_readings_are_refused(variant):
    with pytest.raises(InputError, match="no readings"):
        detector_for(variant).fit([panel(np.full((9, 2, 2), np.nan))], seed=0)


SCORE_AND_LIST_MODULES = """
import json, sys, numpy as np, pathlib
from rackwatch.models.detectors.interface import Fitted, Panel, find_detector
folder = pathlib.Path(sys.argv[2])
graphs = {path.stem: path.read_bytes() for path in sorted(folder.glob("*.onnx"))}
fitted = Fitted(sys.argv[1], graphs, dict(np.load(folder / "arrays.npz")))
panel = Panel(values=np.ones((9, 1, 1), "f4"), cadence_s=300, signals=("m0",), nodes=("x",))
assert np.isfinite(find_detector(fitted.name).load(fitted).score_last(panel, [0])).all()
print(json.dumps(list(sys.modules)))
"""


def test_scoring_loads_no_training_library(variant, tmp_path):
    model = fitted(variant)
    np.savez(tmp_path / "arrays.npz", **model.arrays)
    for name, graph in model.graphs.items():
        (tmp_path / f"{name}.onnx").write_bytes(graph)
    command = [sys.executable, "-c", SCORE_AND_LIST_MODULES, model.name, tmp_path]
    modules = json.loads(subprocess.check_output(command))
    assert not {"sklearn", "scipy", "onnx", "torch"} & set(modules)
