"""What a Nipype user expects of an Interface: help, examples, checked paths and messages in its own words."""

import doctest
import shutil
from dataclasses import fields
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from fmri_studies import make_fmriprep
from nipype.interfaces.base import traits
from studies import SHAPE, command, make_study, save

from nipype_pronto import interfaces
from nipype_pronto.errors import InputError
from nipype_pronto.interfaces import (
    CollectSamples,
    ComputeKernel,
    CrossValidate,
    MaskImages,
    Predict,
    ReadTable,
    TrainMKL,
    TrainSVM,
    WriteReport,
    wording,
)
from nipype_pronto.settings import ModelSettings, ValidationSettings

IN_ORDER = [
    *("ReadTable", "CollectSamples", "MaskImages", "ComputeKernel", "TrainKRR", "TrainMKL", "TrainModel"),
    *("TrainSVM", "CrossValidate", "RecoverWeights", "MapPValues", "AnalyticPValues", "WriteResults"),
    *("WriteReport", "Predict", "WriteTable", "MapSearchlight", "ScoreRegions", "WriteGroupResults"),
]


def test_every_interface_has_an_example_that_runs(tmp_path):
    """In a small study with the demo's file names."""
    study = make_study(tmp_path, n=80, effect=1)
    names = [f"sub-{row + 1:03d}.nii.gz" for row in range(80)]
    for image, name in zip(study.images, names, strict=True):
        Path(image).rename(name)
    study.write(image=names)
    save(np.ones(SHAPE, "u1"), "mask.nii.gz")
    make_fmriprep(tmp_path / "bids", people=1, runs=1)
    assert sorted(IN_ORDER) == interfaces.__all__
    for owner in (*(getattr(interfaces, name) for name in IN_ORDER), wording.in_trait_names):
        known = {"Path": Path, **vars(interfaces), owner.__name__: owner}
        example = doctest.DocTestParser().get_doctest(owner.__doc__, known, owner.__name__, None, 0)
        results = doctest.DocTestRunner().run(example)
        assert results.attempted and not results.failed


@pytest.mark.parametrize("name", interfaces.__all__)
def test_help_shows_the_defaults_and_no_option_of_the_command(name):
    kind = getattr(interfaces, name)
    assert " --" not in kind.help(returnhelp=True).replace("---", "")
    inputs = kind().inputs
    for declared in (*fields(ModelSettings), *fields(ValidationSettings)):
        if inputs.trait(declared.name) and declared.default not in (None, ()):
            expected = list(declared.default) if isinstance(declared.default, tuple) else declared.default
            assert getattr(inputs, declared.name) == expected
            assert f"nipype default value: {expected}" in " ".join(kind.help(returnhelp=True).split())


def test_a_missing_file_is_refused_when_it_is_set(tiny):
    for make in (
        lambda: ReadTable(table="nowhere"),
        lambda: MaskImages(mask="nowhere"),
        lambda: ComputeKernel(atlas="nowhere"),
        lambda: TrainMKL(kernel_file=[tiny.table, "nowhere"]),
        lambda: Predict(model="nowhere"),
    ):
        with pytest.raises(traits.TraitError, match="nowhere, which does not exist"):
            make()
    with pytest.raises(InputError, match=r"`images` names .*a\.nii, .*b\.nii, which do not exist"):
        CollectSamples(images=[tiny.images[0], "a.nii", "b.nii"])
    Path("lh.gii").touch()
    assert [Path(one).name for one in MaskImages(mask=["none", "{hemi}.gii"]).inputs.mask] == [
        "none",
        "{hemi}.gii",
    ]


