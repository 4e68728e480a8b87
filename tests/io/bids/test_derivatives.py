import shlex
import shutil
from pathlib import Path

import nibabel as nb
import numpy as np
import pandas as pd
import pytest
from fmri_studies import SPACE, make_fmriprep
from nipype import Node, Workflow
from scipy.io import savemat
from studies import command, save

from nipype_pronto.errors import InputError
from nipype_pronto.interfaces import ReadTable, WriteTable
from nipype_pronto.io.bids.derivatives import write_folder_table
from nipype_pronto.io.saved import Results
from nipype_pronto.settings import FolderSettings


@pytest.fixture(autouse=True)
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def rows_of(folder, **settings):
    Path("t.tsv").unlink(missing_ok=True)
    write_folder_table(Path(folder), FolderSettings(**settings), Path("t.tsv"))
    return pd.read_csv("t.tsv", sep="\t", dtype=str)


def touch(*names, folder="prep/sub-1/func"):
    Path(folder).mkdir(parents=True, exist_ok=True)
    for name in names:
        Path(folder, name).touch()


def test_the_printed_command_analyses_an_fmriprep_folder(tmp_path, capsys):
    assert command("table", make_fmriprep(tmp_path / "raw data")) == 0
    table = pd.read_csv("table.tsv", sep="\t")
    assert list(table.age) == [25] * 3 + [31] * 3
    for row in table.itertuples():
        assert f"{row.participant_id}_task-faces_run-0{row.run}_events" in row.events
        for path in (row.image, row.confounds, row.mask):
            assert f"{row.participant_id}_task-faces_run-{row.run}_" in path
    assert nb.load("table_mask.nii.gz").get_fdata().sum() == 48 - 3
    words = shlex.split(capsys.readouterr().out.partition("Next: nipype-pronto")[2])
    assert command(*words, "--run-confounds", "csf", "--permutations", 0, "--no-report") == 0
    results = Results("results")
    assert results.summary["scores"]["balanced_accuracy"] > 0.9 and len(results.members) == 2


def test_the_interface_feeds_a_workflow(tmp_path):
    write = Node(WriteTable(folder=make_fmriprep(tmp_path / "raw"), participants="02"), "write")
    read = Node(ReadTable(target="trial_type", events="events"), "read")
    workflow = Workflow("w", base_dir=str(tmp_path))
    workflow.connect(write, "table", read, "table")
    (done,) = (node for node in workflow.run().nodes if node.name == "read")
    assert done.result.outputs.ids == ["sub-02"] * 60


def test_no_other_file_is_replaced(tmp_path):
    folder = make_fmriprep(tmp_path / "raw", people=1)
    assert command("table", folder) == command("table", folder) == 0
    for name in ("table.tsv", "table_mask.nii.gz"):
        before = Path(name).read_bytes()
        Path(name).write_text("mine")
        assert command("table", folder) == 2 and Path(name).read_text() == "mine"
        Path(name).write_bytes(before)


def test_one_version_of_each_scan_is_chosen():
    versions = [f"space-{SPACE}_res-{res}_desc-preproc_bold.nii.gz" for res in (1, 2)]
    versions += [f"echo-{echo}_desc-preproc_bold.nii.gz" for echo in (1, 2)]
    versions += [f"hemi-{side}_space-fsaverage5_bold.func.gii" for side in "LR"]
    versions += [f"space-{SPACE}_res-2_desc-smoothAROMAnonaggr_bold.nii.gz", "desc-confounds_timeseries.tsv"]
    touch(*(f"sub-1_task-{task}_{version}" for task in "ab" for version in (*versions, "events.tsv")))
    for settings, message in (
        ({}, "differ in task: a, b. Choose with --task"),
        ({"task": "c"}, "No run has task c. Choose from: a, b"),
        ({"task": "a"}, f"differ in space: {SPACE}, fsaverage5"),
        ({"task": "a", "space": SPACE}, "--entities res="),
        ({"task": "a", "space": "none"}, "differ in echo: 1, 2"),
        ({"task": "a", "entities": ("echo=1", "echo=2")}, "versions of one scan"),
        ({"entities": "echo"}, "needs KEY=VALUE"),
        ({"participants": "2"}, "the folder has sub-1"),
    ):
        with pytest.raises(InputError, match=message):
            rows_of("prep", **settings)
    assert rows_of("prep", task="a", space=SPACE, entities="res=02").image[0].endswith(versions[1])
    assert "hemi-{hemi}_" in rows_of("prep", task="a", space="fsaverage5").image.item()
    echoes = rows_of("prep", task=("a", "b"), entities="echo=2")
    assert [Path(one).name for one in echoes.confounds] == [f"sub-1_task-{t}_{versions[-1]}" for t in "ab"]


