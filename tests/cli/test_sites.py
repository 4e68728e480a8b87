"""The scores of covariates alone and by site, against scikit-learn and pandas."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import balanced_accuracy_score, mean_absolute_error, r2_score, roc_auc_score
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from studies import SHAPE, command, decisions, run, save

from nipype_pronto.io.saved import Results


def baselines(results):
    return {" ".join(one["covariates"]): one["scores"] for one in results.summary["baselines"]}


def test_classes_from_a_confound_and_from_the_sites(tiny, tmp_path, capsys):
    patient = tiny.columns["group"] == "patient"
    age = tiny.columns["age"] + 30 * patient
    site = np.where(patient & (np.arange(30) < 20), "=Leeds", tiny.columns["site"])
    table = tiny.write("sites.tsv", slice(3, None), age=age, site=site)
    results = run(table, tmp_path, "--confounds", "age", "--strata", "site", "--folds", 3, permutations=0)
    frame, folds = pd.read_csv(table, sep="\t"), PredefinedSplit(decisions(results, "fold"))
    y, sites = frame.group == "patient", pd.get_dummies(frame.site)
    model = make_pipeline(StandardScaler(), LogisticRegression(class_weight="balanced", tol=1e-10))
    for name, X in {"age": frame[["age"]], "site": sites, "site age": sites.join(frame.age)}.items():
        values = cross_val_predict(model, X, y, cv=folds, method="decision_function")
        assert baselines(results)[name]["auc"] == pytest.approx(roc_auc_score(y, values.round(5)))
        assert baselines(results)[name]["balanced_accuracy"] == pytest.approx(
            balanced_accuracy_score(y, values > 0)
        )

    by_site, counts = results.table("sites"), pd.crosstab(frame.site, frame.group)
    assert by_site["site"] == list(counts.index) and "'=Leeds" in (tmp_path / "sites.tsv").read_text()
    assert [list(map(int, by_site[f"n_{name}"])) for name in counts] == counts.T.values.tolist()
    own = frame.site == "west"
    assert float(by_site["auc"][-1]) == pytest.approx(roc_auc_score(y[own], decisions(results)[own]))
    printed = capsys.readouterr().out
    assert by_site["auc"][0] == "n/a" and "site tracks group" in printed and "age alone: Balanced" in printed


def test_lesion_volume_is_scored_though_it_is_no_confound(tmp_path, capsys):
    rng = np.random.default_rng(0)
    lesions = rng.random((*SHAPE, 40)) < rng.uniform(0.05, 0.4, 40)
    volume = lesions.sum(axis=(0, 1, 2))
    frame = pd.DataFrame({"deficit": volume / 50 + rng.normal(size=40), "centre": np.arange(40) % 4})
    frame.to_csv(tmp_path / "table.csv", index=False)
    options = (
        "--image",
        save(lesions.astype("u1"), tmp_path / "all.nii"),
        "--machine",
        "krr",
        "--folds",
        "centre",
    )
    results = run(tmp_path / "table.csv", tmp_path / "out", *options, target="deficit", permutations=0)
    alone = cross_val_predict(
        LinearRegression(), volume[:, None], frame.deficit, cv=PredefinedSplit(frame.centre)
    )
    assert baselines(results)["lesion volume"]["r2"] == pytest.approx(
        r2_score(frame.deficit, alone), abs=1e-5
    )
    assert "lesion volume tracks deficit" in capsys.readouterr().out

    sites, own = results.summary["sites"], frame.centre == 2
    assert sites["held_out"] and sites["rows"][2]["observed"]["sd"] == pytest.approx(frame.deficit[own].std())
    error = mean_absolute_error(frame.deficit[own], decisions(results)[own])
    assert sites["rows"][2]["scores"]["mae"] == pytest.approx(error)


def test_a_site_column_that_no_option_names_adds_nothing(tiny, tmp_path):
    results = run(tiny.table, tmp_path, "--folds", 3, permutations=0)
    assert results.summary["baselines"] == [] and results.summary["sites"] is results.table("sites") is None


@pytest.mark.parametrize(
    "options",
    [("--adapt",), ("--normalise", "--confounds", "age"), ("--scale", "controls", "--controls", "sex=f")],
)
def test_a_harmonised_model_predicts_known_and_new_sites_as_its_fold_did(tmp_path, options):
    rng, site = np.random.default_rng(0), np.repeat(list("abcd"), (20, 20, 12, 4))
    frame = pd.DataFrame(
        {"site": site, "age": rng.normal(size=56), "score": rng.normal(size=56) + (site == "b")}
    )
    codes, test = pd.factorize(site)[0], (site > "b") | (np.arange(56) % 5 == 0)
    X = rng.normal(size=(56, 30)) * rng.uniform(0.5, 2, (4, 30))[codes] + 3 * rng.normal(size=(4, 30))[codes]
    frame = frame.join(pd.DataFrame(X + np.outer(frame.score, rng.normal(size=30))).add_prefix("x"))
    frame["participant_id"] = [f"sub-{row:02d}" for row in range(56)]
    frame["sex"] = np.where(np.arange(56) % 3, "f", "m")
    frame["part"] = np.where(test, "test", np.where(np.arange(56) % 2, "odd", "even"))
    for name, rows in {"all": frame, "train": frame[~test], "test": frame[test]}.items():
        rows.to_csv(tmp_path / f"{name}.csv", index=False)
    options = ("--features", "x*", "--machine", "krr", "--harmonise", "site", "--folds", "part", *options)
    whole, _ = (
        run(tmp_path / f"{name}.csv", tmp_path / name, *options, target="score", permutations=0)
        for name in ("all", "train")
    )
    assert (
        command(
            "predict", "--no-report", tmp_path / "train", tmp_path / "test.csv", "--out", tmp_path / "new"
        )
        == 0
    )
    new = Results(tmp_path / "new")
    np.testing.assert_allclose(decisions(new), decisions(whole)[test], atol=1e-4)
    for results in (whole, new):
        assert [note[-3:] for note in results.summary["notes"] if "did not see" in note] == [" c.", " d."]


def test_a_covariate_that_falls_with_the_target_has_a_negative_correlation(tiny, tmp_path):
    score, dose = np.arange(30.0), np.random.default_rng(0).normal(size=30) - np.arange(30) / 10
    table = tiny.write(tmp_path / "t.tsv", image=tiny.images, score=score, dose=dose)
    options = ["--machine", "krr", "--confounds", "dose"]
    results = run(table, tmp_path / "out", *options, target="score", permutations=0)
    assert results.summary["quality"]["confounds"][0]["r"] == pytest.approx(np.corrcoef(score, dose)[0, 1])
