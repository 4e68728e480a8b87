"""Rescans and consecutive volumes that only the data show."""

import nibabel as nib
import numpy as np
import pytest
from analyses import analysis_of, samples_of, validate, within_sampling_error
from scipy.signal import lfilter
from studies import run, save

from nipype_pronto.core.data.groups import constant_within, same_partition
from nipype_pronto.core.inference.permutations import Permutations
from nipype_pronto.errors import InputError
from nipype_pronto.estimators import KernelClassifier
from nipype_pronto.io.study.lists import study_from_lists
from nipype_pronto.io.study.reading import ModelNeeds, read_study
from nipype_pronto.io.study.tables import write_table
from nipype_pronto.settings import TableSettings, TaskSettings

PEOPLE = np.arange(40) // 2
BLOCKS = np.arange(96) // 8


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def analyse(tmp_path):
    """The analysis of X as one 4-D file, with a table of these columns."""

    def analyse(X, y, regression=False, folds=None, average="none", **columns):
        save(np.zeros((1, 1, 2, len(X)), "f4"), tmp_path / "all.nii")
        write_table(tmp_path / "t.tsv", {"y": y} | columns)
        study = read_study(
            tmp_path / "t.tsv",
            TableSettings("y", ("all.nii",)),
            TaskSettings(),
            regression=regression,
            fold_column=folds,
        )
        return analysis_of(X, study.samples, average=average, machine="krr" if regression else "svm")

    return analyse


def scans(rng, people, reliability, p=68):
    stable = rng.normal(size=(people.max() + 1, p))[people]
    return stable * reliability**0.5 + rng.normal(size=stable.shape) * (1 - reliability) ** 0.5


def series(rng, n, correlation, p=200):
    noise = lfilter([1], [1, -correlation], rng.normal(size=(n + 50, p)), axis=0)[50:]
    return noise / noise.std()


