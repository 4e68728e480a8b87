"""Interfaces that say who the samples are."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from nipype.interfaces.base import Directory, File, TraitedSpec, traits

from nipype_pronto.analysis.study import read_samples_table
from nipype_pronto.interfaces.base import InputSpec, Interface
from nipype_pronto.interfaces.inputs import Location, Locations, existing_files, with_settings
from nipype_pronto.io.folders import check_outside
from nipype_pronto.io.store.records import save_record
from nipype_pronto.io.store.sample_tables import identity_columns, label_column
from nipype_pronto.io.store.stamps import Stamp, file_stamps, sample_files
from nipype_pronto.io.study.lists import study_from_lists
from nipype_pronto.io.study.reading import Study
from nipype_pronto.io.study.sources import ModalitySource
from nipype_pronto.io.study.tables import write_table
from nipype_pronto.settings import (
    ModelSettings,
    TableSettings,
    TaskSettings,
    ValidationSettings,
    names,
    pick,
)

LISTS = (
    "ids",
    "groups",
    "strata",
    "folds",
    "weights",
    "runs",
    "sites",
    "confounds",
    "ipw",
    "events",
    "confounds_files",
)
"""The inputs of `CollectSamples` with an entry per image, beside `images` and `labels`."""
READER_NAMES = {
    "--machine krr": "`regression=True` or use init_regression_wf",
    "--machine svm": "`regression=False` or init_classification_wf",
}
LIST_NAMES = READER_NAMES | {"image": "images", "sample_weights": "weights"}
SAMPLES_FILE = "samples/sample_labels.tsv"


@dataclass(frozen=True)
class Sources:
    """The files to read, with no labels, so that new labels do not have them read again."""

    modalities: tuple[ModalitySource, ...]
    ids: tuple[str, ...]
    stamps: list[Stamp]

    @classmethod
    def of(cls, study: Study) -> "Sources":
        stamps = [stamp for path in sample_files(study.modalities) for stamp in file_stamps(path)]
        return cls(study.modalities, study.samples.ids, stamps)


class SamplesOutputSpec(TraitedSpec):
    samples = Directory(exists=True, desc="labels, groups and confounds, for training")
    sources = Directory(exists=True, desc="where the features are, for MaskImages")
    samples_file = File(exists=True, desc="a table of the samples used, in order: id, image, volume, label")
    ids = traits.List(traits.Str, desc="the samples used, in order")
    labels = traits.List(desc="their classes or numbers")
    classes = traits.List(traits.Str, desc="the classes, the positive one first")


def _outputs(study: Study, folder: Path) -> dict[str, Any]:
    samples, record = study.samples, save_record(study, folder / "samples")
    columns = identity_columns(samples.ids, study.modalities) | label_column(samples)
    write_table(folder / SAMPLES_FILE, columns)
    return {
        "samples": record,
        "sources": save_record(Sources.of(study), folder / "sources") if study.modalities else None,
        "samples_file": str(folder / SAMPLES_FILE),
        "ids": list(samples.ids),
        "labels": columns["label"] if samples.classes else samples.target.tolist(),
        "classes": list(samples.classes),
    }


@with_settings(TableSettings, *(name for name in names(TableSettings) if name != "join"))
@with_settings(TaskSettings)
@with_settings(ModelSettings, "controls")
@with_settings(ValidationSettings, "folds")
class ReadTableInputSpec(InputSpec):
    table = Location(exists=True, mandatory=True, files=True, desc="a row per sample, as text or a workbook")
    join = existing_files("more tables, joined by participant")
    regression = traits.Bool(False, usedefault=True, desc="read the target as numbers, not as classes")
    separate_features = traits.Bool(
        False, usedefault=True, desc="make a modality of each pattern in `features`, for MKL"
    )


class ReadTable(Interface):
    """Read and check a table of samples. It always runs, since a cache cannot see the files that it names.

    Parameters
    ----------
    table : path
        A row per sample.
    join : list of paths
        More tables, joined to it by participant.
    target : str
        The column to predict.
    regression : bool
        Read the target as numbers, not as classes.

    Returns
    -------
    samples : folder
        Labels, groups and confounds, for training.
    sources : folder
        Where the features are, for `MaskImages`.
    samples_file : path
        A table of the samples that are used, in order.

    Examples
    --------
    >>> read = ReadTable(table="samples.tsv", target="group", classes=["patient", "control"])
    >>> outputs = read.run().outputs
    >>> outputs.classes, len(outputs.ids)
    (['patient', 'control'], 80)
    """

    input_spec = ReadTableInputSpec
    output_spec = SamplesOutputSpec
    renamed = READER_NAMES
    _always_run = True

    def compute(self, given: dict[str, Any], folder: Path) -> dict[str, Any]:
        if folder / SAMPLES_FILE in map(Path, tables := self.inputs.paths("files")):
            check_outside([folder / "samples"], tables)
        return _outputs(read_samples_table(given), folder)


@with_settings(TableSettings, "classes", "categorical", "missing")
@with_settings(TaskSettings, *(name for name in names(TaskSettings) if name != "events"))
@with_settings(ModelSettings, "controls")
class CollectSamplesInputSpec(InputSpec):
    images = Locations(
        exists=True,
        desc="an image per sample, one 4-D file, or with `events` a 4-D file per run; "
        "leave it out for a `kernel_file` that has no images",
    )
    labels = traits.Any(mandatory=True, xor=["events"], desc="a class or a number per sample")
    events = existing_files(
        "a BIDS events file per run, or one for all; the other lists then have an entry per run",
        mandatory=True,
        xor=["labels", "runs"],
    )
    target = traits.Str(desc="the column of the `events` to predict (default: trial_type)")
    confounds_files = existing_files("each run's table of `run_confounds` (default: fMRIPrep's, beside it)")
    regression = traits.Bool(False, usedefault=True, desc="read the labels as numbers, not as classes")
    ids = traits.Any(desc="each sample's participant; those of one participant stay in one fold")
    sites = traits.Any(desc="each sample's site, to harmonise")
    runs = traits.Any(xor=["events"], desc="each sample's fMRI run, for volumes or betas that have `labels`")
    groups = traits.Any(desc="samples with the same value stay in one fold")
    strata = traits.Any(desc="labels are shuffled only among samples with the same value")
    folds = traits.Any(desc="each sample's test fold")
    weights = traits.Any(desc="each sample's positive training weight")
    confounds = traits.Dict(traits.Str, traits.Any, desc="name to a value per sample, removed in each fold")
    ipw = traits.Dict(traits.Str, traits.Any, desc="name to a value per sample, balanced by weights")


class CollectSamples(Interface):
    """Make samples from plain lists, with no table: of images and labels, or of fMRI runs and events.

    Parameters
    ----------
    images : list
        An image per sample, one 4-D file, or a list per modality. With `events`, a 4-D file per run.
    labels : list
        A class or, with `regression`, a number per sample.
    events : list of paths
        In place of `labels`, each run's BIDS events, whose column `target` labels its volumes.
    ids, groups, strata, folds, weights, runs : list
        A value per image.
    confounds, ipw : dict
        Name to a value per image.

    Returns
    -------
    samples : folder
        Labels, groups and confounds, for training.
    sources : folder
        Where the features are, for `MaskImages`.
    samples_file : path
        A table of the samples that are used, in order.

    Examples
    --------
    >>> collect = CollectSamples(images=sorted(Path().glob("sub-*.nii.gz")), classes=["patient", "control"])
    >>> collect.inputs.labels = ["control", "patient"] * 40
    >>> Path(collect.run().outputs.samples_file).read_text().split()[:3]
    ['id', 'image', 'label']
    """

    input_spec = CollectSamplesInputSpec
    output_spec = SamplesOutputSpec
    needs: ClassVar[Mapping[str, str]] = {"target": "events", "confounds_files": "run_confounds"}
    renamed = LIST_NAMES
    _always_run = True

    def compute(self, given: dict[str, Any], folder: Path) -> dict[str, Any]:
        passed_on = (*LISTS, "target", "classes", "categorical", "missing", "controls")
        study = study_from_lists(
            given.get("images"),
            given.get("labels"),
            regression=given.get("regression", False),
            task=pick(TaskSettings, given | {"events": None}),
            **{name: given[name] for name in passed_on if name in given},
        )
        return _outputs(study, folder)
