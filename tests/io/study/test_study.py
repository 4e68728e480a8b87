from pathlib import Path

import nibabel as nib
import numpy as np
import pytest

from nipype_pronto.errors import InputError
from nipype_pronto.io.study.lists import study_from_lists
from nipype_pronto.io.study.reading import ModelNeeds, control_class, read_study
from nipype_pronto.settings import TableSettings, TaskSettings, pick

LABELS = ["patient", "control"] * 3
IDS = list("abcdef")


@pytest.fixture
def read(tmp_path):
    """Read a table given as columns. By default it has six rows, a group and empty image files."""

    def read(cells=None, *, regression=False, fold_column=None, controls=None, separate=False, **options):
        cells = {"group": LABELS} | (cells or {})
        if "image" not in cells:
            cells["image"] = [f"{row}.nii" for row in range(len(next(filter(None, cells.values()))))]
            touch(tmp_path, *cells["image"])
        cells = {name: values for name, values in cells.items() if values}
        rows = [cells, *zip(*cells.values(), strict=True)]
        (tmp_path / "t.tsv").write_text("\n".join("\t".join(map(str, row)) for row in rows), "utf-8")
        return read_study(
            tmp_path / "t.tsv",
            pick(TableSettings, {"target": "group"} | options),
            TaskSettings(),
            regression=regression,
            fold_column=fold_column,
            controls=controls,
            separate_features=separate,
            trained=options.get("trained"),
        )

    return read


def touch(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()


def file_names(study, modality=0):
    return [Path(path).name for source in study.modalities[modality].sources for path in source.paths]


def save_volumes(path, count):
    nib.Nifti1Image(np.zeros((2, 2, 2, count), "f4"), np.eye(4)).to_filename(path)


@pytest.mark.parametrize(
    "pair",
    [
        ("patient", "control"),
        ("1", "0"),
        ("2", "1"),
        ("+1", "-1"),
        ("10", "9"),
        ("yes", "no"),
        ("True", "False"),
        ("SZ", "HC"),
        ("responder", "nonresponder"),
        ("stroke", "Healthy Control"),
        ("face", "house"),
        ("NA", "None"),
    ],
)
def test_any_coding_of_labels_gives_the_same_target_in_any_row_order(read, pair):
    for labels, target in ((pair * 3, [0, 1] * 3), (pair[::-1] * 3, [1, 0] * 3)):
        samples = read({"group": labels}).samples
        assert (samples.classes, samples.target.tolist()) == (pair, target)


@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        (["Patient", "hc", "patient ", "HC", "patient", "HC"], ("patient", "HC")),
        (["a", "b", "a.", "ｂ", "a", "b"], ("a", "b")),
        (["1", "0", "1.0", "0.0", "1", "0"], ("1", "0")),
    ],
)
def test_spellings_of_a_class_are_one_class(read, labels, classes):
    study = read({"group": labels}, target="GROUP")
    assert (study.samples.classes, study.samples.target.tolist()) == (classes, [0, 1] * 3)
    assert study.target_name == "group"


def test_classes_choose_and_order_rows_and_other_rows_need_no_file(read, tmp_path):
    touch(tmp_path, *"abde")
    study = read({"group": list("xyzxyz"), "image": IDS}, classes=["Y", "x"])
    assert (study.samples.classes, study.samples.target.tolist()) == (("y", "x"), [1, 0, 1, 0])
    assert [(row["row"], row["id"]) for row in study.left_out] == [(4, "c"), (7, "f")]


def test_three_classes_are_sorted(read):
    assert read({"group": [10, 9, 2] * 2}).samples.classes == ("2", "9", "10")


@pytest.mark.parametrize("gap", ["", "n/a", "N/A", "NA", "NaN"])
def test_a_gap_in_a_column_in_use_leaves_the_row_out(read, gap):
    study = read({"subject": IDS, "age": [1, 2, gap, 4, 5, 6], "unused": [gap] * 6}, confounds=["age"])
    assert study.left_out == ({"row": 4, "id": "c", "reason": "no value for age"},)
    assert (study.id_name, study.samples.ids) == ("subject", tuple("abdef"))
    assert file_names(study) == [f"{row}.nii" for row in (0, 1, 3, 4, 5)]
    assert study.samples.confounds[0].values.ravel().tolist() == [1, 2, 4, 5, 6]
    assert "1 of 6 rows are left out" in study.notes[0]


def test_a_summary_row_is_no_sample(read):
    study = read({"id": [*"abcde", "Mean"], "group": [1, 2, 3, 4, 5, 3]}, regression=True)
    assert study.left_out == ({"row": 7, "id": "Mean", "reason": "a summary row"},)


