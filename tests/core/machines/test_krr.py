import csv
from dataclasses import replace

import numpy as np
import pytest
from kernel_cases import SHAPES, Case, pronto_case, shuffles, simulate
from sklearn.linear_model import Ridge, RidgeCV
from sklearn.model_selection import LeaveOneGroupOut

from nipype_pronto.core.data.low_rank import LowRank
from nipype_pronto.core.machines import Gram
from nipype_pronto.core.machines.krr import DEFAULT_GRID, KRR
from nipype_pronto.core.solvers.held_out import ExpandedErrors, held_out_errors
from nipype_pronto.core.solvers.spectrum import adjusted_spectrum, weighted_spectrum
from nipype_pronto.core.solvers.weighted_ridge import weighted_held_out_errors


@pytest.mark.parametrize(("n", "p"), SHAPES)
@pytest.mark.parametrize("distinct_weights", [0, 1, 3])
def test_matches_ridge(n, p, distinct_weights):
    case, target, _ = simulate(n, p)
    targets = shuffles(target[:n], 3)
    drawn = np.random.default_rng(1).uniform(0.2, 4, (distinct_weights, n))
    weights = np.broadcast_to(drawn, targets.shape) if distinct_weights else None
    decisions = case.decisions(KRR(ridge=2.5).fit(case.gram, targets, weights))
    for row in range(3):
        model = Ridge(2.5).fit(case.train, targets[row], None if weights is None else weights[row])
        np.testing.assert_allclose(decisions[row], model.predict(case.test), atol=1e-9)


def test_matches_pronto(reference):
    case, target, _ = pronto_case(reference)
    decisions = case.decisions(KRR(ridge=1).fit(case.gram, target[None]))[0]
    np.testing.assert_allclose(decisions, reference["pronto"]["krr_centre"], atol=1e-6)


@pytest.mark.parametrize(("n", "p"), SHAPES)
def test_default_penalty_is_that_of_ridgecv_for_each_row(n, p):
    case, target, _ = simulate(n, p)
    targets = shuffles(target[:n], 8)
    expected = (
        RidgeCV(DEFAULT_GRID * case.gram.scale, alpha_per_target=True).fit(case.train, targets.T).alpha_
    )
    assert len(set(expected)) > 1
    np.testing.assert_allclose(KRR().ridge_for(case.gram, targets), expected)


@pytest.mark.parametrize(("n", "p"), SHAPES)
def test_group_errors_are_those_of_weighted_refits(n, p):
    rng = np.random.default_rng(2)
    groups, weights = 7 * rng.integers(12, size=n), rng.uniform(0.3, 3, n)
    case, target, _ = simulate(n, p, groups=groups)
    target, ridges = target[:n], DEFAULT_GRID[::2] * case.gram.scale
    expected = np.zeros(len(ridges))
    for train, test in LeaveOneGroupOut().split(target, groups=groups):
        copies = np.tile(target[train, None], len(ridges))
        model = Ridge(ridges).fit(case.train[train], copies, weights[train])
        expected += weights[test] @ (model.predict(case.train[test]) - target[test, None]) ** 2
    basis = weighted_spectrum(case.gram, weights)
    weighted = (target * np.sqrt(weights))[None]
    np.testing.assert_allclose(held_out_errors(basis, weighted, ridges, groups)[:, 0], expected, rtol=1e-5)


@pytest.mark.parametrize(("n", "p"), [(40, 200), (90, 6)])
@pytest.mark.parametrize("spread", [0.5, 4])
def test_each_row_has_its_own_weights_under_a_given_ridge(n, p, spread):
    case, target, _ = simulate(n, p)
    targets = shuffles(target[:n], 5)
    weights = np.random.default_rng(0).lognormal(0, spread, targets.shape)
    expected = [
        Ridge(3.0, solver="svd").fit(case.train, *row).predict(case.test)
        for row in zip(targets, weights, strict=True)
    ]
    found = case.decisions(KRR(ridge=3.0).fit(case.gram, targets, weights))
    np.testing.assert_allclose(found, expected, atol=1e-3 * targets.std())


