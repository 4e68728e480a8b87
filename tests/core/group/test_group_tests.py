"""Group tests against enumeration, SciPy, and simulated populations."""

from itertools import product

import numpy as np
import pytest
from analyses import analysis_of, chain, samples_of, smooth_images, validate, within_sampling_error
from scipy import ndimage, stats

from nipype_pronto.core.group.maps import GroupMaps
from nipype_pronto.core.group.shuffles import (
    combine_pvalues,
    combine_regions,
    combine_scores,
    least_prevalence,
    mean_interval,
    worst_member,
)
from nipype_pronto.core.inference.neighbours import Neighbours
from nipype_pronto.core.inference.permutations import Permutations
from nipype_pronto.settings import ValidationSettings

CLASSES = ("a", "b")


def group_maps(p, permutations=199, **settings):
    return GroupMaps(
        Neighbours([chain(p)], [slice(0, p)]), ValidationSettings(permutations=permutations, **settings)
    )


def test_the_mean_and_the_worst_member_agree_with_every_combination():
    draws = np.random.default_rng(0).normal(0.65, 0.05, (4, 7))
    combinations = np.array(list(product(*draws)))
    summary, null = combine_scores([{"balanced_accuracy": own} for own in draws], CLASSES, 40_000, 0)
    exact = np.mean(combinations.mean(axis=1) >= draws[:, 0].mean())
    assert summary["score_pvalues"]["balanced_accuracy"] == pytest.approx(exact, abs=0.01)
    assert summary["prevalence"]["p_global"] == pytest.approx(
        np.mean(combinations.min(axis=1) >= draws[:, 0].min())
    )
    assert len(null["balanced_accuracy"]) == 40_000
    assert mean_interval("auc", draws[:, 0]) == pytest.approx(
        stats.ttest_1samp(draws[:, 0], 0).confidence_interval()
    )


@pytest.mark.parametrize("share", [0.0, 0.5])
def test_the_bound_on_prevalence_seldom_passes_the_truth(share):
    rng = np.random.default_rng(0)
    draws = rng.normal(size=(5, 200, 4000))
    draws[:, 0] += 10 * (rng.random((5, 4000)) < share)
    bounds = least_prevalence(worst_member(draws, 0)[1], 5)
    assert 0.02 < np.mean(bounds > share) <= 0.055


def test_one_strong_member_makes_a_mean_but_no_majority():
    draws = np.random.default_rng(0).normal(0.5, 0.03, (8, 1000))
    draws[0, 0] = 1
    summary, _ = combine_scores([{"balanced_accuracy": own} for own in draws], CLASSES, 999, 0)
    assert summary["score_pvalues"]["balanced_accuracy"] < 0.02 < 0.05 < summary["prevalence"]["p_majority"]


def test_shuffles_that_fall_below_chance_do_not_make_chance_significant():
    rng = np.random.default_rng(0)
    draws = rng.normal(0.48, 0.03, (30, 200, 6))
    draws[:, 0] = 0.5
    members = [{"balanced_accuracy": own[:, 0], "accuracy": own[:, 0]} for own in draws]
    assert min(combine_scores(members, CLASSES, 199, 0)[0]["score_pvalues"].values()) > 0.3
    assert combine_regions(list(draws), 0.5, 199, 0)["p"].min() > 0.1
    maps = group_maps(6).of_searchlights(list(draws), [np.arange(6)] * 30, 0.5).maps
    assert maps["p_fwe"].min() > 0.3


def test_blocks_of_unequal_length_keep_each_run_balanced():
    rng = np.random.default_rng(0)
    labels, runs = np.repeat([rng.permutation(12) % 2 for _ in range(4)], 5), np.repeat(np.arange(4), 60)
    blocks = np.cumsum(np.r_[0, (np.diff(labels) != 0) | (np.diff(runs) != 0)])
    shuffles = Permutations(samples_of(labels, groups=runs, strata=runs, blocks=blocks), 0)
    assert shuffles.distinct > 1000 and (shuffles[0:50].target.reshape(50, 4, 60).sum(axis=2) == 30).all()


def test_classes_whose_blocks_differ_in_length_are_still_tested():
    rng, blocks = np.random.default_rng(0), np.repeat(np.arange(32), [3, 6] * 16)
    samples = samples_of(blocks % 2, groups=blocks // 8, strata=blocks // 8, blocks=blocks)
    X = rng.normal(size=(len(blocks), 50)) + np.outer(blocks % 2, rng.normal(size=50))
    result = validate(analysis_of(X, samples, machine="ridge"), 99)
    assert not result.permutations["keeps_lengths"] and max(result.pvalues.values()) == 0.01


def test_weights_get_a_t_test_and_its_clusters():
    z = smooth_images(np.random.default_rng(0), 14, 400)[:, None]
    z[..., 100:130] -= 1.4
    results = group_maps(400).of_weights(z)
    t = stats.ttest_1samp(z[:, 0], 0).statistic
    np.testing.assert_allclose(results.maps["z"][0], stats.norm.ppf(stats.t.cdf(t, 13)), atol=0.02)
    labels, _ = ndimage.label(results.maps["z"][0] < -2.58)
    masses = ndimage.sum(-results.maps["z"][0], labels, np.arange(1, labels.max() + 1))
    assert results.summary["clusters"][0]["mass"] == pytest.approx(masses.max())
    found = np.flatnonzero(results.maps["p_cluster"][0] <= 0.05)
    assert len(found) > 15 and found.min() > 95 and found.max() < 135


def test_group_maps_hold_their_rates_and_searchlights_count_only_scores_above_chance():
    rejected = []
    for seed in range(60):
        rng, tests = np.random.default_rng(seed), group_maps(150, 39, seed=seed, tests=("cluster", "tfce"))
        draws = [0.5 + 0.05 * smooth_images(rng, 20, 150) for _ in range(7)]
        for own in draws:
            own[0, :30] -= 0.2
        both = (
            tests.of_weights(smooth_images(rng, 7, 150)[:, None]),
            tests.of_searchlights(draws, [np.arange(150)] * 7, 0.5),
        )
        rejected.append(
            [one.maps[stat].min() <= 0.05 for one in both for stat in ("p_fwe", "p_cluster", "p_tfce")]
        )
        rejected[-1].append(both[1].maps["prevalence"].any())
    assert all(map(within_sampling_error, np.transpose(rejected))) and np.any(rejected)


def test_members_p_values_are_combined_by_fishers_method():
    pvalues, scores = np.array([0.01, 0.2, 0.04, 0.1]), np.array([0.8, 0.55, 0.7, 0.6])
    summary = combine_pvalues({"r": scores}, {"r": pvalues}, ())
    assert summary["score_pvalues"]["r"] == pytest.approx(stats.combine_pvalues(pvalues).pvalue)
    assert summary["prevalence"]["at_least"] == pytest.approx((0.05**0.25 - 0.2) / 0.8)
    assert combine_pvalues({"r": scores}, {"r": pvalues * [1, 1, 1, np.nan]}, ())["score_pvalues"] == {}
