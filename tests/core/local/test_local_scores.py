"""Searchlights and regions against plain scikit-learn loops."""

import numpy as np
import pytest
from analyses import analysis_of, numeric, samples_of
from scipy.sparse.csgraph import floyd_warshall
from scipy.spatial import Delaunay
from scipy.spatial.distance import cdist
from sklearn.linear_model import LinearRegression, Ridge, RidgeClassifier
from sklearn.metrics import balanced_accuracy_score
from sklearn.preprocessing import StandardScaler, normalize
from sklearn.svm import SVC

from nipype_pronto.core.data import features
from nipype_pronto.core.data.blocks import BlockResults
from nipype_pronto.core.local import searchlight
from nipype_pronto.core.local.batched_ridge import BatchedRidge
from nipype_pronto.core.local.regions import RegionScores, score_regions
from nipype_pronto.core.local.searchlight import Searchlight
from nipype_pronto.core.local.spheres import Structure
from nipype_pronto.core.validation.cross_validation import score_permutations
from nipype_pronto.core.validation.folds import make_folds
from nipype_pronto.errors import InputError

POINTS = np.argwhere(np.ones((8, 7, 6)))[np.random.default_rng(0).random(336) < 0.85] * [2.0, 2.0, 3.0]
VOLUME = Structure(POINTS, np.arange(len(POINTS)))
CORNER = np.linalg.norm(POINTS, axis=1) < 5


@pytest.fixture(autouse=True)
def several_pieces(monkeypatch):
    monkeypatch.setattr(features, "BLOCK_VALUES", 1)
    monkeypatch.setattr(searchlight, "SPHERES_PER_TILE", 80)


def study(n_classes, n=36, effect=1.0, **more):
    rng = np.random.default_rng(n_classes)
    target = np.arange(n) % n_classes if n_classes else rng.normal(50, 1, n)
    X = rng.normal(size=(n, len(POINTS))) * rng.uniform(1, 2, len(POINTS)) + 100
    X[:, CORNER] += effect * np.outer(target - target.mean(), rng.normal(size=CORNER.sum()))
    return X, samples_of(target, not n_classes, **more)


def scan(analysis, radius, structure=VOLUME, shards=1):
    light, folds = (
        Searchlight(analysis, [[structure]], radius),
        make_folds(analysis.samples, analysis.validation),
    )
    parts = [light.scan(folds, (index, shards)) for index in range(shards)]
    return *light.conclude(BlockResults.join(parts)), folds


def loop(X, target, folds, model, prepare=lambda X, train: X):
    """`model` makes an estimator from the training features."""
    scores = []
    for outer in folds.of_sample:
        predicted = np.empty(len(target))
        for test in outer == np.unique(outer)[:, None]:
            values = prepare(X, ~test)
            fitted = model(values[~test]).fit(values[~test], target[~test])
            predicted[test] = fitted.predict(values[test])
        regression = isinstance(fitted, Ridge)
        scores.append(
            np.corrcoef(target, predicted)[0, 1] if regression else balanced_accuracy_score(target, predicted)
        )
    return np.mean(scores)


def default_ridge(n_classes):
    return lambda X: (RidgeClassifier if n_classes else Ridge)(alpha=X.var(axis=0).sum())


@pytest.mark.parametrize("n_classes", [0, 2, 3])
@pytest.mark.parametrize("radius", [3, 6.5], ids=["few features", "more features than samples"])
def test_ridge_in_spheres_is_scikit_learns_under_every_labelling(n_classes, radius):
    X, samples = study(n_classes, n=35)
    analysis = analysis_of(X, samples, machine="ridge" if n_classes else "krr")
    analysis = analysis.with_options(permutations=3, folds=3, repeats=2)
    _, draws, folds = scan(analysis, radius)
    labels = score_permutations(analysis, folds)[0:4].target
    for centre, draw in ((0, 0), (140, 0), (141, 1), (len(POINTS) - 1, 3)):
        sphere = X[:, cdist(POINTS[[centre]], POINTS)[0] <= radius]
        expected = loop(sphere, labels[draw], folds, default_ridge(n_classes))
        assert draws[draw, centre] == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("normalise", [False, True])
