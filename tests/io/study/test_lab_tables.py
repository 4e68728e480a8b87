"""Coded classes, ordered scores, SPM's volume numbers, and tables with several faults."""

import nibabel as nb
import numpy as np
import pytest

from nipype_pronto.core.validation.folds import make_folds
from nipype_pronto.errors import InputError
from nipype_pronto.io.spaces import open_space
from nipype_pronto.io.store.reading import read_samples
from nipype_pronto.io.study.reading import ModelNeeds, control_class, read_study
from nipype_pronto.settings import TableSettings, TaskSettings, ValidationSettings


@pytest.fixture
def read(tmp_path):
    def read(labels, images=None, trained=None, regression=False, **columns):
        cells = images or range(len(labels))
        rows = "".join(f"{label}\t{cell}\n" for label, cell in zip(labels, cells, strict=True))
        (tmp_path / "t.tsv").write_text(f"group\t{'image' if images else 'x'}\n{rows}")
        settings = TableSettings(**{"target": "group", "features": () if images else ("x",)} | columns)
        return read_study(
            tmp_path / "t.tsv", settings, TaskSettings(), regression=regression, trained=trained
        )

    return read


def save_volumes(path, *values):
    nb.save(nb.Nifti1Image(np.squeeze(np.ones((2, 2, 2, 1), "f4") * np.float32(values)), np.eye(4)), path)


def test_codes_get_their_names_in_training_and_in_a_new_cohort(read):
    study = read([2, "1.0", 3, 1, 2, "NA"], classes=("1=patient", "2=control"))
    assert (study.samples.classes, study.samples.target.tolist()) == (("patient", "control"), [1, 0, 0, 1])
    assert [one["reason"] for one in study.left_out] == ["group is not in --classes", "no value for group"]
    assert [control_class(study, one) for one in ("control", "2", "group=2", "group=patient")] == [1, 1, 1, 0]
    needs = ModelNeeds(study.samples.classes, {}, {"features": ("x",)}, study.class_names)
    np.testing.assert_array_equal(read([2, 1, "Patient", 3], trained=needs).samples.target, [1, 0, 0, np.nan])


def test_the_rows_that_are_only_predicted_get_the_names_too(read):
    study = read([1, 2, 1, 2, 2], classes=("1=patient", "2=control"), train_on="x!=4")
    assert study.others.samples.target.tolist() == [1]


def test_a_label_may_hold_an_equals_sign(read):
    labels = ["age>=60", "age<60"] * 2
    assert read(labels, classes=labels[:2]).samples.classes == ("age>=60", "age<60")
    assert read(labels, classes=("age<60=young", "age>=60=old")).samples.target.tolist() == [1, 0, 1, 0]
    assert read([0, 1, 0, 1], classes=("0=1", "1=0")).samples.target.tolist() == [0, 1, 0, 1]


@pytest.mark.parametrize(
    ("classes", "message"),
    [
        (("patient=1", "control=2"), "The code comes first: 1=patient"),
        (("1=patient", "4=control"), "names '4', but no sample.*Found: 1, 2, 3"),
        (("1=ill", "2=ill"), "two or more classes"),
        (("1=ill", "1=well"), "each once"),
        (("1=3", "2"), "another value of 'group'"),
    ],
)
def test_names_that_cannot_work_are_refused(read, classes, message):
    with pytest.raises(InputError, match=message):
        read([1, 2, 3] * 2, classes=classes)


def test_an_ordered_score_is_pointed_to_regression(read):
    assert any("7 classes with no order" in note and "krr" in note for note in read([*range(7)] * 2).notes)
    with pytest.raises(InputError, match=r"class '6' has only this sample.*--machine krr"):
        read([*range(6), *range(6), *range(7)])


def test_spm_s_volume_numbers_choose_the_volumes(read, tmp_path):
    save_volumes(tmp_path / "one.nii", 9)
    save_volumes(tmp_path / "all.nii", 1, 2, 3, 4)
    study = read("ababa", ["all.nii,2", "all.nii,4", "one.nii,1", "all.nii,3", "all.nii, 1"])
    (modality,), values = study.modalities, np.zeros(5)
    for rows, some in read_samples(modality, open_space(modality), np.arange(1)):
        values[rows] = some[:, 0]
    assert values.tolist() == [2, 4, 9, 3, 1]
    assert study.samples.ids == ("all.nii,2", "all.nii,4", "one.nii", "all.nii,3", "all.nii,1")
    with pytest.raises(InputError, match="also the file of row 2"):
        read("abab", ["one.nii", "one.nii,1", "all.nii,1", "all.nii,2"])


def test_the_volumes_of_one_person_s_file_stay_in_one_fold(read, tmp_path):
    for person in "12":
        save_volumes(tmp_path / f"sub-{person}.nii", 1, 2)
    study = read("abab", [f"sub-{person}.nii,{volume}" for person in "12" for volume in "12"])
    assert study.samples.groups.tolist() == [0, 0, 1, 1]


@pytest.mark.parametrize(
    "columns", [{"confounds": ("agee",)}, {"target": "agee"}, {"features": ("agee",), "image": ("image",)}]
)
def test_a_missing_column_is_listed_with_the_other_problems(read, columns):
    with pytest.raises(InputError, match=r"(?s)no column 'agee'.*row 2: .*a\.nii does not exist"):
        read("abab", ["a.nii", "b.nii", "c.nii", "d.nii"], **columns)


def test_a_missing_column_is_not_hidden_by_a_problem_that_ends_the_checks(read):
    with pytest.raises(InputError, match=r"(?s)no column 'agee'.*every row is left out"):
        read(["n/a"] * 4, confounds=("agee",))


def test_an_undeclared_code_names_its_rows(read):
    with pytest.raises(InputError, match=r"row 3, 5: 'group' is -9999.*--missing -9999"):
        read([90, -9999, 110, -9999, 100], regression=True)


def test_the_default_folds_suit_a_small_class(read):
    folds = make_folds(read("a" * 11 + "b" * 9).samples, ValidationSettings())
    assert len(folds.names) == 9 and "There are 9 folds, not 10" in folds.notes[0]
