"""`nipype-pronto run`, from files to files."""

import json
import os
import shutil
import subprocess
import sys

import nibabel as nb
import numpy as np
import pytest
from sklearn.metrics import roc_auc_score
from sklearn.svm import SVC
from studies import AFFINE, EFFECT, SHAPE, command, decisions, make_study, run, save, volume

from nipype_pronto.io.saved import Results
from nipype_pronto.report.predictions import read_predictions, score_intervals


def libsvm(X, y, train, cost, weight=None):
    """Weights and decision values for all rows, from a centred float64 kernel."""
    X = X - X[train].mean(axis=0)
    svm = SVC(kernel="precomputed", C=cost, tol=1e-9, class_weight=weight).fit(
        X[train] @ X[train].T, y[train]
    )
    weights = svm.dual_coef_[0] @ X[train][svm.support_]
    return weights, X @ weights + svm.intercept_


def relative(found, expected):
    return np.linalg.norm(found - expected) / np.linalg.norm(expected)


@pytest.mark.parametrize(
    "case", ["hard", "soft", "unbalanced", "duplicated", "few features", "offset", "offset32"]
)
def test_decisions_and_weights_match_libsvm(tmp_path, case):
    offset, dtype = {"offset": (1e4, np.float64), "offset32": (1e4, np.float32)}.get(case, (0, np.float32))
    study = make_study(tmp_path, n=36, effect=0.7, offset=offset, dtype=dtype)
    cost = {"soft": 4e-4, "unbalanced": 5e-4}.get(case, 1)
    options, inside = ["--cost", cost, "--folds", 4], np.ones(SHAPE, bool)
    if case == "unbalanced":
        study.columns["group"] = np.where(np.arange(36) % 6 == 1, "patient", "control")
        options += ["--class-weight", "balanced"]
    if case == "duplicated":
        for copy, original in ((2, 0), (5, 4)):
            study.values[copy] = study.values[original]
            shutil.copy(study.images[original], study.images[copy])
    if case == "few features":
        inside = np.zeros(SHAPE, bool)
        inside[2:5, 2:5, 2] = True
        options += ["--mask", save(inside.astype("u1"), tmp_path / "mask.nii")]
    results = run(study.write(), tmp_path / "out", *options)

    X, y = study.values[:, inside].astype(float), study.columns["group"] == "patient"
    weight, folds = "balanced" if case == "unbalanced" else None, decisions(results, "fold")
    expected = np.empty(36)
    for fold in np.unique(folds):
        expected[folds == fold] = libsvm(X, y, folds != fold, cost, weight)[1][folds == fold]
    assert relative(decisions(results), expected) < 1e-3
    weights, fitted = libsvm(X, y, folds > 0, cost, weight)
    assert relative(volume(results, "weight")[inside], weights) < 1e-3
    assert relative(X @ volume(results, "weight")[inside] + results.summary["intercept"], fitted) < 1e-3


def test_the_results_folder(tiny, tmp_path, capsys):
    inside = np.ones(SHAPE, "u1")
    inside[-1] = 0
    results = run(
        tiny.table, tmp_path / "out", "--mask", save(inside, tmp_path / "mask.nii.gz"), permutations=199
    )
    summary, predictions = results.summary, results.table("predictions")
    assert (summary["format_version"], summary["n_samples"], summary["n_features"]) == (4, 30, inside.sum())
    assert summary["classes"] == ["patient", "control"] and summary["score_pvalues"]["auc"] == 1 / 200
    assert predictions["participant_id"] == tiny.columns["participant_id"]
    assert predictions["observed"] == list(tiny.columns["group"])
    assert predictions["predicted"] == ["patient" if value > 0 else "control" for value in decisions(results)]
    assert results.records("weight")[0]["path"] == "contrast-patientVsControl_stat-weight_statmap.nii.gz"
    for stat in (
        "weight",
        "pattern",
        "z",
        "p",
        "p_fdr",
        "p_fwe",
        "analytic_z",
        "analytic_p",
        "analytic_p_fdr",
    ):
        image = nb.load(results.folder / results.records(stat)[0]["path"])
        np.testing.assert_array_equal(image.affine, AFFINE)
        is_p = "p" in stat.split("_")
        assert np.all(image.get_fdata()[-1] == is_p) and (not is_p or image.get_fdata().min() > 0)
    significant = volume(results, "p_fwe") <= 0.05
    assert significant[EFFECT].sum() == significant.sum() == summary["significant"]["p_fwe"] > 5
    assert volume(results, "z")[EFFECT].min() > 0
    assert not list((tmp_path / "out").rglob("*.pklz"))
    assert (
        json.loads((tmp_path / "out" / "dataset_description.json").read_text())["DatasetType"] == "derivative"
    )
    assert "patient (positive) against control" in capsys.readouterr().out


