"""Results and models that a release wrote open in every later one. Never write these files again."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from studies import command, decisions
from write_format import ANALYSES, write_format

from nipype_pronto.cli.summary import summarise
from nipype_pronto.io.results.documents import FORMAT_VERSION
from nipype_pronto.io.results.model import load_model
from nipype_pronto.io.saved import Results
from nipype_pronto.io.study.tables import read_written_table

DATA = Path(__file__).parents[2] / "data"
GUARDS = ["format_1/gpr", "format_1/mkl", "format_2/gpr", "format_2/exact", "format_2/gpc"]
GUARDS += ["format_3/gpr", "format_3/adapted", "format_4/gpr"]


def assert_predicts_as_it_did(guard, out):
    options = ("--image", "images.nii.gz", "--no-report", "--out", out)
    assert command("predict", guard, DATA / "format_1" / "samples.tsv", *options) == 0
    expected, found = read_written_table(guard.with_name(f"{guard.name}_predicted.tsv")), Results(out)
    for column in expected:
        if column.startswith(("decision", "sd", "probability")):
            np.testing.assert_allclose(decisions(found, column), np.array(expected[column], float), atol=2e-6)
    return found


@pytest.mark.parametrize("name", GUARDS)
def test_released_results_open_whole(tmp_path, name):
    results = Results(shutil.copytree(DATA / name, tmp_path / "copy"))
    assert all(np.isfinite(results.read(record)).all() for record in results.summary["maps"])
    assert "baselines" in results.summary and results.summary["settings"]["train_on"] is None
    assert f"Results: {results.folder}" in summarise(results.folder)
    assert command("report", results.folder) == 0
    assert 'class="failure"' not in (results.folder / "report.html").read_text(encoding="utf-8")
    assert load_model(results.folder).reading.missing == []
    assert_predicts_as_it_did(DATA / name, tmp_path / "new")


def test_released_group_opens_whole(tmp_path):
    group = Results(shutil.copytree(DATA / "format_4/group", tmp_path / "copy"))
    mean = np.mean([one.map("searchlight") for one in group.members.values()], axis=0)
    np.testing.assert_allclose(group.map("searchlight"), mean, atol=1e-6)
    assert all(load_model(one.folder).reading.missing == [] for one in group.members.values())
    assert f"Results: {group.folder}" in summarise(group.folder)
    assert command("report", group.folder) == 0
    assert 'class="failure"' not in (group.folder / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("name", ["gpc", "logistic"])
def test_format_1_classifiers_keep_their_probabilities(tmp_path, name):
    found = assert_predicts_as_it_did(DATA / "format_1" / name, tmp_path)
    assert "no calibration" in found.summary["cautions"][-1]


def test_the_present_format_is_the_guarded_one(tmp_path):
    """A change to what a model holds needs a new version, a migration and a guard."""

    def layout(results):
        with np.load(results / "model" / "arrays.npz") as arrays:
            content = json.loads((results / "model" / "model.json").read_bytes())
            return set(content), set(content["reading"]), {name: arrays[name].shape for name in arrays}

    write_format(tmp_path / "new")
    for name in ANALYSES:
        assert layout(tmp_path / "new" / name) == layout(DATA / f"format_{FORMAT_VERSION}" / name)
