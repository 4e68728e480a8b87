"""Surfaces as FreeSurfer and CAT12 save them."""

import nibabel as nb
import numpy as np
import pytest
from image_files import build, modality_of, noise, restored, save_cat12, save_label

from nipype_pronto.errors import InputError
from nipype_pronto.io.spaces import open_space
from nipype_pronto.io.spaces.mesh import Mesh, read_meshes
from nipype_pronto.io.spaces.surface import SurfaceSpace
from nipype_pronto.io.store.atlas import read_atlas
from nipype_pronto.io.store.masks import read_mask


def test_morphometry_files_with_a_label_as_mask(tmp_path):
    X, samples = noise(4, 12), []
    for row, values in enumerate(X):
        samples.append(tuple(tmp_path / f"s{row}.{side}.thickness" for side in ("lh", "rh")))
        for path, half in zip(samples[-1], np.split(values, [5]), strict=True):
            nb.freesurfer.write_morph_data(path, half)
    save_label(tmp_path / "lh.cortex.label", [4, 0])
    save_label(tmp_path / "rh.cortex.label", [6])
    store = build(samples, tmp_path, tmp_path / "{hemi}.cortex.label")
    np.testing.assert_allclose(restored(store), X[:, [0, 4, 11]], atol=1e-6)
    left, right = store.space.write(X[0], tmp_path / "stat-z_statmap")
    assert left.name == "stat-z_hemi-L_statmap.mgh"
    np.testing.assert_array_equal(nb.load(right).dataobj[:, 0, 0], X[0, 5:])
    atlas = read_atlas(tmp_path / "{hemi}.cortex.label", None, store.space, store.indices)
    assert atlas.names == ("Left cortex", "Right cortex") and atlas.region_of.tolist() == [0, 0, 1]
    inside, _ = read_mask(str(tmp_path / "s0.{hemi}.thickness"), 0, store.space)
    np.testing.assert_array_equal(inside, np.flatnonzero(X[0] > 0))


def test_a_label_of_another_mesh_is_named(tmp_path):
    save_label(path := tmp_path / "lh.V1.label", [3, 641])
    with pytest.raises(InputError, match=r"lists vertex 641.*mri_label2label"):
        read_mask(str(path), None, SurfaceSpace((600,), ("CortexLeft",), ".mgh"))
    assert not read_mask(str(path), None, SurfaceSpace((642,), ("CortexLeft",), ".mgh"))[1]
    assert "coarser mesh" in read_mask(str(path), None, SurfaceSpace((2562,), ("CortexLeft",), ".mgh"))[1][0]


@pytest.mark.parametrize("shape", [(8,), (8, 1), (1, 8)])
def test_gifti_values_in_any_shape_with_or_without_their_mesh(tmp_path, shape):
    values = noise(*shape)
    save_cat12(tmp_path / "a.gii", values)
    nb.save(nb.GiftiImage(darrays=[nb.gifti.GiftiDataArray(values)]), tmp_path / "b.gii.gz")
    space = open_space(modality_of([tmp_path / "a.gii"]))
    for name in ("a.gii", "b.gii.gz"):
        np.testing.assert_array_equal(space.load([str(tmp_path / name)]), values.reshape(1, 8))


def test_merged_hemispheres_take_atlases_and_meshes_by_hemisphere(tmp_path):
    save_cat12(path := tmp_path / "s12.mesh.thickness.resampled_32k.gii", noise(1, 6), [(0, 1, 2), (3, 4, 5)])
    space, colours = open_space(modality_of([path])), np.array([[25, 5, 25, 0], [1, 2, 3, 0]])
    for side, codes in (("lh", [0, 1, 1]), ("rh", [1, 0, 0])):
        nb.freesurfer.write_annot(tmp_path / f"{side}.annot", np.array(codes), colours, ["unknown", "insula"])
    atlas = read_atlas(tmp_path / "{hemi}.annot", None, space, np.arange(6))
    assert atlas.names == ("Left insula", "Right insula") and atlas.region_of.tolist() == [
        -1,
        0,
        0,
        1,
        -1,
        -1,
    ]
    triangle = Mesh(noise(3, 3), np.array([[0, 1, 2]]))
    for meshes in (read_meshes([str(path)]), {"left": triangle, "right": triangle}):
        assert space.contacts(np.arange(6), meshes).ravel().tolist() == [0, 0, 0, 1, 1, 1]
