"""The guides run as they are written, print what they quote, and find what they say that they find.

guide_figures.py checks every quoted digit at full size. Here the slower guides have fewer shuffles or people.
"""

from dataclasses import replace
from functools import partial

import nibabel as nb
import numpy as np
import pytest
from guides import blocks, commands, follow, misquoted
from studies import command, decisions, run, volume

from nipype_pronto.cli.demo import DEMOS
from nipype_pronto.cli.parser import DEMO_STUDIES
from nipype_pronto.io.saved import Results

GUIDES = {"vbm": "vbm", "lesions": "lesions", "brain-age": "brain_age", "task": "task_fmri"}
# Rounding on another processor can move a voxel across a threshold.
TOLERANCE = 0.02


def no_report(words):
    return ["--no-report"]


def inside(path):
    return nb.load(path).get_fdata() > 0


@pytest.fixture
def shrink_task_study(monkeypatch):
    """The first people of the study are the same, however many follow."""

    def shrink(**size):
        demo = DEMOS["task"]
        monkeypatch.setitem(DEMOS, "task", replace(demo, simulate=partial(demo.simulate, **size)))

    return shrink


def test_the_vbm_guide(tmp_path):
    assert not misquoted(follow("vbm", tmp_path, no_report), TOLERANCE)
    study = tmp_path / "vbm/study"
    results, truth = Results(study / "results"), inside(study / "effect.nii.gz")
    assert results.summary["confusion_matrix"] == [[39, 1], [1, 39]]
    assert results.summary["score_intervals"]["balanced_accuracy"] == pytest.approx([0.86, 1], abs=0.006)
    assert volume(results, "weight")[truth].max() < 0
    for stat in ("p_fwe", "p_fdr"):
        found = volume(results, stat) <= 0.05
        assert np.mean(found[truth]) > 0.9 and np.mean(truth[found]) > 0.95
    assert not Results(study / "adjusted").summary["analytic"]["written"]


def test_the_lesion_guide(tmp_path):
    quotes = follow("lesions", tmp_path, lambda words: [] if "results" in words else ["--no-report"])
    assert not misquoted(quotes, TOLERANCE)
    study = tmp_path / "stroke/study"
    plain, results = Results(study / "plain"), Results(study / "results")
    [cluster] = results.rows("clusters")
    assert int(cluster["patients"]) == pytest.approx(71, abs=1) and float(cluster["peak_z"]) < 0
    assert "could not be made" not in (results.folder / "report.html").read_text(encoding="utf-8")

    def protective(one):
        return (volume(one, "association_p_fwe") <= 0.05) & (volume(one, "association_t") > 0)

    # The warm patch lies in front of the sphere, and comes of adjusting for size.
    assert (
        np.argwhere(protective(results))[:, 1].min()
        > np.argwhere(inside(study / "effect.nii.gz"))[:, 1].max()
    )
    assert protective(plain).sum() < 10 and protective(results).sum() > 300


def test_the_brain_age_guide(tmp_path):
    quotes = follow("brain_age", tmp_path, lambda words: ["--no-report", "--permutations", 39])
    assert not misquoted(quotes, TOLERANCE, pvalues=False)
    study = tmp_path / "ageing/study"
    pooled, harmonised = (Results(study / name) for name in ("pooled", "results"))
    for results, unbiased in ((pooled, False), (harmonised, True)):
        gaps = results.summary["gaps"]
        [test] = gaps["comparisons"]
        assert (test["lower"] < 5 * (1 + gaps["slope"]) < test["upper"]) == unbiased
    found, truth = volume(harmonised, "p_cluster") <= 0.05, inside(study / "effect.nii.gz")
    assert harmonised.summary["n_clusters"] == 3
    assert np.mean(found[truth]) > 0.5 and np.mean(truth[found]) > 0.95


def test_the_task_guide(tmp_path, shrink_task_study):
    shrink_task_study(n_people=6)
    one_person, *_ = follow(
        "task_fmri", tmp_path, lambda words: ["--no-report", *["--permutations", 59] * ("--by" in words)]
    )
    assert not misquoted([one_person], TOLERANCE)
    study = tmp_path / "faces/study"
    results, truth = Results(study / "results"), inside(study / "effect.nii.gz")
    assert results.summary["score_pvalues"]["balanced_accuracy"] <= 0.05
    assert results.summary["prevalence"]["at_least"] == 0
    [region] = [row for row in results.rows("region_scores") if float(row["p_fwe"]) <= 0.05]
    assert region["region"] == "right fusiform" and float(region["balanced_accuracy"]) > 0.85
    assert float(region["prevalence"]) > 0.5
    found = volume(results, "searchlight_p_cluster") <= 0.05
    assert np.mean(found[truth]) > 0.95 and 1.5 < found.sum() / truth.sum() < 3
    assert not (volume(results, "p_cluster")[truth] <= 0.05).any()


def test_the_pipeline_guide(tmp_path, shrink_task_study):
    shrink_task_study(n_people=3)
    assert not misquoted(follow("pipeline", tmp_path), TOLERANCE)
    demo = tmp_path / "demo"
    [path] = (demo / "outside/maps").glob("*analyticPFdr*")
    found, truth = nb.load(path).get_fdata() <= 0.05, inside(demo / "study/effect.nii.gz")
    assert found[truth].all() and found[~truth].sum() == pytest.approx(8, abs=2)

    # Runs from the grabber score as their table does.
    table, fmriprep = tmp_path / "runs.tsv", demo / "faces/study/derivatives/fmriprep"
    assert command("table", fmriprep, "--participants", "02", "--out", table) == 0
    tabled = run(table, tmp_path / "tabled", "--events", "events", target="trial_type", permutations=0)
    [listed] = demo.glob("subjects/work/**/_subject_02/write_results/results")
    np.testing.assert_allclose(decisions(Results(listed)), decisions(tabled), atol=1e-5)


@pytest.mark.parametrize("study", DEMO_STUDIES)
def test_the_demo_runs_the_commands_of_its_guide(study):
    written = [words[1:] for kind, code in blocks(GUIDES[study]) if kind == "sh" for words in commands(code)]
    *first, last = (line.replace("./", "").split() for line in DEMOS[study].commands)
    for words in (*first, [*last, "--out", "results"]):
        assert words in written


def test_a_demo_writes_its_table_and_replaces_only_its_own_results(tmp_path, shrink_task_study, capsys):
    shrink_task_study(n_people=2, n_runs=2, voxel_mm=16)
    for _ in range(2):
        assert command("demo", tmp_path, "--study", "task", "--no-report") == 0
    assert command("demo", tmp_path, "--study", "lesions") == 2
    assert "not the demo's" in capsys.readouterr().err
    assert list(Results(tmp_path / "results").members) == ["sub-01", "sub-02"]


def test_a_wrong_quotation_is_noticed():
    printed = "R2   0.487   p = 0.01\n"
    assert not misquoted([("R2 0.49 p = 0.001", printed)], TOLERANCE, pvalues=False)
    for wrong in ("R2 0.52 p = 0.01", "R2 -0.487 p = 0.01", "r 0.487 p = 0.01", "R2 0.487 p = 0.001"):
        assert misquoted([(wrong, printed)], TOLERANCE) == [wrong]
