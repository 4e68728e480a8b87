"""Interfaces that say who the samples are."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from nipype.interfaces.base import Directory, TraitedSpec, traits

from nipype_pronto.analysis.fits import Cohort
from nipype_pronto.errors import InputError
from nipype_pronto.interfaces.base import InputSpec, Interface, Location, with_settings
from nipype_pronto.io.store.records import save_record
from nipype_pronto.io.store.stamps import Stamp, file_stamps
from nipype_pronto.io.study.lists import study_from_lists
from nipype_pronto.io.study.reading import read_study
from nipype_pronto.io.study.sources import ModalitySource
from nipype_pronto.settings import ModelSettings, TableSettings, TaskSettings, ValidationSettings, pick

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


def _outputs(cohort: Cohort, folder: Path) -> dict[str, Any]:
    study = cohort.study
    paths = [path for modality in study.modalities for source in modality.sources for path in source.paths]
    sources = Sources(study.modalities, [stamp for path in paths for stamp in file_stamps(path)])
    return {
        "samples": save_record(cohort, folder / "samples"),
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


def read_cohort_table(given: dict[str, Any]) -> Cohort:
    """The cohort that the inputs of `ReadTable` describe."""
    columns, task = pick(TableSettings, given), pick(TaskSettings, given)
    if not columns.target:
        raise InputError("Name the column to predict with `target`.")
    study = read_study(
        Path(given["table"]),
        columns,
        task,
        regression=given.get("regression", False),
        fold_column=pick(ValidationSettings, given).fold_column,
        controls=given.get("controls"),
        separate_features=given.get("separate_features", False),
    )
    return Cohort(study, columns, task, given.get("controls"), pick(ValidationSettings, given).fold_column)


class ReadTable(Interface):
    """Read and check a table of samples. It always runs, since a cache cannot see the files that it names."""

    input_spec = ReadTableInputSpec
    output_spec = SamplesOutputSpec
    _always_run = True

    def compute(self, given: dict[str, Any], folder: Path) -> dict[str, Any]:
        return _outputs(read_cohort_table(given), folder)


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
    """Make samples from plain lists of images and labels, with no table."""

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
        named = {
            name: tuple(given.get(name, ()))
            for name in ("classes", "confounds", "ipw", "categorical", "missing")
        }
        lists = {"groups": "groups", "strata": "strata", "sample_weights": "weights"}
        columns = named | {setting: name for setting, name in lists.items() if name in given}
        return _outputs(Cohort(study, pick(TableSettings, columns), TaskSettings()), folder)
