"""Interfaces that train and cross-validate."""

import uuid
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

from nipype.interfaces.base import Directory, File, traits

from nipype_pronto.analysis import steps
from nipype_pronto.analysis.exports import tabulate_duals
from nipype_pronto.analysis.features import FeatureStores, Kernels
from nipype_pronto.analysis.outside_kernels import ids_beside, read_outside_kernels
from nipype_pronto.analysis.results import tabulate_predictions
from nipype_pronto.analysis.study import reading_options
from nipype_pronto.analysis.summary import name_kernel_weights
from nipype_pronto.analysis.training import TrainingRecord, join_parts, train_part
from nipype_pronto.core.parallel import Shard
from nipype_pronto.core.validation.cross_validation import CrossValidation, FoldDecisions
from nipype_pronto.errors import InputError
from nipype_pronto.interfaces.base import ShardedInputSpec, ShardedInterface, ShardedOutputSpec
from nipype_pronto.interfaces.inputs import Location, existing_files, leaves, record_input, with_settings
from nipype_pronto.io.store.records import load_record
from nipype_pronto.io.store.stamps import file_stamps
from nipype_pronto.io.study.lists import study_from_lists
from nipype_pronto.io.study.reading import Study
from nipype_pronto.io.study.tables import write_table
from nipype_pronto.settings import ModelSettings, ValidationSettings, names, pick

OF_MACHINES = ("machine", "cost", "ridge", "epsilon", "class_weight", "mkl")


@with_settings(ModelSettings, *(name for name in names(ModelSettings) if name not in OF_MACHINES))
@with_settings(ValidationSettings, "permutations", "seed")
class TrainInputSpec(ShardedInputSpec):
    kernel = record_input("from ComputeKernel", xor=["kernel_file"])
    samples = record_input("from ReadTable or CollectSamples", xor=["labels"])
    kernel_file = existing_files(
        "a kernel from elsewhere, centred or not: a .npy file per modality, (N, N), or (M, N, N) for MKL",
        mandatory=True,
        xor=["kernel"],
    )
    labels = traits.Any(
        mandatory=True,
        xor=["samples"],
        desc="a label per row of `kernel_file`, if the samples are independent",
    )
    store = record_input(
        "from MaskImages: the features of `kernel_file`, which maps and Predict need",
        mandatory=False,
        xor=["n_features"],
    )
    mesh = existing_files("for `adapt` on a surface: a file per hemisphere")
    ids_file = Location(
        exists=True,
        files=True,
        desc="a table with the `id` of each row of `kernel_file`, to check their order "
        "(default: any kernel_ids.tsv beside it)",
    )
    n_features = traits.Range(
        low=1,
        xor=["store"],
        desc="the number of features behind `kernel_file`, for the default `cost` "
        "(default: its rank if that is low, else many)",
    )

    def also_read(self) -> object:
        return [file_stamps(table) for table in ids_beside(list(leaves(self.given().get("kernel_file", []))))]


@with_settings(ModelSettings, *(name for name in OF_MACHINES if name != "mkl"))
class AnyMachineInputSpec(TrainInputSpec):
    def also_read(self) -> object:
        """A MapNode over `machine` does not ask its items whether they always run."""
        machines = self.given().get("machine")
        unseen = isinstance(machines, list) and not all(isinstance(one, str) for one in leaves(machines))
        return uuid.uuid4().hex if unseen else super().also_read()


@with_settings(ModelSettings, "mkl")
class TrainModelInputSpec(AnyMachineInputSpec):
    pass


class TrainMKLInputSpec(AnyMachineInputSpec):
    mkl = traits.Float(1.0, usedefault=True, desc="the L1 ratio: 1 is sparse, 0 the plain sum of the kernels")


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
    dual_file = File(exists=True, desc="a table with each sample's signed `dual`, in order")
    intercepts = traits.List(
        traits.Float, desc="per contrast, the decision value of the mean training sample"
    )
    hyperparameters = traits.Dict(
        traits.Str,
        traits.List(traits.Float),
        desc="those in effect, such as `cost`, with a value per contrast",
    )
    kernel_weights = traits.Dict(traits.Str, traits.Float, desc="each kernel's weight, summing to 1")


