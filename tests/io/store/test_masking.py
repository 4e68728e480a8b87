import csv
import errno
import pickle
from dataclasses import replace
from itertools import permutations, product
from pathlib import Path

import nibabel as nb
import numpy as np
import pytest
from image_files import AFFINE, SHAPE, build, centred, flat, modality_of, noise, restored, save, save_all

from nipype_pronto.core.parallel import limit_threads
from nipype_pronto.core.progress import listening
from nipype_pronto.errors import InputError
from nipype_pronto.io.spaces import nifti
from nipype_pronto.io.store import nuisance, tiles
from nipype_pronto.io.store.masking import mask_shard, measure
from nipype_pronto.io.store.reading import read_samples
from nipype_pronto.io.study.sources import ModalitySource, SampleFile


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    """Make small images span several tiles, chunks and strips."""
    monkeypatch.setattr(tiles, "TILE_VALUES", 1)
    monkeypatch.setattr(tiles, "NARROWEST_TILE", 17)
    monkeypatch.setattr(nifti, "CHUNK_BYTES", 2600)
    monkeypatch.setattr(nuisance, "STRIP", 50)
    monkeypatch.setattr(nuisance, "SPOOL_BYTES", 5000)


@pytest.fixture
def volumes():
    return noise(8, *SHAPE)


@pytest.fixture
def paths(tmp_path, volumes):
    return save_all(tmp_path, volumes)


def gathered(modality, space, indices):
    values = np.full((modality.n_samples, len(indices)), np.nan)
    for rows, batch in read_samples(modality, space, indices):
        values[rows] = batch
    return values


@pytest.mark.parametrize("seed", range(30))
def test_any_study_equals_the_plain_computation(tmp_path, seed):
    rng = np.random.default_rng(seed)
    n = int(rng.integers(2, 40))
    data = rng.normal(rng.choice([0, 50]), 20, (n, *SHAPE)).astype(rng.choice(["f4", "f8", "i2"]))
    data *= rng.random(data.shape) < rng.choice([0.05, 0.6, 1, 1])
    data[:, rng.random(SHAPE) < rng.choice([0, 0.1, 0.7])] = rng.choice([0, 7])
    if data.dtype.kind == "f":
        data[rng.random(data.shape) < rng.choice([0, 0.01])] = rng.choice([np.nan, np.inf])
    data[-1] = data[0] if n > 2 else data[-1]
    inside = rng.random(SHAPE) < 0.8 if seed % 2 else np.ones(SHAPE, bool)
    mask = save(tmp_path / "mask.nii", inside.astype("u1")) if seed % 2 else None
    modality = modality_of(save_all(tmp_path, data, ".nii"))
    if seed % 3 == 0:
        modality = replace(modality, sources=tuple(modality.sources[i] for i in rng.permutation(n)))
    X = flat(data)
    kept = np.flatnonzero(inside.ravel("F") & np.isfinite(X).all(0) & (X[0] != X).any(0))
    for shards, threads in [(1, 1), (int(rng.integers(2, 6)), 3)]:
        with limit_threads(threads):
            store = build(modality, tmp_path, mask, shards=shards)
        np.testing.assert_array_equal(store.indices, kept)
        np.testing.assert_allclose(store.mean, X[:, kept].mean(0), atol=2e-5)
        np.testing.assert_allclose(restored(store), X[:, kept], atol=4e-5)
        assert store.labels == modality.labels()
        assert [block.start for block in store.blocks] == [0, *(block.stop for block in store.blocks[:-1])]
        for number, block in enumerate(store.blocks):
            values = store.read(number)
            assert values.shape == (n, block.stop - block.start) and values.size
            assert values.dtype == np.float32 and values.flags.c_contiguous
        assert n == 2 or centred(store)[0].tobytes() == centred(store)[-1].tobytes()
    assert measure(modality, mask, None) == (n, inside.sum())
    np.testing.assert_array_equal(gathered(modality, store.space, kept), X[:, kept])


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_an_offset_costs_no_precision(tmp_path, volumes, dtype):
    data = (volumes.astype(float) + 10_000).astype(dtype)
    expected = flat(data) - flat(data).mean(0)
    np.testing.assert_allclose(centred(build(save_all(tmp_path, data), tmp_path)), expected, atol=1e-6)