def test_seed_units_threads_and_shards_change_nothing(tiny, tmp_path):
    first = run(tiny.table, tmp_path / "a", "--nprocs", 1)
    same = run(tiny.table, tmp_path / "b", "--nprocs", 1)
    for record in first.summary["maps"]:
        assert (first.folder / record["path"]).read_bytes() == (same.folder / record["path"]).read_bytes()
    assert run(tiny.table, tmp_path / "c", "--seed", 1).table("null_scores") != first.table("null_scores")
    others = [
        run(make_study(tmp_path / "small", scale=0.001).table, tmp_path / "d"),
        run(tiny.table, tmp_path / "e", "--shards", 3, "--nprocs", 2),
        run(tiny.table, tmp_path / "f", "--shards", 2, "--plugin", "MultiProc"),
    ]
    for other in others:
        np.testing.assert_allclose(decisions(other), decisions(first), atol=1e-4)
        assert other.summary["score_pvalues"] == first.summary["score_pvalues"]
        for stat in ("z", "analytic_p"):
            np.testing.assert_allclose(other.map(stat), first.map(stat), atol=1e-3)
        assert np.mean(other.map("p") != first.map("p")) < 0.003


def test_any_spelling_of_the_labels_and_order_of_the_rows_gives_the_same_model(tiny, tmp_path):
    first = run(tiny.table, tmp_path / "a")
    order = np.random.default_rng(0).permutation(30)
    for number, labels in enumerate([("0", "1"), ("1", "2"), ("-1", "+1")]):
        table = tiny.write(f"coded{number}.tsv", order, group=np.tile(labels, 15))
        results = run(table, tmp_path / str(number))
        np.testing.assert_allclose(decisions(results), decisions(first)[order], atol=1e-4)
        assert results.summary["classes"] == list(labels[::-1])
    flipped = run(tiny.table, tmp_path / "b", "--classes", "control", "patient")
    np.testing.assert_allclose(decisions(flipped), -decisions(first), atol=1e-4)


def test_a_reused_work_folder_sees_every_change_and_rereads_only_when_it_must(tmp_path):
    study, work = make_study(tmp_path / "study"), tmp_path / "work"

    def again(*options, **keywords):
        values = decisions(run(study.table, tmp_path / "out", "--work-dir", work, *options, **keywords))
        (record,) = work.rglob("mask_images/store/record.pickle")
        return values, record.stat().st_mtime_ns

    first, read_at = again()
    for options in (["--cost", 1e-4], ["--cost", 1.00000000001e-4, "--seed", 3], ["--machine", "logistic"]):
        values, time = again(*options)
        assert time == read_at and not np.allclose(values, first)
    assert again("--machine", "krr", target="score")[1] == read_at
    study.write(group=np.roll(study.columns["group"], 1))
    values, time = again()
    assert time == read_at and np.allclose(values, -first, atol=1e-4)

    study.write()
    names = study.columns["image"]
    study.write(image=[names[1], names[0], *names[2:]])
    assert not np.allclose(again()[0], first, atol=0.01)
    study.columns["image"] = [name.removesuffix(".gz") for name in names]
    for values, path in zip(study.values, study.images, strict=True):
        save(values, path)
    study.write()
    np.testing.assert_allclose(again()[0], first, atol=1e-4)
    before = (study.folder / "sub-03.nii").stat()
    save(study.values[3][::-1], study.images[3])
    os.utime(study.images[3], ns=(before.st_atime_ns, before.st_mtime_ns))
    assert not np.allclose(again()[0], first, atol=0.01)


