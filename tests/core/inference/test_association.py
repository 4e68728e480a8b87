"""The association test against nilearn and SciPy, and under unequal variances."""

import numpy as np
import pytest
from analyses import analysis_of, infer, numeric, samples_of, smooth_images, within_sampling_error
from nilearn.mass_univariate import permuted_ols
from scipy import stats

from nipype_pronto.core.inference.unequal_variances import RobustT, WildBootstrap


def associate(X, samples, permutations=199, **options):
    machine = "svm" if samples.classes else "krr"
    return infer(
        analysis_of(X, samples, machine=machine), permutations, tests=["association"], **options
    ).maps


def test_two_equal_groups_give_nilearns_t_and_pvalues():
    rng, label = np.random.default_rng(0), np.arange(50) % 2
    X = smooth_images(rng, 50, 400) + 100
    X[:, :60] -= np.outer(label, np.linspace(0.5, 1.8, 60))
    maps = associate(X, samples_of(label), 1999)
    peer = permuted_ols(1.0 - label[:, None], X, n_perm=1999, random_state=0, output_type="dict")
    np.testing.assert_allclose(maps["association_t"], peer["t"], atol=1e-3)
    np.testing.assert_allclose(maps["association_p_fwe"], 10 ** -peer["logp_max_t"], atol=0.04)
    np.testing.assert_allclose(maps["association_p"][0], stats.ttest_ind(X[::2], X[1::2]).pvalue, atol=0.05)
    np.testing.assert_allclose(
        maps["association_p_fdr"][0], stats.false_discovery_control(maps["association_p"][0])
    )


def test_a_number_with_a_confound_is_close_to_nilearn_where_variances_are_equal():
    rng = np.random.default_rng(1)
    age = rng.normal(size=300)
    score = age + rng.normal(size=300)
    X = rng.normal(size=(300, 200)) + 3 * age[:, None] + np.outer(score, np.linspace(0, 0.3, 200))
    t = associate(X, samples_of(score, True, confounds=(numeric("age", age),)), 9)["association_t"][0]
    peer = permuted_ols(score[:, None], X, age[:, None], n_perm=0, output_type="dict")["t"][0]
    assert np.corrcoef(t, peer)[0, 1] > 0.99 and np.median(t / peer) == pytest.approx(1, abs=0.05)


def test_two_conditions_of_each_person_give_the_paired_t():
    rng, person = np.random.default_rng(2), np.arange(40) // 2
    X = 5 * rng.normal(size=(20, 100))[person] + rng.normal(size=(40, 100))
    maps = associate(X, samples_of(np.arange(40) % 2, participants=person, groups=person), 9)
    np.testing.assert_allclose(
        maps["association_t"][0], stats.ttest_rel(X[::2], X[1::2]).statistic, atol=1e-3
    )


def test_repeated_scans_count_once():
    rng, person = np.random.default_rng(3), np.arange(60) // 3
    X = rng.normal(size=(20, 100))[person] + rng.normal(size=(60, 100))
    means = X.reshape(20, 3, 100).mean(axis=1)
    maps = associate(X, samples_of(person % 2, participants=person, groups=person), 9)
    np.testing.assert_allclose(
        maps["association_t"][0], stats.ttest_ind(means[::2], means[1::2]).statistic, atol=1e-3
    )


@pytest.mark.parametrize("sd", [2.0, 0.5])
def test_rates_hold_with_unequal_variances_and_beside_a_strong_effect(sd):
    label, shares, families = np.arange(80) < 20, [], []
    for seed in range(40):
        X = np.random.default_rng(seed).normal(size=(80, 600)) * np.where(label, sd, 1)[:, None]
        X[label, :100] += 4
        maps = associate(X, samples_of(label), 39, seed=seed)
        assert np.mean(maps["association_p_fwe"][0, :100] <= 0.05) > 0.9
        shares.append(np.mean(maps["association_p"][0, 100:] <= 0.05))
        families.append(maps["association_p_fwe"][0, 100:].min() <= 0.05)
    assert 0.03 < np.mean(shares) < 0.055 and within_sampling_error(families)


