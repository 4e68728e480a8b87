import json

import nibabel as nib
import numpy as np
import pytest
from analyses import analysis_of
from scipy.signal import detrend
from sklearn.model_selection import LeaveOneGroupOut, cross_val_predict
from sklearn.svm import SVC

from nipype_pronto.errors import InputError
from nipype_pronto.io.bids.run_regressors import drift
from nipype_pronto.io.bids.timing import Timing, read_timing
from nipype_pronto.io.study.reading import ModelNeeds, read_study
from nipype_pronto.settings import TableSettings, TaskSettings

BOLD = "sub-1_task-x_run-{}_space-MNI_desc-preproc_bold"
EVENTS = [(0, 6, "a"), (10, 6, "b")]


def save_run(path, tr=2.0, unit="sec", volumes=20):
    image = nib.Nifti1Image(np.zeros((2, 2, 2, volumes), "f4"), np.eye(4))
    image.header.set_zooms((1, 1, 1, tr))
    image.header.set_xyzt_units("mm", unit)
    image.to_filename(path)
    return str(path)


def save_rows(path, *rows):
    path.write_text("\n".join("\t".join(map(str, row)) for row in rows))


@pytest.fixture
def read(tmp_path):
    def read(
        events=EVENTS, people="pp", tr_in_header=2.0, classes=(), regression=False, trained=None, **task
    ):
        save_rows(tmp_path / "e.tsv", ("onset", "duration", "trial_type"), *events)
        runs = [save_run(tmp_path / f"{BOLD.format(n)}.nii", tr_in_header) for n in range(len(people))]
        rows = [(person, run, "e.tsv") for person, run in zip(people, runs, strict=True)]
        save_rows(tmp_path / "runs.tsv", ("participant_id", "image", "events"), *rows)
        columns, task = TableSettings(target="trial_type", classes=classes), {"hrf_delay": 0} | task
        return read_study(
            tmp_path / "runs.tsv",
            columns,
            TaskSettings(events="events", **task),
            regression=regression,
            trained=trained,
        )

    return read


def first_run(study):
    source = study.modalities[0].sources[0]
    labels = (study.samples.classes[int(study.samples.target[row])] for row in source.rows)
    return dict(zip(source.volumes, labels, strict=True))


def residuals(nuisance, data):
    return data - nuisance @ np.linalg.lstsq(nuisance, data)[0]


def test_the_delay_shifts_the_volumes(read):
    assert first_run(read()) == {0: "a", 1: "a", 2: "a", 5: "b", 6: "b", 7: "b"}
    assert first_run(read(hrf_delay=5)) == {3: "a", 4: "a", 5: "a", 8: "b", 9: "b", 10: "b"}


def test_rounding_does_not_move_an_onset_off_its_volume(read):
    study = read([(2.16, 1.44, "a"), (7.2, 0.72, "b")], tr_in_header=0.72)
    assert first_run(study) == {3: "a", 4: "a", 10: "b"}


def test_a_brief_event_takes_the_nearest_volume(read):
    assert first_run(read([(2.6, 0, "a"), (9.2, 0.5, "b"), (20, "n/a", "a")])) == {1: "a", 5: "b", 10: "a"}


def test_volumes_of_two_conditions_are_dropped_even_if_one_is_not_chosen(read):
    study = read([(0, 6, "a"), (4, 6, "b"), (8, 4, "c"), (0, 30, "n/a")], classes=("a", "b"))
    assert first_run(study) == {0: "a", 1: "a", 3: "b"}
    assert any("4 volumes are dropped" in note for note in study.notes)


def test_a_class_that_loses_every_volume_is_named(read):
    study = read([*EVENTS, (2, 2, "press")])
    assert study.samples.classes == ("a", "b")
    assert any("Every volume of 'press' is dropped, because 'a' claims" in note for note in study.notes)


def test_an_event_with_no_onset_is_ignored(read):
    study = read([("n/a", "n/a", "a"), *EVENTS, ("n/a", 1, "press")])
    assert first_run(study) == first_run(read())
    assert "4 events are ignored because their onset is n/a." in study.notes


def test_an_fsl_timing_file_is_named_for_what_it_is(read, tmp_path):
    read()
    (tmp_path / "e.tsv").write_text("0 6 1\n10 6 1\n")
    columns, task = TableSettings(target="trial_type"), TaskSettings(events="events")
    with pytest.raises(InputError, match="as FSL's timing files do"):
        read_study(tmp_path / "runs.tsv", columns, task, regression=False)


