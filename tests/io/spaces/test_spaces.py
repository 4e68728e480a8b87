import json
from pathlib import Path

import nibabel as nb
import numpy as np
import pytest
from image_files import AFFINE, SHAPE, build, modality_of, noise, restored, save
from scipy.io import savemat

from nipype_pronto.errors import InputError
from nipype_pronto.io.spaces import open_space, space_from_json
from nipype_pronto.io.store.atlas import atlas_fits, read_atlas
from nipype_pronto.io.study.sources import ModalitySource

STEM = "contrast-aVsB_stat-p_statmap"
BrainModels = nb.cifti2.BrainModelAxis
GRAYORDINATES = BrainModels.from_surface([0, 2, 3, 5], 8, "CortexLeft") + BrainModels.from_mask(
    np.ones((2, 2, 2)), "ThalamusLeft", AFFINE
)


def space_of(*paths):
    """The space of a sample, as a saved model gets it back."""
    return space_from_json(json.loads(json.dumps(open_space(modality_of([paths])).to_json())))


def save_gifti(path, values, structure=None, names=None):
    meta = nb.gifti.GiftiMetaData({"AnatomicalStructurePrimary": structure} if structure else {})
    image = nb.GiftiImage(meta=meta, darrays=[nb.gifti.GiftiDataArray(values)])
    for code, name in (names or {}).items():
        image.labeltable.labels.append(label := nb.gifti.GiftiLabel(code))
        label.label = name
    nb.save(image, path)
    return path


def save_mgh(path, values):
    nb.save(nb.MGHImage(values.reshape(-1, 1, 1), np.eye(4)), path)
    return path


def save_cifti(path, values, places=GRAYORDINATES, maps=None):
    nb.save(nb.Cifti2Image(np.atleast_2d(values), (maps or nb.cifti2.ScalarAxis([path.name]), places)), path)
    return path


def save_npy(path, values):
    np.save(path, values)
    return path


WRITERS = {
    "volume": lambda stem, x: save(f"{stem}.nii.gz", x.reshape(3, 2, 2, order="F")),
    "gifti": lambda stem, x: (
        save_gifti(f"{stem}.L.func.gii", x[:5]),
        save_gifti(f"{stem}.R.func.gii", x[5:]),
    ),
    "one gifti": lambda stem, x: save_gifti(f"{stem}.shape.gii", x),
    "mgh": lambda stem, x: (save_mgh(f"{stem}.lh.mgh", x[:5]), save_mgh(f"{stem}.rh.mgh", x[5:])),
    "mgz": lambda stem, x: save_mgh(f"{stem}.mgz", x),
    "cifti": lambda stem, x: save_cifti(stem.with_suffix(".dscalar.nii"), x),
    "vector": lambda stem, x: save_npy(f"{stem}.npy", x),
    "matrix": lambda stem, x: save_npy(f"{stem}.npy", x.reshape(3, 4)),
}


