"""Folds, shuffles and identical scans."""

from dataclasses import replace

import numpy as np
import pytest
from analyses import analysis_of, numeric, samples_of
from hypothesis import given, settings
from hypothesis import strategies as st

from nipype_pronto.core.data.groups import constant_within
from nipype_pronto.core.inference.permutations import Permutations
from nipype_pronto.core.validation.folds import make_folds
from nipype_pronto.errors import InputError
from nipype_pronto.settings import ValidationSettings

quick = settings(max_examples=40, deadline=None, derandomize=True)


def random_study(seed):
    rng = np.random.default_rng(seed)
    n_people = rng.integers(20, 40)
    person = rng.permutation(np.repeat(np.arange(n_people), rng.integers(1, 4, n_people)))
    return samples_of(
        person % 3, participants=person, groups=person, strata=rng.integers(0, 2, n_people)[person]
    )


@quick
@given(st.integers(0, 10**6), st.integers(2, 6))
def test_folds_are_stratified_and_split_no_participant(seed, count):
    samples = random_study(seed)
    folds = make_folds(samples, ValidationSettings(folds=count, seed=seed)).of_sample[0]
    assert constant_within(samples.groups, folds).all()
    people = np.array(
        [
            [len(set(samples.groups[(folds == f) & (samples.target == c)])) for f in range(count)]
            for c in range(3)
        ]
    )
    assert np.ptp(people, axis=1).max() <= 3 and people.sum(axis=0).min() > 0
    folds = make_folds(replace(samples, strata=None), ValidationSettings(folds=count, seed=seed)).of_sample[0]
    for members in samples.target == np.arange(3)[:, None]:
        assert np.ptp([len(set(samples.groups[members & (folds == f)])) for f in range(count)]) <= 1


@quick
@given(st.integers(0, 10**6))
def test_shuffles_move_whole_participants_within_strata_and_folds(seed):
    samples = random_study(seed)
    folds = make_folds(samples, ValidationSettings(folds=2)).of_sample[0]
    shuffles = Permutations(samples, seed, folds)
    drawn = shuffles[0:140].target
    assert np.array_equal(drawn[0], samples.target) and len(np.unique(drawn, axis=0)) > 50
    assert np.array_equal(shuffles[120:133].target, drawn[120:133])
    first, cells = np.unique(samples.groups, return_index=True)[1], samples.strata * 2 + folds
    for target in drawn[1:20]:
        assert constant_within(samples.groups, target).all()
        assert sorted(zip(cells[first], target[first], strict=True)) == sorted(
            zip(cells[first], samples.target[first], strict=True)
        )


def test_labels_that_vary_within_a_run_move_as_blocks_within_it():
    run, block = np.arange(72) // 12, np.arange(72) // 3
    shuffles = Permutations(samples_of(block % 2, groups=run, blocks=block), 0)
    drawn = shuffles[0:50].target
    assert all(constant_within(block, target).all() for target in drawn)
    assert np.all(drawn.reshape(50, 6, 12).sum(axis=2) == 6)
    assert shuffles.distinct == 6**6


def test_a_few_participants_whose_label_changes_do_not_freeze_the_rest():
    person = np.arange(40) // 2
    target = person % 2
    target[1] = 1
    drawn = Permutations(samples_of(target, groups=person, participants=person), 0)[0:200].target
    assert np.all(drawn[:, :2].sum(axis=1) == 1) and np.all(drawn[:, 2::2] == drawn[:, 3::2])
    assert len(np.unique(drawn, axis=0)) > 190


def test_shuffles_are_uniform():
    drawn = Permutations(samples_of([0, 0, 1, 1, 1]), 0)[1:5001].target
    counts = np.unique(drawn, axis=0, return_counts=True)[1]
    assert len(counts) == 10 and np.abs(counts - 500).max() < 80


def test_leave_one_out_does_not_bind_the_shuffles_and_weights_follow_labels():
    samples = samples_of(np.arange(12) % 2, weights=np.arange(12) % 2 + 1.0)
    shuffles = Permutations(samples, 0, make_folds(samples, ValidationSettings(folds="loo")).limits)
    assert shuffles.distinct == 924
    np.testing.assert_allclose(shuffles[0:9].weights, shuffles[0:9].target + 1)