def test_codes_that_share_a_name_are_one_condition(read):
    events, classes = [(0, 6, 11), (4, 4, 12), (10, 4, 2), (20, 2, 3)], ("2=house", "11=face", "12=face")
    study = read(events, classes=classes)
    assert study.samples.classes == ("house", "face")
    assert first_run(study) == {0: "face", 1: "face", 2: "face", 3: "face", 5: "house", 6: "house"}


def test_a_new_cohort_has_the_blocks_of_training(read):
    events = [(0, 1, "a"), (2, 1, "cue"), (4, 1, "a"), (6, 1, "b")]
    assert read(events, "p", trained=ModelNeeds(("a", "b"))).samples.blocks.tolist() == [0, 2, 0, 1]


def test_neighbouring_trials_of_one_condition_are_one_block_until_a_long_rest(read):
    events = [(0, 2, "a"), (2, 2, "A"), (4, 2, "b"), (8, 2, "n/a"), (14, 2, "b"), (26, 2, "b")]
    assert read(events, "p").samples.blocks.tolist() == [0, 0, 1, 1, 2]
    events = [(0, 1, "a"), (2, 1, "cue"), (4, 1, "a"), (6, 1, "b"), (8, 1, "a"), (10, 1, "b")]
    assert read(events, "p", classes=("a", "b")).samples.blocks.tolist() == [0, 0, 1, 2, 3]


def test_groups_are_participants_or_else_runs_or_else_blocks(read):
    samples = read(people="ppq").samples
    assert (samples.groups[::6].tolist(), samples.strata[::6].tolist()) == ([0, 0, 1], [0, 1, 2])
    assert read(people="ppp").samples.groups[::6].tolist() == [0, 1, 2]
    assert read(people="p").samples.groups.tolist() == [0, 0, 0, 1, 1, 1]


def test_numbers_as_targets_and_a_new_cohort_without_labels(read):
    events = [(0, 2, "1,5"), (4, 2, "n/a"), (8, 2, "2,125")]
    assert read(events, regression=True).samples.target.tolist() == [1.5, 2.125] * 2
    np.testing.assert_array_equal(
        read(events, "p", regression=True, trained=ModelNeeds()).samples.target, [1.5, np.nan, 2.125]
    )


@pytest.mark.parametrize(
    ("events", "options", "message"),
    [
        ([(0, 6, "a"), (10000, 6000, "b")], {}, "row 3.*in seconds"),
        ([(0, -1, "a"), (10, 6, "b")], {}, "row 2.*negative"),
        ([("n/a", 1, "a"), ("n/a", 6, "b")], {}, "gives no event an onset"),
        (
            [*EVENTS, (0, 30, "task")],
            {"classes": ("a", "b")},
            "volume of 'a' is dropped, because 'task' claims",
        ),
        ([*EVENTS, (0, 30, "task")], {}, "volume of 'b' is dropped, because 'task' claims"),
        ([(0, 6, "a"), (38, 2, "b")], {"hrf_delay": 5}, "No volume was taken during the events of 'b'"),
        ([(0, 6, "a"), (0, 6, "b")], {}, "two conditions"),
        (EVENTS, {"classes": ("a", "z")}, "'z'.*Found: a, b"),
        (EVENTS, {"tr": 3}, "3 s by --tr but 2 s by the header"),
        (EVENTS, {"run_confounds": ("csf",)}, "desc-confounds_timeseries.tsv"),
    ],
)
def test_bad_runs_are_named(read, events, options, message):
    with pytest.raises(InputError, match=message):
        read(events, **options)


@pytest.mark.parametrize(
    ("header", "unit", "sidecar", "given", "expected"),
    [
        (2000, "msec", None, None, 2),
        (2, "unknown", None, None, 2),
        (1, "sec", None, None, 1),
        (1, "sec", 2, None, 2),
        (2000, "sec", None, 2, 2),
        (0, "sec", None, 2, 2),
        (1, "unknown", None, None, "--tr"),
        (2000, "sec", None, None, "2000"),
        (2, "sec", 2000, None, "sidecar"),
        (2, "sec", "2", None, "sidecar"),
        (2, "sec", 2.5, None, "2.5 s by the sidecar but 2 s"),
    ],
)
def test_repetition_time(tmp_path, header, unit, sidecar, given, expected):
    path = save_run(tmp_path / "run.nii.gz", header, unit)
    if sidecar:
        (tmp_path / "run.json").write_text(json.dumps({"RepetitionTime": sidecar}))
    if isinstance(expected, str):
        with pytest.raises(InputError, match=expected):
            read_timing(path, given)
    else:
        assert read_timing(path, given).tr == expected


