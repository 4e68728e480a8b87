"""Integers with scale factors of their own, whose zeros differ from file to file."""

import nibabel as nb
import numpy as np
import pytest
from image_files import AFFINE, SHAPE, build, flat, modality_of, noise, restored

from nipype_pronto.io.store.reading import read_samples


@pytest.mark.parametrize("dtype", ["u1", "i2", "i4"])
@pytest.mark.parametrize("shards", [1, 3])
def test_the_background_is_left_out_and_the_rest_is_nibabels(tmp_path, dtype, shards):
    brain = noise(*SHAPE, seed=1) > 0
    data, paths = noise(12, *SHAPE) * brain, [tmp_path / f"s{row}.nii" for row in range(12)]
    data[:11, 0, 0, 0], data[11, 0, 0, 0], brain[0, 0, 0] = 0, 1, True  # Tissue that only one sample has.
    for row, (volume, path) in enumerate(zip(data, paths, strict=True)):
        nb.save(nb.Nifti1Image(volume, AFFINE, dtype="f4" if row == 4 else dtype), path)
    expected = flat([nb.load(path).get_fdata() for path in paths])
    assert np.ptp(expected[:, ~brain.ravel("F")], axis=0).all()

    store = build(paths, tmp_path, shards=shards)
    np.testing.assert_array_equal(store.indices, np.flatnonzero(brain.T))
    np.testing.assert_allclose(restored(store), expected[:, store.indices], atol=1e-6)
    (note,) = store.notes
    assert note.startswith(f"{np.sum(~brain)} voxels are background")
    for rows, values in read_samples(modality_of(paths), store.space, store.indices):
        np.testing.assert_array_equal(values, expected[rows][:, store.indices])
