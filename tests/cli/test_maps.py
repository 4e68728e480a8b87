"""Clusters, associations and lesions, from files to files."""

import shutil

import nibabel as nb
import numpy as np
import pytest
from image_files import lesions
from nilearn.datasets import load_fsaverage
from scipy import ndimage, stats
from studies import EFFECT, SHAPE, command, decisions, make_study, run, save, volume

from nipype_pronto.estimators import KernelClassifier
from nipype_pronto.io.saved import Results

WEIGHTS = {"weight", "pattern", "sign_stability"}
VOXEL = {"z", "p", "p_fdr", "p_fwe"}
ASSOCIATION = {f"association_{stat}" for stat in ("t", "p", "p_fdr", "p_fwe")}


def write_table(path, **columns):
    rows = [columns, *zip(*columns.values(), strict=True)]
    path.write_text("".join("\t".join(map(str, row)) + "\n" for row in rows))
    return path


@pytest.mark.parametrize("machine", ["svm", "logistic", "gpc", "krr", "svr", "gpr", "rvr"])
def test_every_machine_finds_the_cluster(tiny, tmp_path, machine):
    target = "group" if machine in ("svm", "logistic", "gpc") else "score"
    results = run(tiny.table, tmp_path, "--machine", machine, target=target, permutations=99)
    truth = np.zeros(SHAPE, bool)
    truth[EFFECT] = True
    found = volume(results, "p_cluster") <= 0.05
    assert 2 * (found & truth).sum() / (found.sum() + truth.sum()) > 0.8
    assert results.summary["n_clusters"] == 1
    assert bool(results.summary["tested"]["machine"]) == (machine in ("gpc", "krr", "gpr"))


def test_clusters_table_describes_the_maps(tiny, tmp_path):
    results = run(tiny.table, tmp_path, "--atlas", tiny.atlas, permutations=99)
    z, row = volume(results, "z"), {key: one[0] for key, one in results.table("clusters").items()}
    labels = ndimage.label(z > 2.58)[0]
    peak = np.unravel_index(z.argmax(), SHAPE)
    inside = labels == labels[peak]
    assert np.array_equal(inside, volume(results, "p_cluster") <= 0.05)
    assert [float(row[axis]) for axis in "xyz"] == [3 * index for index in peak]
    expected = {
        "voxels": inside.sum(),
        "volume_mm3": 27 * inside.sum(),
        "mass": z[inside].sum(),
        "p_cluster": 0.01,
    }
    assert {key: float(row[key]) for key in expected} == pytest.approx(expected, rel=1e-4)
    groups = [tiny.values[tiny.columns["group"] == name] for name in ("patient", "control")]
    assert np.allclose(volume(results, "association_t"), stats.ttest_ind(*groups).statistic, atol=1e-3)


def test_the_estimator_finds_the_same_cluster(tiny, tmp_path):
    X, y = tiny.values.reshape(30, -1), tiny.columns["group"]
    model = KernelClassifier(permutations=99, connectivity=np.ones(SHAPE, bool)).fit(X, y)
    results = run(tiny.table, tmp_path, permutations=99)
    assert np.array_equal(model.p_cluster_.reshape(SHAPE) <= 0.05, volume(results, "p_cluster") <= 0.05)
    assert np.allclose(model.association_t_.reshape(SHAPE), volume(results, "association_t"), atol=1e-3)


