"""Lists keep their types, and `{hemi}` means the same everywhere."""

import nibabel as nb
import numpy as np
import pytest
from image_files import SHAPE, noise, save

from nipype_pronto.errors import InputError
from nipype_pronto.io.spaces.mesh import read_meshes
from nipype_pronto.io.spaces.surface import SurfaceSpace
from nipype_pronto.io.store.stamps import files_read, sample_files
from nipype_pronto.io.study.lists import study_from_lists

LABELS = [0, 1] * 3


@pytest.fixture
def images(tmp_path):
    return [save(tmp_path / f"s{i}.nii", noise(*SHAPE)) for i in range(6)]


@pytest.mark.parametrize("name", ["{0}", "{label}", "{hemi}", "a*", "x=y", " a "])
def test_a_path_is_never_a_pattern(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    singles = [save(f"{name}{i}.nii", noise(*SHAPE)) for i in range(6)]
    stack = save(f"{name}.nii", noise(*SHAPE, 6))
    study = study_from_lists([singles, [stack]], LABELS, regression=False)
    assert sample_files(study.modalities) == [str(tmp_path / path) for path in (*singles, stack)]
    assert files_read(stack) == [stack]


def test_numbers_keep_every_bit(images):
    ages = np.float32([20.1, 31.7, np.nan, 44.3, 58.9, 61.3])
    study = study_from_lists(images, ages / 3, regression=True, confounds={"age": list(ages)})
    assert study.samples.target.tolist() == np.delete(ages / 3, 2).tolist()
    assert study.samples.confounds[0].values.ravel().tolist() == np.delete(ages, 2).tolist()
    with pytest.raises(InputError, match="row 2: 'label' is 'inf'"):
        study_from_lists(images, [1, np.inf, "3", 4, 5, 6], regression=True)


def test_codes_with_decimals_are_found_in_single_precision(images):
    ages = np.float32([-99.9, 31, 25, 44, 58, 61])
    with pytest.raises(InputError, match="looks like a code"):
        study_from_lists(images, ages, regression=True)
    study = study_from_lists(images, ages, regression=True, missing=[-99.9])
    assert study.samples.target.tolist() == ages[1:].tolist()


@pytest.mark.parametrize("marks", [("L", "R"), ("lh", "rh"), ("left", "right")])
def test_samples_masks_meshes_and_the_cache_fill_hemi_alike(tmp_path, marks):
    for side, mark in enumerate(marks):
        for name in "abcdef":
            values = np.full((3, 1, 1), side, "f4")
            nb.save(nb.MGHImage(values, np.eye(4)), tmp_path / f"{name}.{mark}.mgh")
        nb.freesurfer.write_geometry(tmp_path / f"{mark}.pial", np.eye(3) + side, np.array([[0, 1, 2]]))
    (tmp_path / "a.other.mgh").touch()
    patterns = [str(tmp_path / f"{name}.{{hemi}}.mgh") for name in "abcdef"]
    pair = [str(tmp_path / f"a.{mark}.mgh") for mark in marks]
    assert sample_files(study_from_lists(patterns, LABELS, regression=False).modalities)[:2] == pair
    assert SurfaceSpace.from_files(pair).overlay(patterns[0]).values.tolist() == [0, 0, 0, 1, 1, 1]
    assert files_read(patterns[0]) == pair
    meshes = read_meshes([str(tmp_path / "{hemi}.pial")])
    assert {side: mesh.points.min() for side, mesh in meshes.items()} == {"left": 0, "right": 1}
    with pytest.raises(InputError, match="does not exist with L and R, lh and rh, or left and right"):
        read_meshes([str(tmp_path / "{hemi}.white")])
