"""From fMRIPrep's folder to a group result, and regions and searchlights through the command."""

import shutil

import nibabel as nb
import numpy as np
import pandas as pd
import pytest
from fmri_studies import make_fmriprep
from nipype import Node, Workflow
from scipy.ndimage import binary_dilation
from scipy.spatial import Delaunay
from studies import EFFECT, SHAPE, command, make_study, run, save, volume

from nipype_pronto.errors import InputError
from nipype_pronto.interfaces import WriteTable
from nipype_pronto.io.saved import Results
from nipype_pronto.report import write_report
from nipype_pronto.report.text.methods import methods_paragraphs
from nipype_pronto.workflows import init_classification_wf, init_group_wf, run_workflow


def frame(results, name):
    return pd.read_csv(results.folder / f"{name}.tsv", sep="\t")


def test_patterns_that_differ_between_people_are_found_in_their_region(task_group):
    results, effect = task_group, nb.load(task_group.folder.parent / "bids/effect.nii.gz").get_fdata() > 0
    regions, summary = frame(results, "region_scores"), results.summary
    assert list(regions.region[regions.p_fwe <= 0.05]) == ["right fusiform"] and regions.prevalence[0] > 0.5
    found = volume(results, "searchlight_p_cluster") <= 0.05
    assert found[effect].all() and not found[~binary_dilation(effect, iterations=3)].any()
    assert list(frame(results, "searchlight_clusters").region) == ["right fusiform"]
    assert summary["significant"]["p_fwe"] == 0 and summary["score_pvalues"]["auc"] <= 0.05


def test_the_group_is_the_mean_of_members_that_equal_separate_runs(task_group, tmp_path):
    by, members, folder = frame(task_group, "by"), task_group.members, task_group.folder.parent
    assert list(by.participant_id) == list(members) and len(by) == 6
    assert task_group.summary["scores"]["auc"] == pytest.approx(by.auc.mean())
    mean = np.mean([one.map("searchlight") for one in members.values()], axis=0)
    np.testing.assert_allclose(task_group.map("searchlight"), mean, atol=1e-6)
    options = ["--events", "events", "--where", "participant_id=sub-03", "--machine", "ridge"]
    alone = run(folder / "runs.tsv", tmp_path, *options, target="trial_type", permutations=99)
    assert alone.summary["score_pvalues"] == members["sub-03"].summary["score_pvalues"]
    assert alone.table("predictions") == members["sub-03"].table("predictions")


def test_a_region_scores_what_a_run_with_its_mask_does(tiny, tmp_path):
    options = ["--atlas", tiny.atlas, "--per-region", "--searchlight", 4, "--shards", 2, "--folds", 3]
    results = run(tiny.table, tmp_path / "out", *options, permutations=39)
    mask = save((nb.load(tiny.atlas).get_fdata() == 2).astype("u1"), tmp_path / "mask.nii.gz")
    alone = run(
        tiny.table, tmp_path / "alone", "--mask", mask, "--machine", "ridge", "--folds", 3, permutations=39
    )
    regions = frame(results, "region_scores").set_index("code")
    assert regions.auc[2] == pytest.approx(alone.summary["scores"]["auc"]) and regions.index[0] == 1
    assert regions.p[2] == pytest.approx(alone.summary["score_pvalues"]["balanced_accuracy"])
    p = volume(results, "searchlight_p_fwe")
    assert (
        np.median(p[EFFECT]) <= 0.05 and p[6:].min() > 0.05 and results.summary["machine"]["name"] == "ridge"
    )
    assert frame(results, "searchlight_clusters").voxels.sum() == np.sum(p <= 0.05)


