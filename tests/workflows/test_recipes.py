"""Every recipe in workflows/ runs as a script. Some run in tests/cluster, and some in test_guides.py."""

import runpy
import shutil
import sys
from functools import partial
from pathlib import Path

import nibabel as nb
import numpy as np
import pytest
from studies import AFFINE, EFFECT, make_study

from nipype_pronto import workflows
from nipype_pronto.io.saved import Results

RECIPES = Path(__file__).parents[2] / "workflows"
CASES = {
    "classification": (["samples.tsv", "out"], "results"),
    "regression": (["samples.tsv", "samples.tsv", "out"], "predictions"),
    "regions": (["samples.tsv", "atlas.nii.gz", "out"], "results"),
    "modalities": (["samples.tsv", "out"], "results"),
    "after_smoothing": (["samples.tsv", "out"], "derivatives/pronto/results"),
    "per_subject": (["fmri", "out"], "decoding/sub-b/results"),
    "group": (["fmri/runs.tsv", "out"], "."),
    "custom_chain": (["samples.tsv", "out"], None),
    "task_fmri": (["fmri/sub-a/runs.tsv", "out"], "results"),
    "surfaces": (["samples.tsv", "out"], "results"),
    "table_features": (["samples.tsv", "out"], "results"),
    "bids_derivatives": ([".", "out"], "results"),
}
IN_THE_GUIDE = ("roi_by_roi", "bids_subjects", "outside_svm")


def write_runs(subject, rng):
    (folder := subject / "func").mkdir(parents=True)
    stems = [f"{subject.name}_task-view_run-{run}" for run in range(4)]
    for stem in stems:
        kinds = rng.permutation(["face", "house"] * 2)
        values = rng.standard_normal((6, 6, 6, 44), np.float32)
        for block in np.flatnonzero(kinds == "face"):
            values[:3, :3, :3, 10 * block + 3 : 10 * block + 9] += 2
        image = nb.Nifti1Image(values, AFFINE)
        image.header.set_zooms((3, 3, 3, 2))
        nb.save(image, folder / f"{stem}_bold.nii.gz")
        events = [f"{20 * block}\t12\t{kind}" for block, kind in enumerate(kinds)]
        (folder / f"{stem}_events.tsv").write_text("\n".join(["onset\tduration\ttrial_type", *events]))
    rows = "".join(f"func/{stem}_bold.nii.gz\tfunc/{stem}_events.tsv\n" for stem in stems)
    (subject / "runs.tsv").write_text("image\tevents\n" + rows)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    study, rng = make_study(tmp_path_factory.mktemp("recipes"), n=24, effect=3), np.random.default_rng(1)
    make_study(study.folder / "fa", n=24, seed=1, effect=0)
    (study.folder / "surf").mkdir()
    for name, image, values in zip(study.columns["participant_id"], study.images, study.values, strict=True):
        anat = study.folder / "derivatives/fmriprep" / name / "anat"
        anat.mkdir(parents=True)
        shutil.copy(image, anat / f"{name}_space-MNI152NLin2009cAsym_res-2_label-GM_probseg.nii.gz")
        for side, half in zip("LR", np.split(values[:4, :4, :4].ravel(), 2), strict=True):
            surface = nb.GiftiImage(darrays=[nb.gifti.GiftiDataArray(half)])
            nb.save(surface, study.folder / "surf" / f"{name}_hemi-{side}_thickness.shape.gii")
    study.columns |= {f"area{index}_thickness": study.values[:, 2, 2, index] for index in range(8)}
    study.columns |= {f"clinical_{index}": rng.normal(size=24) for index in range(3)}
    study.write()
    study.write("participants.tsv", image=None)
    for subject in ("sub-a", "sub-b"):
        write_runs(study.folder / "fmri" / subject, rng)
    stems = [(one, f"{one}/func/{one}_task-view_run-{run}") for one in ("sub-a", "sub-b") for run in range(4)]
    rows = "".join(f"{one}\t{stem}_bold.nii.gz\t{stem}_events.tsv\n" for one, stem in stems)
    (study.folder / "fmri/runs.tsv").write_text("participant_id\timage\tevents\n" + rows)
    return study.folder


def test_no_recipe_is_missed():
    assert {path.stem for path in RECIPES.glob("*.py")} == {*CASES, *IN_THE_GUIDE, "slurm", "sge"}


@pytest.fixture
def run_recipe(folder, tmp_path, monkeypatch):
    """Run a recipe in the study's folder, with `out` for the test's own, and return its variables."""

    def run_named(name, *words):
        monkeypatch.chdir(folder)
        # Each shuffle of MKL is a slow fit.
        monkeypatch.setattr(workflows, "init_mkl_wf", partial(workflows.init_mkl_wf, permutations=99))
        monkeypatch.setattr(
            sys, "argv", [name, *(str(tmp_path if word == "out" else word) for word in words)]
        )
        return runpy.run_path(str(RECIPES / f"{name}.py"), run_name="__main__")

    return run_named


@pytest.mark.parametrize("name", CASES)
def test_the_recipe_finds_the_planted_effect(run_recipe, tmp_path, name):
    words, results = CASES[name]
    recipe = run_recipe(name, *words)
    if results:
        assert max(Results(tmp_path / results).summary["score_pvalues"].values()) < 0.02
    else:
        assert max(recipe["outputs"]["validate"].score_pvalues.values()) < 0.02
        [p_map] = recipe["outputs"]["pvalues"].maps["p_fwe"]
        significant = np.nan_to_num(nb.load(p_map).get_fdata(), nan=1) < 0.05
        assert significant[EFFECT].any()
