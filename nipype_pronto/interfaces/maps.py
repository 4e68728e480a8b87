"""Interfaces that bring a model back to the voxels."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

from nipype.interfaces.base import Directory, File, traits

from nipype_pronto.analysis.fits import Fit
from nipype_pronto.analysis.maps import PValues, Weights, write_pvalues, write_weights
from nipype_pronto.core.data.blocks import BlockResults
from nipype_pronto.core.inference.voxels import compare_with_shuffles
from nipype_pronto.core.model.weights import recover_weights
from nipype_pronto.core.validation.cross_validation import CrossValidation
from nipype_pronto.interfaces.base import (
    ShardedInputSpec,
    ShardedInterface,
    ShardedOutputSpec,
    record_input,
    with_settings,
)
from nipype_pronto.io.results.maps import MapRecord, map_files
from nipype_pronto.io.store.records import load_record
from nipype_pronto.settings import ValidationSettings


def files_by_stat(records: list[MapRecord], folder: Path) -> dict[str, list[str]]:
    """The paths of the maps of each stat."""
    files: dict[str, list[str]] = {}
    for record in records:
        files.setdefault(record["stat"], []).extend(str(folder / name) for name in map_files(record))
    return files


@with_settings(ValidationSettings, "fold_maps", "exact_variances")
class RecoverWeightsInputSpec(ShardedInputSpec):
    model = record_input("from a training Interface")
    validation = record_input("from CrossValidate, for sign stability and maps by fold", mandatory=False)


class RecoverWeightsOutputSpec(ShardedOutputSpec):
    weights = Directory(exists=True, desc="the maps, and the saved model that Predict takes")
    weight_maps = traits.List(File, desc="a weight map per modality and contrast")
    pattern_maps = traits.List(File, desc="Haufe patterns, in the same order")
    intercept = traits.Any(desc="what to add to a weight map times an image; by class if there are several")


class RecoverWeights(ShardedInterface):
    """Turn dual coefficients into weight maps and patterns. Shards split the features."""

    input_spec = RecoverWeightsInputSpec
    output_spec = RecoverWeightsOutputSpec
    product = "weights"
    needs: ClassVar[Mapping[str, str]] = {"fold_maps": "validation"}

    def compute_part(self, given: dict[str, Any], folder: Path, shard: tuple[int, int]) -> BlockResults:
        fit, validated = load_record(given["model"], Fit), self._validated(given)
        folds = validated.duals if validated else None
        keep_folds, exact_variances = given.get("fold_maps", False), given.get("exact_variances", False)
        return recover_weights(fit.open()[1], fit.trained, folds, keep_folds, shard, exact_variances)

    def gather(self, given: dict[str, Any], folder: Path, parts: list[BlockResults]) -> Weights:
        fit, exact_variances = load_record(given["model"], Fit), given.get("exact_variances", False)
        return write_weights(fit, self._validated(given), BlockResults.join(parts), folder, exact_variances)

    def more_outputs(self, record: Weights, folder: Path) -> dict[str, Any]:
        files = files_by_stat(record.maps, folder)
        intercept = record.described["intercept"]
        return {"weight_maps": files["weight"], "pattern_maps": files["pattern"], "intercept": intercept}

    @staticmethod
    def _validated(given: dict[str, Any]) -> CrossValidation | None:
        return load_record(given["validation"], CrossValidation) if "validation" in given else None


@with_settings(ValidationSettings, "min_p")
class MapPValuesInputSpec(ShardedInputSpec):
    model = record_input("from a training Interface, whose permutations are used")


class MapPValuesOutputSpec(ShardedOutputSpec):
    pvalues = Directory(exists=True, desc="the maps, and the check of the analytic formula")
    maps = traits.Dict(
        traits.Str, traits.List(File), desc="stat (z, p, p_fdr, p_fwe, analytic_...) to its files"
    )
    withheld = traits.Str(desc="why the analytic maps failed their check; empty if they did not")


class MapPValues(ShardedInterface):
    """Map permutation p-values, and analytic ones where they pass their check. Shards split the features."""

    input_spec = MapPValuesInputSpec
    output_spec = MapPValuesOutputSpec
    product = "pvalues"

    def compute_part(self, given: dict[str, Any], folder: Path, shard: tuple[int, int]) -> BlockResults:
        fit = load_record(given["model"], Fit)
        settings = replace(fit.validation, min_p=given.get("min_p"))  # Checks them before the long work.
        return compare_with_shuffles(fit.open()[1], fit.trained, settings, shard)

    def gather(self, given: dict[str, Any], folder: Path, parts: list[BlockResults]) -> PValues:
        return write_pvalues(
            load_record(given["model"], Fit), given.get("min_p"), BlockResults.join(parts), folder
        )

    def more_outputs(self, record: PValues, folder: Path) -> dict[str, Any]:
        withheld = record.check.reason if record.check and not record.check.passed else ""
        return {"maps": files_by_stat(record.maps, folder), "withheld": withheld}
