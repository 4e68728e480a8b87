import nibabel as nb
import numpy as np
import pandas as pd
import pytest
from beta_null import design
from fmri_studies import SHAPE, TR, VOLUMES, make_fmriprep, save_events, save_series
from nilearn.glm.first_level import make_first_level_design_matrix, run_glm
from nilearn.signal import clean
from studies import command, decisions, run

from nipype_pronto.core.inference.permutations import Permutations
from nipype_pronto.errors import InputError
from nipype_pronto.interfaces import Predict
from nipype_pronto.io.saved import Results
from nipype_pronto.io.spaces import open_space
from nipype_pronto.io.store.reading import read_samples
from nipype_pronto.io.study.lists import study_from_lists
from nipype_pronto.report.text.methods import methods_paragraphs
from nipype_pronto.settings import TaskSettings
from nipype_pronto.workflows import init_analysis_wf

ONSETS, LABELS = [40.5, 6, 11, 18, 60, 66, 90, 97], ["a", "b", "a", "n/a", "c", "b", "n/a", "a"]
SERIES = (500 + np.random.default_rng(0).normal(size=(*SHAPE, VOLUMES)).cumsum(axis=-1)).astype("f4")
Y = SERIES.reshape(-1, VOLUMES, order="F").T.astype(float)


@pytest.fixture
def read(tmp_path):
    def read(onsets=ONSETS, labels=LABELS, runs=2, regression=False, classes=(), **task):
        images = [tmp_path / f"{number}.nii" for number in range(runs)]
        for image in images:
            save_series(image, SERIES)
        save_events(events := tmp_path / "events.tsv", onsets, labels, duration=2)
        return study_from_lists(
            images,
            None,
            regression=regression,
            classes=classes,
            events=[str(events)],
            task=TaskSettings(**task),
        )

    return read


def first_run(study):
    space = open_space(modality := study.modalities[0])
    found = {
        row: one
        for rows, values in read_samples(modality, space, np.arange(space.size))
        for row, one in zip(rows, values, strict=True)
    }
    return np.array([found[row] for row in modality.sources[0].rows])


def nilearn_betas(values, names, wanted):
    events = pd.DataFrame({"onset": ONSETS, "duration": 2, "trial_type": names})
    matrix = make_first_level_design_matrix(
        np.arange(VOLUMES) * TR, events, "spm", "polynomial", drift_order=1
    )
    (fit,) = run_glm(values, matrix.values, noise_model="ols")[1].values()
    return fit.theta[[matrix.columns.get_loc(name) for name in wanted]]


@pytest.mark.parametrize("zscore", [False, True])
def test_betas_are_those_of_nilearn(read, zscore):
    values = clean(Y, detrend=True, standardize="zscore_sample") if zscore else Y
    names = [label.replace("n/a", "cue") for label in LABELS]
    found = first_run(read(betas="run", zscore=zscore, classes=("a", "b")))
    np.testing.assert_allclose(found, nilearn_betas(values, names, "ba"), atol=1e-6)
    others = np.where(np.array(names) == "cue", "cue", "other")
    expected = [
        nilearn_betas(values, np.where(np.arange(8) == n, "own", others), ["own"])[0] for n in (1, 2, 0, 5, 7)
    ]
    study = read(betas="trial", zscore=zscore, classes=("a", "b"))
    np.testing.assert_allclose(first_run(study), expected, atol=1e-6)
    assert list(study.samples.target[:5]) == [1, 0, 0, 1, 0]
    assert study.samples.origins[3].endswith("0.nii, beta 5")


@pytest.mark.parametrize("detrend", ["linear", "none"])
def test_volumes_are_z_scored_as_by_nilearn(read, detrend):
    study = read(zscore=True, detrend=detrend)
    expected = clean(Y, detrend=detrend == "linear", standardize="zscore_sample")
    np.testing.assert_allclose(
        first_run(study), expected[list(study.modalities[0].sources[0].volumes)], atol=1e-8
    )


def test_betas_that_cannot_be_estimated_are_dropped(read):
    study = read([6, 20, 40, 40, 60, 80, 137], "abababa", betas="trial")
    assert study.modalities[0].sources[0].volumes == (0, 1, 4, 5)
    assert any(note.startswith("6 betas are dropped") for note in study.notes)
    with pytest.raises(InputError, match="No beta can be estimated"):
        read([6, 6, 40, 40], "abab", betas="run")


def test_unfair_or_ignored_settings_are_refused(read):
    with pytest.raises(InputError, match="at least two runs"):
        read(runs=1, betas="trial")
    with pytest.raises(InputError, match="not in random order"):
        read(
            4 * np.arange(30), np.arange(30) // 5 % 2 * 10 + np.arange(30) / 9, regression=True, betas="trial"
        )
    for more in ({"hrf_delay": 4}, {"average": "block"}):
        with pytest.raises(InputError, match=next(iter(more))):
            init_analysis_wf(target="trial_type", events="events", betas="trial", **more)


@pytest.mark.parametrize(
    ("kind", "order", "units"), [("trial", "random", 192), ("trial", "streaks", 12), ("run", "random", 12)]
)
def test_runs_stay_whole_and_keep_their_labels(tmp_path, kind, order, units):
    samples = design(tmp_path, kind, order, np.random.default_rng(0)).samples
    runs = np.repeat(np.arange(6), len(samples) // 6)
    assert list(samples.groups) == list(runs) and samples.blocks.max() + 1 == units
    for target in Permutations(samples, 0)[1:6].target:
        assert list(np.bincount(runs, target)) == list(np.bincount(runs, samples.target))
        assert (pd.Series(target).groupby(samples.blocks).nunique() == 1).all()


def test_a_model_of_trial_betas_reads_new_runs_alike(tmp_path):
    table = tmp_path / "t.tsv"
    assert command("table", make_fmriprep(tmp_path / "raw", people=1), "--out", table) == 0
    results = run(
        table, tmp_path / "out", "--events", "events", "--betas", "trial", "--zscore", target="trial_type"
    )
    assert results.summary["n_samples"] == 60 and results.summary["scores"]["balanced_accuracy"] > 0.9
    text = methods_paragraphs(results, False)[0]
    assert "Mumford et al. 2012" in text and "z-scored" in text and "delay" not in text
    assert command("predict", "--no-report", results.folder, table, "--out", tmp_path / "same") == 0
    expected = decisions(Results(tmp_path / "same"))
    assert len(expected) == 60

    # Neither the units of a new run nor its labels change its betas.
    row = pd.read_csv(table, sep="\t").iloc[0]
    save_series(tmp_path / "new.nii", nb.load(tmp_path / row.image).get_fdata() * 40)
    pd.read_csv(tmp_path / row.events, sep="\t").iloc[:, :2].to_csv(tmp_path / "new.csv", index=False)
    new = {"images": [tmp_path / "new.nii"], "events": [tmp_path / "new.csv"], "out_dir": tmp_path / "new"}
    Predict(model=results.folder, **new).run(cwd=tmp_path)
    np.testing.assert_allclose(decisions(Results(tmp_path / "new")), expected[:20], atol=1e-4)