def test_a_second_run_leaves_no_stale_map_and_a_failed_one_changes_nothing(tiny, tmp_path, capsys):
    out = tmp_path / "out"
    run(tiny.table, out)
    (out / "notes.txt").write_text("mine")
    results = run(tiny.table, out, permutations=0)
    assert {path.name for path in out.glob("contrast*")} == {
        record["path"] for record in results.summary["maps"]
    }
    assert not results.records("p") and results.records("analytic_p") and (out / "notes.txt").exists()

    options = ("--out", out, "--target", "group", "--cost", 1e-6, "--no-report")
    assert command("run", tiny.table, *options, "--folds", 99) == 2
    assert Results(out).summary == results.summary
    assert command("run", tiny.table, *options, "--permutations", 9) == 0
    assert "withheld" in capsys.readouterr().out and not Results(out).records("analytic_p")


def test_with_no_permutations_and_no_analytic_map_the_rest_is_written(tiny, tmp_path, capsys):
    out, options = tmp_path / "out", ("--cost", 1e-6)
    assert command("run", tiny.table, "--out", out, "--target", "group", *options, "--permutations", 0) == 0
    printed, page = capsys.readouterr().out, (out / "report.html").read_text(encoding="utf-8")
    results, tested = Results(out), run(tiny.table, tmp_path / "tested", *options)
    assert results.summary["scores"] == tested.summary["scores"] and not results.summary["score_pvalues"]
    np.testing.assert_allclose(results.map("weight"), tested.map("weight"), rtol=1e-4, atol=1e-12)
    assert {record["stat"] for record in results.summary["maps"]} == {"weight", "pattern", "sign_stability"}
    assert "the scores have no p-values, and there are no p-value maps" in printed
    answer = page[: page.index('<section id="performance">')]
    assert "the score has no p-value" in answer and 'class="failure"' not in answer
    assert all("withheld" in text and "margin is soft" in text for text in (printed, answer))


def test_several_classes_and_fold_maps(tiny, tmp_path):
    results = run(tiny.table, tmp_path / "out", "--folds", 3, "--repeats", 2, "--fold-maps", target="stage")
    summary = results.summary
    assert [record["contrast"] for record in results.records("p_fwe")] == [
        f"{c} vs rest" for c in summary["classes"]
    ]
    assert len(results.records("fold_weight")) == 18 and len(decisions(results)) == 60
    assert np.sum(summary["confusion_matrix"], axis=1).tolist() == [20, 20, 20]
    recalls = [scores["recall"] for scores in summary["class_scores"].values()]
    assert np.mean(recalls) == pytest.approx(summary["scores"]["balanced_accuracy"])
    weights = volume(results, "weight", contrast="late vs rest")
    fitted = np.tensordot(tiny.values, weights, 3) + summary["intercept"]["late"]
    np.testing.assert_allclose(fitted, np.where(tiny.columns["stage"] == "late", 1, -1), atol=1e-3)