@pytest.mark.parametrize("name", ["P{0}", "{0}", "sub-{0}_ses-{1}.long.sub-{0}", "visit{1}/p{0}"])
@pytest.mark.parametrize("people", [PEOPLE, np.r_[:30, :6]])
def test_the_column_whose_rows_are_alike_is_the_participant(analyse, rng, people, name):
    n = len(people)
    X = scans(rng, people, 0.6) + 0.5 * rng.normal(size=(3, 68))[people % 3]
    others = {"hospital": people % 3, "sex": people // 3 % 2, "age": rng.integers(20, 45, n)[people]}
    ids = [name.format(person, row) for row, person in enumerate(people)]
    analysis = analyse(X, people % 2, **others, Patient=ids)
    assert same_partition(analysis.samples.groups, people)
    assert same_partition(analysis.samples.participants, people)
    assert "'Patient'" in analysis.notes[0]


def test_site_sex_and_age_are_not_participants(analyse, rng):
    for _ in range(10):
        columns = {"hospital": np.arange(60) // 6, "sex": rng.integers(0, 2, 60)}
        age = rng.integers(20, 60, 60)
        X = rng.normal(size=(60, 300)) + np.outer(age, rng.normal(size=300)) / 15
        X += rng.normal(size=(10, 300))[columns["hospital"]] + rng.normal(0, 0.5, (2, 300))[columns["sex"]]
        analysis = analyse(X, np.arange(60) % 2, age=age, **columns)
        assert analysis.samples.groups is None
        assert not analysis.notes


def test_an_age_that_rescans_share_does_not_join_strangers(analyse, rng):
    analysis = analyse(scans(rng, PEOPLE, 0.95), PEOPLE % 2, age=np.r_[:15, :5][PEOPLE])
    assert same_partition(analysis.samples.participants, PEOPLE)


def test_participants_replace_sessions_as_groups(analyse, rng):
    analysis = analyse(scans(rng, PEOPLE, 0.6), PEOPLE % 2, Patient=PEOPLE, session=np.arange(40) % 2)
    assert same_partition(analysis.samples.groups, PEOPLE)
    assert len(analysis.notes) == 1


def test_rescans_of_twins_keep_one_label_in_every_shuffle(analyse, rng):
    people = np.r_[:32, :16]
    X = scans(rng, people, 0.97, 300) + 0.65 * rng.normal(size=(16, 300))[people // 2]
    samples = analyse(X, people % 2, twins=people // 2).samples
    assert same_partition(samples.groups, people // 2)
    shuffles = Permutations(samples, 0)[0:20].target
    assert np.ptp(shuffles, axis=0).all() and all(constant_within(people, one).all() for one in shuffles)


def test_near_copies_share_a_fold_and_a_shuffled_label_whatever_the_labels(rng):
    people = rng.permutation(np.r_[:30, :10, :3])
    X = scans(rng, people, 0.9)
    analysis = analysis_of(X, samples_of(people % 2))
    assert same_partition(analysis.samples.groups, people)
    assert all(constant_within(people, one).all() for one in Permutations(analysis.samples, 0)[0:20].target)
    assert same_partition(analysis_of(X, samples_of(rng.permutation(people % 2))).samples.groups, people)
    assert constant_within(
        people, KernelClassifier().cross_validate(X, people % 2, permutations=0).folds[0]
    ).all()


@pytest.mark.parametrize("shape", [(6, 500), (12, 40), (60, 2), (60, 10), (40, 68), (100, 1000)])
def test_strangers_are_not_near_copies(rng, shape):
    for draw in (rng.normal, lambda size: rng.lognormal(size=size), lambda size: rng.poisson(0.3, size)):
        assert not analysis_of(draw(size=shape), samples_of(np.arange(shape[0]) % 2)).notes


def test_people_can_still_be_told_apart(rng):
    people = np.arange(32) // 4
    assert (
        validate(analysis_of(scans(rng, people, 0.95), samples_of(people)), folds=4).scores["accuracy"] == 1
    )


def test_given_folds_split_a_found_participant_only_if_the_class_varies(analyse, rng):
    X, visit = scans(rng, PEOPLE, 0.9), np.arange(40) % 2
    with pytest.raises(InputError, match=r"'Patient'.*the given folds split 1, 2"):
        analyse(X, PEOPLE % 2, folds="fold", fold=visit, Patient=PEOPLE)
    analysis = analyse(X, (visit + PEOPLE) % 2, folds="fold", fold=visit, Patient=PEOPLE)
    assert validate(analysis).folds.of_sample[0].tolist() == visit.tolist()


def test_averaging_needs_participants_to_be_found(analyse, rng):
    with pytest.raises(InputError, match="needs a participant_id"):
        analyse(rng.normal(size=(40, 68)), PEOPLE % 2, average="participant", Patient=PEOPLE)


def test_the_command_averages_what_it_found_as_it_would_declared_ids(tmp_path, rng, capsys):
    columns = {f"lh_{n}": values for n, values in enumerate(scans(rng, PEOPLE, 0.7).T)}
    found = []
    for name in ("record_id", "participant_id"):
        write_table(tmp_path / "t.tsv", {name: PEOPLE, "group": PEOPLE % 2} | columns)
        options = "--features", "lh_*", "--average", "participant", "--folds", "loo"
        found.append(run(tmp_path / "t.tsv", tmp_path / name, *options).table("predictions")["decision"])
    np.testing.assert_allclose(*np.array(found, float), atol=1e-6)
    assert len(found[0]) == 20
    assert "share a value of 'record_id'" in capsys.readouterr().out


@pytest.mark.parametrize(
    "noise",
    [
        lambda rng: series(rng, 96, 0.2),
        lambda rng: series(rng, 96, 0.99),
        lambda rng: series(rng, 96, 0) + series(rng, 96, 0.95),
        lambda rng: series(rng, 96, 0) + np.outer(np.linspace(-1, 1, 96), rng.normal(size=200)),
    ],
)
def test_volumes_form_blocks_in_every_route(analyse, tmp_path, rng, noise):
    X, y = noise(rng), BLOCKS % 2
    files = [str(save(np.zeros((1, 1, 2), "f4"), tmp_path / f"{row}.nii")) for row in range(96)]
    routes = [analyse(X, y), analyse(X, y, run=[1] * 96)]
    for images in (files, [str(tmp_path / "all.nii")]):
        routes.append(analysis_of(X, study_from_lists(images, y, regression=False).samples))
    for analysis in routes:
        assert analysis.samples.blocks.tolist() == analysis.samples.groups.tolist() == BLOCKS.tolist()
    new = study_from_lists([str(tmp_path / "all.nii")], y, regression=False, trained=ModelNeeds(("1", "0")))
    assert new.samples.blocks.tolist() == BLOCKS.tolist()


def test_a_session_is_a_run(analyse, rng):
    samples = analyse(series(rng, 96, 0.4), BLOCKS % 2, session=BLOCKS // 4).samples
    assert samples.groups.tolist() == samples.strata.tolist() == (BLOCKS // 4).tolist()


@pytest.mark.parametrize("trials", [1, 2, 5])
def test_sorted_betas_and_subjects_stay_independent(analyse, rng, trials):
    runs, y = np.arange(60) // 20, np.arange(60) // trials % 2
    X = rng.normal(size=(60, 200)) + 3 * rng.normal(size=(3, 200))[runs] + np.outer(y, rng.normal(size=200))
    betas = analyse(X, y, run=runs)
    assert (betas.samples.blocks, betas.samples.groups.tolist()) == (None, runs.tolist())
    assert validate(betas, 99).pvalues["balanced_accuracy"] == 0.01
    order = np.argsort(y, kind="stable")
    assert analyse(X[order], y[order]).samples.groups is None


def test_subjects_sorted_by_their_target_stay_independent(analyse, rng):
    age = np.linspace(20, 80, 60)
    X = rng.normal(size=(60, 500)) + np.outer(age, rng.normal(size=500)) / 20
    assert analyse(X, age, regression=True).samples.groups is None


def test_a_series_with_nothing_to_shuffle_is_refused(analyse, rng):
    X = series(rng, 96, 0.5)
    with pytest.raises(InputError, match="is a single block"):
        analyse(X, BLOCKS // 6)
    with pytest.raises(InputError, match="target changes smoothly"):
        analyse(X, np.sin(np.arange(96) / 5), regression=True)
    with pytest.raises(InputError, match="split the block of 1,"):
        analyse(X, BLOCKS % 2, folds="fold", fold=np.arange(96) % 3)
    stepped = analyse(X, rng.normal(size=12)[BLOCKS], regression=True)
    assert stepped.samples.groups.tolist() == BLOCKS.tolist()


def test_arbitrary_blocks_of_real_noise_are_not_decoded(analyse, real_data, rng):
    mask = nib.load(real_data / "haxby" / "mask.nii.gz").get_fdata() > 0
    runs = nib.load(real_data / "haxby" / "bold.nii.gz").get_fdata()[mask].T.reshape(12, 121, -1)
    rejected = []
    for X in [*runs[:, :96], *runs[:, -96:]]:
        y = np.r_[rng.permutation(6) % 2, 0, 1, rng.permutation(4) % 2][BLOCKS]
        rejected.append(validate(analyse(X, y), 19, folds="loo").pvalues["balanced_accuracy"] <= 0.05)
    assert within_sampling_error(rejected)


def test_real_pain_maps_show_their_participants_and_nothing_else(analyse, real_data):
    mask = nib.load(real_data / "pain" / "mask.nii.gz").get_fdata() > 0
    X = np.nan_to_num(nib.load(real_data / "pain" / "maps.nii.gz").get_fdata()[mask].T)
    condition, people = np.arange(118) % 2, np.arange(118) // 2
    assert same_partition(analyse(X, condition, volunteer=people).samples.groups, people)
    order = np.argsort(condition, kind="stable")
    assert not analyse(X[order], condition[order]).notes
