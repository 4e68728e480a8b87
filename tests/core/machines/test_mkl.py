import csv
import tracemalloc
from dataclasses import replace

import cvxpy as cp
import nibabel as nb
import numpy as np
import pytest
from nibabel.processing import resample_from_to
from sklearn.svm import SVC

from nipype_pronto.core.machines import Gram, build_machine
from nipype_pronto.core.machines.krr import KRR
from nipype_pronto.core.machines.mkl import MKL
from nipype_pronto.core.machines.ridge import RidgeClassifier
from nipype_pronto.core.machines.svm import SVM
from nipype_pronto.core.machines.svr import SVR
from nipype_pronto.core.solvers.mkl import admm, solver
from nipype_pronto.errors import ConvergenceError, InputError
from nipype_pronto.settings import ModelSettings

BASES = [SVM(), KRR(), SVR()]
each_base = pytest.mark.parametrize("base", BASES, ids=lambda base: base.name)

# Samples, the width of each block of features, and how many scans are repeated with another target.
DESIGNS = {
    "wide": (24, [30, 40, 30, 35], 0),
    "single features": (40, [1] * 8, 0),
    "more kernels than samples": (12, [1] * 20, 0),
    "tall": (50, [3, 2, 4], 0),
    "repeated scans": (24, [15, 1, 20], 4),
}


def on_one_scale(blocks):
    centred = [block - block.mean(axis=0) for block in blocks]
    return [block / (np.sqrt((block**2).sum(axis=1).mean()) or 1) for block in centred]


def gram_of(blocks, dtype=float):
    parts = np.array([block @ block.T for block in blocks], dtype)
    return Gram(parts.sum(axis=0, dtype=float), sum(block.shape[1] for block in blocks), parts=parts)


def study(base, design="wide", rows=1, seed=0):
    """Blocks of features, and targets: row 0 follows the first block, and the others are its shuffles."""
    size, widths, repeats = DESIGNS[design]
    rng = np.random.default_rng(seed)
    blocks = [rng.standard_normal((size, width)) for width in widths]
    hidden = rng.standard_normal(size)
    blocks[0] += hidden[:, None]
    for block in blocks:
        block[:repeats] = block[size - repeats :]
    target = np.where(hidden > 0.2, 1.0, -1.0) if base.task == "classification" else 50 + 3 * hidden
    return on_one_scale(blocks), np.array([target] + [rng.permutation(target) for _ in range(rows - 1)])


def penalised(base, cost):
    return KRR(ridge=1 / cost) if isinstance(base, KRR) else replace(base, cost=cost)


def objective(machine, blocks, target, weights, vectors, intercept):
    """The primal objective on the features, as a cvxpy expression of constants or variables."""
    base, ratio = machine.base, machine.l1_ratio
    decisions = sum(block @ vector for block, vector in zip(blocks, vectors, strict=True)) + intercept
    lengths = cp.hstack([cp.norm(vector) for vector in vectors])
    penalty = ratio * cp.square(cp.sum(lengths)) + (1 - ratio) * cp.sum(cp.square(lengths))
    if isinstance(base, KRR):
        losses = cp.square(target - decisions) / (2 * base.ridge)
    elif isinstance(base, SVR):
        losses = base.cost * cp.pos(cp.abs(target - decisions) - 0.1 * target.std())
    else:
        losses = base.cost * cp.pos(1 - cp.multiply(target, decisions))
    return penalty / 2 + weights @ losses


def achieved_and_optimum(machine, blocks, target, weights):
    fit = machine.fit(gram_of(blocks), target[None], weights[None])
    ours = [beta * block.T @ fit.dual[0] for beta, block in zip(fit.kernel_weights[0], blocks, strict=True)]
    achieved = objective(machine, blocks, target, weights, ours, fit.intercept[0]).value
    free = [cp.Variable(block.shape[1]) for block in blocks]
    problem = cp.Problem(cp.Minimize(objective(machine, blocks, target, weights, free, cp.Variable())))
    return achieved, problem.solve(solver="CLARABEL"), fit


def decisions(gram, fit):
    return np.einsum("bm,mij,bj->bi", fit.kernel_weights, gram.parts, fit.dual) + fit.intercept[:, None]