@pytest.mark.parametrize("writer", WRITERS.values(), ids=WRITERS)
def test_every_format_gives_the_same_features_and_takes_them_back(tmp_path, writer):
    X = noise(5, 12)
    samples = [writer(tmp_path / f"s{i}", x) for i, x in enumerate(X)]
    store = build(samples, tmp_path)
    np.testing.assert_allclose(restored(store), X, atol=1e-6)
    mask = writer(tmp_path / "mask", (X[0] > 0).astype("f4"))
    if isinstance(mask, tuple):
        mask = mask[0].replace(".L.", ".{hemi}.").replace(".lh.", ".{hemi}.")
    np.testing.assert_array_equal(build(samples, tmp_path, mask).indices, np.flatnonzero(X[0] > 0))
    space = space_from_json(json.loads(json.dumps(store.space.to_json())))
    assert space == store.space
    for values in (X[0], (X[0] > 0).astype("u1"), np.geomspace(1e-300, 1, 12)):
        paths = space.write(values, tmp_path / STEM)
        first = [path.read_bytes() for path in paths]
        np.testing.assert_allclose(space.read_map(paths), values, rtol=1e-7, atol=2e-38)
        np.testing.assert_array_equal(space.read_map(paths) != 0, values != 0)
        assert [path.read_bytes() for path in space.write(values, tmp_path / STEM)] == first


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("form", ["one gifti", "mgz", "cifti", "matrix"])
def test_a_damaged_file_gives_a_whole_vector_or_a_message(tmp_path, form):
    whole, rng, refused = Path(WRITERS[form](tmp_path / "a", noise(12))), np.random.default_rng(0), 0
    space = space_of(whole)
    for trial in range(60):
        content = bytearray(whole.read_bytes())
        content[rng.integers(len(content))] = rng.integers(256)
        path = whole.with_name(f"{trial}{whole.name}")
        path.write_bytes(content if trial % 4 else content[: rng.integers(len(content))])
        try:
            assert space.load([str(path)]).shape == (1, 12)
        except InputError as error:
            assert path.name in str(error)
            refused += 1
    assert refused >= 15


@pytest.mark.parametrize("dtype", ["f4", "f8", "u1"])
@pytest.mark.parametrize("code", [0, 1, 4])
def test_volumes_get_a_fresh_header(tmp_path, dtype, code):
    source = nb.Nifti1Image(noise(*SHAPE), AFFINE, dtype="i2")
    source.header["descrip"], source.header["cal_max"] = b"a patient", 9
    source.set_sform(AFFINE + np.eye(4, k=1) / 4, code)
    source.set_qform(None, 0)
    nb.save(source, tmp_path / "in.nii")
    values = np.abs(noise(210) * 9).astype(dtype)
    (path,) = space_of(tmp_path / "in.nii").write(values, tmp_path / "p0.05")
    image = nb.load(path)
    assert path.name == "p0.05.nii.gz" and image.get_data_dtype() == dtype
    assert (image.header["sform_code"], image.header["descrip"], image.header["cal_max"]) == (code, b"", 0)
    np.testing.assert_array_equal(image.affine, nb.load(tmp_path / "in.nii").affine)
    np.testing.assert_array_equal(image.get_fdata(), values.reshape(SHAPE, order="F"))


def test_saved_spaces_keep_their_meaning():
    volume = space_from_json({"kind": "volume", "shape": [2, 3, 1], "affine": AFFINE.tolist(), "code": 4})
    assert volume.image(np.arange(6.0)).get_fdata()[..., 0].tolist() == [[0, 2, 4], [1, 3, 5]]
    array = space_from_json({"kind": "array", "shape": [3, 3], "symmetric": True, "labels": []})
    assert array.names == ["1 x 2", "1 x 3", "2 x 3"]
    with pytest.raises(InputError, match="unknown kind"):
        space_from_json({"kind": "tracts"})


def test_unknown_formats_and_masks_of_another_kind(tmp_path):
    with pytest.raises(InputError, match="not of a known format"):
        space_of(tmp_path / "scan.xyz")
    with pytest.raises(InputError, match="is a volume file, but the samples are array"):
        build([save_npy(tmp_path / "a.npy", noise(4))], tmp_path, save(tmp_path / "m.nii", np.ones(SHAPE)))


def test_hemispheres_keep_their_structure(tmp_path):
    left = save_gifti(tmp_path / "a.gii", noise(5), "CortexLeft")
    right = save_gifti(tmp_path / "b.gii", noise(5), "CortexRight")
    paths = space_of(left, right).write(np.arange(10.0), tmp_path / STEM)
    assert [path.name for path in paths] == [
        f"contrast-aVsB_stat-p_hemi-{side}_statmap.func.gii" for side in "LR"
    ]
    assert nb.load(paths[1]).meta["AnatomicalStructurePrimary"] == "CortexRight"
    assert nb.load(paths[1]).agg_data().tolist() == [5, 6, 7, 8, 9]
    small = save_gifti(tmp_path / "c.gii", noise(4))
    with pytest.raises(InputError, match=r"(?s)b\.gii is CortexRight.*c\.gii has 4 vertices.*1 hemisphere"):
        build([(left, right), (right, left), (left, small), left], tmp_path)