def test_sidecars_are_inherited_and_may_shift_the_first_volume(read, tmp_path):
    (tmp_path / "sub-1/func").mkdir(parents=True)
    (tmp_path / "dataset_description.json").write_text("{}")
    (tmp_path / "task-x_bold.json").write_text('{"RepetitionTime": 2, "StartTime": 1}')
    (tmp_path / "task-y_bold.json").write_text('{"RepetitionTime": 3}')
    path = save_run(tmp_path / "sub-1/func/sub-1_task-x_bold.nii", 0)
    assert read_timing(path, None) == Timing(20, 2, 1, "the sidecar")
    assert first_run(read([(1, 2, "a"), (11, 2, "b")])) == {0: "a", 5: "b"}


@pytest.mark.parametrize("described", [True, False])
def test_a_sidecar_of_the_same_name_is_inherited_and_the_nearer_one_wins(tmp_path, described):
    (tmp_path / "sub-1/func").mkdir(parents=True)
    if described:
        (tmp_path / "dataset_description.json").write_text("{}")
    (tmp_path / "task-x_bold.json").write_text('{"RepetitionTime": 2, "StartTime": 1}')
    (tmp_path / "sub-1/sub-1_task-x_bold.json").write_text('{"RepetitionTime": 3}')
    path = save_run(tmp_path / "sub-1/func/sub-1_task-x_bold.nii", 1)
    assert read_timing(path, None) == Timing(20, 3, 1, "the sidecar")