def test_regions_and_modalities(tiny, tmp_path):
    names = tmp_path / "names.tsv"
    names.write_text("index\tname\n1\t=1+1\n" + "".join(f"{code}\tarea {code}\n" for code in range(2, 7)))
    atlas = ("--atlas", tiny.atlas, "--atlas-labels", names)
    for name, options in (("plain", ()), ("mkl", ("--mkl",)), ("net", ("--mkl", 0.5, "--confounds", "age"))):
        results = run(tiny.table, tmp_path / name, *atlas, *options, permutations=39)
        regions = results.table("regions")
        assert (regions["region"][0], regions["code"][0], regions["mean_rank"][0]) == ("=1+1", "1", "1")
        assert float(regions["p_fwe"][0]) <= 0.05 < float(regions["p_fwe"][1])
        assert "\n=" not in (results.folder / "regions.tsv").read_text()
        assert volume(results, "region_weight")[EFFECT].min() == pytest.approx(float(regions["weight"][0]))
    assert sum(results.summary["kernel_weights"].values()) == pytest.approx(1)

    found = []
    for scale in (1, 1000):
        noise = make_study(tmp_path / f"noise{scale}", seed=1, effect=0, scale=scale)
        second = f"noise={noise.folder}/{{participant_id}}.nii.gz"
        options = ("--image", "image", "--image", second, "--features", "age", "--mkl", 0.5)
        found.append(run(tiny.table, tmp_path / f"both{scale}", *options))
    assert found[1].summary["kernel_weights"] == pytest.approx(found[0].summary["kernel_weights"], abs=1e-4)
    np.testing.assert_allclose(decisions(found[1]), decisions(found[0]), atol=1e-4)
    assert [record["modality"] for record in found[0].records("weight")] == ["image", "noise", "age"]


def test_the_same_numbers_as_volumes_surfaces_and_columns_give_the_same_predictions(tiny, tmp_path):
    values = tiny.values[:, :4, :4, :4]
    for name, sample in zip(tiny.columns["participant_id"], values, strict=True):
        save(sample, tmp_path / f"{name}.nii")
        np.save(tmp_path / f"{name}.npy", sample.ravel())
        for side, half in zip("LR", np.split(sample.ravel(), 2), strict=True):
            nb.save(
                nb.GiftiImage(darrays=[nb.gifti.GiftiDataArray(half)]), tmp_path / f"{name}_{side}.shape.gii"
            )
    columns = {f"v{index}": column.astype(float) for index, column in enumerate(values.reshape(30, -1).T)}
    table = tiny.write("wide.tsv", **columns)
    expected = run(table, tmp_path / "columns", "--features", "v*")
    for number, ending in enumerate([".nii", ".npy", "_{hemi}.shape.gii"]):
        results = run(
            table,
            tmp_path / str(number),
            "--image",
            f"{tmp_path}/{{participant_id}}{ending}",
            "--scale",
            "sd",
        )
        np.testing.assert_allclose(decisions(results), decisions(expected), atol=1e-3)
    sides = [nb.load(results.folder / name).agg_data() for name in results.records("weight")[0]["paths"]]
    np.testing.assert_allclose(np.concatenate(sides), expected.map("weight"), atol=1e-4)


