"""--join, and the names of scans in FreeSurfer's tables."""

from pathlib import Path

import numpy as np
import pytest
from studies import run

from nipype_pronto.errors import InputError
from nipype_pronto.interfaces import ReadTable
from nipype_pronto.io.saved import Results
from nipype_pronto.io.study.joining import read_sample_table
from nipype_pronto.io.study.reading import read_study
from nipype_pronto.settings import TableSettings, TaskSettings
from nipype_pronto.workflows import init_analysis_wf, init_prediction_wf, run_workflow

PEOPLE = "participant_id,group\n" + "".join(f"sub-0{n},{'ab'[n % 2]}\n" for n in range(1, 7))


def save(folder, **texts):
    for name, text in texts.items():
        (folder / f"{name}.csv").write_text(text)
    return [folder / f"{name}.csv" for name in texts]


def joined(folder, **texts):
    first, *others = save(folder, **texts)
    return read_sample_table(first, TableSettings(join=others))


def study_of(folder, texts, **columns):
    first, *others = save(folder, **texts)
    return read_study(first, TableSettings("group", join=others, **columns), TaskSettings(), regression=False)


def test_rows_are_matched_by_participant_and_the_unmatched_are_named(tmp_path):
    left = "lh.aparc.thickness\tlh_a\teTIV\n" + "".join(
        f"sub-0{n}\t{n}.5\t{n}.234568e+06\n" for n in (9, 5, 4, 3, 2, 1)
    )
    aseg = "Measure:volume;Brain-Stem;eTIV\n" + "".join(
        f"0{n};{n},125;{n}234567,9\n" for n in (2, 1, 4, 3, 6, 5)
    )
    study = study_of(tmp_path, {"people": PEOPLE, "lh": left, "aseg": aseg}, features=("*",))
    assert study.modalities[0].columns == ("lh_a", "eTIV", "Brain-Stem")
    expected = [[n + 0.5, n * 1e6 + 234568, n + 0.125] for n in range(1, 6)]
    np.testing.assert_allclose(study.modalities[0].values, expected)
    assert study.left_out == ({"row": 7, "id": "sub-06", "reason": "no value for lh_a"},)
    assert "lh.csv has no row for: sub-06." in study.notes
    assert "These rows of lh.csv match none of the table, and are not used: sub-09." in study.notes


def test_a_column_that_differs_between_tables_is_never_chosen_silently(tmp_path):
    table = joined(tmp_path, a="id,age,sex\nx,20,F\ny,30,\n", b="id,Age,sex\ny,30,m\nx,21,f\n")
    assert (table["age@a"], table["age@b"], table["sex"]) == (("20", "30"), ("21", "30"), ("F", "m"))
    with pytest.raises(InputError, match=r"no column 'age'\. Did you mean 'age@a'"):
        table["age"]


def test_freesurfer_s_ids_are_found_in_any_column_and_told_from_measures(tmp_path):
    table = joined(tmp_path, t="id,a\n7,x\n8,y\n", lh="lh.insula.area,lh.aparc.area\n7,8\n8,7\n")
    assert table["lh.insula.area"] == ("8", "7")


def test_visits_are_matched_by_session(tmp_path):
    scans = "lh.aparc.area,x\n" + "".join(f"sub-a_ses-0{n}.long.sub-a,{n}\n" for n in (3, 1, 2))
    table = joined(tmp_path, t="subject,session\nsub-a,2\nsub-a,1\n", lh=scans, sex="id,sex\nSUB-A,f\n")
    assert (table["x"], table["sex"]) == (("2", "1"), ("f", "f"))


def test_a_participant_s_one_row_serves_all_their_visits(tmp_path):
    left = "lh.aparc.area,l\np_a.long.p,1\np_b.long.p,2\nq_a.long.q,3\n"
    table = joined(
        tmp_path, t="id,age\nq,30\np,20\n", lh=left, rh="rh.aparc.area,r\np_b.long.p,20\np_a.long.p,10\n"
    )
    assert list(zip(*table.cells, strict=True)) == [
        ("q", "30", "3", ""),
        ("p", "20", "1", "10"),
        ("p", "20", "2", "20"),
    ]


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        (
            "id,a\n01,1\n02,2\n",
            "id,b\n1,1\n2,2\n",
            "No row of .* Its ids are 1, 2, and the table's are 01, 02",
        ),
        ("id,a\nx,1\n", "id,b\nx,1\nx,2\n", "rows 2, 3 all match x"),
        ("id,a\nx,1\nx,2\n", "id,session,b\nx,1,1\nx,2,2\n", "give both tables a session column"),
        ("id,a\n0,1\n1,2\n", ",b\n0,1\n1,2\n", "no column of participants"),
    ],
)
def test_a_join_that_would_be_a_guess_is_refused(tmp_path, first, second, message):
    with pytest.raises(InputError, match=message):
        joined(tmp_path, first=first, second=second)


