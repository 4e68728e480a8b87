import numpy as np
import pytest
from kernel_cases import Case, pronto_case, simulate
from sklearn.linear_model import ARDRegression

from nipype_pronto.core.machines import rvr
from nipype_pronto.core.machines.rvr import RVR


def tipping(kernel, target):
    """Plain re-estimation with an explicit bias column, run far past convergence."""
    n = len(target)
    design, kept = np.column_stack([kernel, np.ones(n)]), np.arange(n + 1)
    noise = target.var() / 2
    precision = np.append(np.full(n, (kernel**2).sum() / n / noise), 0)
    for _ in range(1000):
        basis, used = design[:, kept], kept
        covariance = np.linalg.inv(basis.T @ basis / noise + np.diag(precision))
        mean = covariance @ basis.T @ target / noise
        shares = 1 - precision * covariance.diagonal()
        noise = ((target - basis @ mean) ** 2).sum() / (n - shares.sum())
        precision = np.append(shares[:-1] / mean[:-1] ** 2, 0)
        kept, precision = kept[shares > 1e-8], precision[shares > 1e-8]
    coefficients = np.zeros(n + 1)
    coefficients[used] = mean
    return coefficients, noise


@pytest.mark.parametrize(("n", "p"), [(40, 300), (60, 30), (60, 5)])
@pytest.mark.parametrize("seed", range(3))
def test_matches_plain_re_estimation(n, p, seed, monkeypatch):
    case, target, _ = simulate(n, p, seed)
    coefficients, noise = tipping(case.gram.matrix, target[:n])
    solution = RVR().fit(case.gram, target[None, :n])
    expected = case.cross @ coefficients[:-1] + coefficients[-1]
    np.testing.assert_allclose(case.decisions(solution)[0], expected, atol=0.04 * target.std())
    assert np.count_nonzero(coefficients[:-1]) <= solution.chosen["relevance_vectors"][0] < 0.8 * n

    monkeypatch.setattr(rvr, "GAMMA_TOLERANCE", 1e-6)
    solution = RVR().fit(case.gram, target[None, :n])
    np.testing.assert_allclose(case.decisions(solution)[0], expected, atol=1e-3 * target.std())
    assert solution.chosen["noise"][0] == pytest.approx(noise, rel=1e-3)


def test_is_close_to_ard_on_the_kernel_columns():
    case, target, _ = simulate(100, 5)
    model = ARDRegression(max_iter=1000).fit(case.gram.matrix, target[:100])
    decisions = case.decisions(RVR().fit(case.gram, target[None, :100]))[0]
    np.testing.assert_allclose(decisions, model.predict(case.cross), atol=0.05 * target.std())


@pytest.mark.parametrize(("n", "p"), [(300, 1), (200, 6), (50, 10)])
def test_recovers_a_target_without_noise(n, p):
    features = np.random.default_rng(0).normal(size=(n + 10, p))
    case, target = Case(features, n, dtype="f4"), features.sum(axis=1)
    np.testing.assert_allclose(
        case.decisions(RVR().fit(case.gram, target[None, :n]))[0], target[n:], atol=0.02
    )


def test_is_close_to_pronto(reference):
    case, target, _ = pronto_case(reference)
    decisions = case.decisions(RVR().fit(case.gram, target[None]))[0]
    np.testing.assert_allclose(decisions, reference["pronto"]["rvr_centre"], atol=0.2 * target.std())