@pytest.mark.parametrize(
    ("tests", "expected"),
    [
        (["voxel"], VOXEL),
        (["cluster"], {"z", "p_cluster"}),
        (["tfce"], {"z", "p_tfce"}),
        (["association"], ASSOCIATION),
    ],
)
def test_each_test_runs_alone_and_is_reported(tiny, tmp_path, tests, expected):
    words = ("run", tiny.table, "--target", "group", "--permutations", 39, "--tests")
    assert command(*words, *tests, "--out", tmp_path / "alone") == 0
    alone = Results(tmp_path / "alone")
    together = run(
        tiny.table,
        tmp_path / "all",
        "--tests",
        "voxel",
        "cluster",
        "tfce",
        "association",
        "--shards",
        2,
        permutations=39,
    )
    written = {record["stat"] for record in alone.summary["maps"] if "analytic" not in record["stat"]}
    assert written - WEIGHTS == expected
    for stat in expected:
        assert np.allclose(volume(alone, stat), volume(together, stat), atol=1e-5)
    assert "No feature" not in (tmp_path / "alone" / "report.html").read_text(encoding="utf-8")


def test_surfaces_need_their_mesh_and_edges_join_at_nodes(tmp_path):
    rng, ill = np.random.default_rng(0), np.arange(30) % 2
    mesh = load_fsaverage("fsaverage5")["pial"].parts["left"]
    mesh.to_gifti(tmp_path / "pial_left.gii")
    patch = np.linalg.norm(mesh.coordinates - (-45, 30, 15), axis=1) < 12
    star = np.zeros((20, 20), bool)
    star[3, 8:16] = True
    for row in range(30):
        values = nb.gifti.GiftiDataArray(
            (rng.standard_normal(len(patch)) + 2 * patch * ill[row]).astype("f4")
        )
        nb.GiftiImage(darrays=[values]).to_filename(tmp_path / f"sub-{row}_hemi-L.func.gii")
        edges = np.triu(rng.standard_normal((20, 20)) + 2 * star * ill[row], 1)
        np.save(tmp_path / f"sub-{row}.npy", edges + edges.T)
    table = write_table(tmp_path / "t.tsv", participant_id=[f"sub-{row}" for row in range(30)], group=ill)
    cortex = ("--image", "{participant_id}_hemi-L.func.gii")

    bare = run(table, tmp_path / "bare", *cortex, permutations=99)
    assert not bare.records("p_cluster") and any("--mesh" in note for note in bare.summary["notes"])
    meshed = run(table, tmp_path / "meshed", *cortex, "--mesh", tmp_path / "pial_left.gii", permutations=99)
    found = nb.load(meshed.folder / meshed.records("p_cluster")[0]["path"]).agg_data() <= 0.05
    assert (found & patch).sum() > 0.9 * max(patch.sum(), found.sum())
    options = (*cortex, "--mesh", tmp_path / "pial_left.gii", "--adapt", "--folds", 3)
    adapted = run(table, tmp_path / "adapted", *options, permutations=0)
    assert np.abs(adapted.map("weight")[patch]).mean() > 5 * np.abs(adapted.map("weight")[~patch]).mean()
    assert adapted.summary["scores"]["auc"] > 0.95
    network = run(table, tmp_path / "network", "--image", "{participant_id}.npy", permutations=99)
    assert network.summary["n_clusters"] == 1 and 7 <= int(network.table("clusters")["voxels"][0]) <= 9


@pytest.fixture(scope="module")
def stroke(tmp_path_factory):
    """60 lesions, and a deficit that follows damage around the middle voxel."""
    folder, masks = tmp_path_factory.mktemp("stroke"), lesions(60)
    names = [save(mask.astype("u1"), folder / f"{row}.nii.gz").name for row, mask in enumerate(masks)]
    deficit = masks[:, 10:14, 10:14, 10:14].mean(axis=(1, 2, 3)) + np.random.default_rng(0).normal(
        0, 0.05, 60
    )
    write_table(folder / "plain.tsv", image=names, deficit=deficit)
    write_table(
        folder / "sized.tsv", image=names, deficit=deficit, lesion_volume=masks.sum(axis=(1, 2, 3)) * 0.027
    )
    return folder, masks