def test_the_nearest_events_file_is_inherited():
    stems = [f"sub-1_ses-a_task-x_run-{run}" for run in (1, 2, 10)]
    touch(*(f"{stem}_desc-preproc_bold.nii.gz" for stem in stems), folder="prep/fmriprep/sub-1/ses-a/func")
    with pytest.raises(InputError, match="--bids"):
        rows_of("prep")
    touch(*(f"{stem}_bold.nii.gz" for stem in stems), f"{stems[0]}_events.tsv", folder="raw/sub-1/ses-a/func")
    touch("task-x_events.tsv", "task-y_events.tsv", folder="raw")
    expected = [f"./raw/sub-1/ses-a/func/{stems[0]}_events.tsv", *["./raw/task-x_events.tsv"] * 2]
    assert list(rows_of("prep", bids="raw").events) == expected


def save_model(folder, scan=None, basis="hrf"):
    """Two runs. Face has a modulator, each run has a motion regressor, and the second has no house."""
    Path(folder).mkdir(parents=True)
    conditions = np.array([(np.array(["face", "rt"], object),), ("house",)], [("name", "O")])
    columns = np.array([([1, 2],), (3,)], [("i", "O")])
    sessions = [(conditions, columns, np.arange(1, 5) + start) for start in (0, 4)]
    model = {
        "Sess": np.array(sessions, [("U", "O"), ("Fc", "O"), ("col", "O")]),
        "Vbeta": np.array([(f"beta_{n:04d}.nii",) for n in range(1, 11)], [("fname", "O")]),
        "xX": {"X": np.ones((5, 10)) * (np.arange(10) != 6)},
        "xY": {"P": scan or folder},
        "xBF": {"name": basis},
        "VM": {"fname": "mask.nii"},
    }
    savemat(f"{folder}/SPM.mat", {"SPM": model})
    touch(*(f"beta_{n:04d}.nii" for n in range(1, 11)), folder=folder)


def test_spm_betas_are_listed_by_condition_and_run():
    for folder in ("spm/s1/stats", "spm/s2/stats"):
        save_model(folder)
    touch(folder="spm/group")
    savemat("spm/group/SPM.mat", {"SPM": {"swd": "."}})
    table = rows_of("spm")
    assert list(table.participant_id) == ["s1"] * 3 + ["s2"] * 3
    found = [(row.run, row.condition, row.image[-8:-4]) for row in table[:3].itertuples()]
    assert found == [("1", "face", "0001"), ("1", "house", "0003"), ("2", "face", "0005")]
    save_model("spm/s1/smoothed")
    with pytest.raises(InputError, match="not clear which folder names the participant"):
        rows_of("spm")
    assert rows_of("spm", model_folder="*/stats").equals(table)


@pytest.mark.parametrize(
    ("folders", "more", "message"),
    [
        (["sub-1/a", "sub-1/b"], {}, "both models of sub-1"),
        (["a", "b"], {"scan": "run.nii,1"}, "the same scans"),
        (["a"], {"basis": "Finite Impulse Response"}, "no one beta"),
    ],
)
def test_ambiguous_spm_models_are_refused(folders, more, message):
    for folder in folders:
        save_model(f"spm/{folder}", **more)
    with pytest.raises(InputError, match=message):
        rows_of("spm")


def test_a_real_spm_model_gives_its_canonical_betas(real_data):
    touch(folder="sub-07")
    shutil.copy(real_data / "formats" / "SPM.mat", "sub-07")
    with pytest.raises(InputError, match=r"beta_0001\.nii does not exist"):
        rows_of("sub-07")
    for name in ("mask", *(f"beta_000{n}" for n in range(1, 6))):
        save(np.ones((2, 2, 2), "f4"), f"sub-07/{name}.nii")
    assert rows_of("sub-07")[["participant_id", "condition", "image"]].values.tolist() == [
        ["sub-07", "to", "./sub-07/beta_0001.nii"],
        ["sub-07", "task001 co", "./sub-07/beta_0003.nii"],
    ]