def test_a_wrong_kind_of_folder_gets_a_message(tiny):
    read = ReadTable(table=tiny.table, target="group").run().outputs
    store = MaskImages(sources=read.sources).run().outputs.store
    kernel = ComputeKernel(store=store).run().outputs
    Path(shutil.copytree(store, "emptied"), "record.pickle").unlink()
    for step, message in (
        (MaskImages(sources=read.samples), "is the `samples` of ReadTable"),
        (
            TrainSVM(kernel=kernel.kernel_file, samples=read.samples),
            "is a file, which `kernel_file` would take",
        ),
        (TrainSVM(kernel=kernel.kernel, samples=kernel.kernel), "Give it the `samples`"),
        (TrainSVM(kernel_file=kernel.kernel, samples=read.samples), "cannot be read as a .npy file"),
        (CrossValidate(model=tiny.folder), "does not hold the output of a finished step"),
        (ComputeKernel(store="emptied"), "has lost its files"),
        (ComputeKernel(store=store, parts=[store]), "Give it the `part`"),
        (Predict(model=kernel.kernel, images=tiny.images), "is the `kernel` of ComputeKernel"),
        (Predict(model=tiny.folder, images=tiny.images), "Give the results folder"),
        (WriteReport(results_dir=store), "Give the results folder"),
    ):
        with pytest.raises(InputError, match=message):
            step.run()


def test_errors_name_traits_here_and_options_in_the_command(tiny, capsys):
    with pytest.raises(InputError, match=r"To predict a number, add `regression=True`.* after `classes`"):
        CollectSamples(images=tiny.images, labels=tiny.columns["score"]).run()
    text = "/data/a --b/--mask: give --scale controls, or a --mask there (--min-p 0.01)."
    assert wording.in_trait_names(text) == (
        "/data/a --b/--mask: give `scale='controls'`, or a `mask` there (`min_p=0.01`)."
    )
    options = ["--target", "group", "--min-overlap", 2, "--permutations", 0, "--no-report"]
    assert command("run", tiny.table, "--out", "out", *options) == 2
    assert "--min-overlap is for binary maps" in capsys.readouterr().err


def test_lists_of_runs_and_events_are_read_and_predicted_as_their_table_is(task_table):
    task, events = {"tr": 2, "hrf_delay": 2, "detrend": "cosine"}, task_table.with_name("events.tsv")
    runs = sorted(task_table.parent.glob("run*.nii"))
    found = []
    for reader, new in (
        (ReadTable(table=task_table, target="trial_type", events="events", **task), {"table": task_table}),
        (CollectSamples(images=runs, events=events, **task), {"images": runs, "events": [events] * 3}),
    ):
        read = reader.run().outputs
        kernel = (
            ComputeKernel(store=MaskImages(sources=read.sources).run().outputs.store).run().outputs.kernel
        )
        model = TrainSVM(kernel=kernel, samples=read.samples, permutations=0).run().outputs.model
        steps = CrossValidate(model=model), Predict(model=model, tr=2, **new)
        found.append([Path(step.run().outputs.predictions_file).read_text() for step in steps])
    assert found[0] == found[1]
    # The first block lasts from 0 to 10 s, and is delayed by one volume.
    assert list(pd.read_csv(read.samples_file, sep="\t").volume[:6]) == [2, 3, 4, 5, 6, 12]


def test_the_events_of_another_run_are_refused(task_table):
    runs = [shutil.copy(task_table.with_name("run0.nii"), f"sub-1_run-{n}_desc-a_bold.nii") for n in (1, 2)]
    events = [
        shutil.copy(task_table.with_name("events.tsv"), f"sub-1_run-0{n}_events.tsv") for n in (1, 2, 3)
    ]
    assert CollectSamples(images=runs, events=events[:2], tr=2).run().outputs.classes
    for wrong, message in ((events[1::-1], "is of another 'run'"), (events, "3 events files for 2 runs")):
        with pytest.raises(InputError, match=message):
            CollectSamples(images=runs, events=wrong, tr=2).run()


def test_the_runs_of_labelled_samples_stay_in_one_fold(tiny):
    runs = np.arange(30) // 6
    read = CollectSamples(images=tiny.images, labels=tiny.columns["group"], runs=runs).run().outputs
    kernel = ComputeKernel(store=MaskImages(sources=read.sources).run().outputs.store).run().outputs.kernel
    model = TrainSVM(kernel=kernel, samples=read.samples, permutations=0).run().outputs.model
    folds = pd.read_csv(CrossValidate(model=model).run().outputs.predictions_file, sep="\t").fold
    assert folds.nunique() == 5 and (folds.groupby(runs).nunique() == 1).all()
