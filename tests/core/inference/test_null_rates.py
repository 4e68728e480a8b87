"""P-values hold their rates, and keep their power, in designs that strain the shuffles."""

from itertools import islice

import null_sweep as sweep
import numpy as np
import pytest
from analyses import (
    analysis_of,
    categorical,
    infer,
    numeric,
    samples_of,
    smooth_images,
    validate,
    within_sampling_error,
)
from scipy.stats import chisquare

from nipype_pronto.core.data.groups import constant_within
from nipype_pronto.core.inference.permutations import Permutations
from nipype_pronto.core.validation.folds import make_folds
from nipype_pronto.settings import ValidationSettings


def studies(count):
    return ((seed, np.random.default_rng(seed)) for seed in range(count))


def test_every_option_is_in_the_sweep():
    assert [name for name, levels in sweep.FACTORS.items() if len(levels) < 2] == []


@pytest.fixture(scope="module")
def quick_cells():
    return list(islice((cell for cell in sweep.draw_cells(1, affordable=30) if sweep.cost(cell) <= 30), 3))


@pytest.mark.parametrize("number", range(3))
def test_the_quick_part_of_the_sweep(quick_cells, number):
    first, followed_up = sweep.examine(quick_cells[number], number, 25)
    assert len(first["p_fwe"]) > 12 and sweep.failures(followed_up) == {}


def test_the_sweep_catches_a_test_that_ignores_its_confound(monkeypatch):
    monkeypatch.setattr(Permutations, "_covariates", np.empty((0, 0)))
    cell = sweep.DEFAULTS | {"ipw": ("age",), "folds": 3}
    assert "auc" in sweep.failures(sweep.examine(cell, 0, 20)[1])