def test_cifti_keeps_its_grayordinates(tmp_path):
    first = save_cifti(tmp_path / "a.dscalar.nii", noise(12))
    (path,) = space_of(first).write(np.arange(12.0), tmp_path / "a<b")
    image = nb.load(path)
    assert image.header.get_axis(1) == GRAYORDINATES and image.header.get_axis(0).name.tolist() == ["a<b"]
    assert image.get_fdata().tolist() == [list(range(12))] and image.nifti_header["intent_code"] == 3006
    other = save_cifti(
        tmp_path / "b.dscalar.nii", noise(12), BrainModels.from_surface(range(12), 12, "CortexLeft")
    )
    two = save_cifti(tmp_path / "c.dscalar.nii", noise(2, 12), maps=nb.cifti2.ScalarAxis(["x", "y"]))
    with pytest.raises(InputError, match=r"(?s)b\.dscalar\.nii has 12 gray.*c\.dscalar\.nii holds 2"):
        build([first, other, two], tmp_path)


def test_real_surfaces(tmp_path, real_data):
    folder = real_data / "formats"
    for name in ["rh.shape.curv.gii", "task.func.gii", "Conte69.MyelinAndCorrThickness.6k_fs_LR.dscalar.nii"]:
        image, space = nb.load(folder / name), space_of(folder / name)
        expected = [array.data.ravel() for array in image.darrays] if "gii" in name else image.get_fdata()
        np.testing.assert_array_equal(space.load([str(folder / name)]), expected)
    atlas = read_atlas(
        folder / "Conte69.parcellations_VGD11b.6k_fs_LR.dlabel.nii", None, space, np.arange(space.size)
    )
    assert len(atlas.names) > 40 and not any(name.startswith("Region") for name in atlas.names)
    space = space_of(folder / "rh.aparc.annot.gii")
    assert "precentral" in read_atlas(folder / "rh.aparc.annot.gii", None, space, np.arange(space.size)).names


MATRIX = np.array([[np.inf, 1.5, 2], [1.5, np.inf, -3], [2, -3, np.inf]])


@pytest.mark.parametrize(
    "text",
    [
        "inf 1.5 2\n1.5 inf -3\n2 -3 inf\n",
        "# a comment\n   Inf   1.5e0   2 \n   1.5   Inf  -3 \n   2  -3   Inf \n\n",
        "\ufeff0,1.5,2,\r\n1.5,0,-3,\r\n2,-3,0,\r\n",
        "a\tb\tc\nn/a\t1.5\t2\n1.5\tn/a\t-3\n2\t-3\tn/a\n",
        "Node\ta\tb\tc\na\t1\t1.5\t2\nb\t1.5\t1\t-3\nc\t2\t-3\t1\n",
        ",0,1,2\n0,1,1.5,2\n1,1.5,1,-3\n2,2,-3,1\n",
        "0,1,2\n1,1.5,2\n1.5,1,-3\n2,-3,1\n",
        ",1.5,2\n1.5,,-3\n2,-3,\n",
        '"a" "b" "c"\n"a" 1 1.5 2\n"b" 1.5 1 -3\n"c" 2 -3 1\n',
    ],
)
def test_a_symmetric_matrix_in_text_counts_each_edge_once(tmp_path, text):
    (path := tmp_path / "a.txt").write_bytes(text.encode())
    assert space_of(path).load([str(path)]).tolist() == [[1.5, 2, -3]]


