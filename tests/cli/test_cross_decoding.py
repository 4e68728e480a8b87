"""--where, --train-on and --folds on the columns of events files, against plain loops."""

from dataclasses import replace

import nibabel as nb
import numpy as np
import pandas as pd
import pytest
from cross_null import design, pvalues, pvalues_of
from fmri_studies import SHAPE, TR, save_series
from scipy.signal import detrend
from sklearn.svm import SVC
from studies import command, run

from nipype_pronto.analysis.seen_scans import reuse_cautions, training_scans
from nipype_pronto.analysis.study import check_study
from nipype_pronto.errors import InputError
from nipype_pronto.io.results.model import load_model
from nipype_pronto.io.saved import Results
from nipype_pronto.io.spaces import open_space
from nipype_pronto.io.study.reading import read_study
from nipype_pronto.settings import TableSettings, TaskSettings

RUNS, EVENTS = 4, 8
OPTIONS = ("--events", "events", "--hrf-delay", 0, "--cost", 0.1, "--tests", "voxel")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """One person's runs. An event lasts two volumes, and a class has one pattern in both phases."""
    folder, rng = tmp_path_factory.mktemp("cross"), np.random.default_rng(0)
    for number in range(RUNS):
        kinds, values = rng.permutation(EVENTS) % 4, rng.normal(size=(*SHAPE, 8 * EVENTS))
        events = {"onset": 8 * TR * np.arange(EVENTS), "duration": 2 * TR, "day": number // 2}
        events |= {
            "kind": np.array(["a", "b"])[kinds % 2],
            "phase": np.array(["seen", "imagined"])[kinds // 2],
        }
        events |= {"half": np.arange(EVENTS) // 4}
        pd.DataFrame(events).to_csv(folder / f"{number}.tsv", sep="\t", index=False)
        for event, kind in enumerate(kinds):
            values[kind % 2, ..., 8 * event : 8 * event + 2] += 1
        save_series(folder / f"{number}.nii", values)
    rows = "".join(f"p,{n},{n}.nii,{n}.tsv\n" for n in range(RUNS))
    (folder / "runs.csv").write_text("participant_id,number,image,events\n" + rows)
    return folder


@pytest.fixture(scope="module")
def results(folder):
    return run(folder / "runs.csv", folder / "out", *OPTIONS, "--train-on", "phase=seen", target="kind")


def read(folder, betas=None, folds=None, table="runs.csv", **columns):
    task = TaskSettings(events="events", betas=betas) if betas else TaskSettings("events", hrf_delay=0)
    return read_study(
        folder / table, TableSettings(target="kind", **columns), task, regression=False, fold_column=folds
    )


def volumes_of(folder, phase):
    """Features, labels and runs, straight from the files."""
    X, y, runs = [], [], []
    for number in range(RUNS):
        series = detrend(nb.load(folder / f"{number}.nii").get_fdata().reshape(-1, 8 * EVENTS)).T
        for event in (
            pd.read_csv(folder / f"{number}.tsv", sep="\t").query(f"phase == {phase!r}").itertuples()
        ):
            X += list(series[int(event.onset / TR) :][:2])
            y, runs = y + [event.kind == "a"] * 2, runs + [number] * 2
    return np.array(X), np.array(y), np.array(runs)


def test_each_run_is_predicted_by_a_model_of_the_other_runs(folder, results):
    (X, y, runs), (new_X, new_y, new_runs) = (volumes_of(folder, phase) for phase in ("seen", "imagined"))
    machine = SVC(kernel="linear", C=0.1, tol=1e-8)
    expected = np.concatenate(
        [machine.fit(X[runs != n], y[runs != n]).decision_function(new_X[new_runs == n]) for n in range(RUNS)]
    )
    found = results.summary["others"]
    np.testing.assert_allclose(
        np.array(results.table("other_predictions")["decision"], float), expected, atol=2e-3
    )
    assert found["scores"]["accuracy"] == np.mean((expected > 0) == new_y) > 0.9
    assert found["n_tied_tested"] == 32 and found["score_pvalues"]["accuracy"] <= 0.15
    assert found["score_pvalues"]["auc"] >= max(found["retrained_pvalues"].values())
    assert results.summary["left_out"] == []


def test_run_betas_are_those_of_a_glm_with_each_class_in_each_phase(folder):
    from nilearn.glm.first_level import make_first_level_design_matrix

    study, events = read(folder, "run", train_on="phase=seen"), pd.read_csv(folder / "0.tsv", sep="\t")
    events = events[["onset", "duration"]].assign(trial_type=events.kind + events.phase)
    glm = make_first_level_design_matrix(
        TR * np.arange(8 * EVENTS), events, hrf_model="spm", drift_model="polynomial", drift_order=1
    )
    expected = dict(zip(glm.columns, np.linalg.pinv(glm.values), strict=True))
    for phase, samples, (modality,) in (
        ("seen", study.samples, study.modalities),
        ("imagined", study.others.samples, study.other_modalities),
    ):
        source = modality.sources[0]
        assert len(samples) == 2 * RUNS
        for row, beta in zip(source.rows, source.volumes, strict=True):
            name = samples.classes[int(samples.target[row])] + phase
            np.testing.assert_allclose(source.beta_weights[beta], expected[name], atol=1e-6)


def test_where_chooses_trials_and_leaves_their_betas_as_they_were(folder):
    whole, some = (read(folder, "trial", where=where).modalities[0] for where in ((), ("Phase!=seen",)))
    phases = pd.read_csv(folder / "0.tsv", sep="\t").phase
    assert some.sources[0].volumes == tuple(np.flatnonzero(phases == "imagined"))
    np.testing.assert_array_equal(some.sources[0].beta_weights, whole.sources[0].beta_weights)


def test_the_files_of_a_row_that_where_leaves_out_are_not_opened(folder):
    (folder / "more.csv").write_text((folder / "runs.csv").read_text() + "q,0,gone.nii,gone.tsv\n")
    study = read(folder, table="more.csv", where=("participant_id=p", "half=0"), train_on="day=0")
    assert (len(study.samples), len(study.others.samples)) == (16, 16)
    assert [one["id"] for one in study.left_out] == ["q"]


def test_a_volume_of_two_phases_or_of_none_is_in_neither(folder):
    events = "onset,duration,kind,phase\n0,6,a,x\n4,6,a,y\n20,4,b,x\n30,4,b,y\n40,4,b,n/a\n"
    (folder / "overlap.csv").write_text(events)
    (folder / "two.csv").write_text("image,events\n0.nii,overlap.csv\n1.nii,overlap.csv\n")
    study = read(folder, table="two.csv", train_on="phase=x")
    assert study.modalities[0].sources[0].volumes == (0, 1, 10, 11)
    assert study.other_modalities[0].sources[0].volumes == (3, 4, 15, 16)


def test_folds_from_the_events_may_hold_whole_runs_or_the_parts_of_a_lone_run(folder):
    assert read(folder, "trial", "day").samples.folds.tolist() == [0] * 16 + [1] * 16
    assert read(folder, None, "half", where=("number=0",)).samples.folds.tolist() == [0] * 8 + [1] * 8
    (folder / "close.csv").write_text("onset,duration,kind,half\n0,4,a,0\n4,4,b,0\n8,4,a,1\n12,4,b,1\n")
    (folder / "one.csv").write_text("image,events\n0.nii,close.csv\n")
    with pytest.raises(InputError, match="Neighbouring volumes are correlated"):
        read(folder, None, "half", "one.csv")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"folds": "half"}, "row 2: --folds half puts events of this run into folds '0', '1'"),
        ({"folds": "half", "betas": "run"}, "would leak"),
        ({"where": ["phaze=seen"]}, "no column 'phaze' for --where, nor has the table.*mean 'phase'"),
        ({"where": ["phase!=sen"]}, "matches no event. 'phase' holds: imagined, seen"),
        ({"where": ["phase=seen"], "train_on": "phase=seen"}, "none is left to predict"),
        ({"where": ["number=0"], "train_on": "phase=seen"}, "through a shared run.*several runs"),
    ],
)
def test_a_design_that_would_leak_or_cannot_work_is_refused(folder, options, message):
    with pytest.raises(InputError, match=message):
        check_study({"table": folder / "runs.csv", "target": "kind", "events": "events"} | options)


