"""Data, and libsvm's answers, for the tests of the support vector machines."""

import numpy as np
from sklearn.svm import SVC, SVR

from nipype_pronto.core.data.low_rank import LowRank
from nipype_pronto.core.machines import Gram

SHAPES = {"wide": (40, 300), "square": (40, 40), "tall": (70, 5), "tiny": (4, 6), "duplicates": (40, 300)}


def make_features(shape, rng):
    features = rng.normal(size=SHAPES[shape]) + rng.normal(size=(SHAPES[shape][0], 1))
    if shape == "duplicates":
        features[:8] = features[-8:]
    return features - features.mean(axis=0)


def make_gram(features, precision=np.float32):
    centred = (features - features.mean(axis=0)).astype(precision)
    matrix = (centred @ centred.T).astype(float)
    matrix -= matrix.mean(axis=0)
    return Gram(matrix - matrix.mean(axis=1, keepdims=True), features.shape[1])


def factored_gram(features):
    return Gram(LowRank(features - features.mean(axis=0)), features.shape[1])


def with_shuffles(target, count, rng):
    return np.array([target, *(rng.permutation(target) for _ in range(count))], float)


def assert_matches_libsvm(gram, targets, solution, weights=None, tolerance=3e-4):
    """Weights and decision values agree, and the coefficients are feasible."""
    for row, (target, dual) in enumerate(zip(targets, solution.dual, strict=True)):
        cost = solution.chosen["cost"][row]
        model = SVR(epsilon=solution.chosen["epsilon"][row]) if "epsilon" in solution.chosen else SVC()
        model.set_params(C=cost, kernel="precomputed", tol=1e-8)
        model.fit(gram.matrix, target, None if weights is None else weights[row])
        expected = np.zeros(len(target))
        expected[model.support_] = model.dual_coef_[0]
        error = dual - expected
        assert error @ gram.matrix @ error <= tolerance**2 * (expected @ gram.matrix @ expected)
        decisions = gram.matrix @ expected + model.intercept_[0]
        np.testing.assert_allclose(
            gram.matrix @ dual + solution.intercept[row], decisions, atol=tolerance * np.abs(decisions).max()
        )
        assert abs(dual.sum()) <= 1e-12 * np.abs(dual).sum()
        assert np.all(np.abs(dual) <= (1 + 1e-12) * cost * (1 if weights is None else weights[row]))