def test_the_record_names_its_files_and_survives_pickling(tmp_path, paths, volumes):
    store = build(paths, tmp_path)
    before, expected = pickle.dumps(store), centred(store)
    assert pickle.dumps(store) == before
    np.testing.assert_array_equal(centred(pickle.loads(before)), expected)
    assert sorted(store.files) == sorted(map(str, (tmp_path / "work1").iterdir()))


def test_progress_is_reported(tmp_path, paths):
    heard = []
    with listening(lambda *news: heard.append(news)):
        build(paths, tmp_path)
    assert max(heard) == ("Reading images", 8, 8)


def test_affines_that_differ_by_rounding_are_one_grid(tmp_path, paths, volumes):
    save(paths[3], volumes[3], AFFINE + np.diag([1e-6, -1e-6, 1e-7, 0]))
    store = build(paths, tmp_path)
    np.testing.assert_allclose(restored(store), flat(volumes), atol=1e-6)
    assert not store.notes


def test_every_flip_and_swap_is_undone(tmp_path):
    volumes = noise(48, *SHAPE)
    paths = []
    for volume, (axes, steps) in zip(
        volumes, product(permutations(range(3)), product([1, -1], repeat=3)), strict=True
    ):
        paths.append(tmp_path / f"{len(paths)}.nii")
        nb.save(nb.Nifti1Image(volume, AFFINE).as_reoriented(np.transpose([axes, steps])), paths[-1])
    store = build(paths, tmp_path)
    np.testing.assert_allclose(restored(store), flat(volumes), atol=1e-6)
    assert "47 file(s) with flipped or swapped axes" in store.notes[0]


def test_header_problems_are_listed_together_before_any_work(tmp_path, paths, volumes):
    Path(paths[0]).unlink()
    save(paths[2], volumes[2], AFFINE + np.eye(4, k=3) * 0.5)
    save(paths[3], volumes[3][1:])
    save(paths[4], noise(*SHAPE, 3))
    Path(paths[5]).write_text("not an image")
    with pytest.raises(InputError, match="6 problems") as error:
        build(paths, tmp_path, tmp_path / "absent.nii")
    for part in [
        "absent.nii does not exist",
        "s0.nii.gz does not exist",
        "s2.nii.gz is on another grid",
        "0.5 mm apart",
        "s3.nii.gz is on another grid: 5 x 7 x 5",
        "s4.nii.gz holds 3 volumes",
        "s5.nii.gz cannot be read",
    ]:
        assert part in str(error.value)
    assert not (tmp_path / "work1").exists()


def test_files_cut_short_are_listed_together(tmp_path, paths):
    for path in map(Path, paths[1::3]):
        path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(InputError, match=r"(?s)3 problems.*s1\.nii.*s4\.nii.*s7\.nii"):
        build(paths, tmp_path)


def test_nan_and_constant_voxels_leave_and_are_counted(tmp_path, volumes):
    volumes[6, 0, :, 0], volumes[1, 1, :2, 0], volumes[:, 2, 0, :3] = np.nan, np.inf, 0.1
    store = build(save_all(tmp_path, volumes), tmp_path)
    assert len(store.indices) == 210 - 9 - 3
    lost, constant = store.notes
    assert lost.startswith("9 voxels are NaN") and f"s6.nii.gz (7), {tmp_path}/s1.nii.gz (2)." in lost
    assert constant.startswith("3 voxels are the same")


def test_the_step_that_leaves_nothing_is_named(tmp_path, paths, volumes):
    with pytest.raises(InputError, match=r"zero\.nii is empty: all its values"):
        build(paths, tmp_path, save(tmp_path / "zero.nii", np.zeros(SHAPE)))
    with pytest.raises(InputError, match="no value is above --mask-threshold 2"):
        build(paths, tmp_path, save(tmp_path / "one.nii", np.ones(SHAPE)), 2)
    with pytest.raises(InputError, match="all 210 finite voxels are the same"):
        build([paths[0]] * 4, tmp_path)
    for bad in (4, 0):
        save(paths[bad], np.full(SHAPE, np.nan))
        with pytest.raises(InputError, match=rf"NaN or infinite in some sample.*s{bad}\.nii"):
            build(paths, tmp_path)


