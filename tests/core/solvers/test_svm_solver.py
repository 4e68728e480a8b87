import numpy as np
import pytest
from support_vectors import assert_matches_libsvm, factored_gram, make_features, make_gram, with_shuffles

from nipype_pronto.core.machines.svm import SVM
from nipype_pronto.core.machines.svr import SVR
from nipype_pronto.core.solvers.svm import (
    active_set,
    admm,
    least_squares,
    semismooth_newton,
    solver,
    working_set,
)
from nipype_pronto.core.solvers.svm.dual_problem import DualProblems
from nipype_pronto.core.solvers.svm.scaled_kernel import FullKernel, scaled_kernel
from nipype_pronto.core.solvers.svm.solver import solve_dual
from nipype_pronto.errors import ConvergenceError

each_form = pytest.mark.parametrize("make_gram", [make_gram, factored_gram])


def alternating(n):
    return np.where(np.arange(n) % 2, 1.0, -1.0)


@each_form
@pytest.mark.parametrize("seed", range(120))
def test_closes_the_duality_gap_on_awkward_problems(seed, make_gram):
    rng = np.random.default_rng(seed)
    n, p = rng.choice([2, 3, 6, 20, 60]), rng.choice([1, 3, 20, 200])
    features = rng.normal(size=(n, p)) * np.exp(rng.normal(size=(n, 1))) * np.exp(rng.normal(size=p))
    features[: n // 4] = features[n - n // 4 :]
    gram = make_gram(features)
    cost = 10.0 ** rng.integers(-6, 4) / gram.scale
    epsilon = rng.choice([0, 0.1, 1]) if seed % 2 else None
    target = rng.normal(size=n).round(1) if seed % 2 else np.where(np.arange(n) < rng.integers(1, n), 1, -1)
    targets = with_shuffles(target, 3, rng)
    weights = np.exp(rng.normal(size=targets.shape) * rng.integers(2))

    tubes = None if epsilon is None else np.full(4, epsilon)
    dual, intercept = solve_dual(gram, targets, np.full(4, cost), weights, tubes)

    fitted = dual @ gram.matrix
    residuals = targets - fitted - intercept[:, None]
    losses = np.maximum(targets * residuals if epsilon is None else np.abs(residuals) - epsilon, 0)
    gap = (dual * (fitted - targets) + (epsilon or 0) * np.abs(dual) + cost * weights * losses).sum(axis=1)
    assert np.all(gap <= 1e-4 * cost * (weights * (dual != 0)).sum(axis=1) + 1e-12 * cost)
    assert np.all(np.abs(dual) <= cost * weights * (1 + 1e-12))
    assert np.all(np.abs(dual.sum(axis=1)) <= 1e-12 * np.abs(dual).sum(axis=1))
    assert epsilon is not None or np.all(dual * targets >= 0)


@each_form
@pytest.mark.parametrize("shape", ["wide", "tall"])
def test_a_row_is_solved_alike_alone_and_in_any_chunk(shape, make_gram, monkeypatch):
    monkeypatch.setattr("nipype_pronto.core.solvers.svm.solver.CHUNK_ENTRIES", 1)
    rng = np.random.default_rng(0)
    gram = make_gram(make_features(shape, rng))
    targets = with_shuffles(alternating(len(gram.matrix)), 600, rng)
    cost = np.full(len(targets), 3 / gram.scale)
    dual, intercept = solve_dual(gram, targets, cost)
    for row in (0, 300, 600):
        alone, own_intercept = solve_dual(gram, targets[[row]], cost[:1])
        np.testing.assert_allclose(alone[0] @ gram.matrix, dual[row] @ gram.matrix, atol=2e-5)
        assert own_intercept[0] == pytest.approx(intercept[row], abs=2e-5)


@each_form
def test_the_three_methods_agree(make_gram):
    rng = np.random.default_rng(1)
    gram, targets = make_gram(make_features("square", rng)), with_shuffles(alternating(40), 9, rng)
    problems = DualProblems(targets, 10 * np.minimum(targets, 0), 10 * np.maximum(targets, 0), None)
    kernel = scaled_kernel(gram.kernel, gram.scale, gram.n_features)
    exact, _, certified = semismooth_newton.solve(kernel, problems, np.zeros(targets.shape), 1.0)
    cost = np.full(10, 10)
    state, penalty, _ = admm.iterate(kernel, problems, 0.1, cost, None, admm.Stage(np.float64, 0, 128, 3))
    early = admm.iterate(kernel, problems, 0.1, cost, None, admm.Stage(np.float32, 0, 18, 0))[0]
    finished, _, also_certified = active_set.solve(kernel, problems, early, penalty)
    assert also_certified.all()
    np.testing.assert_allclose(kernel.times(finished), kernel.times(exact), atol=1e-3)
    assert certified.all()
    np.testing.assert_allclose(kernel.times(problems.shrink(state, penalty)), kernel.times(exact), atol=1e-3)


@pytest.mark.parametrize("relative_cost", [0.9, 1.5, 1e4])
@pytest.mark.parametrize("seed", range(3))
def test_least_squares_holds_samples_at_either_bound_as_libsvm_does(seed, relative_cost, monkeypatch):
    monkeypatch.setattr(least_squares, "LEAST_COST", 0)
    monkeypatch.setattr(least_squares, "MOST_HELD", 1)
    monkeypatch.setattr(admm, "iterate", None)  # No row may need it.
    rng = np.random.default_rng(seed)
    gram, targets = make_gram(rng.normal(size=(80, 200))), with_shuffles(alternating(80), 5, rng)
    weights = rng.uniform(1, 3, targets.shape)
    solution = SVM(relative_cost=relative_cost).fit(gram, targets, weights)
    assert_matches_libsvm(gram, targets, solution, weights, tolerance=2e-6)
    assert (solution.dual == 0).any()
    assert np.isclose(np.abs(solution.dual) * gram.scale, relative_cost * weights).any() == (
        relative_cost < 2
    )


@pytest.mark.parametrize("noise", [0, 1e-6, 1e-3])
def test_hard_margins_match_libsvm_on_a_kernel_that_is_nearly_singular(noise):
    rng = np.random.default_rng(7)
    features, confound = rng.normal(size=(60, 3000)), rng.normal(size=60)
    confound -= confound.mean()
    features -= (1 - noise) * np.outer(confound, confound @ features) / (confound @ confound)
    gram, targets = make_gram(features), with_shuffles(alternating(60), 9, rng)
    assert_matches_libsvm(gram, targets, SVM().fit(gram, targets))


def test_a_large_kernel_that_double_precision_leaves_short_is_given_more_steps(monkeypatch):
    monkeypatch.setattr(solver, "SINGLE_TOLERANCE", 1e-2)
    monkeypatch.setattr(solver, "DOUBLE_TOLERANCE", 5e-7)
    monkeypatch.setattr(semismooth_newton, "solve", None)  # No row may need it.
    rng = np.random.default_rng(8)
    features = rng.normal(size=(200, 300)) / np.arange(1, 301)
    gram, targets = make_gram(features), with_shuffles(alternating(200), 3, rng)
    assert_matches_libsvm(gram, targets, SVM(relative_cost=1e4).fit(gram, targets))


def test_certificate_accepts_only_the_optimum():
    matrix, targets = np.array([[1.0, -1], [-1, 1]]), np.tile([1.0, -1], (4, 1))
    problems = DualProblems(targets, np.minimum(targets, 0), np.maximum(targets, 0), None)
    dual = np.array([[0.5, -0.5], [0.501, -0.501], [0, 0], [0.6, -0.4]])
    assert problems.certify(dual, dual @ matrix)[0].tolist() == [True, False, False, False]


def test_intercept_is_midway_when_no_coefficient_is_free():
    features = np.array([[-3.0], [-1], [0], [4]])
    dual, intercept = solve_dual(make_gram(features), np.array([[-1.0, -1, 1, 1]]), np.array([0.01]))
    np.testing.assert_allclose(dual[0], [-0.01, -0.01, 0.01, 0.01])
    assert intercept[0] == pytest.approx(((-1 + 3 * 0.08) + (1 - 4 * 0.08)) / 2)


@each_form
def test_finds_no_weights_where_none_are_best(make_gram):
    rng = np.random.default_rng(2)
    gram = make_gram(rng.normal(size=(200, 3)))
    targets = with_shuffles(np.where(np.arange(200) < 30, 1, -1), 5, rng)
    dual, intercept = solve_dual(gram, targets, np.full(6, 1000 / gram.scale))
    np.testing.assert_allclose(dual @ gram.matrix + intercept[:, None], -1, atol=0.01)


def test_refuses_a_cost_at_which_rounding_would_decide():
    gram = make_gram(np.random.default_rng(3).normal(size=(100, 4)))
    with pytest.raises(ConvergenceError, match="--cost"):
        solve_dual(gram, alternating(100)[None], np.array([1e9]))


def test_a_factor_is_refused_a_cost_that_would_void_the_certificate():
    gram = factored_gram(np.random.default_rng(3).normal(size=(100, 4)))
    with pytest.raises(ConvergenceError, match="--cost"):
        solve_dual(gram, alternating(100)[None], np.array([1e13]))


@pytest.mark.parametrize("count", [1, 4, 30, 150])
def test_a_factor_solves_for_the_free_samples_as_the_matrix_does(count):
    rng = np.random.default_rng(5)
    gram = factored_gram(rng.normal(size=(200, 5)) * 7)
    free = rng.permuted(np.arange(200) < np.array([[count], [3], [count + 9]]), axis=1)
    given = free, np.full((3, 1), 0.01), rng.normal(size=free.shape), rng.normal(size=(3, 1))
    for kernel in (gram.kernel, gram.matrix):
        change, bias = scaled_kernel(kernel, gram.scale, 5).solve_free(*given)
        left_side = change @ gram.matrix / gram.scale + 0.01 * change + bias
        np.testing.assert_allclose(left_side[free], given[2][free], atol=1e-8)
        np.testing.assert_allclose(change.sum(axis=1, keepdims=True), given[3], atol=1e-8)
        assert not change[~free].any()


@each_form
@pytest.mark.parametrize("machine", [SVM(), SVR()], ids=["svm", "svr"])
def test_soft_margins_of_many_samples_match_libsvm(machine, make_gram):
    rng = np.random.default_rng(6)
    features = rng.normal(size=(300, 40))
    gram, score = make_gram(features), features[:, 0] + rng.normal(size=300)
    targets = with_shuffles(np.sign(score) if machine.name == "svm" else score, 3, rng)
    assert_matches_libsvm(gram, targets, machine.fit(gram, targets))


def test_never_returns_an_uncertified_row(monkeypatch):
    monkeypatch.setattr("nipype_pronto.core.solvers.svm.dual_problem.TOLERANCE", -1)
    monkeypatch.setattr(semismooth_newton, "MOST_ITERATIONS", 5)
    gram = make_gram(make_features("wide", np.random.default_rng(4)))
    with pytest.raises(ConvergenceError, match="could not certify"):
        solve_dual(gram, alternating(40)[None], np.ones(1))


@pytest.mark.parametrize("machine", [SVM(), SVR()], ids=["svm", "svr"])
@pytest.mark.parametrize("steps", [4, 48])
def test_working_sets_give_the_solution_of_all_the_samples(machine, steps, monkeypatch):
    monkeypatch.setattr(working_set, "FEWEST_SAMPLES", 0)
    monkeypatch.setattr(working_set, "ADMM_STEPS", (steps, 72))  # Few steps leave samples misplaced.
    finished, solve = [], working_set.solve
    monkeypatch.setattr(working_set, "solve", lambda *given: finished.append(solve(*given)) or finished[-1])
    rng = np.random.default_rng(0)
    features = rng.normal(size=(600, 8))
    score = features[:, 0] + rng.normal(size=600)
    gram = factored_gram(features)
    targets = with_shuffles(np.sign(score) if machine.name == "svm" else score, 2, rng)
    weights = rng.uniform(0.5, 2, targets.shape)
    assert_matches_libsvm(gram, targets, machine.fit(gram, targets, weights), weights)
    assert any(certified.any() for _, _, certified in finished)


def test_rounding_noise_around_an_optimum_of_zero_is_certified():
    """Every target lies on the tube's edge, as with a score of two values and ε of half their distance."""
    bound, noise = np.full((1, 8), 5.0), 1e-17 * np.random.default_rng(0).normal(size=(1, 8))
    problems = DualProblems(alternating(8)[None], -bound, bound, np.ones((1, 1)))
    dual = problems.balance(noise)
    assert not dual.any() and problems.certify(dual, dual)[0].all()


@pytest.mark.filterwarnings("error")
def test_a_kernel_that_only_rounding_makes_regular_is_not_inverted():
    for seed in range(40):
        rng = np.random.default_rng(seed)
        design = np.column_stack([np.ones(12), np.arange(12) % 2])
        X = rng.normal(size=(12, 100))
        X -= design @ np.linalg.lstsq(design, X)[0]
        assert FullKernel(X @ X.T, np.mean(X**2) * 100, 100).interpolation() is None