def test_matrices_come_out_by_name_and_as_matrices(tmp_path):
    (path := tmp_path / "a.csv").write_text("V1,=M1,Área\n1,2,3\n2,1,4\n3,4,1\n", encoding="utf-8")
    table, matrix = space_of(path).write(np.array([1.5, 2, -3]), tmp_path / STEM)
    assert table.read_text("utf-8").splitlines()[1:] == [
        "V1 x =M1\t1.5",
        "V1 x Área\t2.0",
        "'=M1 x Área\t-3.0",
    ]
    np.testing.assert_array_equal(np.load(matrix), np.where(np.isinf(MATRIX), np.nan, MATRIX))
    (other := tmp_path / "b.csv").write_text("=M1,V1,Área\n1,2,3\n2,1,4\n3,4,1\n", encoding="utf-8")
    with pytest.raises(InputError, match="has '=M1' where 'V1' is expected"):
        build([path, other], tmp_path)


def test_arrays_that_do_not_match_are_named(tmp_path):
    savemat(first := tmp_path / "a.mat", {"Z": MATRIX, "n": 3, "note": "Fisher z"})
    assert space_of(first).load([str(first)]).tolist() == [[1.5, 2, -3]]
    savemat(tmp_path / "two.mat", {"Z": MATRIX, "R": MATRIX})
    (tmp_path / "ragged.txt").write_text("1 2 3\n4 5\n")
    for path, message in [
        (save_npy(tmp_path / "b.npy", noise(3, 3)), "is not symmetric"),
        (save_npy(tmp_path / "c.npy", noise(4, 4)), r"has shape \(4, 4\)"),
        (save_npy(tmp_path / "d.npy", np.array([{}])), "cannot be read"),
        (tmp_path / "two.mat", "holds 2 arrays"),
        (tmp_path / "ragged.txt", "has 2 values in row 2"),
    ]:
        with pytest.raises(InputError, match=f"{path.name} {message}"):
            build([first, path], tmp_path)


def test_columns_come_out_by_name(tmp_path):
    space = open_space(ModalitySource("scores", columns=("age", "a\tb"), values=np.eye(2)))
    paths = space_from_json(space.to_json()).write(np.array([1 / 3, np.nan]), tmp_path / STEM)
    assert paths[0].read_text().startswith("feature\tvalue\nage\t0.3333333333333333\n")
    np.testing.assert_array_equal(space.read_map(paths), [1 / 3, np.nan])
    assert not atlas_fits(tmp_path / "atlas.nii.gz", space)


def test_atlas_regions_are_keyed_by_code(tmp_path):
    path = save(tmp_path / "atlas.nii.gz", np.array([2001, 2.9999, 0, 7, np.nan, 3, 40]).reshape(7, 1, 1))
    (tmp_path / "atlas.tsv").write_text("index\tname\n1\tundrawn\n3\tthree\n7\tseven\n2001\tlarge\n")
    atlas = read_atlas(path, None, space_of(path), np.array([0, 1, 2, 4, 5, 6]))
    assert (atlas.codes, atlas.names, atlas.empty) == (
        (3, 40, 2001),
        ("three", "Region 40", "large"),
        ("seven",),
    )
    assert atlas.region_of.tolist() == [2, 0, -1, -1, 0, 1]
    (tmp_path / "other.tsv").write_text("index\tname\n3\tdrei\n7\tsieben\n")
    assert read_atlas(path, str(tmp_path / "other.tsv"), space_of(path), np.array([1])).names == ("drei",)
    with pytest.raises(InputError, match="No region"):
        read_atlas(path, None, space_of(path), np.array([2]))


def test_an_atlas_is_resampled_alike_however_it_is_stored(tmp_path):
    space = space_of(save(tmp_path / "image.nii", noise(*SHAPE)))
    # Every voxel centre of the images lies on a corner between eight voxels of the atlas.
    halving = nb.affines.from_matvec(np.eye(3) / 2, [-0.25] * 3)
    image = nb.Nifti1Image(np.arange(1, 1681, dtype="i2").reshape(12, 14, 10), AFFINE @ halving)
    for turn in ([[0, 1], [1, 1], [2, 1]], [[1, -1], [0, 1], [2, -1]]):
        nb.save(image.as_reoriented(np.array(turn)), tmp_path / "atlas.nii")
        atlas = read_atlas(tmp_path / "atlas.nii", None, space, np.arange(210))
        np.testing.assert_array_equal(
            np.take(atlas.codes, atlas.region_of), image.dataobj[1::2, 1::2, 1::2].ravel("F")
        )
        assert len(atlas.empty) == 1680 - 210 and "nearest neighbour" in atlas.notes[0]


