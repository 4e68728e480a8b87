"""Interfaces that train and cross-validate."""

import uuid
from pathlib import Path
from typing import Any, ClassVar

from nipype.interfaces.base import Directory, traits

from nipype_pronto.analysis import steps
from nipype_pronto.analysis.features import Kernels
from nipype_pronto.analysis.training import TrainingRecord, join_parts, train_part
from nipype_pronto.core.parallel import Shard
from nipype_pronto.core.validation.cross_validation import CrossValidation
from nipype_pronto.interfaces.base import (
    ShardedInputSpec,
    ShardedInterface,
    ShardedOutputSpec,
    leaves,
    record_input,
    with_settings,
)
from nipype_pronto.io.store.records import load_record
from nipype_pronto.io.study.reading import Study
from nipype_pronto.settings import ModelSettings, ValidationSettings, names, pick

OF_MACHINES = ("machine", "cost", "ridge", "epsilon", "class_weight", "mkl")


@with_settings(ModelSettings, *(name for name in names(ModelSettings) if name not in OF_MACHINES))
@with_settings(ValidationSettings, "permutations", "seed")
class TrainInputSpec(ShardedInputSpec):
    kernel = record_input("from ComputeKernel")
    samples = record_input("from ReadTable or CollectSamples")


@with_settings(ModelSettings, *OF_MACHINES)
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


class TrainModel(ShardedInterface):
    """Fit any machine to all the samples, and again to each shuffle. Shards split the shuffles.

    Parameters
    ----------
    kernel, samples : folder
        From `ComputeKernel`, and from `ReadTable` or `CollectSamples`.
    permutations, seed : int
        The shuffles, which later steps use too.
    machine : str or Machine
        "svm" by default.

    Returns
    -------
    model : folder
        The fits to the observed and the shuffled labels.
    """

    input_spec: ClassVar[type] = TrainModelInputSpec
    output_spec = TrainOutputSpec
    product = "model"
    reads_again = ("kernel",)
    defaults: ClassVar[dict[str, Any]] = {}

    @property
    def always_run(self) -> bool:
        """A cache cannot see a change to the code of a user's own machine."""
        return not isinstance(self.inputs.given().get("machine", ""), str)

    def run_shard(self, given: dict[str, Any], folder: Path, shard: Shard) -> TrainingRecord:
        study, kernels = load_record(given["samples"], Study), load_record(given["kernel"], Kernels)
        return train_part(
            study, kernels, pick(ModelSettings, self.defaults | given), pick(ValidationSettings, given), shard
        )

    def join_shards(self, given: dict[str, Any], folder: Path, parts: list[TrainingRecord]) -> TrainingRecord:
        return join_parts(parts)

    def more_outputs(self, record: TrainingRecord, folder: Path) -> dict[str, Any]:
        return {"decisions": record.model.decisions.tolist()}


class TrainSVM(TrainModel):
    """Train a linear support vector machine in the dual.

    Parameters
    ----------
    kernel, samples : folder
        From `ComputeKernel`, and from `ReadTable` or `CollectSamples`.
    permutations, seed : int
        The shuffles, which later steps use too.
    cost : float
        C. The default does not depend on the data's units.

    Returns
    -------
    model : folder
        The fits to the observed and the shuffled labels.
    """

    input_spec = TrainSVMInputSpec
    defaults: ClassVar[dict[str, Any]] = {"machine": "svm"}


class TrainKRR(TrainModel):
    """Train kernel ridge regression with an intercept.

    Parameters
    ----------
    kernel, samples : folder
        From `ComputeKernel`, and from `ReadTable` or `CollectSamples`.
    permutations, seed : int
        The shuffles, which later steps use too.
    ridge : float
        The penalty. By default it is cross-validated on the training samples.

    Returns
    -------
    model : folder
        The fits to the observed and the shuffled labels.
    """

    input_spec = TrainKRRInputSpec
    defaults: ClassVar[dict[str, Any]] = {"machine": "krr"}


class TrainMKL(TrainModel):
    """Learn a weight for each kernel together with an SVM, KRR or SVR.

    Parameters
    ----------
    kernel, samples : folder
        From `ComputeKernel`, and from `ReadTable` or `CollectSamples`.
    permutations, seed : int
        The shuffles, which later steps use too.
    mkl : float
        The L1 ratio, 1 by default.

    Returns
    -------
    model : folder
        The fits to the observed and the shuffled labels.
    """

    defaults: ClassVar[dict[str, Any]] = {"mkl": 1.0}


@with_settings(ValidationSettings, "folds", "repeats")
class CrossValidateInputSpec(ShardedInputSpec):
    model = record_input("from a training Interface, whose settings, permutations and seed apply")


class CrossValidateOutputSpec(ShardedOutputSpec):
    validation = Directory(exists=True, desc="out-of-fold predictions, null scores and each fold's model")
    scores = traits.Dict(traits.Str, traits.Float, desc="scores of the pooled predictions")
    score_pvalues = traits.Dict(traits.Str, traits.Float, desc="their permutation p-values")


class CrossValidate(ShardedInterface):
    """Refit in each fold, under the observed and the shuffled labels. Shards split the shuffles.

    Parameters
    ----------
    model : folder
        From a training Interface.
    folds : int or str
        A number, or "loo".
    repeats : int
        Times to repeat it with new folds.

    Returns
    -------
    validation : folder
        Out-of-fold predictions, null scores and each fold's model.
    scores, score_pvalues : dict
        By name.
    """

    input_spec = CrossValidateInputSpec
    output_spec = CrossValidateOutputSpec
    product = "validation"

    def run_shard(self, given: dict[str, Any], folder: Path, shard: Shard) -> CrossValidation | None:
        return steps.cross_validate_part(load_record(given["model"], TrainingRecord).analysis(**given), shard)

    def join_shards(self, given: dict[str, Any], folder: Path, parts: list[Any]) -> CrossValidation:
        return steps.cross_validate(load_record(given["model"], TrainingRecord).analysis(), parts)

    def more_outputs(self, record: CrossValidation, folder: Path) -> dict[str, Any]:
        return {"scores": record.scores, "score_pvalues": record.pvalues}