def test_operations_are_fitted_on_the_training_rows_of_each_sphere(normalise):
    age = np.random.default_rng(5).normal(size=(36, 1))
    X, samples = study(0, confounds=(numeric("age", age[:, 0]),))
    X += age * np.arange(X.shape[1]) / 100

    def prepare(X, train):
        X = StandardScaler().fit(X[train]).transform(X)
        X = X - LinearRegression().fit(age[train], X[train]).predict(age)
        return normalize(X) if normalise else X

    analysis = analysis_of(X, samples, machine="krr", ridge=2.0, scale="sd", normalise=normalise)
    results, _, folds = scan(analysis.with_options(permutations=0, folds=4), 4)
    for centre in (3, 200):
        sphere = X[:, cdist(POINTS[[centre]], POINTS)[0] <= 4]
        expected = loop(sphere, samples.target, folds, lambda _: Ridge(2.0), prepare)
        assert results.maps["searchlight"][0, centre] == pytest.approx(expected, abs=1e-5)
    assert list(results.maps) == ["searchlight"]


@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_sites_that_differ_in_their_labels_do_not_hide_an_effect(n_classes, monkeypatch):
    rng, sites = np.random.default_rng(0), np.arange(60) // 20
    target = rng.normal(size=60) + sites
    if n_classes:
        target = np.argsort(np.argsort(target)) * n_classes // 60
    X = rng.normal(size=(60, 30))
    X[:, :8] += 0.6 * target[:, None]
    samples = samples_of(target, not n_classes, folds=sites, fold_names=("a", "b", "c"))
    analysis = analysis_of(X, samples, machine="ridge" if n_classes else "krr").with_options(permutations=4)
    quick = scan(analysis, 3, structure := Structure(POINTS[:30], np.arange(30)))[1]
    monkeypatch.setattr(BatchedRidge, "applies", lambda _: False)
    _, one_by_one, folds = scan(analysis, 3, structure)
    np.testing.assert_allclose(quick, one_by_one, atol=1e-5)
    sphere = X[:, cdist(POINTS[[1]], POINTS[:30])[0] <= 3]
    assert quick[0, 1] > loop(sphere, target, folds, default_ridge(n_classes)) + 0.05


def test_another_machine_is_fitted_sphere_by_sphere():
    X, samples = study(2)
    analysis = analysis_of(X[:, :12], samples, machine="svm", cost=0.5).with_options(permutations=0, folds=3)
    results, _, folds = scan(analysis, 3, Structure(POINTS[:12], np.arange(12)))
    spheres = cdist(POINTS[:12], POINTS[:12]) <= 3
    model = SVC(kernel="linear", C=0.5, tol=1e-8)
    expected = [loop(X[:, :12][:, one], samples.target, folds, lambda _: model) for one in spheres]
    assert not BatchedRidge.applies(analysis)
    np.testing.assert_allclose(results.maps["searchlight"][0], expected, atol=1e-6)


def test_the_effect_is_found_where_it_is_however_the_work_is_split():
    analysis = analysis_of(*study(2, n=60, effect=3), machine="ridge").with_options(permutations=99)
    whole, split = (scan(analysis, 3, shards=count)[0].maps for count in (1, 7))
    found, reached = whole["searchlight_p_fwe"][0] <= 0.05, cdist(POINTS, POINTS[CORNER]).min(axis=1) <= 3
    assert found[CORNER].all() and not found[~reached].any()
    assert all(np.array_equal(whole[stat], split[stat]) for stat in whole)


