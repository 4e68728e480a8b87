"""The command on public data, against figures from scikit-learn on float64 kernels."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import RidgeCV
from sklearn.metrics import balanced_accuracy_score, r2_score
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from studies import command, decisions, run

from nipype_pronto.io.saved import Results


def headline(results):
    return [round(results.summary["scores"][name], 4) for name in ("balanced_accuracy", "auc")]


def lesions(real_data):
    return "--image", f"{real_data}/stroke/lesions/bwsr{{participant_id}}_lesion.nii.gz"


def test_stroke_severity(real_data, tmp_path):
    options = (*lesions(real_data), "--classes", "severe", "mild", "--folds", "fold")
    results = run(real_data / "stroke/participants.tsv", tmp_path, *options, target="severity")
    assert results.summary["n_features"] == 1_854_649 and headline(results) == [0.75, 0.8356]


def test_stroke_arteries_are_named(real_data, tmp_path):
    options = (*lesions(real_data), "--classes", "severe", "mild", "--folds", "fold", "--mkl")
    atlas = real_data / "stroke/ArterialAtlas136.nii.gz"
    results = run(
        real_data / "stroke/participants.tsv", tmp_path, *options, "--atlas", atlas, target="severity"
    )
    assert any("middle cerebral artery" in name for name in results.table("regions")["region"][:10])
    assert results.summary["score_pvalues"]["auc"] == 1 / 20


def test_stroke_score_is_predicted_in_people_left_out(real_data, tmp_path):
    table = pd.read_csv(real_data / "stroke/participants.tsv", sep="\t")
    table["age"] = table.age.replace("89+", "90")
    table[:140].to_csv(tmp_path / "train.csv", index=False)
    table[140:].to_csv(tmp_path / "new.csv", index=False)
    options = (*lesions(real_data), "--machine", "krr", "--confounds", "age", "sex")
    trained = run(tmp_path / "train.csv", tmp_path / "model", *options, target="nihss")
    assert (
        command("predict", "--no-report", tmp_path / "model", tmp_path / "new.csv", "--out", tmp_path / "new")
        == 0
    )
    for results in (trained, Results(tmp_path / "new")):
        assert results.summary["scores"]["r"] > 0.4 and results.summary["score_pvalues"]["r"] <= 0.05


def test_haxby_volumes(real_data, tmp_path):
    options = (
        "--image",
        "bold.nii.gz",
        "--mask",
        real_data / "haxby/mask.nii.gz",
        "--classes",
        "face",
        "house",
    )
    results = run(real_data / "haxby/volumes.tsv", tmp_path, *options, "--folds", "run", target="category")
    assert results.summary["n_features"] == 530 and headline(results) == [0.9815, 0.9991]


def test_haxby_runs(real_data, tmp_path):
    def decode(*more):
        options = ("--events", "events", "--hrf-delay", 0, "--mask", real_data / "haxby/mask.nii.gz", *more)
        return run(real_data / "haxby/runs.tsv", tmp_path, *options, "--folds", "run", target="trial_type")

    assert headline(decode("--classes", "face", "house")) == [0.9861, 0.9988]
    assert headline(decode("--classes", "face", "house", "--average", "block")) == [1, 1]
    averaged = decode("--average", "block")
    assert len(averaged.summary["classes"]) == 8 and averaged.summary["scores"]["balanced_accuracy"] > 0.5
    assert (
        command("predict", "--no-report", tmp_path, real_data / "haxby/runs.tsv", "--out", tmp_path / "again")
        == 0
    )
    assert len(decisions(Results(tmp_path / "again"))) == 96


def test_reappraisal_maps_with_missing_voxels(real_data, tmp_path):
    table = pd.read_csv(real_data / "reappraisal/samples.tsv", sep="\t")
    table["image"] = [real_data / "reappraisal" / name for name in table.image]
    table.assign(high=table.success > table.success.median()).to_csv(tmp_path / "split.csv", index=False)
    summary = run(tmp_path / "split.csv", tmp_path / "out", target="high", permutations=199).summary
    assert summary["n_features"] == 75_919 and summary["analytic"]["written"]
    assert summary["score_pvalues"]["balanced_accuracy"] > 0.05


@pytest.mark.parametrize(("target", "folds"), [("age", "5"), ("sex", "3")])
def test_morphometry_does_as_well_as_scikit_learn(real_data, tmp_path, target, folds):
    path = real_data / "morphometry/fcon1000.csv"
    table = pd.read_csv(path)
    X = table.filter(regex="thickness|^Left-|^Right-|Vol$")
    options = ("--features", *X.columns, "--folds", folds, "--machine", "krr" if target == "age" else "svm")
    results = run(path, tmp_path, *options, target=target, permutations=1)
    split = PredefinedSplit(pd.factorize(np.array(results.table("predictions")["fold"]))[0])
    peer = RidgeCV(np.logspace(-2, 5, 15)) if target == "age" else SVC(kernel="linear")
    predicted = cross_val_predict(make_pipeline(StandardScaler(), peer), X, table[target], cv=split)
    expected = (r2_score if target == "age" else balanced_accuracy_score)(table[target], predicted)
    assert next(iter(results.summary["scores"].values())) > expected - 0.015
