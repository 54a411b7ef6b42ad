import numpy as np
import pytest
from sklearn.ensemble import HistGradientBoostingClassifier, IsolationForest
from support import needs

from rackwatch.core.errors import RackwatchError
from rackwatch.models.learning import boosting
from rackwatch.models.learning.boosting import export_boosting
from rackwatch.models.learning.forest import fit_forest
from rackwatch.models.learning.onnx_runtime import Graph
from rackwatch.models.learning.tree_shap import TreeShap


def rows_with_holes(count, seed):
    random = np.random.default_rng(seed)
    rows = random.normal(size=(count, 6)).astype(np.float32)
    rows[random.random(rows.shape) < 0.1] = np.nan
    return rows


@pytest.fixture(scope="module")
def classifier():
    rows = rows_with_holes(1500, 0)
    filled = np.nan_to_num(rows)
    labels = (filled[:, 0] * filled[:, 1] + filled[:, 2] > 0.3) | np.isnan(rows[:, 3])
    return HistGradientBoostingClassifier(max_iter=30, max_depth=6).fit(rows, labels)


def test_forest_scores_as_scikit_learn_does_on_rows_with_holes():
    train, test = rows_with_holes(600, 0), rows_with_holes(300, 1)
    train[:, 5] = np.nan
    source = IsolationForest(n_estimators=30, random_state=4).fit(train)
    scores = Graph(fit_forest(train, seed=4, trees=30)).run(test)
    np.testing.assert_allclose(scores, -source.score_samples(test), atol=1e-6)


@pytest.mark.parametrize("count", [1, 2, 50])
def test_forest_of_identical_rows_finds_nothing_strange(count):
    rows = np.ones((count, 3), np.float32)
    assert Graph(fit_forest(rows, seed=0, trees=5)).run(rows) == pytest.approx(0.5)


def test_boosting_gives_the_classifiers_probabilities(classifier):
    rows = rows_with_holes(500, 1)
    found = Graph(export_boosting(classifier)[0]).run(rows)
    np.testing.assert_allclose(found, classifier.predict_proba(rows)[:, 1], atol=1e-5)


def test_thresholds_rounded_to_nearest_are_caught_at_export(classifier, monkeypatch):
    monkeypatch.setattr(boosting, "round_down", lambda values: values.astype(np.float32))
    with pytest.raises(RackwatchError, match="answers differently"):
        export_boosting(classifier)


def test_attributions_add_up_to_the_log_odds(classifier):
    explainer = TreeShap(export_boosting(classifier)[1])
    rows = rows_with_holes(50, 2)
    rows[:2, 0] = np.inf, -np.inf
    totals = [explainer.expected + explainer.explain(row).sum() for row in rows]
    np.testing.assert_allclose(totals, classifier.decision_function(rows), atol=1e-9)


def test_attributions_are_those_of_the_shap_package(classifier):
    reference = needs.module("shap").TreeExplainer(classifier)
    explainer = TreeShap(export_boosting(classifier)[1])
    rows = rows_with_holes(50, 3)
    found = [explainer.explain(row) for row in rows]
    np.testing.assert_allclose(found, reference.shap_values(rows), atol=1e-9)


def test_a_model_without_splits_attributes_nothing():
    rows = np.zeros((40, 2), np.float32)
    stump = HistGradientBoostingClassifier(max_iter=2).fit(rows, np.arange(40) < 10)
    model, arrays = export_boosting(stump)
    assert Graph(model).run(rows[:1]) == pytest.approx(0.25, abs=1e-5)
    assert TreeShap(arrays).explain(rows[0]).tolist() == [0, 0]
