"""Interfaces that train and cross-validate."""

import uuid
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

from nipype.interfaces.base import Directory, traits

from nipype_pronto.analysis.fits import Cohort, Fit, fit_shard, join_fits
from nipype_pronto.analysis.kernels import check_same_cleaning
from nipype_pronto.core.parallel import split_range
from nipype_pronto.core.validation.cross_validation import CrossValidation, cross_validate
from nipype_pronto.core.validation.folds import make_folds
from nipype_pronto.errors import InputError
from nipype_pronto.interfaces.base import (
    ShardedInputSpec,
    ShardedInterface,
    ShardedOutputSpec,
    leaves,
    record_input,
    with_settings,
)
from nipype_pronto.io.store.records import load_record
from nipype_pronto.settings import ModelSettings, ValidationSettings, flag, pick


@with_settings(ModelSettings, "tune", "normalise", "scale", "controls", "average")
@with_settings(ValidationSettings, "permutations", "seed")
class TrainInputSpec(ShardedInputSpec):
    kernel = record_input("from ComputeKernel")
    samples = record_input("from ReadTable or CollectSamples")


@with_settings(ModelSettings, "machine", "cost", "ridge", "epsilon", "class_weight", "mkl")
class TrainModelInputSpec(TrainInputSpec):
    def also_read(self) -> object:
        """A MapNode over `machine` does not ask its items whether they always run."""
        machines = self.given().get("machine")
        unseen = isinstance(machines, list) and not all(isinstance(one, str) for one in leaves(machines))
        return uuid.uuid4().hex if unseen else None


@with_settings(ModelSettings, "cost", "class_weight")
class TrainSVMInputSpec(TrainInputSpec):
    pass


@with_settings(ModelSettings, "ridge")
class TrainKRRInputSpec(TrainInputSpec):
    pass


class TrainOutputSpec(ShardedOutputSpec):
    model = Directory(exists=True, desc="the fits to the observed and the shuffled labels")
    decisions = traits.List(
        traits.List(traits.Float), desc="per contrast, the training samples' decision values"
    )


def _check_as_read(name: str, value: object, as_read: object) -> None:
    """Refuse a setting that would be ignored, because the samples have already settled it."""
    if value is not None and value != as_read:
        raise InputError(
            f"{flag(name)} is {value!r}, but the samples come with their own, from {as_read!r}. "
            "Give the same here as where they are read."
        )


class TrainModel(ShardedInterface):
    """Fit any machine to all the samples, and again to each shuffle. Shards split the shuffles."""

    input_spec: ClassVar[type] = TrainModelInputSpec
    output_spec = TrainOutputSpec
    product = "model"
    reads_again = ("kernel",)
    defaults: ClassVar[dict[str, Any]] = {}

    @property
    def always_run(self) -> bool:
        """A cache cannot see a change to the code of a user's own machine."""
        return not isinstance(self.inputs.given().get("machine", ""), str)

    def compute_part(self, given: dict[str, Any], folder: Path, shard: tuple[int, int]) -> Fit | None:
        model = pick(ModelSettings, self.defaults | given)
        cohort: Cohort = load_record(given["samples"], Cohort)
        check_same_cleaning(given["kernel"], cohort.study.modalities)
        if cohort.study.samples.controls is not None and cohort.controls:
            _check_as_read("controls", model.controls, cohort.controls)
        return fit_shard(given["samples"], given["kernel"], model, pick(ValidationSettings, given), shard)

    def gather(self, given: dict[str, Any], folder: Path, parts: list[Fit | None]) -> Fit:
        return join_fits(parts)

    def more_outputs(self, record: Fit, folder: Path) -> dict[str, Any]:
        return {"decisions": record.trained.observed.decisions.tolist()}


class TrainSVM(TrainModel):
    """Train a linear support vector machine in the dual."""

    input_spec = TrainSVMInputSpec
    defaults: ClassVar[dict[str, Any]] = {"machine": "svm"}


class TrainKRR(TrainModel):
    """Train kernel ridge regression with an intercept."""

    input_spec = TrainKRRInputSpec
    defaults: ClassVar[dict[str, Any]] = {"machine": "krr"}


class TrainMKL(TrainModel):
    """Learn a weight for each kernel together with an SVM, KRR or SVR. `mkl`, the L1 ratio, defaults to 1."""

    defaults: ClassVar[dict[str, Any]] = {"mkl": 1.0}


@with_settings(ValidationSettings, "folds", "repeats")
class CrossValidateInputSpec(ShardedInputSpec):
    model = record_input("from a training Interface, whose settings, permutations and seed apply")


class CrossValidateOutputSpec(ShardedOutputSpec):
    validation = Directory(exists=True, desc="out-of-fold predictions, null scores and each fold's model")
    scores = traits.Dict(traits.Str, traits.Float, desc="scores of the pooled predictions")
    score_pvalues = traits.Dict(traits.Str, traits.Float, desc="their permutation p-values")


class CrossValidate(ShardedInterface):
    """Refit in each fold, under the observed and the shuffled labels. Shards split the shuffles."""

    input_spec = CrossValidateInputSpec
    output_spec = CrossValidateOutputSpec
    product = "validation"

    def compute_part(
        self, given: dict[str, Any], folder: Path, shard: tuple[int, int]
    ) -> CrossValidation | None:
        fit: Fit = load_record(given["model"], Fit)
        settings = replace(fit.validation, folds=given.get("folds"), repeats=given.get("repeats", 1))
        analysis = fit.open()[1]
        if fit.cohort.study.samples.folds is not None:
            _check_as_read("folds", settings.folds, fit.cohort.fold_column or "folds")
        draws = split_range(range(settings.permutations + 1), shard[1])[shard[0]]
        return (
            cross_validate(analysis, make_folds(analysis.samples, settings), draws, settings.seed)
            if draws
            else None
        )

    def gather(
        self, given: dict[str, Any], folder: Path, parts: list[CrossValidation | None]
    ) -> CrossValidation:
        return CrossValidation.join([part for part in parts if part])

    def more_outputs(self, record: CrossValidation, folder: Path) -> dict[str, Any]:
        return {"scores": record.scores, "score_pvalues": record.pvalues}
