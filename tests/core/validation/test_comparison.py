"""The paired test. Run this file to measure its rates on more studies: `python FILE STUDIES`."""

import sys

import numpy as np
import pytest
from analyses import analysis_of, samples_of, validate, within_sampling_error
from scipy import stats

from nipype_pronto.core.validation.comparison import Predictions, compare, holm

DESIGNS = {
    "10-fold": {},
    "repeated": {"repeats": 5},
    "leave-one-out": {"folds": "loo"},
    "grouped": {"scans": 3},
}


def predicted(target, decisions, n_classes):
    return Predictions(list("abc"[:n_classes]), target, decisions, np.arange(len(target)))


def simulated_pvalues(seed, machine, effects, n=60, p=100, scans=1, **validation):
    """The p-value of each score, for two independent feature sets with a signal of these lengths."""
    rng, regression = np.random.default_rng(seed), machine == "krr"
    people = np.arange(n) // scans
    target = rng.standard_normal(n)[people] if regression else people % 2
    signal = target if regression else 2.0 * target - 1
    samples, models = samples_of(target, regression, groups=people), []
    for effect in effects:
        X = rng.standard_normal((n, p))[people] + np.outer(signal, np.full(p, effect / np.sqrt(p)))
        X += 0.5 * rng.standard_normal((n, p)) * (scans > 1)
        found = validate(analysis_of(X, samples, machine=machine), seed=seed, **validation)
        models.append(predicted(samples.target, found.decisions, len(samples.classes)))
    return np.array([one.p for one in compare(models, [people], len(found.folds.names))])


@pytest.mark.parametrize("effect", [0, 1.5])
@pytest.mark.parametrize("machine", ["svm", "krr"])
def test_equally_good_models_seldom_differ(machine, effect):
    designs = [{"folds": 5}] * 6 + [{"folds": 3, "repeats": 3}, {"folds": "loo", "scans": 3}] * 2
    pvalues = np.array(
        [simulated_pvalues(seed, machine, [effect] * 2, n=30, **one) for seed, one in enumerate(designs * 5)]
    )
    assert all(within_sampling_error(column <= 0.05) for column in pvalues.T)


@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.parametrize("machine", ["svm", "krr"])
def test_a_clear_difference_is_found(machine, design):
    assert simulated_pvalues(0, machine, [8, 0], n=90, **DESIGNS[design])[0] < 0.05


def test_leave_one_out_is_the_corrected_t_test_on_losses():
    rng = np.random.default_rng(0)
    target = rng.standard_normal(40)
    guesses = target + rng.standard_normal((2, 40)) * [[0.5], [1]]
    found = compare([predicted(target, one[None, None], 0) for one in guesses], [np.arange(40)], 40)
    mae = next(one for one in found if one.score == "mae")
    losses = np.subtract(*np.abs(guesses - target))
    error = np.sqrt((2 / 40 + 1 / 39) * losses.var(ddof=1))
    assert mae.p == pytest.approx(2 * stats.t.sf(abs(losses.mean()) / error, 39))
    assert (mae.lower, mae.upper) == pytest.approx(stats.t.interval(0.95, 39, losses.mean(), error))


def test_copied_repeats_and_scans_add_no_evidence():
    rng = np.random.default_rng(1)
    target, decisions = np.arange(30) % 2.0, rng.standard_normal((2, 1, 1, 30))
    once = compare([predicted(target, one, 2) for one in decisions], [np.arange(30)], 10)
    copies = [predicted(np.tile(target, 3), np.tile(one, (4, 1, 3)), 2) for one in decisions]
    again = compare(copies, [np.arange(90), np.arange(90) % 30], 10)
    assert [one.p for one in again] == pytest.approx([one.p for one in once])


def test_differences_with_no_variance_have_a_p_value_and_no_interval():
    target = np.arange(20) % 2.0
    right, wrong = (predicted(target, sign * (0.5 - target)[None, None], 2) for sign in (1, -1))
    same, opposite, _ = compare([right, right, wrong], [np.arange(20)], 10)[:3]
    assert (same.difference, same.p, opposite.difference) == (0, 1, 1)
    assert 2.0**-19 < opposite.p < 0.05
    assert np.isnan([same.lower, opposite.upper]).all()


def test_falling_below_chance_is_no_evidence():
    """Left out in turn, the training mean correlates at -1 with the target."""
    target, noise = np.random.default_rng(0).standard_normal((2, 60))
    models = [predicted(target, values[None, None], 0) for values in ((target.sum() - target) / 59, noise)]
    r = compare(models, [np.arange(60)], 60)[1]
    assert r.first_score == pytest.approx(-1)
    assert r.lower < r.difference < 0 < r.upper
    assert r.p > 0.05


def test_an_undefined_score_has_no_p_value():
    target = np.arange(12.0)
    models = [predicted(target, values[None, None], 0) for values in (np.ones(12), target**2)]
    assert [one.score for one in compare(models, [np.arange(12)], 4) if np.isnan(one.p_holm)] == ["r"]


def test_holm():
    adjusted = holm(np.array([0.04, 0.01, np.nan, 0.011, 0.6]))
    np.testing.assert_allclose(adjusted, [0.12, 0.05, np.nan, 0.05, 1])


if __name__ == "__main__":
    for machine in ("krr", "svm"):
        for name, design in DESIGNS.items():
            for effects in ([0, 0], [1.5, 1.5], [3, 1]):
                seeds = range(int(sys.argv[1]))
                found = np.array([simulated_pvalues(seed, machine, effects, **design) for seed in seeds])
                print(machine, name, effects, np.mean(found <= 0.05, axis=0).round(3), flush=True)
