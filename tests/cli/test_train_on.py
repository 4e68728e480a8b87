"""--where and --train-on, against runs on tables that were cut by hand, `predict`, and scikit-learn."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge
from sklearn.metrics import mean_absolute_error
from studies import command, decisions, run, save

from nipype_pronto.errors import InputError
from nipype_pronto.io.saved import Results
from nipype_pronto.io.study.reading import read_study
from nipype_pronto.settings import TableSettings, TaskSettings

RIDGE = 20.0
AGE = (
    "--features",
    "x*",
    "--machine",
    "krr",
    "--ridge",
    RIDGE,
    "--scale",
    "none",
    "--train-on",
    "group=control",
)


def people(n=60, seed=0):
    """Controls, and older patients whose brains are older still."""
    rng = np.random.default_rng(seed)
    group = np.array(["control", "<b>ill</b>", "control", "=mild"])[np.arange(n) % 4]
    age = (rng.uniform(20, 70, n) + 8 * (group != "control")).round(1)
    X = np.outer(age + 15 * (group == "<b>ill</b>"), rng.normal(size=60)) / 40 + rng.normal(size=(n, 60))
    columns = {"participant_id": [f"p{row:02d}" for row in range(n)], "group": group, "age": age}
    return pd.DataFrame(columns).join(pd.DataFrame(X.round(5)).add_prefix("x"))


def analyse(frame, folder, *options, target="age", permutations=0):
    folder.mkdir(exist_ok=True)
    frame.to_csv(folder / "table.csv", index=False)
    options = ("--folds", 3, "--tests", "voxel", *options)
    return run(folder / "table.csv", folder / "out", *options, target=target, permutations=permutations)


def others(results, column="decision"):
    return np.array(results.table("other_predictions")[column], float)


def ridge(training, new):
    return Ridge(RIDGE).fit(training.filter(like="x"), training.age).predict(new.filter(like="x"))


def read(tiny, **settings):
    return read_study(tiny.table, TableSettings(target="group", **settings), TaskSettings(), regression=False)


def test_where_takes_any_value_of_a_column_and_all_columns(tiny, tmp_path):
    stack = save(np.moveaxis(tiny.values, 0, -1), tmp_path / "all.nii")
    study = read(tiny, where=("Site=NORTH", "site=west", "stage!=late"), image=(str(stack),))
    rows = np.flatnonzero((tiny.columns["site"] != "south") & (tiny.columns["stage"] != "late"))
    assert study.modalities[0].sources[0].volumes == tuple(rows)
    assert study.samples.ids == tuple(tiny.columns["participant_id"][row] for row in rows)
    assert [one["row"] - 2 for one in study.left_out] == sorted(set(range(30)) - set(rows))


@pytest.mark.parametrize(
    "settings, message",
    [
        ({"where": ("site=east",)}, "--where site=east matches no row. 'site' holds: north, south, west"),
        ({"where": ("sight=north",)}, "no column 'sight' for --where"),
        ({"where": ("age>=30",)}, "must be COLUMN=VALUE"),
        ({"train_on": "north"}, "must be COLUMN=VALUE"),
        ({"where": ("site=north", "site!=north")}, "meets all of --where"),
        ({"where": ("site=north",), "train_on": "site=north"}, "none is left to predict"),
        ({"where": ("site=north",), "train_on": "site=west"}, "nothing to train on"),
        ({"train_on": "group=control"}, "At least two classes"),
    ],
)
def test_a_choice_that_cannot_work_is_named(tiny, settings, message):
    with pytest.raises(InputError, match=message):
        read(tiny, **settings)


def test_it_is_the_analysis_of_the_chosen_rows_and_the_prediction_of_the_rest(tiny, tmp_path):
    options = ("--machine", "logistic", "--tune", "--folds", 2, "--confounds", "age", "--normalise")
    trained, unlabelled = (
        tiny.columns["site"] != "west",
        np.where(np.arange(30) == 8, "n/a", tiny.columns["group"]),
    )
    table = tiny.write("west.tsv", group=unlabelled)
    both = run(table, tmp_path / "both", *options, "--train-on", "site!=west", permutations=3)
    alone = run(tiny.write("not_west.tsv", trained), tmp_path / "alone", *options, permutations=3)
    assert both.table("predictions") == alone.table("predictions")
    np.testing.assert_array_equal(both.map("weight"), alone.map("weight"))

    new = tiny.write("only_west.tsv", ~trained, group=unlabelled)
    assert (
        command("predict", "--no-report", both.folder, new, "--out", tmp_path / "new", "--permutations", 3)
        == 0
    )
    predicted, found = Results(tmp_path / "new"), both.summary["others"]
    for column in ("decision", "probability_patient"):
        np.testing.assert_allclose(others(both, column), decisions(predicted, column), atol=1e-4)
    assert (found["n_samples"], found["n_scored"]) == (8, 7) and both.summary["gaps"] is None
    assert all(found[key] == predicted.summary[key] for key in ("scores", "score_pvalues"))


def test_a_brain_age_study_in_one_command(tmp_path, capsys):
    frame = people().assign(site=np.arange(60) // 20)
    results = analyse(frame, tmp_path, *AGE, "--strata", "site", permutations=9)
    controls, patients = frame[frame.group == "control"], frame[frame.group != "control"]
    np.testing.assert_allclose(others(results), ridge(controls, patients), rtol=1e-6)
    error = mean_absolute_error(patients.age, others(results))
    assert results.summary["others"]["scores"]["mae"] == pytest.approx(error)

    assert results.summary["others"]["by_site"] == pd.crosstab(frame.group, frame.site.astype(str)).to_dict()

    folds, gaps = decisions(results, "fold"), pd.DataFrame(results.table("gaps"))
    shares = pd.crosstab(controls.site, folds, normalize="index").loc[patients.site]
    expected = sum(shares[fold].values * ridge(controls[folds != fold], patients) for fold in shares)
    expected = np.concatenate([decisions(results) - controls.age, expected - patients.age])
    line = np.polyfit(controls.age, expected[:30], 1)
    np.testing.assert_allclose(gaps.gap.astype(float), expected, atol=1e-4)
    corrected = expected - np.polyval(line, gaps.observed.astype(float))
    np.testing.assert_allclose(gaps.corrected_gap.astype(float), corrected, atol=1e-4)
    found = {(one["cohort"], one["reference"]): one for one in results.summary["gaps"]["comparisons"]}
    assert found["<b>ill</b>", "control"]["p_holm"] < 0.01 < 0.05 < found["=mild", "control"]["p"]
    assert "group “<b>ill</b>” less “control”, at equal age and site: +" in capsys.readouterr().out

    assert command("report", results.folder) == 0
    page, methods = ((results.folder / name).read_text("utf-8") for name in ("report.html", "methods.md"))
    assert 'class="failure"' not in page and "<b>ill" not in page and "figures/gaps.svg" in page
    assert all(words in page for words in ("The other rows", "The sample by site", "site alone"))
    assert "only the rows with “group=control”" in methods and f"slope {line[0]:.3g}" in methods


def test_the_other_rows_labels_change_no_model_and_no_prediction(tmp_path):
    frame = people()
    frame.loc[1, "participant_id"] = "p00"
    changed = frame.assign(age=frame.age.where(frame.group == "control", 100 - frame.age))
    changed.loc[3, "age"] = np.nan
    options = ("--features", "x*", "--machine", "gpr", "--train-on", "group=control")
    one, two = (analyse(table, tmp_path / name, *options) for name, table in (("a", frame), ("b", changed)))
    for name in ("predictions.tsv", "model/model.json"):
        assert (one.folder / name).read_bytes() == (two.folder / name).read_bytes()
    for name, column in (
        ("other_predictions", "predicted"),
        ("other_predictions", "sd"),
        ("gaps", "predicted"),
    ):
        assert one.table(name)[column] == two.table(name)[column]
    assert one.summary["gaps"]["slope"] == two.summary["gaps"]["slope"]


def test_no_one_is_predicted_by_a_model_that_trained_on_them(tmp_path):
    frame, features = people().assign(family=np.arange(60)), people().filter(like="x").columns
    frame.loc[1, "participant_id"] = "P00"
    frame.loc[3, "family"] = 2
    frame.loc[5, features] = frame.loc[4, features]
    frame.loc[7, features] = frame.loc[6, features] + 0.1 * np.random.default_rng(0).normal(size=60)
    results = analyse(frame, tmp_path, *AGE, "--groups", "family")
    controls, patients, folds = frame[::2], frame[1::2], decisions(results, "fold")
    expected = ridge(controls, patients)
    for row in range(4):
        expected[row] = ridge(controls[folds != folds[row]], patients)[row]
    np.testing.assert_allclose(others(results), expected, rtol=1e-6)
    np.testing.assert_allclose(
        np.array(results.table("gaps")["predicted"][30:34], float), expected[:4], rtol=1e-6
    )
    assert (
        results.table("other_predictions")["fold"] == results.table("predictions")["fold"][:4] + ["n/a"] * 26
    )
    assert results.summary["others"]["n_tied"] == 4


def test_a_person_whom_every_model_trained_on_is_refused(tmp_path, capsys):
    frame = people().assign(
        participant_id=np.arange(60) // 6, run=np.arange(60) // 2 % 3, task=list("ab") * 30
    )
    frame.assign(day=frame.run // 2).to_csv(tmp_path / "table.csv", index=False)
    options = ("--target", "task", "--features", "x*", "--folds", "run", "--train-on", "day=0", "--no-report")
    assert (
        command("run", tmp_path / "table.csv", "--out", tmp_path / "out", *options, "--permutations", 0) == 2
    )
    assert "through a shared participant" in capsys.readouterr().err


def test_averages_keep_the_cohorts_apart(tmp_path):
    frame = people().assign(participant_id=np.arange(60) // 4)
    frame["age"] = frame.groupby("participant_id").age.transform("first")
    results = analyse(frame, tmp_path, *AGE, "--average", "participant", permutations=3)
    means = frame.groupby(["participant_id", "group"], sort=False).mean().reset_index()
    controls, patients, folds = (
        means[means.group == "control"],
        means[means.group != "control"],
        decisions(results, "fold"),
    )
    expected = [ridge(controls[folds != folds[row // 2]], patients)[row] for row in range(30)]
    np.testing.assert_allclose(others(results), expected, rtol=1e-6)
    assert results.summary["others"]["score_pvalues"] == {}  # Every label trained some fold's model.


def test_later_runs_of_one_participant_are_new(real_data, tmp_path):
    runs = pd.read_csv(real_data / "haxby/runs.tsv", sep="\t").assign(half=np.arange(12) // 6)
    for column in ("image", "events"):
        runs[column] = f"{real_data}/haxby/" + runs[column]
    options = (
        "--events",
        "events",
        "--classes",
        "face",
        "house",
        "--average",
        "block",
        "--train-on",
        "half=0",
    )
    found = analyse(runs, tmp_path, *options, target="trial_type", permutations=39).summary["others"]
    assert (found["n_scored"], found["n_tied"], found["scores"]["auc"]) == (12, 0, 1)
    assert found["score_pvalues"]["auc"] < 0.11


def test_people_that_only_an_unnamed_column_shows_are_held_out(tmp_path):
    first, features = people(40), people().filter(like="x").columns
    second = first.assign(group="later")
    second[features] += np.random.default_rng(1).normal(size=(40, 60))
    frame = pd.concat([first.assign(group="control"), second]).rename(columns={"participant_id": "record"})
    results = analyse(frame, tmp_path, *AGE)
    assert results.table("other_predictions")["fold"] == results.table("predictions")["fold"]


def test_volumes_of_one_series_are_refused(real_data, tmp_path, capsys):
    volumes = pd.read_csv(real_data / "haxby/volumes.tsv", sep="\t")
    volumes.assign(odd=volumes.index % 2).drop(columns="run").to_csv(tmp_path / "table.csv", index=False)
    options = (
        "--image",
        real_data / "haxby/bold.nii.gz",
        "--classes",
        "face",
        "house",
        "--train-on",
        "odd=0",
    )
    words = ("run", tmp_path / "table.csv", "--out", tmp_path / "out", "--target", "category", *options)
    assert command(*words, "--permutations", 0) == 2 and "train on whole runs" in capsys.readouterr().err


@pytest.mark.parametrize("option", [("--adapt",), ("--harmonise", "site")])
def test_adapted_and_harmonised_models_predict_the_others_as_the_saved_one_does(tmp_path, option):
    frame = people(200).assign(site=np.where(np.arange(200) < 170, np.arange(200) % 3, 3))
    frame["group"] = np.where(np.arange(200) < 70, "control", "other")
    frame[frame.filter(like="x").columns] *= 1 + frame.site.values[:, None] / 5
    frame = frame.join(frame.filter(like="x").iloc[:, :20].pow(2).add_suffix("b"))  # More than the controls.
    results = analyse(frame, tmp_path, "--features", "x*", "--machine", "krr", *AGE[-2:], *option)
    frame[70:].to_csv(tmp_path / "new.csv", index=False)
    assert (
        command(
            "predict",
            "--no-report",
            results.folder,
            tmp_path / "new.csv",
            "--out",
            tmp_path / "new",
            "--permutations",
            0,
        )
        == 0
    )
    np.testing.assert_allclose(others(results), decisions(Results(tmp_path / "new")), atol=2e-3)
    np.testing.assert_allclose(
        np.array(results.table("gaps")["predicted"][:70], float), decisions(results), atol=2e-3
    )


def motion_study(n=160):
    """Features that show only head motion, which rises with age."""
    rng, frame = np.random.default_rng(3), people(n)
    frame["motion"] = (frame.age / 15 + 0.5 * rng.normal(size=n)).round(2)
    frame[frame.filter(like="x").columns] = np.outer(frame.motion, rng.normal(size=60)) + rng.normal(
        size=(n, 60)
    )
    return frame


def test_the_other_rows_are_not_significant_through_a_balanced_column_alone(tmp_path):
    plain, balanced = (
        analyse(motion_study(), tmp_path / name, *AGE, *options, permutations=99).summary["others"]
        for name, options in (("plain", ()), ("balanced", ("--ipw", "motion")))
    )
    assert plain["score_pvalues"]["r"] == 0.01 and balanced["scores"]["r"] > 0.5
    assert balanced["score_pvalues"]["r"] > 0.05


def test_other_rows_may_lack_a_balanced_value_or_have_a_new_level(tmp_path):
    frame = motion_study(60).assign(coil=lambda rows: np.where(rows.index % 3, "head", "neck"))
    frame.loc[1, "motion"], frame.loc[3, "coil"], frame.loc[5, "coil"] = np.nan, "body", None
    results = analyse(frame, tmp_path, *AGE, "--ipw", "motion", "coil", permutations=9)
    assert len(others(results)) == 30 and np.isfinite(others(results)).all()
    assert "1 samples have no 'motion'" in " ".join(results.summary["notes"])
