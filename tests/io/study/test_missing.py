"""Codes that stand for missing values."""

import numpy as np
import pytest
from studies import command, run

from nipype_pronto.errors import InputError
from nipype_pronto.io.study.lists import study_from_lists
from nipype_pronto.io.study.reading import ModelNeeds, read_study
from nipype_pronto.settings import TableSettings, TaskSettings

AGES = [21, 34, 45, 52, 58, 63, 67, 71, 74, 80, 29]


@pytest.fixture
def read(tmp_path):
    """Read a table of twelve rows whose column x holds these values."""

    def read(values, regression=False, trained=None, **options):
        rows = [f"{990 + row}\t{'ab'[row % 2]}\t{row / 7}\t{value}" for row, value in enumerate(values)]
        (tmp_path / "t.tsv").write_text("\n".join(["id\tgroup\tf\tx", *rows]))
        columns = TableSettings(**{"target": "group", "features": ("f",)} | options)
        return read_study(tmp_path / "t.tsv", columns, TaskSettings(), regression=regression, trained=trained)

    return read


@pytest.mark.parametrize("code", ["-9999", "999", "-99.0", "9999.99", "888"])
@pytest.mark.parametrize(
    "use",
    [
        {"target": "x", "regression": True},
        {"confounds": ("x",)},
        {"ipw": ("x",)},
        {"sample_weights": "x"},
        {"features": ("f", "x")},
    ],
)
def test_a_code_stops_the_run_until_it_is_declared(read, use, code):
    with pytest.raises(InputError, match=rf"row 13: 'x' is {float(code):g}.*--missing {float(code):g}"):
        read([*AGES, code], **use)
    study = read([*AGES, code], missing=[f"{float(code):g}"], **use)
    assert [(row["row"], row["reason"]) for row in study.left_out] == [(13, "no value for x")]


@pytest.mark.parametrize("labels", [[0, 1], ["patient", "control"]])
def test_a_code_is_no_class_unless_it_is_named(read, labels):
    values = [*labels * 5, 999, 999]
    with pytest.raises(InputError, match="row 12, 13: 'x' is 999"):
        read(values, target="x")
    assert len(read(values, target="x", missing=["999"]).samples.classes) == 2
    assert len(read(values, target="x", classes=[*labels, 999]).samples.classes) == 3


def test_minus_one_among_ages_is_a_code(read):
    with pytest.raises(InputError, match="'x' is -1"):
        read([*range(60, 71), -1], confounds=["x"])


@pytest.mark.parametrize(
    "values",
    [[*range(900, 1120, 20), 999], [*AGES, 99], [-1, 1] * 6, range(-1, 11), [*range(-150, 180, 30), -99]],
)
def test_real_values_pass(read, values):
    assert read(values, target="x", regression=True).samples.target.tolist() == list(values)


def test_a_code_can_be_real_or_belong_to_one_column(read):
    study = read([*AGES, 999], target="x", regression=True, missing=["none"])
    assert study.samples.target[-1] == 999
    assert len(read([*AGES, 999], confounds=["x"], missing=["x=999", "f=0.5"]).samples) == 11
    assert len(read([0, *AGES], confounds=["x"], missing=["group=0"]).samples) == 12
    with pytest.raises(InputError, match="no column 'y' for --missing"):
        read([*AGES, 999], missing=["y=999"])


@pytest.mark.parametrize("cell", ["#NULL!", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!"])
def test_spreadsheet_errors_are_missing(read, cell):
    assert read([*AGES, cell], target="x", regression=True).samples.target.tolist() == AGES
    assert read([*"ab" * 5, cell, cell], target="x").samples.classes == ("a", "b")


def test_a_new_cohort_of_one_is_checked(read):
    trained = ModelNeeds(("a", "b"), {"x": ()}, {"features": ("f",)})
    assert read([99], trained=trained).samples.confounds[0].values.item() == 99
    with pytest.raises(InputError, match="'x' is -9999"):
        read([-9999], trained=trained)


def test_lists_and_the_command_take_codes(tiny, tmp_path):
    ages = np.r_[-9999, tiny.columns["age"][1:]]
    with pytest.raises(InputError, match="row 1: 'label' is -9999"):
        study_from_lists(tiny.images, ages, regression=True)
    study = study_from_lists(tiny.images, ages, regression=True, missing=[-9999])
    assert study.samples.target.tolist() == ages[1:].tolist()
    table = tiny.write("coded.tsv", age=ages)
    assert command("run", table, "--target", "group", "--confounds", "age", "--out", tmp_path / "no") == 2
    results = run(table, tmp_path / "out", "--confounds", "age", "--missing", "-9999", "-99.9")
    assert results.table("predictions")["participant_id"] == tiny.columns["participant_id"][1:]


def test_real_morphometry_has_no_codes(real_data):
    columns = TableSettings(target="age", features=("*",), confounds=("sex", "site"))
    study = read_study(real_data / "morphometry" / "fcon1000.csv", columns, TaskSettings(), regression=True)
    assert len(study.samples) == 1078