def test_a_searchlight_on_a_surface_needs_its_mesh_and_stays_in_its_hemisphere(tmp_path, capsys):
    rng, points = np.random.default_rng(0), np.argwhere(np.ones((10, 10, 1))) * 2.0
    points[:, :2] += rng.normal(0, 0.01, (100, 2))
    parts = [("pointset", points.astype("f4")), ("triangle", Delaunay(points[:, :2]).simplices.astype("i4"))]
    score = rng.normal(size=30)
    for side in "LR":
        nb.GiftiImage(darrays=[nb.gifti.GiftiDataArray(one, kind) for kind, one in parts]).to_filename(
            tmp_path / f"{side}.surf.gii"
        )
        for row in range(30):
            values = rng.normal(size=100) + 4 * score[row] * (side == "R") * (np.arange(100) == 55)
            image = nb.GiftiImage(darrays=[nb.gifti.GiftiDataArray(values.astype("f4"))])
            image.to_filename(tmp_path / f"{row}.{side}.func.gii")
    images = [f"{row}.{{hemi}}.func.gii" for row in range(30)]
    pd.DataFrame({"image": images, "score": score}).to_csv(table := tmp_path / "t.csv", index=False)
    options = ["--machine", "krr", "--searchlight", 2.5]
    assert command("run", table, "--target", "score", "--out", tmp_path / "out", *options) == 2
    assert "--mesh" in capsys.readouterr().err
    results = run(table, tmp_path / "out", *options, "--mesh", tmp_path / "{hemi}.surf.gii", target="score")
    assert list(np.flatnonzero(results.map("searchlight") > 0.8) - 100) == [45, 54, 55, 56, 65]