def test_nan_in_a_mask_is_outside(tmp_path, paths, volumes):
    mask = save(tmp_path / "mask.nii", np.where(volumes[0] > 0, 1, np.nan))
    for threshold in (None, 0.5):
        store = build(paths, tmp_path, mask, threshold)
        np.testing.assert_array_equal(store.indices, np.flatnonzero(volumes[0].ravel("F") > 0))


def test_a_binary_mask_may_have_scale_factors(tmp_path, paths, volumes):
    mask = save(tmp_path / "mask.nii", np.where(volumes[0] > 0, 0.9999999, 1e-8))
    assert len(build(paths, tmp_path, mask).indices) == (volumes[0] > 0).sum()


@pytest.mark.parametrize(("top", "dtype"), [(1, "f4"), (255, "u1")])
def test_a_probability_map_needs_a_threshold(tmp_path, paths, top, dtype):
    chance = (np.random.default_rng(0).random(SHAPE) * top).astype(dtype)
    mask = save(tmp_path / "mask.nii", chance)
    with pytest.raises(InputError, match=r"not binary.*--mask-threshold"):
        build(paths, tmp_path, mask)
    np.testing.assert_array_equal(
        build(paths, tmp_path, mask, top / 2).indices, np.flatnonzero(top / 2 < chance.T)
    )


def test_a_mask_on_another_grid_is_resampled(tmp_path, paths):
    from nibabel.processing import resample_from_to

    affine = nb.affines.from_matvec(nb.eulerangles.euler2mat(0.2, 0.1) * [-1.1, 0.9, 1.3], [6, -15, -9])
    mask = save(tmp_path / "mask.nii", (noise(25, 28, 20) > 0).astype("u1"), affine)
    expected = resample_from_to(nb.load(mask), (SHAPE, AFFINE), order=0, mode="grid-constant").get_fdata()
    store = build(paths, tmp_path, mask)
    assert len(np.setxor1d(store.indices, np.flatnonzero(expected.T))) <= 1 < len(store.indices)
    assert "mask.nii was resampled by nearest neighbour" in store.notes[0]
    with pytest.raises(InputError, match="does not overlap"):
        build(paths, tmp_path, save(mask, np.ones(SHAPE), AFFINE + np.eye(4, k=3) * 500))


@pytest.mark.parametrize("shape", [(*SHAPE, 1), (6, 7, 1), (6, 7)])
def test_a_trailing_axis_and_a_single_slice_are_3d(tmp_path, shape):
    volumes = noise(4, *shape)
    store = build(save_all(tmp_path, volumes), tmp_path)
    assert store.space.shape == (*shape, 1)[:3]
    np.testing.assert_allclose(restored(store), flat(volumes), atol=1e-6)


def test_volumes_of_a_4d_file_go_to_their_rows(tmp_path):
    run, volumes = noise(*SHAPE, 50), tuple(range(3, 47, 2))
    rows = tuple(np.random.default_rng(0).permutation(len(volumes)).tolist())
    source = SampleFile((save(tmp_path / "run.nii.gz", run),), rows, volumes)
    modality = ModalitySource("bold", (source, SampleFile(source.paths, (), ())))
    store, expected = build(modality, tmp_path, shards=3), flat(np.moveaxis(run, 3, 0))[list(volumes)]
    np.testing.assert_allclose(restored(store)[list(rows)], expected, atol=1e-6)
    np.testing.assert_array_equal(gathered(modality, store.space, store.indices)[list(rows)], expected)
    with pytest.raises(InputError, match="holds 50 volumes, but volume 51 is needed"):
        build(ModalitySource("bold", (SampleFile(source.paths, (0, 1), (0, 50)),)), tmp_path)