def test_balancing_finds_a_small_class():
    X, _ = study(2, n=80, effect=0)
    samples = samples_of(np.arange(80) % 5 == 0)
    X[:, CORNER] += 0.9 * samples.target[:, None]
    plain, balanced = (
        scan(analysis_of(X, samples, machine="ridge", class_weight=one).with_options(permutations=0), 3)[0]
        for one in ("none", "balanced")
    )
    assert "--class-weight balanced" in plain.notes[0] and not balanced.notes
    assert balanced.maps["searchlight"][0, CORNER].mean() > plain.maps["searchlight"][0, CORNER].mean() + 0.04
    assert balanced.maps["searchlight"][0, ~CORNER].mean() == pytest.approx(0.5, abs=0.03)


def test_constant_spheres_score_at_chance_and_huge_ones_are_refused(monkeypatch):
    X, samples = study(3)
    X[:, :100] = 7
    analysis = analysis_of(X, samples, machine="ridge").with_options(permutations=19, folds=3)
    maps = scan(analysis, 2)[0].maps
    assert maps["searchlight"][0, 0] == pytest.approx(1 / 3) and maps["searchlight_p_fwe"][0, 0] == 1
    monkeypatch.setattr(searchlight, "LARGEST_SPHERE", 100)
    with pytest.raises(InputError, match="smaller radius"):
        scan(analysis, 20)


def test_discs_follow_the_surface_and_not_the_air():
    flat = np.random.default_rng(0).random((150, 2)) * [30, 10]
    triangles = Delaunay(flat).simplices
    folded = np.column_stack([np.abs(flat[:, 0] - 15), flat[:, 1], 0.3 * np.sign(flat[:, 0] - 15)])
    lengths = np.zeros((150, 150))
    for first, second in ((0, 1), (1, 2), (2, 0)):
        ends = triangles[:, first], triangles[:, second]
        lengths[ends] = np.linalg.norm(folded[ends[0]] - folded[ends[1]], axis=1)
    vertices = np.arange(0, 150, 2)
    within = floyd_warshall(lengths, directed=False)[:, vertices] <= 4
    surface = Structure.of_mesh(folded, triangles, vertices, np.arange(75))
    tiles = surface.tiles(10)
    assert sorted(np.concatenate(tiles)) == list(vertices)
    for tile in tiles:
        for centre, members in zip(tile, surface.spheres(tile, 4), strict=True):
            assert list(members[members >= 0]) == list(np.flatnonzero(within[centre]))
    assert within.sum() < 0.7 * np.sum(cdist(folded, folded[vertices]) <= 4)


@pytest.mark.parametrize(
    ("n_classes", "settings", "model"),
    [
        (2, {"cost": 0.01}, SVC(kernel="linear", C=0.01, tol=1e-8)),
        (2, {"cost": 0.01, "mkl": 1.0}, SVC(kernel="linear", C=0.01, tol=1e-8)),
        (0, {"machine": "krr", "ridge": 30.0}, Ridge(30.0)),
    ],
)
def test_regions_are_scored_alone_and_corrected_together(n_classes, settings, model):
    X, samples = study(n_classes, n=48, effect=3)
    regions = np.where(CORNER, 2, np.arange(len(POINTS)) % 5 - 1)
    X[:, regions == 3] = 1
    analysis = analysis_of(X, samples, regions, **settings).with_options(permutations=39, folds=4)
    folds = make_folds(samples, analysis.validation)
    scored = RegionScores.join([score_regions(analysis, folds, (index, 5)) for index in range(5)])
    expected = [loop(X[:, regions == code], samples.target, folds, lambda _: model) for code in range(3)]
    np.testing.assert_allclose(scored.tested[0], [*expected, np.nan], atol=1e-6)
    p, best = scored.pvalues(), np.nanmax(scored.tested, axis=1)
    np.testing.assert_allclose(p["p_fwe"][:3], [np.mean(best >= one - 1e-6) for one in expected])
    assert p["p_fwe"][2] == 0.025 and p["p_fwe"][:2].min() > 0.05 and np.isnan(p["p"][3])