def test_a_pattern_of_the_test_phase_alone_is_not_taken_for_a_shared_one(tmp_path):
    rng = np.random.default_rng(0)
    study = design(tmp_path, None, "blocks", rng)
    found = [pvalues(study, rng.normal(size=(6, 121, 8)), (0, 1), rng, seed, size=5) for seed in range(20)]
    ours, test_labels_alone = np.sum(np.array(found) <= 0.05, axis=0)
    assert ours <= 2 and test_labels_alone >= 4
    assert pvalues(study, rng.normal(size=(6, 121, 8)), (1, 1), rng, 0)[0] <= 0.05


def test_two_phases_of_one_trial_are_found_to_be_paired(tmp_path):
    rng = np.random.default_rng(0)
    assert design(tmp_path, None, "paired", rng).others.paired is True
    assert design(tmp_path, None, "random", rng).others.paired is False


def test_a_model_of_one_person_knows_its_scans_under_any_name(folder, results):
    training, model = read(folder, where=("number=0", "number=1")), load_model(results.folder)
    scans = training_scans(training, open_space(training.modalities[0]))
    model = replace(model, reading=replace(model.reading, scans=scans))
    nb.save(nb.load(folder / "1.nii"), folder / "renamed.nii.gz")
    (folder / "new.csv").write_text("participant_id,image,events\np,renamed.nii.gz,1.tsv\np,2.nii,2.tsv\n")
    later, mixed = (
        read(folder, where=("number=2", "number=3")),
        read(folder, table="new.csv", where=("half=1",)),
    )
    assert reuse_cautions(model, later, later.modalities[0]) == []
    assert "trained on 1 of these runs" in reuse_cautions(model, mixed, mixed.modalities[0])[0]

    (folder / "people.csv").write_text("participant_id,image,events\np,0.nii,0.tsv\nq,1.nii,1.tsv\n")
    assert training_scans(read(folder, table="people.csv"), model.modalities[0].space) is None