@pytest.mark.parametrize("noise", [1, 1e-3])
def test_expanded_errors_of_many_samples_are_those_of_scikit_learn(noise):
    rng = np.random.default_rng(0)
    X = rng.standard_t(4, (1500, 12)) * rng.uniform(0.1, 3, 12)
    X -= X.mean(axis=0)
    targets = np.array([X @ rng.normal(size=12) + noise * rng.normal(size=1500), rng.normal(size=1500)])
    gram = Gram(LowRank(X), 12)
    basis, ridges = weighted_spectrum(gram, np.ones(1500)), DEFAULT_GRID * gram.scale
    peer = RidgeCV(ridges, store_cv_results=True, alpha_per_target=True).fit(X, targets.T)
    expanded = ExpandedErrors(basis, ridges)
    assert ExpandedErrors.suits(basis) and len(expanded.patterns) < len(ridges) - 5
    np.testing.assert_allclose(expanded(targets), peer.cv_results_.sum(axis=0).T, rtol=1e-5)
    np.testing.assert_allclose(KRR().fit(gram, targets).dual @ X, peer.coef_, atol=1e-6)


@pytest.mark.parametrize("size", [1, 3])
def test_errors_with_confounds_are_those_of_refits_that_do_not_penalise_them(size):
    rng, groups = np.random.default_rng(4), np.arange(30) // size
    case, target, _ = simulate(30, 80, groups=groups)
    confounds = rng.normal(size=(30, 2))
    target, ridges = target[:30] + 5 * confounds[:, 0], DEFAULT_GRID[::2] * case.gram.scale
    columns, expected = np.hstack([case.train, 1e5 * confounds]), np.zeros(len(ridges))
    for train, test in LeaveOneGroupOut().split(target, groups=groups):
        copies = np.tile(target[train, None], len(ridges))
        model = Ridge(ridges, solver="svd").fit(columns[train], copies)
        expected += np.square(model.predict(columns[test]) - target[test, None]).sum(axis=0)
    basis = adjusted_spectrum(replace(case.gram, confounds=confounds))
    np.testing.assert_allclose(
        held_out_errors(basis, target[None], ridges, groups)[:, 0], expected, rtol=1e-4
    )


@pytest.mark.parametrize(("n", "p"), [(90, 200), (150, 20)])
@pytest.mark.parametrize(("size", "n_confounds"), [(1, 0), (3, 0), (1, 2), (3, 2)])
@pytest.mark.parametrize(("spread", "tolerance"), [(0, 1e-4), (0.7, 0.04)])
def test_approximate_weighted_errors_are_near_those_of_refits(n, p, size, n_confounds, spread, tolerance):
    rng, groups = np.random.default_rng(5), np.arange(n) // size
    case, target, _ = simulate(n, p, groups=groups)
    confounds, weights = rng.normal(size=(n, n_confounds)), 7 * rng.lognormal(0, spread, n)
    target, grid = target[:n] + 5 * confounds.sum(axis=1), DEFAULT_GRID[::2] * case.gram.scale
    basis = adjusted_spectrum(replace(case.gram, confounds=confounds if n_confounds else None))
    ridges, errors = weighted_held_out_errors(basis, target[None], weights[None], grid, groups)
    columns, expected = np.hstack([case.train, 1e5 * confounds]), np.zeros(len(grid))
    for train, test in LeaveOneGroupOut().split(target, groups=groups):
        copies = np.tile(target[train, None], len(grid))
        model = Ridge(ridges[:, 0], solver="svd").fit(columns[train], copies, weights[train])
        expected += weights[test] @ (model.predict(columns[test]) - target[test, None]) ** 2
    np.testing.assert_allclose(errors[:, 0], expected, rtol=tolerance)