@pytest.mark.parametrize("values", [np.random.default_rng(0).random(SHAPE), np.ones((*SHAPE, 3))])
def test_a_probabilistic_atlas_is_refused(tmp_path, values):
    path = save(tmp_path / "atlas.nii", values)
    with pytest.raises(InputError, match="probabilistic atlas"):
        read_atlas(path, None, space_of(path), np.arange(210))


@pytest.mark.parametrize("form", ["annot", "label.gii"])
def test_hemispheres_that_share_codes_stay_apart(tmp_path, form):
    codes, names = np.array([0, 1, 2, 2], "i4"), ["unknown", "insula", "cuneus"]
    for side in ("lh", "rh"):
        if form == "annot":
            colours = np.array([[25, 5, 25, 0], [1, 2, 3, 0], [4, 5, 6, 0]])
            nb.freesurfer.write_annot(tmp_path / f"{side}.{form}", codes, colours, names)
        else:
            save_gifti(tmp_path / f"{side}.{form}", codes, names=dict(enumerate(names)))
    space = space_of(*(save_mgh(tmp_path / f"{side}.mgh", noise(4)) for side in ("lh", "rh")))
    atlas = read_atlas(tmp_path / f"{{hemi}}.{form}", None, space, np.arange(8))
    assert atlas.names == ("Left insula", "Left cuneus", "Right insula", "Right cuneus")
    assert atlas.codes == (1, 2, 1001, 1002) and atlas.region_of.tolist() == [-1, 0, 1, 1, -1, 2, 3, 3]


def test_the_first_entry_of_an_annotation_may_be_a_region(tmp_path):
    colours = np.array([[1, 2, 3, 0], [4, 5, 6, 0]])
    nb.freesurfer.write_annot(tmp_path / "lh.annot", np.array([0, 1, -1]), colours, ["V1", "V2"])
    space = space_of(save_mgh(tmp_path / "lh.mgh", noise(3)))
    atlas = read_atlas(tmp_path / "{hemi}.annot", None, space, np.arange(3))
    assert atlas.names == ("V2", "V1") and atlas.region_of.tolist() == [1, 0, -1]


def test_a_cortical_dlabel_is_matched_by_vertex(tmp_path):
    table = {code: (f"area {code}", (0, 0, 0, 1)) for code in range(9)}
    cortex = BrainModels.from_surface(range(8), 8, "CortexLeft")
    path = save_cifti(
        tmp_path / "a.dlabel.nii", np.arange(1.0, 9), cortex, nb.cifti2.LabelAxis(["areas"], table)
    )
    atlas = read_atlas(path, None, space_of(save_cifti(tmp_path / "a.dscalar.nii", noise(12))), np.arange(12))
    assert atlas.names == ("area 1", "area 3", "area 4", "area 6") and len(atlas.empty) == 4
    assert atlas.region_of.tolist() == [0, 1, 2, 3, *[-1] * 8]


def test_real_atlases(real_data):
    space = space_of(real_data / "reappraisal/con_00810001.hdr")
    atlas = read_atlas(real_data / "atlas/aal.nii.gz", None, space, np.arange(space.size))
    assert len(atlas.names) + len(atlas.empty) == 116
    voxels = np.unravel_index(
        np.flatnonzero(atlas.region_of == atlas.names.index("Precentral_L")), space.shape, "F"
    )
    assert nb.affines.apply_affine(space.affine, np.transpose(voxels))[:, 0].max() < 0