def test_volume_timing_places_the_volumes_and_the_drift(read, tmp_path):
    times = [12 * (n // 2) + 2 * (n % 2) for n in range(20)]
    sidecar = tmp_path / "task-x_bold.json"
    sidecar.write_text(json.dumps({"VolumeTiming": times}))
    study = read([(11, 5, "a"), (30, 0, "b"), (40, 6, "a"), (96, 13, "b"), (61.5, 0, "a")])
    assert first_run(study) == {2: "a", 3: "a", 11: "a", 16: "b", 17: "b", 18: "b"}
    line = residuals(study.modalities[0].sources[0].nuisance, np.array(times, float))
    np.testing.assert_allclose(line, 0, atol=1e-10)
    with pytest.raises(InputError, match="VolumeTiming has other steps"):
        read(tr=2)
    sidecar.write_text(json.dumps({"VolumeTiming": times[1:]}))
    with pytest.raises(InputError, match="each of the 20 volumes"):
        read()


def test_volumes_that_a_spike_removes_are_dropped_and_their_block_stays_whole(read, tmp_path):
    flagged = [0, 2, 3, 4, 5, 6, 19]
    header = ["non_steady_state_outlier00", *(f"motion_outlier{n:02}" for n in range(6))]
    for run in (0, 1):
        path = tmp_path / f"sub-1_task-x_run-{run}_desc-confounds_timeseries.tsv"
        save_rows(path, header, *np.eye(20, dtype=int)[:, flagged])
    study = read([(0, 16, "a"), (20, 6, "b")], run_confounds=("*outlier*",))
    assert first_run(study) == {1: "a", 7: "a", 10: "b", 11: "b", 12: "b"}
    assert study.samples.blocks.tolist() == [0, 0, 1, 1, 1, 2, 2, 3, 3, 3]
    assert any(note.startswith("12 volumes are dropped") for note in study.notes)


def test_surface_and_freesurfer_runs(tmp_path):
    axes = nib.cifti2.SeriesAxis(0, 0.8, 7), nib.cifti2.BrainModelAxis.from_mask(np.ones(3), "cortex_left")
    nib.Cifti2Image(np.zeros((7, 3), "f4"), axes).to_filename(tmp_path / "a.dtseries.nii")
    nib.GiftiImage(darrays=[nib.gifti.GiftiDataArray(np.zeros(3, "f4"))] * 7).to_filename(tmp_path / "a.gii")
    image = nib.MGHImage(np.zeros((3, 1, 1, 7), "f4"), np.eye(4))
    image.header["tr"] = 800
    image.to_filename(tmp_path / "a.mgz")
    for name, given in (("a.dtseries.nii", None), ("a.gii", 0.8), ("a.mgz", None)):
        timing = read_timing(str(tmp_path / name), given)
        assert (timing.n_volumes, timing.tr) == (7, 0.8)


def test_drifts(read):
    data = np.random.default_rng(0).normal(size=20)
    np.testing.assert_allclose(residuals(read().modalities[0].sources[0].nuisance, data), detrend(data))
    assert read(detrend="none").modalities[0].sources[0].nuisance is None
    timing, time = Timing(200, 2, 0, ""), np.arange(200) * 2.0
    np.testing.assert_allclose(residuals(drift(timing, "polynomial"), (time / 400) ** 3), 0, atol=1e-12)
    slow, fast = (residuals(drift(timing, "cosine"), np.sin(2 * np.pi * time / s)) for s in (300, 40))
    assert slow.std() < 0.1 < 0.68 < fast.std()


def test_fmriprep_confounds(read, tmp_path):
    motion = np.random.default_rng(0).normal(size=(20, 3))
    paths = [tmp_path / f"sub-1_task-x_run-{run}_desc-confounds_timeseries.tsv" for run in (0, 1)]
    header, rows = ("trans_x", "trans_x_derivative1", "csf"), motion.tolist()
    rows[0][1], motion[0, 1] = "n/a", motion[1, 1]
    for path in paths:
        save_rows(path, header, *rows)
    nuisance = read(detrend="none", run_confounds=("trans_*",)).modalities[0].sources[1].nuisance
    assert nuisance.shape == (20, 3)
    np.testing.assert_allclose(residuals(nuisance, motion[:, :2] + 5), 0, atol=1e-12)
    with pytest.raises(InputError, match="matches no column"):
        read(run_confounds=("rot_*",))
    rows[5][0] = "n/a"
    save_rows(paths[0], header, *rows[:-1])
    with pytest.raises(InputError, match=r"(?s)19 rows.*no value in row 7"):
        read(run_confounds=("trans_x",))


def test_haxby_events_select_the_labelled_volumes(real_data):
    folder, classes = real_data / "haxby", "face house cat shoe chair bottle scissors scrambledpix"
    columns = TableSettings(target="trial_type", classes=classes.split())
    runs = read_study(
        folder / "runs.tsv", columns, TaskSettings(events="events", hrf_delay=0), regression=False
    )
    columns = TableSettings(target="category", classes=classes.split(), image="bold.nii.gz")
    whole = read_study(folder / "volumes.tsv", columns, TaskSettings(), regression=False)
    volumes = [121 * n + volume for n, run in enumerate(runs.modalities[0].sources) for volume in run.volumes]
    labels = np.loadtxt(folder / "volumes.tsv", str, skiprows=1)[:, 0]
    assert (
        volumes == list(whole.modalities[0].sources[0].volumes) == np.flatnonzero(labels != "rest").tolist()
    )
    assert [runs.samples.classes[int(index)] for index in runs.samples.target] == labels[volumes].tolist()
    mask = nib.load(folder / "mask.nii.gz").get_fdata() > 0
    analysed = analysis_of(nib.load(folder / "bold.nii.gz").get_fdata()[mask].T[volumes], whole.samples)
    for name in ("target", "groups", "strata", "blocks"):
        np.testing.assert_array_equal(getattr(runs.samples, name), getattr(analysed.samples, name))
    assert runs.samples.blocks.max() + 1 == 96


def test_haxby_runs_give_the_known_detrended_accuracy(real_data):
    columns, task = (
        TableSettings(target="trial_type", classes=("face", "house")),
        TaskSettings(events="events", hrf_delay=0),
    )
    study = read_study(real_data / "haxby" / "runs.tsv", columns, task, regression=False)
    mask = nib.load(real_data / "haxby" / "mask.nii.gz").get_fdata() > 0
    X = np.vstack(
        [
            residuals(run.nuisance, nib.load(run.paths[0]).get_fdata()[mask].T)[list(run.volumes)]
            for run in study.modalities[0].sources
        ]
    )
    y, groups = study.samples.target, study.samples.groups
    predicted = cross_val_predict(SVC(kernel="linear"), X, y, groups=groups, cv=LeaveOneGroupOut())
    assert np.mean(predicted == y) == pytest.approx(0.9861, abs=1e-4)


def test_as_many_regressors_as_volumes_are_refused(tmp_path):
    nib.save(nib.Nifti1Image(np.ones((2, 2, 2, 3), "f4"), np.eye(4)), tmp_path / "run.nii")
    (tmp_path / "events.tsv").write_text("onset\tduration\ttrial_type\n0\t2\ta\n2\t2\tb\n")
    (tmp_path / "runs.tsv").write_text("image\tevents\nrun.nii\tevents.tsv\n")
    task = TaskSettings(events="events", tr=2, hrf_delay=0, detrend="polynomial")
    with pytest.raises(InputError, match="3 regressors are too many for a run of 3 volumes"):
        read_study(tmp_path / "runs.tsv", TableSettings(target="trial_type"), task, regression=False)