@each_base
@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.parametrize(("ratio", "cost"), [(1, 0.3), (1, 1e3), (0.5, 5), (0.05, 1e3)])
def test_objective_matches_a_convex_solver(base, design, ratio, cost):
    blocks, targets = study(base, design)
    machine = MKL(penalised(base, cost), ratio)
    achieved, optimum, fit = achieved_and_optimum(machine, blocks, targets[0], np.ones(targets.shape[1]))
    assert achieved == pytest.approx(optimum, rel=1e-5)
    assert fit.chosen["duality_gap"][0] <= machine.gap
    beta = fit.kernel_weights[0]
    assert (beta >= 0).all()
    assert (ratio * beta / (1 - (1 - ratio) * beta)).sum() == pytest.approx(1)


@pytest.mark.parametrize("design", ["wide", "tall", "repeated scans"])
@pytest.mark.parametrize("ridge", [None, 0.1, 30.0])
def test_two_kernels_of_ridge_are_solved_without_iterating(design, ridge, monkeypatch):
    blocks, targets = study(KRR(), design, rows=12)
    blocks, machine = blocks[:2], MKL(KRR(ridge))
    gram = gram_of(blocks)
    with monkeypatch.context() as patch:
        patch.setattr(solver, "STEP_RULES", ())
        patch.setattr(solver, "ADMM_ROUNDS", 0)
        fit = machine.fit(gram, targets)
        if ridge:
            achieved, optimum, _ = achieved_and_optimum(machine, blocks, targets[0], np.ones(gram.n_samples))
            assert achieved == pytest.approx(optimum, rel=1e-6)
    monkeypatch.setattr(solver.two_kernels, "solvable_rows", lambda *given: np.arange(0))
    iterated = replace(machine, gap=1e-9).fit(gram, targets)
    np.testing.assert_allclose(fit.kernel_weights, iterated.kernel_weights, atol=1e-3)
    np.testing.assert_array_equal(fit.kernel_weights == 0, iterated.kernel_weights == 0)
    np.testing.assert_allclose(decisions(gram, fit), decisions(gram, iterated), atol=1e-3)


@each_base
@pytest.mark.parametrize("ratio", [1, 0.4])
def test_sample_weights_multiply_the_losses(base, ratio):
    blocks, targets = study(base, "tall")
    weights = np.random.default_rng(1).lognormal(size=targets.shape[1])
    achieved, optimum, _ = achieved_and_optimum(MKL(penalised(base, 2), ratio), blocks, targets[0], weights)
    assert achieved == pytest.approx(optimum, rel=1e-5)


@each_base
@pytest.mark.parametrize("ratio", [1, 0.3])
def test_a_loose_gap_still_bounds_the_error(base, ratio):
    blocks, targets = study(base)
    machine = MKL(penalised(base, 3), ratio, gap=0.2)
    achieved, optimum, fit = achieved_and_optimum(machine, blocks, targets[0], np.ones(targets.shape[1]))
    assert 1e-6 < (achieved - optimum) / achieved <= fit.chosen["duality_gap"][0] <= 0.2


def test_matches_or_beats_pronto(reference):
    features, labels = np.array(reference["X"]), np.array(reference["label"], float)[:36]
    blocks = np.split(features - features[:36].mean(axis=0), 6, axis=1)
    blocks = [block / np.linalg.norm(block, axis=1, keepdims=True) for block in blocks]
    blocks = [block - block[:36].mean(axis=0) for block in blocks]
    gram = gram_of([block[:36] for block in blocks])
    fit = MKL(SVM(cost=1)).fit(gram, labels[None])

    def optimum_for(beta):
        kernel = np.tensordot(beta, gram.parts, 1)
        model = SVC(kernel="precomputed", C=1, tol=1e-9).fit(kernel, labels)
        dual = model.dual_coef_[0]
        return np.abs(dual).sum() - dual @ kernel[np.ix_(model.support_, model.support_)] @ dual / 2

    beta, theirs = fit.kernel_weights[0], np.array(reference["pronto"]["mkl_beta"])
    assert 0.99 * optimum_for(theirs) <= optimum_for(beta) <= optimum_for(theirs)
    np.testing.assert_allclose(beta, theirs, atol=0.05)
    cross = np.tensordot(beta, [block[36:] @ block[:36].T for block in blocks], 1)
    np.testing.assert_allclose(cross @ fit.dual[0] + fit.intercept[0], reference["pronto"]["mkl"], atol=0.1)