def test_finer_pvalues_let_fdr_find_a_small_effect():
    rng, label = np.random.default_rng(4), np.arange(60) % 2
    X = rng.normal(size=(60, 2000))
    X[:, :5] += 2 * label[:, None]
    coarse, fine = (
        associate(X, samples_of(label), min_p=min_p)["association_p_fdr"][0] for min_p in (None, 1e-5)
    )
    assert coarse.min() > 0.05 and fine[:5].max() <= 0.05 and np.sum(fine <= 0.05) < 8


def test_the_family_wise_rate_holds_where_a_small_group_varies_more():
    """Permutations alone reject in 15% of these studies, and with the ordinary t in 34%."""
    label, families = np.arange(32) < 9, []
    for seed in range(200):
        X = np.random.default_rng(seed).normal(size=(32, 320)) * np.where(label, 1.5, 1)[:, None]
        families.append(associate(X, samples_of(label), 39, seed=seed)["association_p_fwe"].min() <= 0.05)
    assert within_sampling_error(families)


def test_three_against_nine_hold_the_uncorrected_rate():
    """Permutations alone mark 7.8%."""
    label = np.arange(12) < 3
    X = np.random.default_rng(5).normal(size=(12, 20_000)) * np.where(label, 1.5, 1)[:, None]
    assert 0.035 < np.mean(associate(X, samples_of(label), 399)["association_p"] <= 0.05) < 0.053


def test_both_references_equal_their_definitions():
    rng, pools = np.random.default_rng(6), np.arange(18) % 3
    nuisance = np.linalg.qr(np.column_stack([np.eye(3)[pools], rng.normal(size=(18, 2))]))[0]
    clear = np.eye(18) - nuisance @ nuisance.T
    y, X = clear @ rng.exponential(size=18), clear @ rng.normal(size=(18, 7))
    residual = clear - np.outer(y, y) / (y @ y)
    shares = y**2 / np.diag(residual)
    test = RobustT(y, pools, nuisance[:, 3:])
    assert test.freedom == pytest.approx((y @ y) ** 2 / (shares @ residual**2 @ shares))
    np.testing.assert_allclose(test.statistic(X), np.abs(y @ X) / np.sqrt(shares @ (residual @ X) ** 2))

    flips = rng.choice([-1, 1], (5, 18))
    drawn = clear @ (flips[:, :, None] * X)
    np.testing.assert_allclose(
        WildBootstrap(y, pools, nuisance[:, 3:], flips).largest(X),
        ((y @ drawn) ** 2 / (y**2 @ drawn**2)).max(axis=1),
        rtol=1e-5,
    )


@pytest.mark.parametrize(
    ("kind", "of_first_class", "withheld"),
    [("binary", 1, True), ("lognormal", 1, True), ("normal", 1, False), ("lognormal", 2, False)],
)
def test_it_is_withheld_for_skewed_means_whose_sizes_go_with_the_label(kind, of_first_class, withheld):
    """It would have a finding in 11% of such studies."""
    noise, person = np.random.default_rng(7).normal(size=(96, 200)), np.arange(96) // 4
    X = {"binary": (noise > 1) + 0.0, "lognormal": np.exp(noise), "normal": noise}[kind]
    samples = samples_of(np.arange(96) % 4 < of_first_class, participants=person, groups=person)
    found = infer(analysis_of(X, samples, average="participant"), 19)
    assert "p" in found.maps
    assert ("association_p" not in found.maps) == ("withheld" in " ".join(found.notes)) == withheld


def test_it_is_kept_where_both_groups_have_the_same_mix_of_sizes():
    person = np.repeat(np.arange(24), np.arange(24) // 2 % 3 + 1)
    X = np.random.default_rng(7).lognormal(size=(len(person), 50))
    samples = samples_of(person % 2, participants=person, groups=person)
    assert "association_p" in infer(analysis_of(X, samples, average="participant"), 19).maps