@pytest.mark.parametrize("masked", [False, True])
def test_nuisance_is_fitted_on_the_whole_run(tmp_path, masked):
    time, volumes, sources, expected = np.arange(40.0), (2, 3, 11, 12, 30, 39), [], []
    for number in range(3):
        Z = np.c_[np.ones(40), time, 2 * time + 1, noise(40, seed=number) * 1e-8, np.zeros(40)]
        run = noise(*SHAPE, 40, seed=number) + 10_000 + time
        run[0], run[1, 0], run[1, 1, :, :25], run[2, 0, 0, 20] = 123.4 + number, 7 + 0.1 * time, 5, np.nan
        rows = tuple(range(6 * number, 6 * number + 6))
        sources.append(SampleFile((save(tmp_path / f"{number}.nii.gz", run),), rows, volumes, Z))
        Y, Z = np.nan_to_num(flat(np.moveaxis(run, 3, 0))), Z[:, [0, 1, 3]] * [1, 1, 1e8]
        expected.append((Y - Z @ np.linalg.lstsq(Z, Y)[0])[list(volumes)])
    modality = ModalitySource("bold", tuple(sources))
    store = build(
        modality, tmp_path, save(tmp_path / "mask.nii", np.ones(SHAPE)) if masked else None, shards=2
    )
    assert len(store.indices) == 210 - 35 - 5 - 1
    expected = np.vstack(expected)[:, store.indices]
    np.testing.assert_allclose(restored(store), expected, rtol=1e-6, atol=1e-3)
    np.testing.assert_allclose(gathered(modality, store.space, store.indices), expected, atol=1e-8)


def test_a_run_that_no_longer_matches_its_regressors_is_refused(tmp_path):
    run = SampleFile((save(tmp_path / "run.nii", noise(*SHAPE, 5)),), (0, 1), (0, 1), np.ones((4, 1)))
    with pytest.raises(InputError, match="confounds have 4 rows"):
        build(ModalitySource("bold", (run,)), tmp_path)


def test_columns_stay_float64_and_are_found_by_name(tmp_path):
    values = np.random.default_rng(0).normal(size=(50, 4)) * [1, 0, 1e5, 1e-3] + [0, 3, 1e6, 0]
    modality = ModalitySource("scores", columns=tuple("abcd"), values=values)
    store = build(modality, tmp_path, shards=2)
    assert store.indices.tolist() == [0, 2, 3] and store.labels == modality.labels()
    np.testing.assert_allclose(restored(store), values[:, [0, 2, 3]], rtol=1e-11)
    turned = ModalitySource("scores", columns=tuple("dcba"), values=values[:, ::-1])
    np.testing.assert_array_equal(gathered(turned, store.space, store.indices), values[:, [0, 2, 3]])
    with pytest.raises(InputError, match="no column 'c'"):
        gathered(replace(modality, columns=tuple("abxd")), store.space, store.indices)


def test_prediction_refuses_other_grids_and_gaps_where_it_looks(tmp_path, paths, volumes):
    space = build(paths, tmp_path).space
    volumes[2, 0, 0, 0] = np.nan
    save(paths[2], volumes[2])
    assert np.isfinite(gathered(modality_of(paths), space, np.arange(1, 210))).all()
    with pytest.raises(InputError, match=r"s2\.nii\.gz has NaN or infinity at 1 of the voxels"):
        gathered(modality_of(paths), space, np.arange(210))
    with pytest.raises(InputError, match=r"x\.nii is on another grid"):
        gathered(modality_of([save(tmp_path / "x.nii", volumes[0][1:])]), space, np.arange(5))


def test_thousands_of_files_need_few_open_at_once(tmp_path, monkeypatch):
    resource = pytest.importorskip("resource")
    monkeypatch.undo()
    modality = modality_of(save_all(tmp_path, noise(4, *SHAPE), ".nii") * 500)
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (128, limits[1]))
    try:
        with limit_threads(2):
            store = build(modality, tmp_path)
            np.testing.assert_allclose(
                restored(store), gathered(modality, store.space, store.indices), atol=1e-6
            )
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)


def test_a_failed_write_is_an_os_error(tmp_path, paths):
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (3000, limits[1]))
    try:
        with pytest.raises(OSError) as error:
            mask_shard(modality_of(paths), None, None, tmp_path / "work")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert error.value.errno == errno.EFBIG


def test_real_studies_keep_the_known_voxels(tmp_path, real_data, monkeypatch):
    monkeypatch.undo()
    assert len(build(sorted(real_data.glob("reappraisal/*.hdr")), tmp_path).indices) == 75_919
    with (real_data / "stroke/participants.tsv").open() as file:
        rows = [row for row in csv.DictReader(file, delimiter="\t") if row["severity"] in ("severe", "mild")]
    store = build(
        [real_data / f"stroke/lesions/bwsr{row['participant_id']}_lesion.nii.gz" for row in rows], tmp_path
    )
    assert len(store.indices) == 1_854_649
    assert sum(Path(path).stat().st_size for path in store.files) < 2e8
