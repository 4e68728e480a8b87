"""Stated probabilities and intervals, against what happens to new samples."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
from analyses import (
    analysis_of,
    apply_predictor,
    numeric,
    predict_folds,
    predictor_of,
    samples_of,
    smooth_images,
    validate,
)
from scipy.optimize import minimize
from scipy.special import softmax

from nipype_pronto.core.machines import Machine, Solution, Spread
from nipype_pronto.core.machines.logistic import Logistic
from nipype_pronto.core.model.calibration import favour_predicted, fit_calibration
from nipype_pronto.estimators import KernelClassifier, KernelRegressor

# Participants, features, the classes' shares, the distance between their means, and scans of each.
DESIGNS = {
    "noise": (60, 30, (0.5, 0.5), 0, 1),
    "noise, unbalanced": (60, 500, (0.8, 0.2), 0, 1),
    "noise, unbalanced, few features": (60, 30, (0.8, 0.2), 0, 1),
    "noise, three classes": (60, 30, (1 / 3,) * 3, 0, 1),
    "noise, four scans each": (30, 100, (0.5, 0.5), 0, 4),
    "weak": (60, 500, (0.5, 0.5), 2, 1),
    "weak, unbalanced": (60, 30, (0.8, 0.2), 1.5, 1),
    "weak, three classes": (60, 30, (1 / 3,) * 3, 1.5, 1),
    "strong": (60, 500, (0.5, 0.5), 4.5, 1),
    "strong, three classes": (60, 500, (1 / 3,) * 3, 5, 1),
    "strong, small": (20, 50, (0.5, 0.5), 4, 1),
}


def draw(rng, n, p, shares, distance, scans):
    """Training features, classes and groups, then the features and classes of new participants."""
    means = np.eye(len(shares), p) * distance / 2**0.5
    y = np.repeat(np.arange(len(shares)), np.round(np.multiply(shares, n)).astype(int))
    groups, new = np.arange(n).repeat(scans), rng.choice(len(shares), 400, p=shares)
    X = (rng.normal(size=(n, p)) + means[y])[groups] + 0.1 * rng.normal(size=(n * scans, p))
    return X, y[groups], groups, rng.normal(size=(len(new), p)) + means[new], new


@pytest.mark.parametrize("machine", ["logistic", "gpc"])
@pytest.mark.parametrize("design", DESIGNS)
def test_probabilities_come_true(machine, design):
    rng, stated, right = np.random.default_rng(0), [], []
    for _ in range(20):
        X, y, groups, new_X, new_y = draw(rng, *DESIGNS[design])
        model = KernelClassifier(machine).fit(X, y, groups=groups)
        probabilities = model.predict_proba(new_X)
        np.testing.assert_array_equal(probabilities.round(8).argmax(axis=1), model.predict(new_X))
        np.testing.assert_allclose(probabilities.sum(axis=1), 1)
        stated.append(probabilities.max(axis=1))
        right.append(probabilities.argmax(axis=1) == new_y)
    print(f"{design}, {machine}: stated {np.mean(stated):.2f}, right {np.mean(right):.2f}")
    assert np.mean(stated) == pytest.approx(np.mean(right), abs=0.065)


def test_balanced_class_weights_give_the_probabilities_of_equal_classes():
    rng, model = np.random.default_rng(0), KernelClassifier("logistic", class_weight="balanced")
    studies = [draw(rng, *DESIGNS["noise, unbalanced, few features"]) for _ in range(10)]
    stated = np.vstack([model.fit(X, y).predict_proba(new_X) for X, y, _, new_X, _ in studies])
    assert stated.mean(axis=0) == pytest.approx(0.5, abs=0.04)


def test_calibration_recovers_the_true_softmax():
    rng = np.random.default_rng(0)
    scores, offsets = rng.normal(size=(3, 20_000)) * 50, np.array([0.5, 0, -0.5])
    target = np.argmax(0.03 * scores + offsets[:, None] + rng.gumbel(size=scores.shape), axis=0)
    found = fit_calibration(scores, target, np.ones(20_000), np.arange(20_000), np.zeros(3))
    assert found.slope == pytest.approx(0.03, rel=0.03)
    np.testing.assert_allclose(found.offsets - found.offsets[1], offsets, atol=0.05)


def test_the_predicted_class_leads_by_the_least_change():
    rng = np.random.default_rng(0)
    given, decisions = softmax(rng.normal(size=(4, 12)), axis=0), rng.normal(size=(4, 12))
    for found, one, top in zip(
        favour_predicted(given, decisions).T, given.T, decisions.argmax(0), strict=True
    ):
        leads = {"type": "ineq", "fun": lambda p, top=top: p[top] - p}
        nearest = minimize(lambda p, one=one: np.sum((p - one) ** 2), one, constraints=leads, tol=1e-12).x
        np.testing.assert_allclose(found, nearest, atol=1e-5)
        assert found.round(8).argmax() == top


@pytest.mark.parametrize("machine", ["logistic", "gpc", "gpr"])
def test_no_test_label_reaches_what_a_fold_states(machine):
    X, y, groups, *_ = draw(np.random.default_rng(0), 24, 30, (1 / 3,) * 3, 4, 2)
    samples = samples_of(y, machine == "gpr", groups=groups)
    before = validate(analysis_of(X, samples, machine=machine), folds=4)
    test = before.folds.of_sample[0] == 0
    changed = analysis_of(X, replace(samples, target=np.where(test, (y + 1.0) % 3, y)), machine=machine)
    after = predict_folds(changed, before.folds)
    np.testing.assert_array_equal(after.uncertainty[..., test], before.uncertainty[..., test])
    assert not np.allclose(after.uncertainty, before.uncertainty)


def test_shuffles_are_not_calibrated(monkeypatch):
    X, y, *_ = draw(np.random.default_rng(0), *DESIGNS["strong, small"])
    fits, original = [], Logistic.fit
    monkeypatch.setattr(Logistic, "fit", lambda *given: fits.append(len(given[2])) or original(*given))
    validate(analysis_of(X, samples_of(y), machine="logistic"), permutations=9, folds="loo")
    assert sum(fits) == len(y) * (10 + 5)


@pytest.mark.parametrize("y", [[0, 0, 0, 1], [0, 1, 2], [0, 0, 1, 1]])
def test_too_few_samples_give_modest_probabilities(y):
    X = np.random.default_rng(0).normal(size=(len(y), 5))
    assert KernelClassifier("gpc").fit(X, y).predict_proba(X).max() < 0.9


@dataclass(frozen=True)
class OwnClassifier(Machine):
    name, title, task = "own", "own machine", "classification"

    def fit(self, gram, targets, weights=None):
        return Solution(targets / gram.scale, targets.mean(axis=1))

    def spread(self, gram, target, weights=None):
        return Spread(400.0, 0.0, np.zeros((0, len(target))), np.zeros(0), np.zeros(0))


class OwnRegressor(OwnClassifier):
    task = "regression"


def test_a_machine_that_overrides_spread_gives_probabilities_or_intervals():
    X, y, _, new_X, new_y = draw(np.random.default_rng(0), *DESIGNS["strong"])
    stated = KernelClassifier(OwnClassifier()).fit(X, y).predict_proba(new_X)
    assert stated.max(axis=1).mean() == pytest.approx(np.mean(stated.argmax(axis=1) == new_y), abs=0.06)
    assert KernelRegressor(OwnRegressor()).fit(X, y).predict(new_X, return_std=True)[1] == pytest.approx(20)
    analysis = analysis_of(X, samples_of(y, True), machine=OwnRegressor())
    saved = predictor_of(analysis, exact_variances=False)[2]
    assert apply_predictor(saved, new_X)[1] == pytest.approx(400)


@pytest.mark.parametrize(
    ("n", "p", "kind"),
    [(60, 5, ""), (60, 50, ""), (60, 1000, ""), (20, 200, "")]
    + [(60, 200, kind) for kind in ("unequal sizes", "confound", "normalise", "three scans each")],
)
def test_intervals_cover_with_and_without_exact_variances(n, p, kind):
    covered = []
    for seed in range(30):
        rng = np.random.default_rng(seed)
        X, age = smooth_images(rng, n + 200, p), rng.normal(size=n + 200)
        X *= rng.lognormal(0, 0.5 * (kind == "unequal sizes"), (len(X), 1))
        signal = X @ rng.normal(size=p)
        y = signal / signal.std() + 0.5 * rng.normal(size=len(X))
        X += np.outer(age, rng.normal(size=p)) * (kind == "confound")
        rows, new = np.arange(n).repeat(3 if kind == "three scans each" else 1), np.arange(n, len(X))
        seen, unseen = (X[part] + 0.2 * rng.normal(size=(len(part), p)) for part in (rows, new))
        old_age, new_age = ((numeric("age", age[part]),) * (kind == "confound") for part in (rows, new))
        samples = samples_of(y[rows], True, groups=rows, confounds=old_age)
        analysis = analysis_of(seen, samples, machine="gpr", normalise=kind == "normalise")
        exact = predictor_of(analysis)[2]
        for predictor in (exact, predictor_of(analysis, exact_variances=False)[2]):
            decisions, variances = apply_predictor(predictor, unseen, new_age)
            covered.append(np.mean((decisions - y[new]) ** 2 < 1.96**2 * variances))
    rates = np.reshape(covered, (-1, 2)).mean(axis=0)
    print(f"{n} by {p} {kind}: exact {rates[0]:.3f}, saved {rates[1]:.3f}")
    assert rates == pytest.approx(0.95, abs=0.03)