def test_the_order_of_the_rows_changes_neither_folds_nor_shuffles():
    samples = samples_of(np.arange(30) % 2)
    order = np.random.default_rng(0).permutation(30)
    moved = replace(samples, ids=tuple(np.array(samples.ids)[order]), target=samples.target[order])
    assert np.array_equal(
        make_folds(moved, ValidationSettings()).of_sample,
        make_folds(samples, ValidationSettings()).of_sample[:, order],
    )
    assert np.array_equal(Permutations(moved, 0)[0:9].target, Permutations(samples, 0)[0:9].target[:, order])


@pytest.mark.parametrize(
    ("more", "validation", "message"),
    [
        ({}, {"folds": 10}, "Class 'b' is too small for 10 folds: it has 4"),
        ({}, {"folds": 1}, "Cannot make 1 folds"),
        ({}, {"folds": "loo", "repeats": 2}, "--repeats needs a number of folds"),
        ({"folds": np.arange(24) // 12, "fold_names": ("x", "y")}, {}, "Class 'b' is all in fold y"),
        (
            {"folds": np.arange(24) % 2, "fold_names": ("x", "y"), "groups": np.arange(24) // 2},
            {},
            "would leak",
        ),
    ],
)
def test_impossible_folds_are_named(more, validation, message):
    with pytest.raises(InputError, match=message):
        make_folds(samples_of(np.arange(24) >= 20, **more), ValidationSettings(**validation))


def test_identical_scans_stay_in_one_fold_and_move_together():
    X = np.random.default_rng(0).normal(size=(40, 200))
    X[20:30] = X[:10].round(3)
    X[32:] = 0
    given_folds = samples_of(np.arange(40) % 2, folds=np.arange(40) // 10, fold_names=tuple("wxyz"))
    for samples in (samples_of(np.arange(40) % 2), given_folds):
        bound = analysis_of(X, samples).samples
        folds, drawn = (
            make_folds(bound, ValidationSettings(folds=5)).of_sample[0],
            Permutations(bound, 0)[0:20].target,
        )
        assert np.array_equal(folds[:10], folds[20:30]) and np.array_equal(drawn[:, :10], drawn[:, 20:30])
        assert len(set(bound.groups[32:])) == 8


def test_given_folds_may_not_split_a_participant_inside_a_group_of_mixed_labels():
    row = np.arange(24)
    samples = samples_of(
        row // 2 % 2, participants=row // 2, groups=row // 4, folds=row % 2, fold_names=("x", "y")
    )
    with pytest.raises(InputError, match="split the participant of s0000"):
        make_folds(samples, ValidationSettings())


def test_one_large_feature_does_not_make_strangers_identical():
    X = np.random.default_rng(0).normal(size=(100, 69))
    X[:, 0] *= 1e5
    X[7] = X[3]
    assert np.bincount(analysis_of(X, samples_of(np.arange(100) % 2)).samples.groups).tolist().count(1) == 98


def test_participants_exchange_their_ages_whole():
    person = np.repeat(np.arange(12), [1, 2, 3] * 4)
    age = 10.0 * person + np.arange(24) / 24
    shuffles = Permutations(samples_of(age, True, participants=person, groups=person), 0)
    drawn = shuffles[0:200].target
    assert all(sorted(row) == sorted(age) and constant_within(person, row // 10).all() for row in drawn)
    assert set(drawn[:, 1] // 10) == {1, 4, 7, 10} and len(set(drawn[:, 1])) == 8
    assert shuffles.distinct == 24**3 * 2**4 * 6**4 and shuffles.kept < 0.1


def test_a_number_keeps_its_link_to_the_confounds_and_weights_to_their_scans():
    rng = np.random.default_rng(0)
    age, quality = rng.normal(size=(2, 300))
    samples = samples_of(
        age + rng.normal(size=300), True, confounds=(numeric("age", age),), weights=np.exp(quality)
    )
    drawn = Permutations(samples, 0)[0:50]
    assert np.corrcoef(age, drawn.target)[0, 1:] == pytest.approx(0.7, abs=0.12)
    assert np.corrcoef(quality, np.log(drawn.weights))[0, 1:].min() > 0.97