def test_a_joined_cell_belongs_to_its_own_file(tmp_path):
    (tmp_path / "far").mkdir()
    cells = "id,image,age\n" + "".join(
        f"sub-0{n},{n}.nii,{'89+' if n == 6 else n}\n" for n in range(6, 0, -1)
    )
    with pytest.raises(InputError) as error:
        study_of(tmp_path, {"people": PEOPLE, "far/more": cells}, confounds=("age",))
    assert "more.csv, row 2: 'age' is '89+'" in str(error.value)
    assert f"more.csv, row 7: {tmp_path / 'far' / '1.nii'} does not exist" in str(error.value)


@pytest.mark.parametrize(
    ("header", "name"),
    [("lh.aparc.thickness", "sub-{0}_ses-{1}"), ("Measure:volume", "scan{1}{0}.long.P{0}")],
)
def test_freesurfer_s_names_keep_a_person_in_one_fold(tmp_path, header, name):
    rows = "".join(f"{name.format(n // 2, n % 2)},{n},{'ab'[n // 4]}\n" for n in range(8))
    samples = study_of(tmp_path, {"t": f"{header},x,group\n{rows}"}, features=("x",)).samples
    assert samples.groups.tolist() == samples.participants.tolist() == [0, 0, 1, 1, 2, 2, 3, 3]


def test_relative_paths_and_later_changes_reach_nipype(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    values = "id,x\n" + "".join(f"sub-0{n},{n % 2 + n / 100}\n" for n in range(1, 7))
    save(tmp_path, people=PEOPLE, more=values)
    options = {"table": "people.csv", "target": "group", "features": ["x"]}
    read = ReadTable(join=Path("more.csv"), **options)
    before = read.inputs.get_hashval()[1]

    def predictions():
        workflow = init_analysis_wf(join=["more.csv"], folds=3, permutations=0, report=False, **options)
        return Path(
            run_workflow(workflow, work_dir=tmp_path / "work")["write_results"].predictions_file
        ).read_text()

    first = predictions()
    save(tmp_path, more=values.replace("1.01", "-5"))
    assert predictions() != first and read.inputs.get_hashval()[1] != before
    assert read.inputs.join == [str(tmp_path / "more.csv")]


def test_a_saved_model_predicts_joined_tables_of_codes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    values = "id,x\n" + "".join(f"sub-0{n},{n % 2 + n / 100}\n" for n in range(1, 7))
    save(tmp_path, people=PEOPLE.replace(",a", ",1").replace(",b", ",2"), more=values)
    options = ("--features", "x", "--classes", "1=patient", "2=control", "--folds", 3)
    run("people.csv", "model", "--join", "more.csv", *options, permutations=0)
    workflow = init_prediction_wf(model="model", table="people.csv", join=["more.csv"], out_dir="new")
    assert run_workflow(workflow, work_dir=tmp_path / "work")["predict"].scores["accuracy"] == 1
    assert Results(tmp_path / "new").table("predictions")["observed"] == ["control", "patient"] * 3


def test_a_path_that_fills_a_gap_is_read_beside_its_own_table(tmp_path):
    for folder, rows in (("a", "p1,s1.nii,x\np2,,\n"), ("b", "p2,s2.nii,y\n")):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "t.csv").write_text("participant_id,image,group\n" + rows)
        (tmp_path / folder / "s2.nii").touch()
    table = read_sample_table(tmp_path / "a/t.csv", TableSettings(join=(str(tmp_path / "b/t.csv"),)))
    assert table.cells[1:] == (("s1.nii", str(tmp_path / "b/s2.nii")), ("x", "y"))
