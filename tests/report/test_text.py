"""The summary and the methods text, against what each run did."""

import re

import nibabel as nb
import numpy as np
import pandas as pd
import pytest
from studies import run

from nipype_pronto.io.saved import Results
from nipype_pronto.report.text.citations import REFERENCES
from nipype_pronto.report.text.methods import methods_paragraphs
from nipype_pronto.report.text.options import options_in_effect
from nipype_pronto.report.text.significance import significance_paragraphs, significance_tiles


def methods(results):
    return " ".join(methods_paragraphs(results, has_intervals=True))


@pytest.mark.parametrize(
    ("name", "said", "unsaid"),
    [
        (
            "classes",
            [
                "36 participants",
                "“atlas.nii”",
                "stratified 10-fold",
                "Cortes",
                "only within folds",
                "by 2.11",
            ],
            ["nested", "excluded", "same fold"],
        ),
        (
            "several",
            ["against the rest", "2 inner folds", "with a fixed penalty", "and contrasts"],
            ["Cortes"],
        ),
        ("regression", ["“group” were regressed out", "2 repeats", "Rasmussen"], ["Wilson", "Gaonkar"]),
        (
            "mkl",
            ["3 kernels, one for each region and for “score”", "L1 penalty", "Rakotomamonjy"],
            ["Gaonkar"],
        ),
        ("fine", ["each of the 3 levels of “site” in turn"], ["atlas"]),
        ("nothing", ["each of the 36 participants in turn"], ["exchanged"]),
        ("prediction", ["36 participants", "not refitted", "Wilson"], ["Nadeau", "fold"]),
    ],
)
def test_methods_follow_the_settings(reported, name, said, unsaid):
    folder = reported(name)
    text, references = (folder / "methods.md").read_text(encoding="utf-8").split("## References")
    assert [phrase for phrase in said + unsaid if phrase in text] == said
    cited = set(re.findall(r"(?:\(|; )((?:le |de )?[A-Z]\w+)(?: et al\.| and [\w ]+)? (\d{4})", text))
    assert cited == set(re.findall(r"^- ([\w ]+),.*?\((\d{4})", references, re.M))
    keys = re.findall(r"@\w+\{(\w+),", (folder / "citations.bib").read_text(encoding="utf-8"))
    assert set(keys) == {author.lower().replace(" ", "") + year for author, year in cited}


def test_no_citation_can_be_taken_for_another():
    shorts = [one.short for one in REFERENCES.values()]
    assert all(sum(short in other for other in shorts) == 1 for short in shorts)


def test_methods_of_rarer_settings(reported):
    results = Results(reported("classes"))
    results.summary["settings"] |= {"cost": 2, "ipw": ["age"], "min_p": 1e-5, "strata": ["site"]}
    text = " ".join(methods_paragraphs(results, has_intervals=False))
    assert all(phrase in text for phrase in ("Linn et al. 2016a", "Besag", "levels of “site”"))
    assert "C was" not in text and "jackknife" not in text


def test_two_copies_among_single_participants_and_the_rows_left_out(tmp_path):
    table = pd.DataFrame(np.random.default_rng(0).standard_normal((30, 40))).add_prefix("x")
    table.loc[7] = table.loc[5]
    table = table.assign(
        participant_id=range(100, 130), group=["a", "b"] * 15, scanner=["old"] * 3 + ["new"] * 27
    )
    table.loc[10, "group"] = None
    table.to_csv(tmp_path / "people.tsv", sep="\t", index=False)
    text = methods(
        run(tmp_path / "people.tsv", tmp_path / "out", "--features", "x*", "--where", "scanner=new")
    )
    assert (
        "We excluded 4 rows of the table: 3 that did not meet that selection; 1 with no value for group."
        in text
    )
    assert "in 26 participants" in text and "(2 samples in 1 set) were kept in the same fold" in text
    assert "mask" not in text and "groups" not in text


def test_runs_blocks_and_mask_of_an_fmri_study(tmp_path):
    rng, lines = np.random.default_rng(0), ["run\timage\tevents"]
    events = "".join(f"{30 * block}\t10\t{('face', 'house')[block % 2]}\n" for block in range(4))
    (tmp_path / "events.tsv").write_text("onset\tduration\ttrial_type\n" + events)
    for number in range(5):
        nb.Nifti1Image(rng.standard_normal((4, 4, 4, 60)), np.eye(4)).to_filename(tmp_path / f"{number}.nii")
        lines.append(f"{number}\t{number}.nii\tevents.tsv")
    nb.Nifti1Image(np.linspace(0, 1, 64).reshape(4, 4, 4), np.eye(4)).to_filename(tmp_path / "grey.nii")
    (tmp_path / "runs.tsv").write_text("\n".join(lines) + "\n")
    options = ("--events", "events", "--tr", 2, "--mask", tmp_path / "grey.nii", "--mask-threshold", 0.5)
    results = run(tmp_path / "runs.tsv", tmp_path / "out", *options, target="trial_type")
    text = methods(results)
    for phrase in (
        "delay of 5 s",
        "in 100 volumes (50 face and 50 house) in 20 blocks from 5 runs",
        "32 voxels within the mask “grey.nii” (values above 0.5)",
        "leaving out each of the 5 runs in turn",
        "between whole blocks of consecutive volumes, and only within each run",
    ):
        assert phrase in text
    assert ("--hrf-delay", "5.0") in options_in_effect(results.summary)


def test_a_structural_study_lists_no_fmri_setting(reported):
    options = dict(options_in_effect(Results(reported("classes")).summary))
    assert options["--seed"] == "0" and not {"--hrf-delay", "--detrend", "--tr", "--events"} & options.keys()


def test_counts_over_several_contrasts_are_of_tests(reported):
    text = " ".join(significance_paragraphs(Results(reported("several"))))
    assert text.count("of 8,064 tests (2,688 voxels, in each of 3 contrasts)") == 2


def test_mkl_leads_with_its_kernels(reported):
    results = Results(reported("mkl"))
    assert significance_tiles(results)[0][:2] == ("Kernels in the model", "2")
    weight = max(results.summary["kernel_weights"].values())
    assert f"most to “image: =1+1” ({weight:.0%})" in significance_paragraphs(results)[0]