@pytest.mark.parametrize("ratio", [1, 0.5])
def test_mkl_regions_with_a_confound_that_tracks_the_label(ratio):
    rejected = []
    for seed, rng in studies(30):
        age = rng.normal(size=50)
        samples = samples_of(1.8 * age + rng.normal(size=50) > 0, confounds=(numeric("age", age),))
        analysis = analysis_of(smooth_images(rng, 50, 600), samples, np.arange(600) // 100, mkl=ratio)
        rejected.append(infer(analysis, 19, seed=seed).regions["p_fwe"].min() <= 0.05)
    assert within_sampling_error(rejected)


@pytest.mark.parametrize(("n", "stratum_size", "machine"), [(60, 2, "svm"), (80, 4, "svm"), (12, 12, "krr")])
def test_repeats_in_small_strata(n, stratum_size, machine):
    rejected = []
    for seed, rng in studies(60):
        target = rng.normal(size=n) if machine == "krr" else np.arange(n) % 2
        samples = samples_of(target, machine == "krr", strata=np.arange(n) // stratum_size)
        result = validate(
            analysis_of(rng.normal(size=(n, 200)), samples, machine=machine), 19, seed, repeats=5
        )
        rejected.append(next(iter(result.pvalues.values())) <= 0.05)
    assert within_sampling_error(rejected)


def test_every_repeat_stays_stratified_under_every_shuffle():
    samples = samples_of(np.arange(90) % 3 == 0, strata=np.arange(90) // 30)
    folds = make_folds(samples, ValidationSettings(repeats=4))
    assert len(np.unique(folds.of_sample, axis=0)) == 4
    for target in Permutations(samples, 0, folds.limits)[1:30].target:
        assert all(np.all(np.bincount(outer, target) == 3) for outer in folds.of_sample)


def test_balancing_for_site_does_not_make_a_site_effect_significant():
    rejected, site = [], np.arange(60) % 2
    for seed, rng in studies(40):
        samples = samples_of(rng.random(60) < 0.15 + 0.7 * site, ipw=(categorical("site", site),))
        X = rng.normal(size=(60, 200)) + np.outer(site, rng.normal(size=200))
        rejected.append(validate(analysis_of(X, samples), 19, seed, folds=5).pvalues["accuracy"] <= 0.05)
    assert within_sampling_error(rejected)


def test_conditional_shuffles_are_uniform_within_levels_and_depend_only_on_their_number():
    site, label = np.repeat([0, 1], 4), np.array([0, 0, 0, 1, 0, 1, 1, 1])
    shuffles = Permutations(samples_of(label, confounds=(categorical("site", site),)), 0)
    drawn = shuffles[1:4001].target
    same_counts = drawn[drawn[:, :4].sum(axis=1) == 1]
    counts = np.unique(same_counts, axis=0, return_counts=True)[1]
    assert len(same_counts) > 3600 and len(counts) == 16 and chisquare(counts).pvalue > 0.001
    assert np.array_equal(shuffles[120:140].target, drawn[119:139])


def lesion_study(rng, effect):
    sizes, centres = rng.lognormal(2.7, 0.7, 80), rng.uniform(0, 200, 80)
    X = (np.abs(np.arange(200) - centres[:, None]) < sizes[:, None]).astype(float)
    score = np.sqrt(X.sum(axis=1)) * rng.gamma(6, 0.2, 80) + effect * X[:, 40:60].mean(axis=1)
    return analysis_of(
        X, samples_of(score, True, confounds=(numeric("volume", X.sum(axis=1)),)), machine="krr"
    )


def test_the_scores_agree_when_lesion_volume_is_a_confound():
    for seed, rng in studies(3):
        assert max(validate(lesion_study(rng, effect=12), 99, seed).pvalues.values()) <= 0.05
    null = [validate(lesion_study(rng, effect=0), 39, seed).pvalues for seed, rng in studies(25)]
    assert all(abs(p["r2"] - p["rmse"]) < 0.06 for p in null)
    assert np.corrcoef([[p["r2"], p["mae"]] for p in null], rowvar=False)[0, 1] > 0.2
    assert within_sampling_error([p["r2"] <= 0.05 for p in null])


def test_default_folds_keep_matched_pairs_whole_and_the_test_has_power():
    rng, label, pair = np.random.default_rng(0), np.arange(60) % 2, np.arange(60) // 2
    X = rng.normal(size=(60, 200)) + 0.4 * np.outer(label, rng.normal(size=200))
    result = validate(analysis_of(X, samples_of(label, strata=pair)), 199)
    assert constant_within(pair, result.folds.of_sample[0]).all() and result.pvalues["accuracy"] == 0.005


def test_regression_on_twelve_samples_has_power():
    rng = np.random.default_rng(0)
    target = rng.normal(size=12)
    X = rng.normal(size=(12, 100)) + 2 * np.outer(target, rng.normal(size=100))
    result = validate(analysis_of(X, samples_of(target, True), machine="krr"), 199)
    assert result.folds.scheme == "random" and result.scores["r2"] > 0.9 and result.pvalues["r2"] == 0.005


@pytest.mark.parametrize("smaller", [9, 5, 2])
def test_a_small_class_lowers_the_default_number_of_folds(smaller):
    folds = make_folds(samples_of(np.arange(20) < smaller), ValidationSettings())
    assert np.bincount(folds.of_sample[0][:smaller]).tolist() == [1] * smaller
    assert f"{smaller} folds" in folds.notes[0]


@pytest.mark.parametrize(
    ("settings", "chance"),
    [
        ({"machine": "gpc"}, {"auc": 0.5, "balanced_accuracy": 0.5}),
        ({"machine": "svm", "cost": 1e-5}, {"auc": 0.5}),
    ],
    ids=["gpc", "svm"],
)
def test_leave_one_out_scores_noise_at_chance(settings, chance):
    samples = samples_of(np.arange(24) % 2)
    analyses = (analysis_of(rng.normal(size=(24, 300)), samples, **settings) for _, rng in studies(12))
    found = [validate(analysis, folds="loo").scores for analysis in analyses]
    for name, level in chance.items():
        assert np.mean([scores[name] for scores in found]) == pytest.approx(level, abs=0.13)


def test_leave_one_out_biases_the_correlation_no_more_than_stratified_folds():
    found = []
    for _, rng in studies(20):
        analysis = analysis_of(
            rng.normal(size=(60, 1000)), samples_of(rng.normal(size=60), True), machine="krr"
        )
        found.append([validate(analysis, folds=folds).scores["r"] for folds in ("loo", 10)])
    single, stratified = np.mean(found, axis=0)
    assert single > -0.2 and single == pytest.approx(stratified, abs=0.1)


def test_unequal_variance_gives_no_analytic_discoveries():
    discoveries, label = [], np.arange(80) < 20
    for seed, rng in studies(12):
        X = smooth_images(rng, 80, 8000).astype(np.float32) * np.where(label, 1.5, 1)[:, None].astype("f4")
        result = infer(analysis_of(X, samples_of(label)), 0, seed=seed)
        assert "divided by 1.2" in result.notes[0] or "divided by 1.3" in result.notes[0]
        assert np.mean(result.maps["analytic_p"] <= 0.05) == pytest.approx(0.05, abs=0.012)
        discoveries.append(result.maps["analytic_p_fdr"].min() <= 0.05)
    assert within_sampling_error(discoveries)


def test_the_analytic_map_is_withheld_where_it_marks_too_little_or_follows_the_site():
    rng, site = np.random.default_rng(0), np.arange(60) % 2
    X, label = smooth_images(rng, 60, 6000), np.where(np.arange(60) < 8, 1 - site, site)
    removed = analysis_of(X, samples_of(label, confounds=(categorical("site", site),)))
    assert "marks only" in infer(removed, 0).summary["analytic"]["reason"]
    X[:, :4] += 4 * site[:, None]
    result = infer(analysis_of(X, samples_of(label, strata=site)), 0)
    assert result.maps == {}


def test_mkl_marks_no_null_voxel_inside_a_heavy_region():
    rng, label = np.random.default_rng(0), np.arange(80) % 2
    X = rng.normal(size=(80, 3000))
    X[:, :8] += 1.6 * label[:, None]
    maps = infer(analysis_of(X, samples_of(label), np.arange(3000) // 150, mkl=1), 99).maps
    assert maps["p_fwe"][0, 8:].min() > 0.05 and np.mean(maps["p"][0, 8:150] <= 0.05) < 0.08
    assert maps["p_fwe"][0, :8].max() <= 0.05


def test_voxels_hold_their_rate_where_a_small_group_varies_more_and_a_confound_tracks_it():
    """Unless the centred maps get one length again, 8% of voxels are marked."""
    cell = sweep.DEFAULTS | {"size": 60, "labels": "uneven", "scans": "repeated", "confounds": ("age",)}
    cell |= {"images": "wide, unequal variance", "scale": "none"}
    studies = (infer(sweep.analyse(cell, seed), 39, seed=seed, tests=("voxel",)) for seed in range(12))
    assert 0.04 < np.mean([one.maps["p"] <= 0.05 for one in studies]) < 0.06