class TrainModel(ShardedInterface):
    """Fit any machine to all the samples, and again to each shuffle. Shards split the shuffles.

    Parameters
    ----------
    kernel, samples : folder
        From `ComputeKernel`, and from `ReadTable` or `CollectSamples`.
    kernel_file : path
        In place of `kernel`, a .npy file from elsewhere. Maps and `Predict` then need `store` too.
    permutations, seed : int
        The shuffles, which later steps use too.
    machine : str or Machine
        "svm" by default.

    Returns
    -------
    model : folder
        The fits to the observed and the shuffled labels.
    dual_file : path
        A table with each sample's signed dual coefficient.

    Examples
    --------
    >>> train = TrainModel(kernel="kernel", samples="samples", machine="logistic", permutations=0)
    >>> list(train.run().outputs.hyperparameters)
    ['cost']
    """

    input_spec: ClassVar[type] = TrainModelInputSpec
    output_spec = TrainOutputSpec
    product = "model"
    reads_again = ("kernel", "store")
    needs: ClassVar[Mapping[str, str]] = dict.fromkeys(
        ("labels", "store", "ids_file", "n_features"), "kernel_file"
    )
    defaults: ClassVar[dict[str, Any]] = {}

    @property
    def always_run(self) -> bool:
        """A cache cannot see a change to the code of a user's own machine."""
        return not isinstance(self.inputs.given().get("machine", ""), str)

    def run_shard(self, given: dict[str, Any], folder: Path, shard: Shard) -> TrainingRecord:
        study, settings = self._study(given), pick(ModelSettings, self.defaults | given)
        kernels = self._kernels(given, study, folder)
        if kernels.stores and not study.modalities:
            raise InputError(
                "The samples have no images, so their order cannot be checked against the features. "
                "Give `samples` from a CollectSamples that has `images`."
            )
        # A kernel alone has no files to compare the samples' with.
        study = study if kernels.stores else replace(study, modalities=())
        return train_part(
            study, kernels, settings, pick(ValidationSettings, given), shard, tuple(given.get("mesh", ()))
        )

    def join_shards(self, given: dict[str, Any], folder: Path, parts: list[TrainingRecord]) -> TrainingRecord:
        record = join_parts(parts)
        if "kernel_file" in given and "parts" in given:  # The model must not depend on a shard's copy.
            return replace(record, kernels=self._kernels(given, self._study(given), folder))
        return record

    def more_outputs(self, given: dict[str, Any], record: TrainingRecord, folder: Path) -> dict[str, Any]:
        analysis, model = record.analysis(), record.model
        write_table(folder / "duals.tsv", tabulate_duals(analysis, model))
        return {
            "decisions": model.decisions.tolist(),
            "dual_file": str(folder / "duals.tsv"),
            "intercepts": model.fits.intercept[0].tolist(),
            "hyperparameters": model.chosen,
            "kernel_weights": name_kernel_weights(analysis, model),
        }

    def _study(self, given: dict[str, Any]) -> Study:
        if "samples" in given:
            return load_record(given["samples"], Study)
        regression = reading_options(pick(ModelSettings, self.defaults | given))["regression"]
        return study_from_lists(None, given["labels"], regression=regression)

    @staticmethod
    def _kernels(given: dict[str, Any], study: Study, folder: Path) -> Kernels:
        if "kernel" in given:
            return load_record(given["kernel"], Kernels)
        stored = load_record(given["store"], FeatureStores) if "store" in given else None
        return read_outside_kernels(
            given["kernel_file"], study, folder, stored, given.get("ids_file"), given.get("n_features")
        )


class TrainSVM(TrainModel):
    """Train a linear support vector machine in the dual.

    Parameters
    ----------
    kernel, samples : folder
        From `ComputeKernel`, and from `ReadTable` or `CollectSamples`.
    kernel_file : path
        In place of `kernel`, a .npy file from elsewhere. Maps and `Predict` then need `store` too.
    permutations, seed : int
        The shuffles, which later steps use too.
    cost : float
        C. The default does not depend on the data's units.

    Returns
    -------
    model : folder
        The fits to the observed and the shuffled labels.
    dual_file : path
        A table with each sample's signed dual coefficient.

    Examples
    --------
    >>> outputs = TrainSVM(kernel="kernel", samples="samples", permutations=99).run().outputs
    >>> Path(outputs.dual_file).read_text().split()[:6]
    ['id', 'label', 'dual', 'support_vector', 'coefficient', 'decision']
    """

    input_spec = TrainSVMInputSpec
    defaults: ClassVar[dict[str, Any]] = {"machine": "svm"}


