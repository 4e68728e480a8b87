"""Cluster mass and TFCE against plain loops over whole maps."""

import numpy as np
import pandas as pd
import pytest
from analyses import CLASSIFIERS, REGRESSORS, analysis_of, chain, infer, samples_of, smooth_images, z_scores
from scipy import ndimage
from sklearn.linear_model import Ridge

from nipype_pronto.analysis import steps
from nipype_pronto.core.data import features
from nipype_pronto.core.inference import neighbours
from nipype_pronto.core.model.training import map_permutations
from nipype_pronto.errors import InputError
from nipype_pronto.io.spaces.contacts import voxel_faces

SHAPE = (12, 10, 9)
FACES = voxel_faces(np.nonzero(np.ones(SHAPE)), SHAPE)


@pytest.fixture(autouse=True)
def several_pieces(monkeypatch):
    monkeypatch.setattr(features, "BLOCK_VALUES", 1)
    monkeypatch.setattr(neighbours, "FEATURES_AT_ONCE", 300)


def planted(seed, n=40, effect=1.0):
    rng, label = np.random.default_rng(seed), np.arange(n) % 2
    volumes = ndimage.gaussian_filter(rng.normal(size=(n, *SHAPE)), (0, 0.7, 0.7, 0.7))
    truth = np.zeros(SHAPE)
    truth[2:5, 2:5, 2:5], truth[5:8, 2:5, 2:5] = 1, -1  # They touch, and differ in sign.
    return (
        (volumes / volumes.std() + effect * label[:, None, None, None] * truth).reshape(n, -1),
        label,
        truth.ravel(),
    )


def extents(z, height, weights=None):
    found = np.zeros(SHAPE)
    for side in (z > height, z < -height):
        labels = ndimage.label(side)[0]
        found += side * np.bincount(labels.ravel(), weights)[labels]
    return found


def mass(z):
    return extents(z, 2.58, np.abs(z).ravel())


def tfce(z):
    return sum(np.sqrt(extents(z, height)) * height**2 for height in np.arange(2, 7, 0.1))


@pytest.mark.parametrize(("test", "score"), [("cluster", mass), ("tfce", tfce)])
def test_pvalues_match_a_loop_over_scikit_learn_and_scipy(test, score):
    X, label, _ = planted(0)
    analysis = analysis_of(X, samples_of(label, True), contacts=FACES, machine="krr", ridge=100)
    weights = Ridge(100).fit(X, map_permutations(analysis)[0:60].target.T).coef_
    scores = np.array([score(z.reshape(SHAPE)).ravel() for z in z_scores(weights)])
    expected = np.mean(scores.max(axis=1)[:, None] >= scores[0] * (1 - 1e-4), axis=0)
    assert 0 < np.mean(expected <= 0.05) < 0.1
    np.testing.assert_allclose(infer(analysis, 59, tests=[test]).maps[f"p_{test}"][0], expected)


@pytest.mark.parametrize(
    "settings",
    [
        *({"machine": name} for name in (*CLASSIFIERS, *REGRESSORS) if name != "rvr"),
        {"tune": True},
        {"mkl": 1},
    ],
    ids=str,
)
def test_every_machine_finds_both_planted_clusters(settings):
    X, label, truth = planted(1, n=60, effect=1.3)
    samples = samples_of(label, settings.get("machine") in REGRESSORS)
    result = infer(analysis_of(X, samples, np.arange(len(truth)) // 120, contacts=FACES, **settings), 39)
    found = result.maps["p_cluster"][0] <= 0.05
    assert 2 * np.sum(found & (truth != 0)) / (found.sum() + 54) > 0.85
    assert sorted(np.sign(one["peak_z"]) for one in result.summary["clusters"]) == [-1, 1]
    assert sum(one["size"] for one in result.summary["clusters"]) == found.sum()
    chooses = settings.get("machine") in ("krr", "ridge", "gpr", "gpc") or "machine" not in settings
    assert bool(result.summary["tested"]["machine"]) == chooses


def test_shards_change_nothing_and_a_modality_with_no_neighbours_is_skipped():
    X, label, _ = planted(2)
    analysis = analysis_of([X, X[:, :50] ** 2], samples_of(label + (np.arange(40) > 30)), contacts=FACES)
    analysis = analysis.with_options(permutations=30, tests=("cluster", "tfce", "association"))
    model = steps.train(analysis, [steps.train_part(analysis, (index, 3)) for index in range(3)])
    whole = steps.map_pvalues(analysis, steps.train(analysis))
    joined = steps.map_pvalues(
        analysis, model, [steps.map_pvalues_part(analysis, model, (index, 4)) for index in range(4)]
    )
    for stat in ("p_cluster", "p_tfce", "association_p_fwe"):
        np.testing.assert_array_equal(joined.maps[stat], whole.maps[stat])
    assert np.isnan(whole.maps["p_cluster"][:, -50:]).all() and "skips m1" in whole.notes[0]
    assert "p_fwe" not in whole.maps


def lesion_study(rng, n=90):
    starts, sizes = rng.integers(0, 260, n), rng.integers(5, 70, n)
    X = (np.arange(400) >= starts[:, None]) & (np.arange(400) < (starts + sizes)[:, None])
    return X.astype(np.float32), X[:, 100:120].mean(axis=1) + rng.normal(0, 0.2, n)


@pytest.mark.parametrize(("top", "least"), [(1, None), (255, 12)])
def test_lesions_are_tested_only_where_enough_patients_have_them(top, least):
    X, score = lesion_study(np.random.default_rng(3))
    analysis = analysis_of(X * top, samples_of(score, True), contacts=chain(400), machine="krr")
    result = infer(analysis, 199, min_overlap=least)
    # Some of these lesions are so alike that they count as one person's.
    X = pd.DataFrame(X).groupby(analysis.samples.participants).max().to_numpy()
    rare = X.sum(axis=0) < (least or 5)
    assert result.summary["tested"]["n_features"] == np.sum(~rare) < np.sum(X.any(axis=0))
    for stat in ("p", "p_cluster", "association_p"):
        assert np.all(result.maps[stat][0, rare] == 1)
    (cluster,), found = result.summary["clusters"], result.maps["p_cluster"][0] <= 0.05
    assert 95 <= cluster["peak"] < 125 and cluster["patients"] == X[:, found].any(axis=1).sum()


def test_a_least_overlap_needs_binary_maps_and_may_leave_nothing():
    rng = np.random.default_rng(4)
    with pytest.raises(InputError, match="binary maps"):
        infer(analysis_of(smooth_images(rng, 20, 50), samples_of(np.arange(20) % 2)), 9, min_overlap=3)
    X, score = lesion_study(rng)
    result = infer(analysis_of(X, samples_of(score, True), machine="krr"), 9, min_overlap=60)
    assert result.maps == {} and "Lower --min-overlap" in result.notes[-1]
