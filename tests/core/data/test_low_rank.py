"""A kernel that is held as its factor gives the results of the matrix, and the matrix is never formed."""

import tracemalloc
from dataclasses import dataclass, replace

import numpy as np
import pytest
from analyses import CLASSIFIERS, REGRESSORS, analysis_of, categorical, numeric, samples_of
from scipy.spatial.distance import cdist
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.svm import SVC, SVR

from nipype_pronto.analysis import steps
from nipype_pronto.core.data import quality
from nipype_pronto.core.data.distances import MOST_NEAREST, SquaredDistances
from nipype_pronto.core.data.low_rank import LowRank
from nipype_pronto.core.machines import Gram, Machine, Solution
from nipype_pronto.core.parallel import limit_threads
from nipype_pronto.core.preprocessing.kernels import compute_kernels
from nipype_pronto.io.store.kernel_file import write_kernel

N = 72


@dataclass(frozen=True)
class NearestMean(Machine):
    name, title, task = "nearest-mean", "nearest mean classifier", "classification"

    def fit(self, gram, targets, weights=None):
        positive, negative = (side / side.sum(axis=1, keepdims=True) for side in (targets > 0, targets < 0))
        dual = (positive - negative) / gram.scale
        return Solution(dual, -np.sum(dual @ gram.matrix * (positive + negative) / 2, axis=1))


def simulate(n, p, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p)) * rng.uniform(0.5, 2, p) + 10
    return X, X[:, 0] - X[:, 1] + rng.normal(size=n), rng