def test_labels_that_share_noise_between_two_tables_of_betas_hold_the_rate(tmp_path):
    """Each person's two tasks have the same noise, which no events show."""
    rows = [f"{n // 4},{'ab'[n % 2]},{n // 2 % 2},{n}" for n in range(48)]
    (tmp_path / "t.csv").write_text("\n".join(["id,kind,task,x", *rows]))
    columns = TableSettings(target="kind", features=("x",), train_on="task=0")
    study, rng = (
        read_study(tmp_path / "t.csv", columns, TaskSettings(), regression=False),
        np.random.default_rng(0),
    )
    found = []
    for seed in range(12):
        X = rng.normal(size=(24, 5))
        found.append(pvalues_of(study, X, X + 0.1 * rng.normal(size=X.shape), seed, time_series=False))
    ours, test_labels_alone = np.sum(np.array(found) <= 0.05, axis=0)
    assert ours <= 1 and ours < test_labels_alone


def test_predict_warns_only_of_the_runs_that_were_trained_on(folder, tmp_path):
    model = run(folder / "runs.csv", tmp_path / "model", *OPTIONS, "--where", "number!=3", target="kind")
    assert ".nii" not in (model.folder / "model" / "model.json").read_text()
    for number, count in ((3, 0), (2, 1)):
        options = ("--where", f"number={number}", "phase=imagined", "--out", tmp_path / "new")
        assert command("predict", "--no-report", model.folder, folder / "runs.csv", *options) == 0
        found = Results(tmp_path / "new").summary
        assert (found["n_scored"], len(found["cautions"])) == (8, count)
