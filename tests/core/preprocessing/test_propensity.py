import numpy as np
import pytest
from scipy.stats import norm
from sklearn.linear_model import LinearRegression, LogisticRegression

from nipype_pronto.core.preprocessing.propensity import WEIGHT_LIMIT, inverse_probability_weights


def study(n_classes, n=300):
    rng = np.random.default_rng(0)
    covariates = rng.normal(size=(n, 3))
    target = covariates @ [0.6, -0.3, 0] + rng.normal(size=n)
    if n_classes:
        target = np.digitize(target, np.linspace(-0.3, 1, n_classes - 1))
    return covariates - covariates.mean(axis=0), np.array([target, rng.permutation(target)])


def finished(ratios):
    truncated = np.clip(ratios, 1 / WEIGHT_LIMIT, WEIGHT_LIMIT)
    return truncated / truncated.mean()


@pytest.mark.parametrize("n_classes", [2, 3, 5])
def test_classes_match_logistic_regression(n_classes):
    covariates, targets = study(n_classes)
    for target, weights in zip(
        targets, inverse_probability_weights(covariates, targets, n_classes), strict=True
    ):
        chances = LogisticRegression(C=np.inf, tol=1e-10).fit(covariates, target).predict_proba(covariates)
        ratios = np.bincount(target)[target] / len(target) / chances[np.arange(len(target)), target]
        np.testing.assert_allclose(weights, finished(ratios), rtol=5e-3)


def test_numbers_match_a_normal_density_ratio():
    covariates, targets = study(0)
    for target, weights in zip(targets, inverse_probability_weights(covariates, targets, 0), strict=True):
        residuals = target - LinearRegression().fit(covariates, target).predict(covariates)
        marginal = norm.pdf(target, target.mean(), target.std(ddof=1))
        np.testing.assert_allclose(
            weights, finished(marginal / norm.pdf(residuals, 0, residuals.std(ddof=4)))
        )


@pytest.mark.parametrize("n_classes", [0, 2])
def test_weights_remove_the_association(n_classes):
    covariates, targets = study(n_classes, 5000)
    weights = inverse_probability_weights(covariates, targets, n_classes)[0]
    before, after = (np.cov(covariates[:, 0], targets[0], aweights=w)[0, 1] for w in (None, weights))
    assert abs(after) < 0.2 * abs(before)


@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_units_collinearity_and_other_rows_do_not_matter(n_classes):
    covariates, targets = study(n_classes)
    awkward = np.column_stack([covariates * [1e6, 1, 1e-6], covariates.sum(axis=1), np.zeros(300)])
    np.testing.assert_allclose(
        inverse_probability_weights(awkward, targets[1:], n_classes)[0],
        inverse_probability_weights(covariates, targets, n_classes)[1],
    )


@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_separation_and_a_missing_class_give_bounded_weights(n_classes):
    covariates, _ = study(0)
    target = (covariates[:, 0] > 0).astype(int) if n_classes else covariates[:, 0]
    weights = inverse_probability_weights(covariates, target[None], n_classes)
    assert weights.mean() == pytest.approx(1)
    assert 0 < weights.max() <= WEIGHT_LIMIT**2 * weights.min()


@pytest.mark.parametrize("n_classes", [0, 3])
def test_constant_covariates_give_equal_weights(n_classes):
    weights = inverse_probability_weights(np.zeros((300, 2)), study(n_classes)[1], n_classes)
    np.testing.assert_allclose(weights, 1, rtol=1e-6)