def test_rows_in_any_order_keep_images_and_labels_paired(read, tmp_path):
    touch(tmp_path, *(f"{name}.nii" for name in IDS))
    for seed in range(5):
        order = np.random.default_rng(seed).permutation(6)
        study = read({"id": [IDS[i] for i in order], "group": [LABELS[i] for i in order]}, image="{id}.nii")
        labels = [study.samples.classes[int(index)] for index in study.samples.target]
        assert sorted(zip(file_names(study), labels, strict=True)) == [
            (f"{name}.nii", label) for name, label in zip(IDS, LABELS, strict=True)
        ]


def test_a_participant_in_several_rows_is_one_group(read):
    samples = read({"Participant ID": ["001", "01", "1"] * 2}).samples
    assert samples.groups.tolist() == samples.participants.tolist() == [0, 1, 2] * 2
    assert read({"participant_id": list("abcABC")}).samples.groups.tolist() == [0, 1, 2] * 2
    assert read({"participant_id": IDS}).samples.groups is None
    assert read({"participant_id": ["a"] * 6}).samples.groups is None


def test_bids_file_names_show_participants(read, tmp_path):
    names = [f"sub-{subject}_ses-{session}.nii" for subject in "abc" for session in "12"]
    touch(tmp_path, *names)
    samples = read({"image": names}).samples
    assert (samples.ids, samples.groups.tolist()) == (tuple(names), [0, 0, 1, 1, 2, 2])


def test_groups_never_split_a_participant(read):
    family = {"family": list("xyzzww")}
    assert read(family | {"id": list("aabcde")}, groups="family").samples.groups.tolist() == [
        1,
        1,
        2,
        2,
        0,
        0,
    ]
    assert read(family | {"id": ["a"] * 6}, groups="family").samples.groups.tolist() == [1, 2, 3, 3, 0, 0]


def test_folds_strata_weights_and_controls(read):
    cells = {"f": [10, 10, 2, 2, 1, 1], "s": list("aaabbb"), "t": list("xxyyxx"), "w": [1, 2, 3, 4, 5, 0.5]}
    study = read(cells, fold_column="f", strata=["s", "t"], sample_weights="w", controls="s=B")
    samples = study.samples
    assert [samples.fold_names[fold] for fold in samples.folds] == list(map(str, cells["f"]))
    assert samples.strata.tolist() == [0, 0, 1, 3, 2, 2]
    assert samples.weights.tolist() == cells["w"]
    assert samples.controls.tolist() == [False] * 3 + [True] * 3
    assert control_class(study, "s=B") is None


@pytest.mark.parametrize("controls", ["Control", "Group=control"])
def test_controls_may_name_a_class(read, controls):
    study = read(controls=controls)
    assert (study.samples.controls, control_class(study, controls)) == (None, 1)


def test_confounds_are_numeric_or_categorical_and_say_so(read):
    codes = [1, 2, 3, 1, 2, 3]
    cells = {"composite": codes, "sex": list("FmMfFM"), "ScannerID": codes, "hand": codes}
    study = read(cells, confounds=list(cells), categorical=["hand"], ipw=["sex"])
    levels = [confound.levels for confound in study.samples.confounds]
    assert levels == [(), ("F", "M"), ("1", "2", "3"), ("1", "2", "3")]
    assert study.samples.confounds[1].values[:, 1].tolist() == [0, 1, 1, 0, 0, 1]
    assert study.samples.ipw[0].levels == ("F", "M")
    assert "'composite' is numeric" in study.notes[0]
    assert "'sex' is categorical" in study.notes[1]


