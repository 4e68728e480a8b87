import numpy as np
import pytest
from kernel_cases import SHAPES, shuffles, simulate
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from nipype_pronto.core.machines.logistic import Logistic
from nipype_pronto.core.solvers import logistic as logit
from nipype_pronto.errors import ConvergenceError


@pytest.mark.parametrize(("n", "p"), SHAPES)
@pytest.mark.parametrize("cost", [1e-3, 1, 1e3])
@pytest.mark.parametrize("weighted", [False, True])
def test_matches_scikit_learn(n, p, cost, weighted):
    case, _, labels = simulate(n, p)
    rows = shuffles(labels[:n], 2)
    weights = np.random.default_rng(0).uniform(0.1, 5, rows.shape) if weighted else None
    decisions = case.decisions(Logistic(cost=cost).fit(case.gram, rows, weights))
    for row in range(2):
        model = LogisticRegression(C=cost, solver="newton-cholesky", tol=1e-12)
        model.fit(case.train, rows[row], weights[row] if weighted else None)
        np.testing.assert_allclose(decisions[row], model.decision_function(case.test), atol=1e-6)


@pytest.mark.parametrize("p", [1, 10, 25, 200])
@pytest.mark.parametrize("relative_cost", [1e-6, 1e4, 1e10])
def test_is_optimal_near_separation_and_with_a_rare_class(p, relative_cost):
    case, _, labels = simulate(50, p)
    rare = np.where(np.arange(50) < 1, 1.0, -1.0)
    rows = np.vstack([shuffles(labels[:50], 10), shuffles(rare, 10), np.sign(case.train[:, 0])])
    solution = Logistic(relative_cost=relative_cost).fit(case.gram, rows)
    slopes = solution.dual @ case.train
    residuals = rows * expit(-rows * (slopes @ case.train.T + solution.intercept[:, None]))
    gradient = residuals @ case.train - slopes / solution.chosen["cost"][:, None]
    slack = 1e-5 * np.abs(residuals).sum(axis=1)
    assert np.all(np.abs(gradient).max(axis=1) < slack)
    assert np.all(np.abs(residuals.sum(axis=1)) < slack)


def test_the_path_gives_each_candidates_own_fit():
    case, _, labels = simulate(40, 60)
    rows = shuffles(labels[:40], 3)
    path = list(Logistic().fit_candidates(case.gram, rows))
    assert np.all(np.diff([solution.chosen["cost"][0] for solution in path]) > 0)
    for candidate, solution in zip(Logistic().candidates(), path, strict=True):
        alone = candidate.fit(case.gram, rows)
        np.testing.assert_allclose(case.decisions(solution), case.decisions(alone), atol=1e-6)


def test_an_unfinished_fit_is_an_error(monkeypatch):
    monkeypatch.setattr(logit, "MOST_NEWTON_STEPS", 2)
    case, _, labels = simulate(40, 60)
    with pytest.raises(ConvergenceError, match="--cost"):
        Logistic().fit(case.gram, labels[None, :40])
