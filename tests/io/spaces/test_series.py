"""Time series are not features."""

import nibabel as nb
import numpy as np
import pytest
from image_files import build, noise, restored
from scipy.signal import lfilter

from nipype_pronto.errors import InputError


def series(seed, times=60, parcels=8, memory=0.5):
    baseline = 1000 + 100 * noise(parcels, seed=99)
    return baseline + lfilter([1], [1, -memory], noise(times, parcels, seed=seed), axis=0)


def save_arrays(folder, arrays, ending=".npy"):
    paths = [folder / f"s{row}{ending}" for row in range(len(arrays))]
    for path, array in zip(paths, arrays, strict=True):
        (np.save if ending == ".npy" else np.savetxt)(path, array)
    return paths


@pytest.mark.parametrize("ending", [".npy", ".1D"])
@pytest.mark.parametrize(
    ("make", "sizes"),
    [
        (series, "60 time points of 8"),
        (lambda seed: series(seed).T, "60 time points of 8"),
        (lambda seed: series(seed, 60 + seed), "60 time points of 8"),
        (lambda seed: series(seed, parcels=200), "60 time points of 200"),
        (lambda seed: series(seed, 120, 20, memory=0), "120 time points of 20"),
    ],
    ids=["plain", "transposed", "lengths differ", "wide", "white"],
)
def test_arrays_of_time_series_are_refused(tmp_path, make, sizes, ending):
    with pytest.raises(
        InputError, match=rf"s0{ending} .* parcel time series \({sizes} parcels.*connectivity"
    ):
        build(save_arrays(tmp_path, [make(seed) for seed in range(6)], ending), tmp_path)


@pytest.mark.parametrize(
    "make",
    [
        lambda seed: (
            (5 + noise(148, 12, seed=99) + 0.5 * noise(148, 12, seed=seed)) * np.geomspace(1, 1e3, 12)
        ),
        lambda seed: (
            np.sin(np.arange(100) / 9)[:, None] + 0.2 * (series(seed, 100, 20) - series(50, 100, 20))
        ),
        lambda seed: noise(68, 4, seed=seed),
        lambda seed: noise(90, 90, seed=seed),
        lambda seed: series(seed).ravel(),
    ],
    ids=["regions by measures", "tract profiles", "z-scores", "asymmetric", "flattened"],
)
def test_arrays_of_features_are_read(tmp_path, make):
    arrays = np.array([make(seed) for seed in range(6)])
    store = build(save_arrays(tmp_path, arrays), tmp_path)
    np.testing.assert_allclose(restored(store), arrays.reshape(6, -1), rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("ending", [".dtseries.nii", ".ptseries.nii", ".func.gii"])
def test_surface_time_series_are_refused(tmp_path, ending):
    path, values = tmp_path / f"a{ending}", series(0).astype("f4")
    places = nb.cifti2.BrainModelAxis.from_surface(range(8), 8, "CortexLeft")
    if ending == ".ptseries.nii":
        places = nb.cifti2.ParcelsAxis.from_brain_models([(f"p{i}", places[i : i + 1]) for i in range(8)])
    if ending == ".func.gii":
        nb.save(nb.GiftiImage(darrays=[nb.gifti.GiftiDataArray(row) for row in values]), path)
    else:
        nb.save(nb.Cifti2Image(values, (nb.cifti2.SeriesAxis(0, 2, 60), places)), path)
    with pytest.raises(InputError, match=rf"a{ending} holds 60 volumes.*time series.*--events.*connectivity"):
        build([path], tmp_path)
