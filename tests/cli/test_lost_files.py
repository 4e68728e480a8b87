"""No command removes or overwrites an input, or a file that the user has edited."""

import json
import shutil

import pytest
from studies import command, make_study, run

from nipype_pronto.errors import InputError
from nipype_pronto.io.saved import Results
from nipype_pronto.io.simulation.morphometry import simulate_study
from nipype_pronto.workflows import init_classification_wf, init_prediction_wf, run_workflow

QUICK = ("--target", "group", "--permutations", 0, "--no-report")


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and ".nipype_pronto" not in path.parts)
    return {path: path.read_bytes() for path in files}


@pytest.mark.parametrize("old_release", [False, True])
def test_the_demos_study_outlives_every_command(tmp_path, monkeypatch, old_release):
    study = simulate_study(tmp_path / "study", n_subjects=20).parent
    monkeypatch.chdir(study)
    before, manifest = contents(study), study / ".nipype_pronto" / "manifest.json"
    listed = json.loads(manifest.read_text())
    if old_release:
        listed = {"results": listed["study"], "added": [], "incoming": [], "outgoing": []}
    for name in "ab":
        run("samples.tsv", tmp_path / name, "--mask", "effect.nii.gz", permutations=0)
    for words in (
        ["compare", "../a", "../b"],
        ["predict", "../a", "samples.tsv"],
        ["run", "samples.tsv", "--mask", "effect.nii.gz", *QUICK],
    ):
        manifest.write_text(json.dumps(listed))
        assert command(*words, "--out", ".") == 0
        assert before.items() < contents(study).items()
        for path in contents(study).keys() - before.keys():
            path.unlink()


def test_an_input_among_the_earlier_results_is_refused(tiny, tmp_path, capsys):
    out = run(tiny.table, tmp_path / "out", "--atlas", tiny.atlas).folder
    mask, atlas, before = out / "desc-analysis_mask.nii.gz", out / "desc-regions_dseg.nii.gz", contents(out)
    (link := tmp_path / "link.nii.gz").symlink_to(mask)
    images = [str(out / "stat-mean_statmap.nii.gz"), *tiny.images[1:]]
    table = tiny.write("with_mean.tsv", image=images)
    for options in (
        {"table": tiny.table, "mask": link},
        {"table": tiny.table, "atlas": atlas},
        {"table": table},
        {"table": out / "predictions.tsv", "features": "decision", "target": "observed"},
    ):
        words = [word for key, value in options.items() for word in (f"--{key}", value)][1:]
        assert command("run", *QUICK, "--out", out, *words) == 2
        assert "is an input" in capsys.readouterr().err
        workflow = init_classification_wf(out_dir=out, permutations=0, **{"target": "group"} | options)
        with pytest.raises(InputError, match="is an input"):
            run_workflow(workflow, work_dir=tmp_path / "work")
    assert contents(out) == before


def test_predict_keeps_its_table(tiny, tmp_path, capsys):
    model, out = run(tiny.table, tmp_path / "model").folder, tmp_path / "out"
    assert command("predict", model, tiny.table, "--out", out) == 0
    table, image, before = out / "predictions.tsv", f"{tiny.folder}/{{participant_id}}.nii.gz", contents(out)
    assert command("predict", model, table, "--image", image, "--out", out) == 2
    assert f"{table} is an input" in capsys.readouterr().err
    with pytest.raises(InputError, match="is an input"):
        run_workflow(
            init_prediction_wf(model=model, table=table, image=image, out_dir=out), work_dir=tmp_path / "w"
        )
    assert contents(out) == before


def test_inputs_in_the_work_folder_stay(tiny, tmp_path, capsys):
    out = tmp_path / "out"
    study = make_study(out / ".nipype_pronto" / "work" / "mine")
    before = sorted(study.folder.iterdir())
    run(study.table, out)
    assert sorted(study.folder.parent.rglob("*")) == [study.folder, *before]

    run(tiny.table, out, "--work-dir", work := study.folder.parent)
    mask = next(work.rglob("*stat-signStability*"))
    options = ("--mask", mask, "--mask-threshold", 0.5)
    assert command("run", tiny.table, *QUICK, "--out", out, *options) == 2
    assert f"{mask} is an input" in capsys.readouterr().err
    workflow = init_classification_wf(
        name="analysis", table=tiny.table, target="group", mask=mask, mask_threshold=0.5
    )
    with pytest.raises(InputError, match="is an input"):
        run_workflow(workflow, work_dir=work)
    assert mask.exists()


def test_the_demo_and_a_graph_leave_other_results_alone(tiny, tmp_path, capsys):
    run(tiny.table, tmp_path / "results")
    shutil.copytree(tmp_path / "results", tmp_path / "graph")
    before = contents(tmp_path)
    assert command("demo", tmp_path) == 2
    assert "not the demo's" in capsys.readouterr().err and contents(tmp_path) == before
    run(tiny.table, tmp_path, "--write-graph")
    assert before.items() < contents(tmp_path).items() and (tmp_path / "graph" / "graph.dot").exists()


def test_an_edited_methods_text_is_kept_and_announced(tiny, tmp_path, capsys):
    out = run(tiny.table, tmp_path / "out").folder
    assert command("report", out) == 0 and "kept" not in capsys.readouterr().out
    ours = (out / "methods.md").read_bytes()
    for words, copy in (
        (["report", out], "methods.edited.md"),
        (["run", tiny.table, *QUICK, "--out", out], "methods.edited-2.md"),
    ):
        assert (out / "methods.md").read_bytes() == ours
        (out / "methods.md").write_text(copy)
        assert command(*words) == 0
        printed = capsys.readouterr().out
        assert f"was kept as {out / copy}" in printed
    assert {path.name: path.read_text() for path in out.glob("*edited*")} == {
        name: name for name in ("methods.edited.md", "methods.edited-2.md")
    }
    assert not Results(out).summary["score_pvalues"]
