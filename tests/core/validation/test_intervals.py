"""The intervals of the scores, against SciPy and against simulated studies."""

import numpy as np
import pytest
from scipy import stats

from nipype_pronto.core.validation.comparison import Predictions
from nipype_pronto.core.validation.intervals import score_intervals


def guesses(target, right, units):
    decisions = np.where((target == 0) == right, 1.0, -1.0)
    return Predictions(["a", "b"], target.astype(float), decisions[None, None], units)


def numbers(target, predicted):
    return Predictions([], target, predicted[None, None], np.arange(len(target)))


@pytest.mark.parametrize("hits", [200, 150])
def test_accuracy_of_a_fixed_model_has_wilsons_interval(hits):
    found = score_intervals(guesses(np.arange(200) % 2, np.arange(200) < hits, np.arange(200)))
    assert found["accuracy"] == pytest.approx(
        stats.binomtest(hits, 200).proportion_ci(method="wilson"), abs=1e-3
    )


def test_perfect_score_keeps_an_interval_that_counts_groups():
    target = np.arange(200) % 2
    intervals = score_intervals(guesses(target, True, np.arange(200) // 20))
    assert all(
        0.6 < low < stats.binomtest(10, 10).proportion_ci(method="wilson").low
        for low, _ in intervals.values()
    )
    assert list(intervals) == ["balanced_accuracy", "accuracy", "auc"]
    assert score_intervals(guesses(target, True, np.arange(200) // 50)) == {}


def test_regression_intervals_match_scipy_in_any_order_of_the_rows():
    target, errors = np.random.default_rng(0).standard_normal((2, 600))
    found = score_intervals(numbers(target, target + errors))
    expected = stats.bootstrap([np.abs(errors)], np.mean, n_resamples=2000, random_state=0)
    assert found["mae"] == pytest.approx(expected.confidence_interval, abs=0.01)
    assert found["r"] == pytest.approx(
        stats.pearsonr(target, target + errors).confidence_interval(), abs=0.01
    )
    backwards = score_intervals(numbers(target[::-1], (target + errors)[::-1]))
    np.testing.assert_allclose(list(backwards.values()), list(found.values()))


def test_exact_and_constant_predictions_give_no_false_interval():
    target = np.arange(20.0)
    assert score_intervals(numbers(target, target)) == {}
    assert "r" not in score_intervals(numbers(target, np.ones(20)))


@pytest.mark.parametrize(("sizes", "copies", "recall"), [((10, 30), 1, 0.9), ((10, 10), 8, 0.7)])
def test_interval_covers_the_accuracy_of_a_fixed_model(sizes, copies, recall):
    rng, covered = np.random.default_rng(0), []
    units = np.arange(sum(sizes)).repeat(copies)
    for _ in range(100):
        right = (rng.random(sum(sizes)) < recall)[units]
        low, high = score_intervals(guesses(units >= sizes[0], right, units))["balanced_accuracy"]
        covered.append(low <= recall <= high)
    assert np.mean(covered) >= 0.9


def test_cross_validation_of_noise_is_covered_only_with_the_allowance_for_training():
    rng, target, folds, covered = np.random.default_rng(0), np.arange(30) % 2, np.arange(30) // 6, []
    for _ in range(200):
        features = rng.standard_normal((30, 100))
        # The difference of the classes' means in the other folds.
        decisions = (features @ features.T * (folds[:, None] != folds)) @ (1 - 2 * target)
        found = Predictions(["a", "b"], target.astype(float), decisions[None, None], np.arange(30))
        covered.append(
            [low <= 0.5 <= high for low, high in (score_intervals(found, k)["auc"] for k in (5, None))]
        )
    with_allowance, without = np.mean(covered, axis=0)
    assert with_allowance >= 0.93 > without
