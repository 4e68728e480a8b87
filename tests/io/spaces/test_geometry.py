"""Units of length, and headers whose orientation is in doubt."""

import json

import nibabel as nb
import numpy as np
import pytest
from image_files import AFFINE, SHAPE, build, flat, noise, restored, save_all

from nipype_pronto.errors import InputError
from nipype_pronto.io.spaces import space_from_json
from nipype_pronto.io.store.atlas import read_atlas

PER_MM = {"mm": 1, "micron": 1000, "meter": 0.001}


def save_in(unit, path, data, stated=None, affine=AFFINE):
    """One place in space, whatever the unit."""
    image = nb.Nifti1Image(data, np.diag([PER_MM[unit]] * 3 + [1]) @ affine)
    image.header.set_xyzt_units(stated or unit)
    nb.save(image, path)
    return str(path)


@pytest.mark.parametrize("unit", PER_MM)
def test_units_of_length_are_compared_in_mm_and_kept(tmp_path, unit):
    volumes, units = noise(4, *SHAPE), [unit, *PER_MM]
    paths = [save_in(one, tmp_path / f"s{i}.nii", volumes[i]) for i, one in enumerate(units)]
    inside = (volumes[0] > 0).astype("u1")
    for other, stated in [*((one, one) for one in PER_MM), (unit, "unknown"), ("mm", "unknown")]:
        store = build(paths, tmp_path, save_in(other, tmp_path / "mask.nii", inside, stated))
        np.testing.assert_allclose(restored(store), flat(volumes)[:, inside.ravel("F") > 0], atol=1e-6)
        assert not store.notes

    space = space_from_json(json.loads(json.dumps(store.space.to_json())))
    np.testing.assert_allclose(space.affine, AFFINE, rtol=1e-6)
    (written,) = space.write(np.arange(210.0), tmp_path / "map")
    assert nb.load(written).header.get_xyzt_units()[0] == unit
    np.testing.assert_array_equal(nb.load(written).affine, nb.load(paths[0]).affine)
    np.testing.assert_array_equal(space.read_map([written]), np.arange(210))

    fine = np.kron(inside + 1, np.ones((3, 3, 3), "u1"))
    thirds = AFFINE @ nb.affines.from_matvec(np.eye(3) / 3, [-1 / 3] * 3)
    atlas = read_atlas(
        save_in("micron", tmp_path / "a.nii", fine, affine=thirds), None, space, np.arange(210)
    )
    np.testing.assert_array_equal(atlas.region_of, inside.ravel("F"))


def test_the_same_numbers_under_another_unit_are_refused(tmp_path):
    paths = [save_in("micron", tmp_path / f"s{i}.nii", noise(*SHAPE, seed=i)) for i in range(3)]
    with pytest.raises(InputError, match=r"mask\.nii gives its unit of length as mm.*xyzt_units"):
        build(paths, tmp_path, save_in("micron", tmp_path / "mask.nii", np.ones(SHAPE), "mm"))


def test_a_space_saved_with_no_unit_takes_its_own_images(tmp_path):
    path = save_in("micron", tmp_path / "a.nii", noise(*SHAPE))
    record = {"kind": "volume", "shape": SHAPE, "affine": nb.load(path).affine.tolist(), "code": 2}
    np.testing.assert_array_equal(space_from_json(record).load([path]), flat([noise(*SHAPE)]))


@pytest.mark.parametrize(
    ("qform", "words"),
    [
        (AFFINE @ nb.affines.from_matvec(np.diag([-1, 1, 1]), [5, 0, 0]), "mirror image"),
        (AFFINE + np.eye(4, k=3) * 9, "sform and qform disagree"),
        (AFFINE + np.eye(4, k=3) * 0.01, None),
    ],
)
def test_files_whose_affines_disagree_are_named(tmp_path, qform, words):
    volumes = noise(4, *SHAPE)
    paths, mask = save_all(tmp_path, volumes), tmp_path / "mask.nii"
    for path, data in ((paths[2], volumes[2]), (mask, np.ones(SHAPE))):
        image = nb.Nifti1Image(data, AFFINE)
        image.header.set_qform(qform, 1)
        nb.save(image, path)
    store = build(paths, tmp_path, mask, shards=2)
    np.testing.assert_allclose(restored(store), flat(volumes), atol=1e-6)
    assert [note.rpartition(": ")[2] for note in store.notes if words in note] == (
        [f"{mask}.", f"{paths[2]}."] if words else []
    )


@pytest.mark.parametrize(("kind", "name"), [(nb.Nifti1Image, "nii"), (nb.AnalyzeImage, "img")])
def test_files_with_no_affine_are_named(tmp_path, kind, name):
    paths = [tmp_path / f"s{i}.{name}" for i in range(3)]
    for path, volume in zip(paths, noise(3, *SHAPE), strict=True):
        nb.save(kind(volume, None), path)
    (note,) = build(paths, tmp_path).notes
    assert note.startswith("3 file(s) with neither") and all(str(path) in note for path in paths)