def study(machine, variant, n=N, p=8):
    """The features, samples and settings of a variant of the analysis."""
    X, score, rng = simulate(n, p)
    regression, people, sites = machine in REGRESSORS, np.arange(n) // 2, np.arange(n) % 3
    target = score if regression else score > np.median(score)
    age, site = numeric("age", score + 3 * rng.normal(size=n)), categorical("site", sites)
    fields, settings = {
        "plain": ({}, {}),
        "confounds": ({"confounds": (age,)}, {}),
        "normalise": ({"confounds": (age,)}, {"normalise": True}),
        "scale": ({}, {"scale": "sd"}),
        "controls": ({"controls": sites > 0}, {"scale": "controls", "controls": "site=1"}),
        "harmonise": ({"confounds": (replace(site, harmonised=True),), "strata": sites}, {}),
        "average": ({"participants": people, "groups": people}, {"average": "participant"}),
        "groups": ({"groups": np.arange(n) * 4 // n}, {}),
        "ipw": ({"ipw": (age,)}, {}),
        "tune": ({}, {"tune": True}),
        "adapt": ({}, {"adapt": True}),
        "modalities": ({}, {"normalise": True}),
        "mkl": ({}, {"mkl": 0.5}),
    }[variant]
    features = [X[:, :3], 50 * X[:, 3:]] if variant in ("modalities", "mkl") else X
    return features, samples_of(target, regression, **fields), settings | {"machine": machine}


def run(analysis, permutations=9):
    analysis = analysis.with_options(permutations=permutations, folds=3)
    model, validation = steps.train(analysis), steps.cross_validate(analysis)
    weights = steps.recover_weights(analysis, model, validation)[0]
    return validation, weights.maps, steps.map_pvalues(analysis, model).maps


VARIANTS = ["normalise", "scale", "controls", "harmonise", "average", "groups", "ipw", "adapt", "modalities"]
CASES = [(machine, variant) for machine in CLASSIFIERS + REGRESSORS for variant in ("plain", "confounds")]
CASES += [(machine, variant) for machine in ("svm", "krr") for variant in (*VARIANTS, "tune", "mkl")]
CASES += [
    ("gpr", "normalise"),
    (NearestMean(), "plain"),
    (SVC(C=0.1, kernel="precomputed", tol=1e-6), "plain"),
]


@pytest.mark.parametrize(("machine", "variant"), CASES, ids=lambda one: str(one).split("(")[0])
def test_the_factor_gives_the_results_of_the_matrix(machine, variant, monkeypatch):
    X, samples, settings = study(machine, variant)
    factored = analysis_of(X, samples, **settings)
    assert factored.factored == (variant != "mkl")
    validation, weights, pvalues = run(factored)
    monkeypatch.setattr("nipype_pronto.core.preprocessing.kernels.is_tall", lambda *shape: False)
    monkeypatch.setattr("nipype_pronto.core.arrays.VALUES_AT_ONCE", 4 * N)  # This changes nothing either.
    full = analysis_of(X, samples, **settings)
    assert not full.factored
    expected, expected_weights, expected_pvalues = run(full)

    def agree(found, wanted):
        np.testing.assert_allclose(found, wanted, atol=1e-3 * np.abs(wanted).max())

    agree(validation.decisions, expected.decisions)
    if expected.uncertainty is not None:
        agree(validation.uncertainty, expected.uncertainty)
    assert validation.pvalues == expected.pvalues
    assert "p_fwe" in pvalues and pvalues.keys() == expected_pvalues.keys()
    for name, wanted in (expected_weights | expected_pvalues).items():
        agree((weights | pvalues)[name], wanted)


@pytest.mark.parametrize(
    ("settings", "peer"),
    [
        ({"machine": "svm", "cost": 0.1}, SVC(kernel="linear", C=0.1, tol=1e-7)),
        ({"machine": "svr", "cost": 0.1, "epsilon": 0.2}, SVR(kernel="linear", C=0.1, epsilon=0.2, tol=1e-7)),
        ({"machine": "logistic", "cost": 0.1}, LogisticRegression(C=0.1, tol=1e-9, solver="newton-cg")),
        ({"machine": "krr", "ridge": 30.0}, Ridge(30.0)),
    ],
)
def test_weights_are_those_of_scikit_learn(settings, peer):
    X, samples, _ = study(settings["machine"], "plain", n=300)
    analysis = analysis_of(X, samples, **settings).with_options(permutations=0)
    weights = steps.recover_weights(analysis, steps.train(analysis, in_memory=True))[0].maps["weight"][0]
    # Here the first class is the positive one.
    peer.fit(X - 10, samples.target == 0 if samples.classes else samples.target)
    np.testing.assert_allclose(weights, peer.coef_.ravel(), atol=2e-4)


@pytest.mark.parametrize(
    ("machine", "variant"),
    [
        ("ridge", "groups"),
        ("krr", "harmonise"),
        ("gpr", "modalities"),
        ("gpc", "scale"),
        ("svm", "plain"),
        ("ridge", "adapt"),
        ("rvr", "plain"),
    ],
)
def test_no_square_matrix_is_formed(machine, variant, monkeypatch):
    monkeypatch.setattr("nipype_pronto.core.arrays.VALUES_AT_ONCE", 2**16)
    monkeypatch.setattr(steps, "CHECK_PERMUTATIONS", 2)
    run(analysis_of(*study(machine, variant)[:2], machine=machine), 2)  # Imports take memory too.
    X, samples, settings = study(machine, variant, n=2000, p=30)
    tracemalloc.start()
    with limit_threads(1):
        run(analysis_of(X, samples, **settings), permutations=2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * len(samples) ** 2


def test_a_gram_gives_its_matrix_whichever_form_it_holds():
    X = simulate(9, 2)[0]
    gram = Gram(matrix=LowRank(X), n_features=2)
    assert isinstance(gram.kernel, LowRank) and gram.scale == pytest.approx(np.mean(X**2) * 2)
    np.testing.assert_allclose(gram.matrix, X @ X.T)
    np.testing.assert_allclose(replace(gram, matrix=2 * gram.matrix).matrix, 2 * X @ X.T)


@pytest.mark.parametrize("n", [7, 60, 1811])
@pytest.mark.parametrize("form", [LowRank, lambda X: X @ X.T])
def test_nearest_samples_are_those_of_a_full_search(n, form):
    X, rows = simulate(n, 4)[0], np.arange(n)
    X[: n // 2] += 20
    distances, expected = SquaredDistances(form(X)), cdist(X, X, "sqeuclidean")
    np.testing.assert_array_equal(distances.nearest[0], np.argsort(expected)[:, :MOST_NEAREST])
    np.testing.assert_allclose(distances.nearest[1], np.sort(expected)[:, :MOST_NEAREST], atol=1e-9)
    assert distances.mean == pytest.approx(expected.mean())
    for codes in (rows, rows // 3, rows < n // 2):
        strangers = np.where(codes == codes[:, None], np.inf, expected).argmin(axis=1)
        np.testing.assert_array_equal(distances.nearest_stranger(rows, codes), strangers)


def test_copies_and_outliers_are_found_in_either_form():
    X, score, rng = simulate(450, 60)
    X[7], X[9], X[20] = X[300], X[100] + 0.05 * rng.normal(size=60), 3 * X[20]
    samples, pictures = samples_of(score, regression=True), []
    (factored,) = analysis_of(X, samples, machine="krr").modalities
    for modality in (factored, replace(factored, kernels=compute_kernels(factored.features))):
        found = steps.find_dependence(samples, [modality])
        assert found.duplicates.tolist() == [[7, 300]] and found.near_copies.tolist() == [[9, 100]]
        assert [one[:2] for one in found.closest["m0"]] == [(7, 300), (9, 100)]
        assert [row for row, _ in quality.outliers(modality.likeness())] == [20]
        pictures.append(quality.kernel_picture(modality.likeness(), np.argsort(score)))
    np.testing.assert_allclose(*pictures, atol=1e-6)


def test_a_factor_is_written_as_its_matrix(tmp_path):
    X = simulate(300, 3)[0]
    np.testing.assert_allclose(np.load(write_kernel(tmp_path / "a.npy", LowRank(X))), X @ X.T)
    np.testing.assert_allclose(np.load(write_kernel(tmp_path / "b.npy", LowRank(X), stacked=True)), [X @ X.T])
