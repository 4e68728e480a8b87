"""Sharded analyses on the real schedulers give what one process gives."""

import json
import subprocess
import sys
from pathlib import Path

import nibabel as nb
import numpy as np
import pytest
from fmri_studies import make_fmriprep
from studies import command, decisions, run

from nipype_pronto.io.saved import Results

pytestmark = pytest.mark.cluster

RECIPES = Path(__file__).parents[2] / "workflows"


def assert_same_results(folder, expected_folder, column):
    found, expected = (json.loads((path / "results.json").read_text()) for path in (folder, expected_folder))
    for key in ("scores", "score_pvalues", "kernel_weights"):
        assert found[key] == pytest.approx(expected[key], rel=1e-4, abs=1e-6)
    assert found["maps"] == expected["maps"]
    assert {"weight", "p", "p_fwe"} <= {record["stat"] for record in found["maps"]}
    for record in found["maps"]:
        ours, theirs = (nb.load(path / record["path"]).get_fdata() for path in (folder, expected_folder))
        np.testing.assert_allclose(
            ours, theirs, atol=1e-4 * np.nanmax(np.abs(theirs)), err_msg=record["path"]
        )
    ours, theirs = (decisions(Results(path), column) for path in (folder, expected_folder))
    np.testing.assert_allclose(ours, theirs, atol=1e-4)


def test_the_recipe_equals_linear(scheduler, tiny, tmp_path):
    """Classification under SLURMGraph, and regression under SGE."""
    target, machine, column = {"SLURM": ("group", "svm", "decision"), "SGE": ("score", "krr", "predicted")}[
        scheduler
    ]
    recipe = RECIPES / f"{scheduler.lower()}.py"
    subprocess.run([sys.executable, recipe, tiny.table, target, "out"], cwd=tmp_path, check=True)
    run(tiny.table, tmp_path / "linear", "--machine", machine, target=target, permutations=1000)
    assert_same_results(tmp_path / "out", tmp_path / "linear", column)
    assert (tmp_path / "out" / "report.html").exists()
    assert list(tmp_path.glob("out_work/nipype.jobs/*/*mask_images_2.sh"))


def test_mkl_from_the_command_equals_linear(scheduler, tiny, tmp_path):
    plugin = {"SLURM": "SLURM", "SGE": "SGEGraph"}[scheduler]
    options = ["--atlas", tiny.atlas, "--mkl", "--folds", 3]
    run(
        tiny.table,
        tmp_path / "out",
        *options,
        "--shards",
        {"SLURM": 2, "SGE": 1}[scheduler],
        "--plugin",
        plugin,
    )
    run(tiny.table, tmp_path / "linear", *options)
    assert_same_results(tmp_path / "out", tmp_path / "linear", "decision")
    assert not (tmp_path / "out" / ".nipype_pronto/work").exists()


def test_a_group_equals_linear(scheduler, tmp_path):
    """Two people under SLURMGraph, with a job for every step of each."""
    if scheduler != "SLURM":
        pytest.skip("Grid Engine runs the same graph, and takes far longer to start each job.")
    assert command("table", make_fmriprep(tmp_path / "raw", runs=2), "--out", tmp_path / "runs.tsv") == 0
    options = ["--events", "events", "--by", "participant_id", "--searchlight", 3]
    found, expected = (
        run(tmp_path / "runs.tsv", tmp_path / plugin, *options, "--plugin", plugin, target="trial_type")
        for plugin in ("SLURMGraph", "Linear")
    )
    assert found.table("by") == expected.table("by")
    np.testing.assert_allclose(found.map("searchlight_p_fwe"), expected.map("searchlight_p_fwe"))