@each_base
@pytest.mark.parametrize(("count", "ratio"), [(1, 1), (1, 0.5), (4, 0)])
def test_one_kernel_or_ratio_zero_is_the_plain_machine(base, count, ratio):
    blocks, targets = study(base, rows=3)
    fit = MKL(base, ratio).fit(gram_of(blocks[:count]), targets)
    plain = base.fit(gram_of(blocks[:count]), targets)
    np.testing.assert_array_equal(fit.dual, plain.dual)
    np.testing.assert_array_equal(fit.intercept, plain.intercept)
    np.testing.assert_array_equal(fit.kernel_weights, np.ones((3, count)))


@each_base
def test_a_small_ratio_approaches_the_plain_machine(base):
    blocks, targets = study(base, rows=3)
    gram = gram_of(blocks)
    near, plain = (decisions(gram, MKL(base, ratio).fit(gram, targets)) for ratio in (1e-4, 0))
    np.testing.assert_allclose(near, plain, atol=0.01)


@each_base
@pytest.mark.parametrize("ratio", [1, 0.5])
def test_unselected_and_empty_kernels_get_exactly_zero(base, ratio):
    blocks, targets = study(base)
    # A fainter copy of a kernel can never be worth its penalty.
    gram = gram_of([*blocks, 0 * blocks[0], 0.1 * blocks[0]])
    beta = MKL(base, ratio).fit(gram, targets).kernel_weights[0]
    assert beta.argmax() == 0
    assert list(beta[-2:]) == [0, 0]


@each_base
def test_equal_kernels_share_their_weight(base):
    blocks, targets = study(base)
    beta = MKL(base).fit(gram_of([blocks[0], *blocks]), targets).kernel_weights[0]
    assert beta[0] == pytest.approx(beta[1], rel=1e-4)


@each_base
@pytest.mark.parametrize("design", ["wide", "single features"])
def test_a_row_does_not_depend_on_the_others(base, design):
    blocks, targets = study(base, design, rows=40)
    weights = np.random.default_rng(2).uniform(0.5, 2, targets.shape)
    gram = gram_of(blocks, np.float32)
    together = MKL(base).fit(gram, targets, weights)
    for row in (0, 7, 39):
        alone = MKL(base).fit(gram, targets[[row]], weights[[row]])
        np.testing.assert_allclose(alone.kernel_weights[0], together.kernel_weights[row], atol=1e-7)
        np.testing.assert_allclose(decisions(gram, alone)[0], decisions(gram, together)[row], atol=1e-7)


@each_base
def test_units_do_not_matter(base):
    blocks, targets = study(base, rows=4)
    stretch, shift = (1e-5, 3.0) if base.task == "regression" else (1, 0)
    gram, scaled = gram_of(blocks), gram_of([1e3 * block for block in blocks])
    fit, other = MKL(base, 0.7).fit(gram, targets), MKL(base, 0.7).fit(scaled, stretch * targets + shift)
    np.testing.assert_allclose(other.kernel_weights, fit.kernel_weights, atol=1e-7)
    np.testing.assert_allclose((decisions(scaled, other) - shift) / stretch, decisions(gram, fit), atol=1e-6)


@pytest.mark.parametrize(("base", "spread"), [(KRR(ridge=1), 0), (SVR(), 0), (SVR(epsilon=100), 1)])
def test_targets_that_a_constant_fits_need_no_weights(base, spread):
    blocks, targets = study(base, rows=2)
    targets[0] = 7 + spread * np.linspace(-1, 1, targets.shape[1])
    fit = MKL(base).fit(gram_of(blocks), targets)
    assert not fit.dual[0].any()
    assert fit.intercept[0] == pytest.approx(7)


