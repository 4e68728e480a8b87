"""Interfaces that bring a model back to the voxels."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar

from nipype.interfaces.base import Directory, File, traits

from nipype_pronto.analysis import steps
from nipype_pronto.analysis.maps import write_pvalues, write_weights
from nipype_pronto.analysis.outside_kernels import check_has_features
from nipype_pronto.analysis.training import TrainingRecord
from nipype_pronto.core.data.blocks import BlockResults, MapResults
from nipype_pronto.core.parallel import Shard
from nipype_pronto.core.validation.cross_validation import CrossValidation
from nipype_pronto.interfaces.base import ShardedInputSpec, ShardedInterface, ShardedOutputSpec
from nipype_pronto.interfaces.inputs import existing_files, record_input, with_settings
from nipype_pronto.interfaces.wording import in_trait_names
from nipype_pronto.io.results.maps import files_by_stat
from nipype_pronto.io.store.records import load_record
from nipype_pronto.settings import ValidationSettings

LISTED_STATS = ("z", "p", "p_fdr", "p_fwe", "p_cluster")
"""Those with an output of their own, since Nipype cannot connect one entry of a dictionary."""


def map_list(desc: str) -> traits.List:
    """An output with a map per modality and contrast."""
    return traits.List(File(exists=True), desc=desc)


def maps_by_stat(desc: str) -> traits.Dict:
    """An output with the files of each stat."""
    return traits.Dict(traits.Str, traits.List(File(exists=True)), desc=desc)


def load_model(given: dict[str, Any], purpose: str = "Maps") -> TrainingRecord:
    """The record of the input `model`, which must have features for the purpose."""
    record = load_record(given["model"], TrainingRecord)
    check_has_features(record.kernels, purpose)
    return record


@with_settings(ValidationSettings, "fold_maps", "exact_variances")
class RecoverWeightsInputSpec(ShardedInputSpec):
    model = record_input("from a training Interface")
    validation = record_input("from CrossValidate, for sign stability and maps by fold", mandatory=False)


class RecoverWeightsOutputSpec(ShardedOutputSpec):
    weights = Directory(exists=True, desc="the maps, and the saved model that Predict takes")
    weight_maps = map_list("a weight map per modality and contrast")
    pattern_maps = map_list("Haufe patterns, in the same order")
    maps = maps_by_stat("stat (weight, pattern, sign_stability and so on) to its files")
    intercept = traits.Any(desc="what to add to a weight map times an image; by class if there are several")


class RecoverWeights(ShardedInterface):
    """Turn dual coefficients into weight maps and patterns. Shards split the features.

    Parameters
    ----------
    model : folder
        From a training Interface.
    validation : folder
        From `CrossValidate`, for sign stability and maps by fold.

    Returns
    -------
    weights : folder
        The maps, and the saved model that `Predict` takes.
    weight_maps, pattern_maps : list of paths
        One per modality and contrast.

    Examples
    --------
    >>> outputs = RecoverWeights(model="model", validation="validation").run().outputs
    >>> [Path(path).name for path in outputs.weight_maps]
    ['contrast-patientVsControl_stat-weight_statmap.nii.gz']
    """

    input_spec = RecoverWeightsInputSpec
    output_spec = RecoverWeightsOutputSpec
    product = "weights"
    needs: ClassVar[Mapping[str, str]] = {"fold_maps": "validation"}

    def run_shard(self, given: dict[str, Any], folder: Path, shard: Shard) -> BlockResults:
        record = load_model(given)
        return steps.recover_weights_part(
            record.analysis(**given), record.model, self._validation(given), shard
        )

    def join_shards(self, given: dict[str, Any], folder: Path, parts: list[BlockResults]) -> MapResults:
        record = load_model(given)
        return write_weights(record, record.analysis(**given), self._validation(given), parts, folder)

    def more_outputs(self, given: dict[str, Any], record: MapResults, folder: Path) -> dict[str, Any]:
        files, intercept = files_by_stat(record.summary["maps"], folder), record.summary["intercept"]
        listed = {"weight_maps": files["weight"], "pattern_maps": files["pattern"]}
        return listed | {"maps": files, "intercept": intercept}

    @staticmethod
    def _validation(given: dict[str, Any]) -> CrossValidation | None:
        return load_record(given["validation"], CrossValidation) if "validation" in given else None


@with_settings(ValidationSettings, "tests", "min_overlap", "min_p")
class MapPValuesInputSpec(ShardedInputSpec):
    model = record_input("from a training Interface, whose permutations are used")
    mesh = existing_files("for clusters on a surface: a file per hemisphere")


class MapPValuesOutputSpec(ShardedOutputSpec):
    pvalues = Directory(exists=True, desc="the maps, and the check of the analytic formula")
    maps = maps_by_stat("stat (z, p_cluster, p_fwe, association_t and so on) to its files")
    z_maps = map_list("the weights' z, per modality and contrast; unset with no permutations")
    p_maps = map_list("their uncorrected p-values, from the voxel test")
    p_fdr_maps = map_list("the same, corrected for the false discovery rate")
    p_fwe_maps = map_list("the same, corrected for the family-wise error rate")
    p_cluster_maps = map_list("the corrected p-values of the cluster test")
    withheld = traits.Str(desc="why the analytic maps failed their check; empty if they did not")


class MapPValues(ShardedInterface):
    """Map permutation p-values, and analytic ones where they pass their check. Shards split the features.

    Parameters
    ----------
    model : folder
        From a training Interface.
    tests : list of str
        Of "voxel", "cluster", "tfce" and "association". By default, all but "tfce".
    mesh : list of paths
        For clusters on a surface.
    min_overlap : int
        For lesions, test only voxels that so many samples have and lack.
    min_p : float
        Go on shuffling for promising features, down to this p-value.

    Returns
    -------
    pvalues : folder
        The maps, and the check of the analytic formula.
    maps : dict
        Each stat's files.
    z_maps, p_maps, p_fdr_maps, p_fwe_maps, p_cluster_maps : list of paths
        Those of the commonest stats, where their test ran.

    Examples
    --------
    >>> outputs = MapPValues(model="model", tests=["voxel"]).run().outputs
    >>> [Path(path).name for path in outputs.p_fwe_maps]
    ['contrast-patientVsControl_stat-pFwe_statmap.nii.gz']
    """

    input_spec = MapPValuesInputSpec
    output_spec = MapPValuesOutputSpec
    product = "pvalues"

    def run_shard(self, given: dict[str, Any], folder: Path, shard: Shard) -> BlockResults:
        record = load_model(given)
        return steps.map_pvalues_part(record.analysis(**{"mesh": []} | given), record.model, shard)

    def join_shards(self, given: dict[str, Any], folder: Path, parts: list[BlockResults]) -> MapResults:
        record = load_model(given)
        return write_pvalues(record, record.analysis(**{"mesh": []} | given), parts, folder)

    def more_outputs(self, given: dict[str, Any], record: MapResults, folder: Path) -> dict[str, Any]:
        analytic = record.summary["analytic"]
        withheld = analytic["reason"] if "rates" in analytic and not analytic["written"] else ""
        files = files_by_stat(record.summary["maps"], folder)
        listed = {f"{stat}_maps": files.get(stat) for stat in LISTED_STATS}
        return listed | {"maps": files, "withheld": in_trait_names(withheld)}