def test_rows_left_out_identical_scans_and_few_shuffles_are_reported(tmp_path, capsys):
    study = make_study(tmp_path, n=12)
    shutil.copy(study.images[0], study.images[2])
    save(study.values[5] * 4, study.images[5])
    table = study.write(group=[*study.columns["group"][:-1], "n/a"], age=study.columns["score"])
    results = run(table, tmp_path / "out", "--folds", 5, "--confounds", "age", permutations=500)
    printed, quality = capsys.readouterr().out, results.summary["quality"]
    assert "sub-11" in printed and results.summary["left_out"][0]["row"] == 13
    assert "sub-00 and sub-02" in printed and "only 252 distinct shuffles for the scores" in printed
    assert quality["outliers"][0]["id"] == "sub-05" and quality["confounds"][0]["r"] > 0.9


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--target", "diagnosis"], "diagnosis"),
        (["--target", "score"], "--machine krr"),
        (["--machine", "forest"], "no machine 'forest'"),
        (["--ridge", 1], "--ridge does not apply"),
        (["--cost", -1], "--cost is -1.0"),
        (["--cost", "nan"], "--cost is nan"),
        (["--cost", 1, "--tune"], "one or the other"),
        (["--folds", 20], "too small for 20 folds"),
        (["--mask", "absent.nii"], "absent.nii"),
        (["--atlas", "absent.nii"], "absent.nii"),
        (["--average", "block"], "--events"),
        (["--detrend", "cosine"], "--detrend is for a table of fMRI runs"),
        (["--mask-threshold", 0.5], "needs --mask"),
        (["--categorical", "site"], "--confounds"),
        (["--mesh", "absent.gii"], "absent.gii"),
        (["--scale", "controls"], "go together"),
        (["--machine", "gpc", "--class-weight", "balanced"], "takes no weights"),
        (["--machine", "gpc", "--mkl"], "--mkl works with"),
        (["--mem", 0.1], "GB of memory"),
        (["--plugin", "Condor"], "Condor"),
        (["--min-p", 1e-4, "--permutations", 0], "--min-p"),
    ],
)
def test_bad_input_is_refused_before_any_work(tiny, tmp_path, capsys, options, message):
    assert command("run", tiny.table, "--target", "group", "--out", tmp_path / "out", *options) == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_problems_of_the_table_and_of_the_headers_come_together(tiny, tmp_path, capsys):
    images = [save(tiny.values[0, ::2], tmp_path / "odd.nii"), *tiny.images[1:]]
    for table, named in (
        (tiny.write("odd.tsv", image=images), ["odd.nii"]),
        (
            tiny.write("odder.tsv", image=[*images[:-1], "gone.nii"], age=["89+", *range(29)]),
            ["odd.nii", "gone.nii", "89+"],
        ),
    ):
        assert (
            command("run", table, "--target", "group", "--confounds", "age", "--out", tmp_path / "out") == 2
        )
        error = capsys.readouterr().err
        assert all(name in error for name in named) and "sub-01" not in error


def test_a_corrupt_image_is_named_with_no_traceback(tmp_path):
    study = make_study(tmp_path / "é <study>")
    broken = study.folder / "sub-07.nii.gz"
    broken.write_bytes(broken.read_bytes()[:3000])
    words = ["run", study.table, "--target", "group", "--out", tmp_path / "out"]
    done = subprocess.run([sys.executable, "-m", "nipype_pronto", *words], capture_output=True, text=True)
    assert done.returncode == 2 and str(broken) in done.stderr and "Traceback" not in done.stderr
    assert not (tmp_path / "out" / "results.json").exists()


def test_the_default_run_and_help_import_nothing_heavy(tiny, tmp_path):
    script = "import sys, atexit; atexit.register(lambda: print(*sys.modules))"
    script += "; import nipype_pronto.cli.main as m; m.main()"

    def imported(*words):
        return set(
            subprocess.run(
                [sys.executable, "-c", script, *words], capture_output=True, text=True
            ).stdout.split()
        )

    assert "numpy" not in imported("run", "--help")
    modules = imported("run", tiny.table, "--target", "group", "--out", tmp_path, "--no-report")
    assert "nipype" in modules and not modules & {"sklearn", "pandas", "nilearn", "matplotlib", "scipy.stats"}


def test_scores_that_allow_for_the_folds_baselines_reach_the_report_and_the_comparison(tmp_path):
    study = make_study(tmp_path, n=20, effect=0)
    shrunk = run(study.table, tmp_path / "shrunk", "--folds", "loo", "--cost", "1e-7")
    table = shrunk.table("predictions")
    scored = np.array(table["decision"], float) - np.array(table["offset"], float)
    assert roc_auc_score(np.array(table["observed"]) == "patient", scored) == pytest.approx(
        shrunk.summary["scores"]["auc"], abs=0.02
    )
    low, high = score_intervals(read_predictions(shrunk))["auc"]
    assert low < shrunk.summary["scores"]["auc"] < high and shrunk.summary["scores"]["auc"] > 0.15
    other = run(study.table, tmp_path / "other", "--folds", "loo")
    assert command("compare", shrunk.folder, other.folder, "--out", tmp_path / "comparison") == 0