class TrainKRR(TrainModel):
    """Train kernel ridge regression with an intercept.

    Parameters
    ----------
    kernel, samples : folder
        From `ComputeKernel`, and from `ReadTable` or `CollectSamples`.
    kernel_file : path
        In place of `kernel`, a .npy file from elsewhere. Maps and `Predict` then need `store` too.
    permutations, seed : int
        The shuffles, which later steps use too.
    ridge : float
        The penalty. By default it is cross-validated on the training samples.

    Returns
    -------
    model : folder
        The fits to the observed and the shuffled labels.
    dual_file : path
        A table with each sample's signed dual coefficient.

    Examples
    --------
    >>> train = TrainKRR(kernel_file="kernel/kernel.npy", labels=range(80), ridge=10, permutations=0)
    >>> train.run().outputs.hyperparameters
    {'ridge': [10.0]}
    """

    input_spec = TrainKRRInputSpec
    defaults: ClassVar[dict[str, Any]] = {"machine": "krr"}


class TrainMKL(TrainModel):
    """Learn a weight for each kernel together with an SVM, KRR or SVR.

    Parameters
    ----------
    kernel, samples : folder
        From `ComputeKernel`, and from `ReadTable` or `CollectSamples`.
    kernel_file : path
        In place of `kernel`, a .npy file from elsewhere. Maps and `Predict` then need `store` too.
    permutations, seed : int
        The shuffles, which later steps use too.
    mkl : float
        The L1 ratio, 1 by default.

    Returns
    -------
    model : folder
        The fits to the observed and the shuffled labels.
    dual_file : path
        A table with each sample's signed dual coefficient.

    Examples
    --------
    >>> import numpy as np
    >>> np.save("identity.npy", np.eye(80))
    >>> train = TrainMKL(kernel_file=["kernel/kernel.npy", "identity.npy"], samples="samples", permutations=0)
    >>> list(train.run().outputs.kernel_weights)
    ['kernel1', 'kernel2']
    """

    input_spec = TrainMKLInputSpec
    defaults: ClassVar[dict[str, Any]] = {"mkl": 1.0}


@with_settings(ValidationSettings, "folds", "repeats")
class CrossValidateInputSpec(ShardedInputSpec):
    model = record_input("from a training Interface, whose settings, permutations and seed apply")


class CrossValidateOutputSpec(ShardedOutputSpec):
    validation = Directory(exists=True, desc="out-of-fold predictions, null scores and each fold's model")
    predictions_file = File(exists=True, desc="a table of each sample's fold and out-of-fold prediction")
    null_scores_file = File(exists=True, desc="a table of the scores under each shuffle, if there are any")
    scores = traits.Dict(traits.Str, traits.Float, desc="scores of the pooled predictions")
    score_pvalues = traits.Dict(traits.Str, traits.Float, desc="their permutation p-values")


class CrossValidate(ShardedInterface):
    """Refit in each fold, under the observed and the shuffled labels. Shards split the folds.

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
    predictions_file, null_scores_file : path
        The first two as tables.
    scores, score_pvalues : dict
        By name.

    Examples
    --------
    >>> outputs = CrossValidate(model="model", folds=3).run().outputs
    >>> outputs.score_pvalues["balanced_accuracy"]
    0.01
    """

    input_spec = CrossValidateInputSpec
    output_spec = CrossValidateOutputSpec
    product = "validation"

    def run_shard(self, given: dict[str, Any], folder: Path, shard: Shard) -> list[FoldDecisions]:
        return steps.cross_validate_part(load_record(given["model"], TrainingRecord).analysis(**given), shard)

    def join_shards(self, given: dict[str, Any], folder: Path, parts: list[Any]) -> CrossValidation:
        return steps.cross_validate(load_record(given["model"], TrainingRecord).analysis(**given), parts)

    def more_outputs(self, given: dict[str, Any], record: CrossValidation, folder: Path) -> dict[str, Any]:
        trained = load_record(given["model"], TrainingRecord)
        predictions = tabulate_predictions(trained.study.id_name, trained.analysis(), record)
        tables: dict[str, Any] = {"predictions": predictions}
        if trained.validation.permutations:
            tables["null_scores"] = record.null_scores
        for name, columns in tables.items():
            write_table(folder / f"{name}.tsv", columns)
        files = {f"{name}_file": str(folder / f"{name}.tsv") for name in tables}
        return files | {"scores": record.scores, "score_pvalues": record.pvalues}
