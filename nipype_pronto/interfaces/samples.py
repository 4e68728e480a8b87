"""Interfaces that say who the samples are."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from nipype.interfaces.base import Directory, TraitedSpec, traits

from nipype_pronto.analysis.study import read_samples_table
from nipype_pronto.interfaces.base import InputSpec, Interface, Location, with_settings
from nipype_pronto.io.store.records import save_record
from nipype_pronto.io.store.stamps import Stamp, file_stamps, sample_files
from nipype_pronto.io.study.lists import study_from_lists
from nipype_pronto.io.study.reading import Study
from nipype_pronto.io.study.sources import ModalitySource
from nipype_pronto.settings import ModelSettings, TableSettings, TaskSettings, ValidationSettings

LISTS = ("ids", "groups", "strata", "folds", "weights", "confounds", "ipw")


@dataclass(frozen=True)
class Sources:
    """The files to read, with no labels, so that new labels do not have them read again."""

    modalities: tuple[ModalitySource, ...]
    stamps: list[Stamp]


class SamplesOutputSpec(TraitedSpec):
    samples = Directory(exists=True, desc="labels, groups and confounds, for training")
    sources = Directory(exists=True, desc="where the features are, for MaskImages")
    ids = traits.List(traits.Str, desc="the samples used, in order")
    classes = traits.List(traits.Str, desc="the classes, the positive one first")


def _outputs(study: Study, folder: Path) -> dict[str, Any]:
    sources = Sources(
        study.modalities, [stamp for path in sample_files(study.modalities) for stamp in file_stamps(path)]
    )
    return {
        "samples": save_record(study, folder / "samples"),
        "sources": save_record(sources, folder / "sources"),
        "ids": list(study.samples.ids),
        "classes": list(study.samples.classes),
    }


@with_settings(TableSettings)
@with_settings(TaskSettings)
@with_settings(ModelSettings, "controls")
@with_settings(ValidationSettings, "folds")
class ReadTableInputSpec(InputSpec):
    table = Location(mandatory=True, files=True, desc="a row per sample: .tsv, .csv or .xlsx")
    regression = traits.Bool(desc="read the target as numbers, not as classes")
    separate_features = traits.Bool(desc="make a modality of each pattern in `features`, for MKL")


class ReadTable(Interface):
    """Read and check a table of samples. It always runs, since a cache cannot see the files that it names.

    Parameters
    ----------
    table : path
        A row per sample.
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
    """

    input_spec = ReadTableInputSpec
    output_spec = SamplesOutputSpec
    _always_run = True

    def compute(self, given: dict[str, Any], folder: Path) -> dict[str, Any]:
        return _outputs(read_samples_table(given), folder)


class ImagesTrait(traits.TraitType):
    """A list of paths, or a list of them per modality, made absolute."""

    info_text = "a path, a list of paths, or a list of paths per modality"

    def validate(self, spec: Any, name: str, value: Any) -> Any:
        def absolute(item: Any) -> Any:
            if isinstance(item, str | Path) or not hasattr(item, "__iter__"):
                return Location().validate(spec, name, item)
            return [absolute(inner) for inner in item]

        paths = absolute(value)
        return [paths] if isinstance(paths, str) else paths


@with_settings(TableSettings, "classes", "categorical", "missing")
@with_settings(ModelSettings, "controls")
class CollectSamplesInputSpec(InputSpec):
    images = ImagesTrait(mandatory=True, desc="an image per sample, one 4-D file, or a list per modality")
    labels = traits.Any(mandatory=True, desc="a class or a number per sample")
    regression = traits.Bool(desc="read the labels as numbers, not as classes")
    ids = traits.Any(desc="each sample's participant; those of one participant stay in one fold")
    groups = traits.Any(desc="samples with the same value stay in one fold")
    strata = traits.Any(desc="labels are shuffled only among samples with the same value")
    folds = traits.Any(desc="each sample's test fold")
    weights = traits.Any(desc="each sample's positive training weight")
    confounds = traits.Dict(traits.Str, traits.Any, desc="name to a value per sample, removed in each fold")
    ipw = traits.Dict(traits.Str, traits.Any, desc="name to a value per sample, balanced by weights")


class CollectSamples(Interface):
    """Make samples from plain lists of images and labels, with no table.

    Parameters
    ----------
    images : list
        An image per sample, one 4-D file, or a list per modality.
    labels : list
        A class or, with `regression`, a number per sample.
    ids, groups, strata, folds, weights : list
        A value per sample.
    confounds, ipw : dict
        Name to a value per sample.

    Returns
    -------
    samples : folder
        Labels, groups and confounds, for training.
    sources : folder
        Where the features are, for `MaskImages`.
    """

    input_spec = CollectSamplesInputSpec
    output_spec = SamplesOutputSpec
    _always_run = True

    def compute(self, given: dict[str, Any], folder: Path) -> dict[str, Any]:
        optional = {
            name: given[name]
            for name in (*LISTS, "classes", "categorical", "missing", "controls")
            if name in given
        }
        regression = given.get("regression", False)
        study = study_from_lists(given["images"], given["labels"], regression=regression, **optional)
        return _outputs(study, folder)
