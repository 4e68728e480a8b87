"""Samples in other units than the rest, in training and in prediction."""

import csv
import re

import nibabel as nb
import numpy as np
import pytest
from image_files import build, flat, noise, samples_of, save_all

from nipype_pronto.errors import InputError
from nipype_pronto.io.store.units import UnitCheck
from nipype_pronto.io.study.sources import ModalitySource, SampleFile

KINDS = ["masks", "smoothed", "contrasts", "grey"]
CHANGES = {"x255": lambda x: x * 255, "x1000": lambda x: x * 1000, "+100": lambda x: x + 100}


def named(message):
    return sorted(map(int, re.findall(r"/s(\d+)\.nii", str(message))))


def columns(values):
    return ModalitySource("features", columns=tuple(f"c{i}" for i in range(values.shape[1])), values=values)


def refused(store, values, saved=True, factors=None, names=()):
    """The problems with new (k, size) samples, for a model with or without saved ranges."""
    factors = np.ones(len(store.mean)) if factors is None else factors
    check = UnitCheck(store.ranges if saved else {}, store.mean, factors, store.n_samples, names)
    check.add(range(len(values)), values[:, store.indices])
    return " ".join(check.problems("image", [f"/s{row}.nii" for row in range(len(values))]))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
@pytest.mark.parametrize("odd", [[0, 1, 2], [7], list(range(6, 20))], ids=["first", "one", "half"])
def test_training_samples_in_other_units_are_named(tmp_path, kind, change, odd):
    data = samples_of(kind, 30)
    # A smoothed speck times 255 is little brighter than a large lesion, and may go unnamed.
    clear = [row for row in odd if kind != "smoothed" or data[row].max() > 0.2]
    data[odd] = change(data[odd])
    with pytest.raises(InputError, match=r"other units.*Convert") as error:
        build(save_all(tmp_path, data, ".nii"), tmp_path, shards=2)
    assert set(clear) <= set(named(error.value)) <= set(odd)


def test_three_units_and_masks_with_another_code(tmp_path):
    data = samples_of("masks", 20)
    data[3] *= 2
    data[[8, 9]] *= 255
    with pytest.raises(InputError) as error:
        build(save_all(tmp_path, data, ".nii"), tmp_path)
    assert named(error.value) == [3, 8, 9]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("seed", range(4))
def test_honest_samples_and_site_effects_pass(tmp_path, kind, seed):
    data = samples_of(kind, 40, seed)
    if kind in ("contrasts", "grey"):
        data[10:30] = data[10:30] * 1.5 + data.std(axis=0).mean()
        data[4, 5, 5, 5] = 500  # A hot voxel.
    store = build(save_all(tmp_path, data[:20], ".nii"), tmp_path)
    assert store.n_samples == 20
    assert not refused(store, flat(data)) and not refused(store, flat(data), saved=False)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("saved", [True, False], ids=["ranges", "mean alone"])
@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_new_samples_in_other_units_are_named(tmp_path, kind, saved, change):
    store = build(save_all(tmp_path, samples_of(kind, 30), ".nii"), tmp_path)
    new = flat(samples_of(kind, 5, seed=1))
    new = new[np.argsort(-new.max(axis=1))]  # A faint speck times 255 is no brighter than a large lesion.
    new[[0, 1]] = change(new[[0, 1]])
    assert named(refused(store, new, saved)) == [0, 1]
    assert named(refused(store, new[:1], saved)) == [0]


@pytest.mark.parametrize("kind", ["masks", "grey"])
@pytest.mark.parametrize("saved", [True, False], ids=["ranges", "mean alone"])
def test_new_samples_in_smaller_units_are_named(tmp_path, kind, saved):
    store = build(save_all(tmp_path, samples_of(kind, 30) * 255, ".nii"), tmp_path)
    assert named(refused(store, flat(samples_of(kind, 2, seed=1)), saved)) == [0, 1]


@pytest.mark.parametrize("saved", [True, False], ids=["ranges", "mean alone"])
def test_a_lesion_larger_than_all_and_centred_training_data_pass(tmp_path, saved):
    masks = samples_of("masks", 60)
    small = masks[masks.sum(axis=(1, 2, 3)) < 40]
    store = build(save_all(tmp_path, small, ".nii"), tmp_path)
    assert not refused(store, np.vstack([flat(masks), np.ones(store.space.size)]), saved)
    maps = samples_of("contrasts", 20)
    store = build(save_all(tmp_path, maps - maps.mean(axis=0), ".nii"), tmp_path)
    assert not refused(store, flat(samples_of("contrasts", 20, seed=1)), saved)


def test_an_offset_on_data_that_has_one_already(tmp_path):
    data = noise(12, 10, 10, 10) + 1000
    store = build(save_all(tmp_path, data, ".nii"), tmp_path)
    data[[2, 6]] += 100
    data[3] += 2
    assert named(refused(store, flat(data))) == named(refused(store, flat(data), saved=False)) == [2, 6]
    with pytest.raises(InputError) as error:
        build(save_all(tmp_path, data, ".nii"), tmp_path)
    assert named(error.value) == [2, 6]


def test_a_column_in_two_units_is_named(tmp_path):
    rng = np.random.default_rng(0)
    honest = [rng.normal(2.5, 0.2, 40), rng.lognormal(5, 2, 40), rng.choice([5, 50], 40), rng.normal(size=40)]
    values = np.transpose(honest)
    assert len(build(columns(values), tmp_path).indices) == 4
    values[[3, 4], 0] /= 10
    with pytest.raises(InputError, match=r"^The column 'c0' .* \(sample 4\), [\d.]+ \(sample 5\)\. Convert"):
        build(columns(values), tmp_path)


def test_a_lesion_load_column_may_be_far_larger(tmp_path):
    loads = np.random.default_rng(0).lognormal(0, 1.5, (40, 3)) * [1, 100, 1000]
    store, names = build(columns(loads), tmp_path), ["a", "b", "c"]
    assert not refused(store, np.full((1, 3), 2 * loads.max()), names=names)
    assert "c seems to be in other units" in refused(store, loads * 255, names=names)


def test_real_images_pass_and_rescaled_ones_do_not(tmp_path, real_data):
    def stack(name):
        path = real_data / name
        rows = tuple(range(0, nb.load(path).shape[3]))
        return ModalitySource("image", (SampleFile((str(path),), rows, rows),)), np.moveaxis(
            nb.load(path).get_fdata(), 3, 0
        )

    contrasts = sorted(real_data.glob("reappraisal/*.hdr"))
    studies = [(contrasts, [nb.load(path).get_fdata() for path in contrasts])]
    for samples, volumes in [*studies, stack("pain/maps.nii.gz"), stack("haxby/bold.nii.gz")]:
        store, values = build(samples, tmp_path), flat(volumes)
        for saved in (True, False):
            assert not refused(store, values, saved)
            assert refused(store, values * 255, saved).startswith(f"{len(values):,} sample(s)")


def test_each_real_site_is_predicted_from_the_others(tmp_path, real_data):
    with (real_data / "morphometry/fcon1000.csv").open() as file:
        rows = list(csv.DictReader(file))
    names = [name for name in rows[0] if name not in ("sub_id", "site")]
    values = np.array([[row[name] for name in names] for row in rows], float)
    sites = np.array([row["site"] for row in rows])
    for site in np.unique(sites):
        store = build(columns(values[sites != site]), tmp_path)
        assert not refused(store, values[sites == site], names=names)