@pytest.mark.parametrize(("n", "p"), [(80, 200), (200, 30)])
def test_a_ridge_chosen_under_weights_is_as_good_as_that_of_ridgecv(n, p):
    case, target, _ = simulate(n, p)
    targets = shuffles(target[:n], 6)
    weights = np.random.default_rng(6).lognormal(0, 0.8, targets.shape)
    together = KRR().fit(case.gram, targets, weights)
    for row, ridge in enumerate(together.chosen["ridge"]):
        grid = np.append(ridge, DEFAULT_GRID * case.gram.scale * weights[row].mean())
        peer = RidgeCV(grid, store_cv_results=True).fit(case.train, targets[row], weights[row])
        assert peer.cv_results_[:, 0].sum() < 1.03 * peer.cv_results_.sum(axis=0).min()
        model = Ridge(ridge).fit(case.train, targets[row], weights[row])
        np.testing.assert_allclose(case.decisions(together)[row], model.predict(case.test), atol=1e-6)
        alone = KRR().ridge_for(case.gram, 1e-30 * targets[[row]], 1e6 * weights[[row]])
        assert alone[0] == pytest.approx(1e6 * ridge, rel=1e-5)


def test_a_constant_target_among_weighted_rows_is_fitted_by_its_value():
    case, target, _ = simulate(30, 8)
    targets = np.array([np.full(30, 2.0), target[:30]])
    solution = KRR().fit(case.gram, targets, np.random.default_rng(7).uniform(0.3, 3, targets.shape))
    np.testing.assert_allclose(case.decisions(solution)[0], 2)


@pytest.mark.parametrize("size", [1, 3])
def test_a_level_that_one_group_alone_has_counts_as_if_that_group_were_absent(size):
    groups = np.arange(30) // size
    case, target, _ = simulate(30, 80, groups=groups)
    basis = adjusted_spectrum(replace(case.gram, confounds=1.0 * (groups == 0)[:, None]))
    shifted = np.array([target[:30], target[:30] + 100 * (groups == 0)])
    errors = held_out_errors(basis, shifted, DEFAULT_GRID * case.gram.scale, groups)
    assert errors.max() < 100 * target[:30].var() and np.allclose(errors[:, 0], errors[:, 1], rtol=1e-4)


def test_groups_stop_repeated_scans_from_choosing_a_tiny_penalty():
    rng = np.random.default_rng(3)
    groups = np.repeat(np.arange(40), 2)
    features = rng.normal(size=(40, 50))[groups] + 0.01 * rng.normal(size=(80, 50))
    noise = rng.normal(size=(20, 40))[:, groups]
    loose, bound = (np.median(KRR().ridge_for(Case(features, 80, g).gram, noise)) for g in (None, groups))
    assert bound > 1000 * loose


def test_one_group_falls_back_to_single_samples():
    (plain, target, _), (lone, _, _) = simulate(30, 8), simulate(30, 8, groups=np.full(30, 4))
    assert KRR().ridge_for(lone.gram, target[None, :30]) == KRR().ridge_for(plain.gram, target[None, :30])


def test_candidates_are_relative_and_most_regularised_first():
    case, target, _ = simulate(30, 8)
    ridges = [one.ridge_for(case.gram, target[None, :30])[0] for one in KRR().candidates()]
    np.testing.assert_allclose(ridges, case.gram.scale * 10.0 ** np.arange(3, -4, -1))


def test_predicts_age_as_well_as_ridgecv(real_data):
    with (real_data / "morphometry" / "fcon1000.csv").open() as file:
        rows = list(csv.DictReader(file))
    names = [name for name in rows[0] if name not in ("sub_id", "age", "sex", "site")]
    table = np.random.default_rng(0).permutation([[float(row[n]) for n in ["age", *names]] for row in rows])
    age, features, n = table[:, 0], table[:, 1:], 700
    features = features[:, features[:n].std(axis=0) > 0]
    case = Case(features / features[:n].std(axis=0), n, dtype="f4")
    ours = case.decisions(KRR().fit(case.gram, age[None, :n]))[0]
    theirs = RidgeCV(np.logspace(-2, 5, 50)).fit(case.train, age[:n]).predict(case.test)
    assert np.abs(ours - age[n:]).mean() < 1.02 * np.abs(theirs - age[n:]).mean()