def test_members_in_their_own_spaces_get_scores_and_a_second_run_leaves_nothing_stale(tmp_path):
    study, out = make_study(tmp_path / "study", n=36), tmp_path / "out"
    sites = np.array(["St. Anne/1", "=north", "west"])[np.arange(36) // 12]
    for row in range(12):
        save(study.values[row, :-1], study.images[row])
    options = ["--by", "site", "--folds", 2]
    first = run(table := study.write(site=sites), out, *options)
    assert first.summary["maps"] == [] and "not in one space" in first.summary["notes"][-1]
    assert sorted(first.members) == sorted(set(sites)) and first.summary["score_pvalues"]["auc"] == 0.05
    (stale := first.members["west"].folder / "mine.txt").write_text("mine")
    second = run(table, out, *options, "--where", "site!=St. Anne/1")
    assert len(list(out.glob("by/*/results.json"))) == 2 and stale.exists()
    moved = Results(shutil.move(second.folder, tmp_path / "moved"))
    assert moved.map("weight").reshape(SHAPE, order="F")[EFFECT].min() > 1


PEOPLE = np.arange(30) % 16


@pytest.mark.parametrize(
    ("columns", "options"),
    [
        (
            {
                "participant_id": [
                    f"{'SUB' if row < 16 else 'sub'}-{row % 16}_ses-{row // 16}" for row in range(30)
                ]
            },
            [],
        ),
        ({"family": PEOPLE}, ["--groups", "family"]),
    ],
)
def test_people_in_several_members_leave_the_group_untested(tiny, tmp_path, columns, options):
    table = tiny.write(tmp_path / "t.tsv", image=tiny.images, wave=np.arange(30) // 16, **columns)
    results = run(table, tmp_path / "out", "--by", "wave", "--folds", 2, *options)
    summary = results.summary
    assert summary["score_pvalues"] == summary["significant"] == summary["score_intervals"] == {}
    assert "independent members" in summary["cautions"][0] and summary["members"][0]["score_pvalues"]
    if options:
        page = write_report(results.folder).read_text(encoding="utf-8")
        assert 'class="failure"' not in page and "confidence interval" not in page


def test_people_are_known_by_the_names_of_their_files(tiny, tmp_path):
    def cautions(by, names):
        images = [
            shutil.copy(path, tmp_path / f"{name}.nii.gz")
            for path, name in zip(tiny.images, names, strict=True)
        ]
        columns = {"image": images, "group": np.arange(30) % 2, by: np.arange(30) // 16}
        pd.DataFrame(columns).to_csv(table := tmp_path / "t.csv", index=False)
        return " ".join(
            run(table, tmp_path / "out", "--by", by, "--folds", 2, permutations=0).summary["cautions"]
        )

    assert "sub-0, sub-1" in cautions("wave", [f"sub-{row % 16}_ses-{row // 16}" for row in range(30)])
    assert "each visit has different people" in cautions("visit", range(30))
    assert "independent" not in cautions("visit", [f"sub-{row}" for row in range(30)])


def test_a_group_names_who_was_left_out_and_points_to_its_members(tmp_path, capsys):
    study = make_study(tmp_path / "study", n=48)
    table, out = study.write(site=np.array(list("abc"))[np.arange(48) // 16]), tmp_path / "out"
    results = run(table, out, "--by", "site", "--where", "site!=b", "--folds", 2, "--adapt", permutations=0)
    assert "left out “b” of “site”" in methods_paragraphs(results, False)[0]
    for words in (["predict", out, table, "--out", tmp_path / "new"], ["compare", out, out / "by/c"]):
        assert command(*words) == 2 and str(out / "by/a") in capsys.readouterr().err


def test_ids_that_are_one_number_are_refused(tiny, tmp_path, capsys):
    table = tiny.write(
        tmp_path / "t.tsv", image=tiny.images, participant_id=np.repeat(["1.1", "1.10", "2"], 10)
    )
    assert (
        command("run", table, "--target", "group", "--by", "participant_id", "--out", tmp_path / "out") == 2
    )
    assert "cannot tell 1.1, 1.10 apart" in capsys.readouterr().err.replace(" and ", ", ")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--by", "sight"], "site"),
        (["--by", "group"], "one label"),
        (["--by", "site", "--where", "site=west"], "gives 1 value"),
        (["--by", "participant_id"], "participant_id sub-00, sub-02"),
        (["--per-region"], "needs --atlas"),
        (["--searchlight", 0], "above 0"),
        (["--searchlight", 4, "--cost", 1], "does not apply to --machine ridge"),
    ],
)
def test_bad_requests_are_refused_before_any_work(tiny, tmp_path, capsys, options, message):
    assert command("run", tiny.table, "--target", "group", "--out", tmp_path / "out", *options) == 2
    assert message in capsys.readouterr().err and not (tmp_path / "out").exists()


def test_the_factory_takes_its_table_from_another_node(tmp_path):
    options = {"by": "participant_id", "target": "trial_type", "events": "events", "report": False}
    with pytest.raises(InputError, match="`values`"):
        init_classification_wf(**options)
    group, pipeline = init_group_wf(values=["sub-01", "sub-02"], **options), Workflow("pipeline")
    group.inputs.inputnode.permutations = 19
    write = Node(WriteTable(folder=make_fmriprep(tmp_path / "raw", runs=2)), "write")
    pipeline.connect(write, "table", group, "inputnode.table")
    outputs = run_workflow(pipeline, work_dir=tmp_path / "work")["write_group_results"]
    assert outputs.scores["auc"] > 0.9 and outputs.score_pvalues["auc"] == 0.05


def test_cross_decoding_within_people_gets_a_group_test(task_group, tmp_path):
    options = [
        "--events",
        "events",
        "--by",
        "participant_id",
        "--train-on",
        "format=photo",
        "--machine",
        "ridge",
    ]
    options += ["--where", "participant_id=sub-01", "participant_id=sub-02", "participant_id=sub-03"]
    options += ["--mask", task_group.folder.parent / "bids/effect.nii.gz"]
    results = run(task_group.folder.parent / "runs.tsv", tmp_path, *options, target="trial_type")
    others, by = results.summary["others"], frame(results, "by")
    assert others["scores"]["auc"] == pytest.approx(by.other_auc.mean()) and others["scores"]["auc"] > 0.9
    assert others["score_pvalues"]["auc"] < min(0.05, by.p_other_auc.min())


@pytest.mark.skipif(not shutil.which("dot"), reason="Graphviz is not installed")
@pytest.mark.parametrize("values", [["sub-01", "sub-02"], ["a-b", "a_b"]])
def test_nipype_draws_the_group(tmp_path, values):
    workflow = init_group_wf(by="participant_id", values=values, target="trial_type", events="events")
    workflow.write_graph(str(tmp_path / "graph.dot"), format="svg")
    assert (tmp_path / "graph.svg").read_text(encoding="utf-8").count('class="cluster"') >= 2