@pytest.mark.parametrize("seed", range(40))
def test_awkward_problems_are_certified(seed):
    rng = np.random.default_rng(seed)
    size = rng.choice([5, 15, 40])
    present = rng.choice([0.3, 1])
    blocks = [
        rng.standard_normal((size, rng.choice([1, 2, 30]))) * (rng.random((size, 1)) < present)
        for _ in range(rng.choice([2, 5, 25]))
    ]
    blocks[0][0] += 1
    targets = rng.permuted(np.tile(np.where(np.arange(size) < size / 3, 1.0, -1.0), (4, 1)), axis=1)
    machine = MKL(penalised(BASES[seed % 3], rng.choice([0.01, 10, 1e4])), rng.choice([1, 1, 0.5, 0.02]))
    fit = machine.fit(gram_of(on_one_scale(blocks), np.float32), targets, rng.lognormal(size=targets.shape))
    assert fit.chosen["duality_gap"].max() <= 1e-4


@each_base
@pytest.mark.parametrize(("ratio", "cost"), [(1, 3), (1, 1e3), (0.3, 1e3)])
@pytest.mark.parametrize("without", [("ADMM_ROUNDS", 0), ("STEP_RULES", ())], ids=["interior point", "admm"])
def test_either_method_alone_solves_shuffled_labels(base, ratio, cost, without, monkeypatch):
    monkeypatch.setattr(solver, *without)
    monkeypatch.setattr(solver, "LEAST_ADMM_GAIN", 0.5)
    blocks, targets = study(base, rows=2)
    machine = MKL(penalised(base, cost), ratio)
    achieved, optimum, fit = achieved_and_optimum(machine, blocks, targets[1], np.ones(targets.shape[1]))
    assert achieved == pytest.approx(optimum, rel=2e-6)
    assert fit.chosen["duality_gap"][0] <= machine.gap


@each_base
@pytest.mark.parametrize("length", [0, 50, np.nan])
def test_admm_that_stalls_or_diverges_leaves_no_trace(base, length, monkeypatch):
    blocks, targets = study(base, rows=3)
    monkeypatch.setattr(admm, "STABLE_PRODUCT", length)
    monkeypatch.setattr(admm, "LONGEST_STEP", length)
    found = MKL(base).fit(gram_of(blocks), targets)
    monkeypatch.setattr(solver, "ADMM_ROUNDS", 0)
    np.testing.assert_array_equal(found.dual, MKL(base).fit(gram_of(blocks), targets).dual)


def test_projection_on_the_simplex_matches_a_convex_solver():
    rng = np.random.default_rng(0)
    points, lengths, free = rng.normal(size=(4, 9)), rng.lognormal(size=(4, 9)), cp.Variable((4, 9))
    distance = cp.sum(cp.square(free - points) / lengths)
    cp.Problem(cp.Minimize(distance), [free >= 0, cp.sum(free, axis=1) == 1]).solve(solver="CLARABEL")
    np.testing.assert_allclose(admm.project_on_simplex(points, lengths), free.value, atol=1e-5)


def test_rows_that_long_steps_leave_are_finished_by_short_ones(monkeypatch):
    monkeypatch.setattr(solver, "ADMM_ROUNDS", 0)
    blocks, targets = study(SVM(), rows=3)
    usual = MKL(SVM()).fit(gram_of(blocks), targets)
    monkeypatch.setattr(solver, "STEP_RULES", (replace(solver.STEP_RULES[0], steps=2), solver.STEP_RULES[1]))
    careful = MKL(SVM()).fit(gram_of(blocks), targets)
    np.testing.assert_allclose(careful.kernel_weights, usual.kernel_weights, atol=1e-3)


def test_an_uncertified_row_is_an_error(monkeypatch):
    monkeypatch.setattr(solver, "ADMM_ROUNDS", 1)
    blocks, targets = study(SVM())
    monkeypatch.setattr(solver, "STEP_RULES", (replace(solver.STEP_RULES[0], steps=2),))
    with pytest.raises(ConvergenceError, match="smaller --cost"):
        MKL(SVM()).fit(gram_of(blocks), targets)


def test_the_stack_is_never_copied():
    rng = np.random.default_rng(0)
    gram = gram_of(on_one_scale(rng.standard_normal((200, 200, 10))), np.float32)
    tracemalloc.start()
    MKL(SVM()).fit(gram, np.tile([1.0, -1.0], (1, 100)))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < gram.parts.nbytes / 2


