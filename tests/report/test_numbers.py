"""The numbers that the report works out for itself."""

import numpy as np
import pytest
from scipy import stats
from sklearn import calibration

from nipype_pronto.core.validation.scores import compute_scores
from nipype_pronto.io.saved import Results
from nipype_pronto.report import predictions
from nipype_pronto.report.figures.performance import reliability
from nipype_pronto.report.predictions import Predictions, read_predictions, score_intervals


def guesses(target, right, units):
    decisions = np.where((target == 0) == right, 1.0, -1.0)
    return Predictions(["a", "b"], target.astype(float), decisions[None, None], units)


@pytest.mark.parametrize("name", ["classes", "several", "regression", "prediction"])
def test_saved_predictions_give_the_saved_scores(reported, name):
    results = Results(reported(name))
    found = read_predictions(results)
    target = np.tile(found.target, (len(found.decisions), 1))
    scores = compute_scores(target, found.decisions, len(found.classes))
    assert {key: values.mean() for key, values in scores.items()} == pytest.approx(results.summary["scores"])


def test_perfect_score_keeps_an_interval_that_counts_groups():
    target = np.arange(200) % 2
    for units, size in ((np.arange(200), 200), (np.arange(200) // 20, 10)):
        intervals = score_intervals(guesses(target, True, units))
        assert intervals["balanced_accuracy"] == pytest.approx(
            stats.binomtest(size, size).proportion_ci(method="wilson")
        )
        assert "auc" not in intervals
    assert score_intervals(guesses(target, True, np.arange(200) // 50)) == {}


@pytest.mark.parametrize(("sizes", "copies", "recall"), [((10, 50), 1, 0.9), ((10, 10), 8, 0.7)])
def test_interval_covers_the_true_accuracy(monkeypatch, sizes, copies, recall):
    monkeypatch.setattr(predictions, "RESAMPLES", 150)
    rng, covered = np.random.default_rng(0), []
    units = np.arange(sum(sizes)).repeat(copies)
    for _ in range(100):
        right = (rng.random(sum(sizes)) < recall)[units]
        low, high = score_intervals(guesses(units >= sizes[0], right, units))["balanced_accuracy"]
        covered.append(low <= recall <= high)
    assert np.mean(covered) >= 0.89


def test_regression_interval_matches_scipy():
    target, errors = np.random.default_rng(0).standard_normal((2, 400))
    found = Predictions([], target, (target + errors)[None, None], np.arange(400))
    expected = stats.bootstrap([np.abs(errors)], np.mean, method="percentile", random_state=0)
    assert score_intervals(found)["mae"] == pytest.approx(expected.confidence_interval, abs=0.01)


def test_calibration_curve_matches_scikit_learn():
    rng = np.random.default_rng(0)
    stated = rng.random(300)
    happened = rng.random(300) < stated
    shares, means = calibration.calibration_curve(happened, stated, n_bins=8, strategy="quantile")
    np.testing.assert_allclose(reliability(stated, happened)[:2], [means, shares])