@pytest.mark.parametrize("least", [5, 12])
def test_lesions_are_tested_where_enough_patients_overlap(stroke, tmp_path, least):
    folder, masks = stroke
    options = ("--machine", "krr", *(("--min-overlap", least) if least != 5 else ()))
    results = run(folder / "plain.tsv", tmp_path, *options, target="deficit", permutations=99)
    overlap = masks.sum(axis=0)
    assert np.array_equal(nb.load(tmp_path / "stat-overlap_statmap.nii.gz").get_fdata(), overlap)
    assert np.array_equal(volume(results, "z") != 0, (least <= overlap) & (overlap <= 60 - least))
    assert np.all(volume(results, "association_p")[(overlap > 0) & (overlap < least)] == 1)
    table = results.table("clusters")
    assert len(table["cluster"]) == 1
    touched = masks[:, volume(results, "p_cluster") <= 0.05].any(axis=1)
    assert int(table["patients"][0]) == touched.sum()


def test_lesion_volume_is_measured_for_training_and_for_prediction(stroke, tmp_path):
    folder, _ = stroke
    options = ("--machine", "krr", "--confounds", "lesion_volume")
    measured, given = (
        run(folder / f"{name}.tsv", tmp_path / name, *options, target="deficit")
        for name in ("plain", "sized")
    )
    assert np.allclose(decisions(measured, "predicted"), decisions(given, "predicted"), atol=1e-5)
    predictions = []
    # The column is in millilitres, and a model that measured voxels must pass it over.
    for model, table in (("plain", "plain"), ("plain", "sized"), ("sized", "sized")):
        out = tmp_path / f"{model}-on-{table}"
        assert command("predict", "--no-report", tmp_path / model, folder / f"{table}.tsv", "--out", out) == 0
        predictions.append(np.genfromtxt(out / "predictions.tsv", names=True, delimiter="\t")["predicted"])
    assert np.allclose(predictions, predictions[0], atol=1e-5)


def test_lesion_volume_is_not_measured_in_other_images(tmp_path, capsys):
    table = make_study(tmp_path, n=12).table
    assert command("run", table, "--target", "group", "--confounds", "lesion_volume", "--out", tmp_path / "o")
    assert "is not binary" in capsys.readouterr().err


@pytest.mark.parametrize("machine", ["krr", "gpr"])
def test_a_strong_confound_does_not_drive_the_penalty_up(stroke, tmp_path, machine):
    options = ("--confounds", "lesion_volume")
    chosen, tuned = (
        run(
            stroke[0] / "plain.tsv", tmp_path / name, *options, *more, target="deficit", permutations=0
        ).summary["scores"]["r2"]
        for name, more in (("chosen", ("--machine", machine)), ("tuned", ("--machine", "krr", "--tune")))
    )
    assert tuned > 0.3 and chosen > tuned - 0.05


@pytest.mark.parametrize("average", ["none", "participant"])
def test_repeated_scans_of_a_lesion_count_as_one_patient(stroke, tmp_path, average):
    folder, masks = stroke
    rows = np.repeat(np.arange(60), 1 + np.arange(60) % 7)
    deficit = masks[rows, 10:14, 10:14, 10:14].mean(axis=(1, 2, 3))
    images = [shutil.copy(folder / f"{row}.nii.gz", tmp_path / f"{at}.nii.gz") for at, row in enumerate(rows)]
    table = write_table(tmp_path / "t.tsv", participant_id=rows, image=images, deficit=deficit)
    results = run(table, tmp_path / "out", "--machine", "krr", "--average", average, target="deficit")
    overlap = masks.sum(axis=0)
    assert np.array_equal(nb.load(results.folder / "stat-overlap_statmap.nii.gz").get_fdata(), overlap)
    assert np.array_equal(volume(results, "z") != 0, (overlap >= 5) & (overlap <= 55))
    # With 19 permutations the least p-value is 0.05 itself, which float32 must not round up.
    touched = masks[:, volume(results, "p_cluster") <= 0.05].any(axis=1)
    assert [int(count) for count in results.table("clusters")["patients"]] == [touched.sum()]