@each_base
def test_candidates_run_from_the_most_regularised(base):
    blocks, targets = study(base, rows=2)
    fits = list(MKL(base).fit_candidates(gram_of(blocks), targets))
    ratios = np.reshape([fit.chosen["l1_ratio"][0] for fit in fits], (3, 3))
    costs = [1 / fit.chosen["ridge"][0] if base.name == "krr" else fit.chosen["cost"][0] for fit in fits]
    assert (ratios[:, 0] == 1).all() and (np.diff(ratios, axis=1) < 0).all()
    assert (np.diff(np.reshape(costs, (3, 3)), axis=0) > 0).all()
    assert [candidate.l1_ratio for candidate in MKL(base, 0).candidates()] == [0, 0, 0]


@each_base
def test_it_stands_in_for_its_base(base):
    machine = build_machine(ModelSettings(machine=base.name, mkl=0.5))
    assert machine == MKL(base, 0.5)
    assert (machine.name, machine.task, machine.takes_weights) == (base.name, base.task, True)
    assert base.title in machine.title


def test_other_machines_and_ratios_are_refused():
    with pytest.raises(InputError, match="svm, ridge, krr or svr"):
        build_machine(ModelSettings(machine="gpr", mkl=1.0))
    with pytest.raises(InputError, match="between 0 and 1"):
        MKL(SVM(), 1.5)


def test_stroke_lesions_by_artery(real_data):
    folder = real_data / "stroke"
    with (folder / "participants.tsv").open() as table:
        people = [row for row in csv.DictReader(table, delimiter="\t") if row["severity"] != "moderate"][:60]
    images = [nb.load(next(folder.glob(f"lesions/*{row['participant_id']}[._]*"))) for row in people]
    coarse = np.s_[::3, ::3, ::3]
    atlas = resample_from_to(nb.load(folder / "ArterialAtlas136.nii.gz"), images[0].slicer[coarse], order=0)
    codes = np.asarray(atlas.dataobj)
    lesions = np.array([np.asarray(image.dataobj)[coarse] for image in images])
    gram = gram_of(on_one_scale([lesions[:, codes == code] for code in np.unique(codes)[1:]]), np.float32)
    labels = np.array([1.0 if row["severity"] == "severe" else -1.0 for row in people])
    targets = np.vstack([labels, np.random.default_rng(0).permuted(np.tile(labels, (15, 1)), axis=1)])
    fit = MKL(SVM(cost=1)).fit(gram, targets)
    assert fit.chosen["duality_gap"].max() <= 1e-6
    kernel = np.tensordot(fit.kernel_weights[0], gram.parts, 1)
    plain = SVC(kernel="precomputed", C=1, tol=1e-8).fit(kernel, labels)
    np.testing.assert_allclose(decisions(gram, fit)[0], plain.decision_function(kernel), atol=1e-3)
    assert MKL(SVM()).fit(gram, targets).chosen["duality_gap"].max() <= 1e-6


@pytest.mark.parametrize("l1_ratio", [1, 0.4])
@pytest.mark.parametrize("base", [KRR(ridge=3), RidgeClassifier(ridge=3)], ids=["krr", "ridge"])
def test_few_features_are_solved_in_their_span_with_the_same_result(base, l1_ratio):
    rng = np.random.default_rng(0)
    features = rng.normal(size=(3, 70, 4))
    features -= features.mean(axis=1, keepdims=True)
    parts, targets = features @ features.mT, np.sign(features[0, :, 0] + 0.5 + rng.normal(size=(3, 70)))
    gram, machine = Gram(parts.sum(axis=0), 12, parts=parts), MKL(base, l1_ratio)
    # Weights keep it among the samples.
    found, expected = machine.fit(gram, targets), machine.fit(gram, targets, np.ones(targets.shape))
    assert "mkl span" in gram.cache
    np.testing.assert_allclose(found.kernel_weights, expected.kernel_weights, atol=3e-3)
    np.testing.assert_allclose(found.dual, expected.dual, atol=1e-3)
    np.testing.assert_allclose(found.intercept, expected.intercept, atol=1e-4)
