import pickle

import numpy as np
import pytest
from kernel_cases import SHAPES, simulate
from sklearn.base import clone
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import Ridge
from sklearn.svm import SVC, SVR, NuSVC, NuSVR

from nipype_pronto.core.machines import build_machine
from nipype_pronto.core.machines.scikit import from_estimator
from nipype_pronto.errors import InputError
from nipype_pronto.settings import ModelSettings


@pytest.mark.parametrize(("n", "p"), SHAPES)
@pytest.mark.parametrize("kind", [SVC, NuSVC, SVR, NuSVR])
def test_matches_the_estimator_on_the_features(n, p, kind):
    case, target, labels = simulate(n, p)
    estimator = kind(kernel="precomputed", tol=1e-5)
    machine = pickle.loads(pickle.dumps(build_machine(ModelSettings(machine=estimator))))
    classifies = machine.task == "classification"
    rows = np.array([1, -1])[:, None] * (labels if classifies else target)[:n]
    weights = np.random.default_rng(0).uniform(0.5, 2, rows.shape)
    decisions = case.decisions(machine.fit(case.gram, rows, weights))
    for row in range(2):
        model = clone(estimator).set_params(kernel="linear").fit(case.train, rows[row], weights[row])
        expected = model.decision_function(case.test) if classifies else model.predict(case.test)
        np.testing.assert_allclose(decisions[row], expected, atol=2e-3)
    assert not hasattr(estimator, "dual_coef_")


@pytest.mark.parametrize(("n", "p"), SHAPES)
def test_kernel_ridge_gains_an_intercept(n, p):
    case, target, _ = simulate(n, p)
    solution = from_estimator(KernelRidge(alpha=2)).fit(case.gram, target[None, :n])
    expected = Ridge(2).fit(case.train, target[:n]).predict(case.test)
    np.testing.assert_allclose(case.decisions(solution)[0], expected)


class Squashed(KernelRidge):
    def predict(self, kernel):
        return np.tanh(super().predict(kernel))


class Primal(KernelRidge):
    def fit(self, kernel, target):
        return self


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (SVC(), "kernel='rbf'"),
        (Ridge(), "takes no kernel"),
        (SVC, "must be a name"),
        (3, "must be a name"),
        (Squashed(), "do not reproduce"),
        (Primal(), "no dual_coef_"),
    ],
)
def test_refuses_what_gives_no_true_map(estimator, message):
    case, target, _ = simulate(30, 5)
    with pytest.raises(InputError, match=message):
        from_estimator(estimator).fit(case.gram, target[None, :30])


def test_says_whether_it_takes_weights():
    assert from_estimator(KernelRidge()).takes_weights
    assert not from_estimator(Primal()).takes_weights


def test_its_text_tells_hyperparameters_apart():
    first, same, other = (repr(from_estimator(SVC(kernel="linear", C=cost))) for cost in (1, 1, 2))
    assert first == same != other