@pytest.mark.parametrize(
    ("cells", "options", "message"),
    [
        ({"age": [1, 2, "89+", 4, 5, 6]}, {"confounds": "age"}, r"row 4: 'age' is '89\+'"),
        ({"age": [f"{n} y" for n in range(6)]}, {"confounds": "age"}, "plain numbers"),
        ({"icv": ["1,234,567", "1,234,568"] * 3}, {"confounds": "icv"}, "thousands"),
        ({"group": [1, 2, "89+", 4, 5, 6]}, {"regression": True}, "row 4"),
        ({"group": [3] * 6}, {"regression": True}, "must vary"),
        ({"group": ["a"] * 6}, {}, "two classes"),
        ({"group": [*"aaabb", "typo"]}, {}, "row 7: class 'typo'"),
        ({"group": [1.5, 2, 3, 4, 5, 6]}, {}, "--machine krr"),
        ({"group": ["n/a"] * 6}, {}, "every row is left out"),
        ({}, {"classes": ["patient", "contrl"]}, "'contrl'.*Found: control, patient"),
        ({}, {"classes": ["patient", "Patient"]}, "each once"),
        ({}, {"target": "grop", "confounds": "age"}, "(?s)Did you mean 'group'.*'age' for --confounds"),
        ({}, {"confounds": "group"}, "also in --confounds"),
        ({}, {"features": "Group"}, "also in --features"),
        ({}, {"features": "lh_*"}, r"lh_\*"),
        ({}, {"controls": "healthy"}, "one of the classes"),
        ({}, {"image": "{subject}.nii"}, "no column 'subject'"),
        ({}, {"image": "path"}, "no column 'path'"),
        ({"s": IDS}, {"controls": "s=z"}, "matches no row"),
        ({"s": ["x"] * 6}, {"groups": "s"}, "one group"),
        ({"w": [1, 0, 1, 1, 1, 1]}, {"sample_weights": "w"}, "row 3.*above 0"),
        ({"x": ["", 1] * 3}, {"features": "x"}, "class 'patient' is left out: no value for x"),
        ({"x1": [1] * 6}, {"features": ["x*", "*1"], "separate": True}, "both match x1"),
    ],
)
def test_bad_input_is_named(read, cells, options, message):
    with pytest.raises(InputError, match=message):
        read(cells, **options)


def test_too_many_categories_are_refused(read):
    with pytest.raises(InputError, match="limit of 1000"):
        read({"group": [0, 1] * 501, "x": range(1002)}, confounds="x", categorical="x")


def test_all_problems_come_in_one_message(read, tmp_path):
    touch(tmp_path, "a.img", "a.hdr")
    (tmp_path / "link.img").symlink_to("a.img")
    (tmp_path / "annex.nii").symlink_to(".git/annex/objects/x")
    images = ["a.img", "a.hdr", "link.img", f"../{tmp_path.name}/a.img", "gone.nii", "annex.nii"]
    with pytest.raises(InputError) as caught:
        read({"image": images, "age": [1, 2, 3, 4, 5, "old"]}, confounds="age")
    message = str(caught.value)
    assert message.count("also the file of row 2") == 3
    assert all(part in message for part in ("gone.nii does not exist", "datalad get", "'old'"))


def test_odd_characters_in_paths_and_labels(read, tmp_path):
    names = [f"a=b/é <{name}> [1].nii" for name in IDS]
    touch(tmp_path, *names)
    cells = {"id": IDS, "group": ["<5", "=é x"] * 3, "path": [name.replace("/", "\\") for name in names]}
    for source in ("path", "a=b/é <{id}> [1].nii", "a=b/*<{id}> [1].nii"):
        study = read(cells, image=source, controls="=é x")
        assert [source.paths[0] for source in study.modalities[0].sources] == [
            str(tmp_path / n) for n in names
        ]
        assert study.samples.classes == ("<5", "=é x")


def test_a_glob_must_match_one_file_and_never_a_longer_number(read, tmp_path):
    ids = {"id": [1, 10, 2, 3, 4, 5]}
    touch(tmp_path, *(f"d/x/sub-{n}_gm.nii" for n in ids["id"]))
    assert file_names(read(ids, image="d/*/sub-{id}*.nii"))[:2] == ["sub-1_gm.nii", "sub-10_gm.nii"]
    touch(tmp_path, "d/y/sub-2_wm.nii")
    with pytest.raises(InputError, match=r"row 4.*matches 2 files"):
        read(ids, image="d/*/sub-{id}*.nii")


@pytest.mark.parametrize("sides", [("L", "R"), ("lh", "rh")])
def test_hemispheres(read, tmp_path, sides):
    names = [f"{name}.{side}.gii" for name in IDS for side in sides]
    touch(tmp_path, *names)
    assert file_names(read({"id": IDS}, image="{id}.{hemi}.gii")) == names
    assert file_names(read({"image": [name + ".{hemi}.gii" for name in IDS]})) == names
    (tmp_path / names[1]).unlink()
    with pytest.raises(InputError, match=f"{names[1]} does not exist"):
        read({"id": IDS}, image="{id}.{hemi}.gii")


def test_modalities_get_names_of_their_own(read, tmp_path):
    touch(tmp_path, *(f"d/{name}_{kind}.nii" for name in IDS for kind in ("gm", "wm", "x")))
    sources = ["d/{id}_gm.nii", "d/{id}_wm.nii", "image", "fa=d/{id}_x.nii"]
    study = read({"id": IDS, "gm": range(6)}, image=sources, features="gm", separate=True)
    assert [modality.name for modality in study.modalities] == ["gm", "wm", "image", "fa", "gm2"]


def test_a_4d_file_has_a_volume_for_every_row_and_blocks_in_runs(read, tmp_path):
    save_volumes(tmp_path / "all.nii", 8)
    cells = {"group": ["a", "n/a", "a", "b", "b", "b", "a", "a"], "run": [1] * 4 + [2] * 4}
    study = read(cells, image="all.nii")
    assert study.modalities[0].sources[0].volumes == (0, 2, 3, 4, 5, 6, 7)
    assert study.samples.order.expected
    assert study.samples.order.blocks.tolist() == [0, 0, 1, 2, 2, 3, 3]
    assert study.samples.order.runs.tolist() == [0, 0, 0, 1, 1, 1, 1]
    with pytest.raises(InputError, match=r"8 volumes, but .* 6 rows"):
        read(image="all.nii")


def test_feature_globs_pass_over_columns_with_a_role(read):
    numbers = list(range(6))
    cells = dict.fromkeys(("Unnamed: 0", "group", "id", "fold", "lh_a", "rh_a", "v[1]"), numbers)
    study = read(cells | {"site": list("xyxyxy")}, features="*", regression=True, fold_column="fold")
    assert [modality.columns for modality in study.modalities] == [("lh_a", "rh_a", "v[1]")]
    assert study.modalities[0].values[:, 0].tolist() == numbers
    assert "group, Unnamed: 0, id, fold" in study.notes[0]
    study = read(cells, features=["LH_*", "v[1]"], regression=True, separate=True)
    assert [(one.name, one.columns) for one in study.modalities] == [("LH", ("lh_a",)), ("v[1]", ("v[1]",))]


def test_a_new_cohort_is_coded_as_the_training_one(read):
    trained = ModelNeeds(("b", "a"), {"site": ("1", "2"), "age": ()}, {"features": ("y", "x")})
    cells = {"group": ["A", "", "c"], "site": [2, 2, 3], "age": [7, 8, 9], "x": [1, 2, 3], "y": [4, 5, 6]}
    study = read(cells, trained=trained, groups="absent", classes=["b", "a"])
    np.testing.assert_array_equal(study.samples.target, [1, np.nan, np.nan])
    assert study.samples.confounds[0].values.tolist() == [[0, 1], [0, 1], [0, 0]]
    assert study.modalities[0].values.tolist() == [[4, 1], [5, 2], [6, 3]]
    assert (len(study.notes), study.left_out) == (3, ()) and "no column 'absent'" in study.notes[0]
    alone = read({name: values[:1] for name, values in cells.items()} | {"group": None}, trained=trained)
    assert np.isnan(alone.samples.target).tolist() == [True]
    with pytest.raises(InputError, match=r"(?s)no column 'age'.*no column 'y'"):
        read(cells | {"age": None, "y": None}, trained=trained)


@pytest.mark.parametrize(
    "labels", [[1, 0], [True, False], np.float32([1, -1]), np.array(["sick", "control"])]
)
def test_lists_of_any_label_type(tmp_path, labels):
    touch(tmp_path, *IDS)
    images = [tmp_path / name for name in IDS]
    study = study_from_lists(images, list(labels) * 3, regression=False, confounds={"age": np.arange(6) / 7})
    assert (study.samples.target.tolist(), study.samples.ids) == ([0, 1] * 3, tuple(IDS))
    assert study.samples.confounds[0].values.ravel().tolist() == (np.arange(6) / 7).tolist()


def test_lists_with_several_modalities_and_a_4d_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    touch(tmp_path, *IDS)
    save_volumes("all.nii", 6)
    study = study_from_lists(
        [IDS, ["all.nii"]], [1, 2, None, 4, 5, 6], regression=True, groups=list("xxyyzz")
    )
    assert file_names(study) == list("abdef")
    assert study.modalities[1].sources[0].volumes == (0, 1, 3, 4, 5)
    assert study.samples.groups.tolist() == [0, 0, 1, 2, 2]
    assert len(study_from_lists(["all.nii"], None, regression=True, trained=ModelNeeds()).samples) == 6
    assert len(study_from_lists(IDS, None, regression=True, trained=ModelNeeds()).samples) == 6
    with pytest.raises(InputError, match="label has 2, image has 6"):
        study_from_lists(IDS, [0, 1], regression=False)


def test_real_tables_match_pandas(real_data):
    pd = pytest.importorskip("pandas")
    path = real_data / "morphometry" / "fcon1000.csv"
    columns = TableSettings(target="age", features=("*_thickness",), groups="site")
    study, frame = read_study(path, columns, TaskSettings(), regression=True), pd.read_csv(path)
    np.testing.assert_allclose(study.modalities[0].values, frame.filter(regex="_thickness$"))
    np.testing.assert_allclose(study.samples.target, frame.age)
    assert study.samples.groups.max() + 1 == frame.site.nunique()
