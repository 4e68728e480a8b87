"""Interfaces that score parts of the brain on their own."""

from pathlib import Path
from typing import Any

from nipype.interfaces.base import Directory, File, traits

from nipype_pronto.analysis.local import build_searchlight, tabulate_own_regions, write_searchlight
from nipype_pronto.core.data.blocks import BlockResults, MapResults
from nipype_pronto.core.local.regions import RegionScores, score_regions
from nipype_pronto.core.local.searchlight import Searchlight
from nipype_pronto.core.parallel import Shard
from nipype_pronto.core.validation.cross_validation import CrossValidation
from nipype_pronto.core.validation.folds import Folds
from nipype_pronto.errors import InputError
from nipype_pronto.interfaces.base import ShardedInputSpec, ShardedInterface, ShardedOutputSpec
from nipype_pronto.interfaces.inputs import existing_files, record_input, with_settings
from nipype_pronto.interfaces.maps import load_model, map_list
from nipype_pronto.io.results.maps import files_by_stat
from nipype_pronto.io.store.records import load_record
from nipype_pronto.io.study.tables import write_table
from nipype_pronto.settings import LocalSettings, pick


class LocalInputSpec(ShardedInputSpec):
    model = record_input("from a training Interface, whose machine, permutations and seed apply")
    validation = record_input("from CrossValidate, whose folds apply")


def _folds(given: dict[str, Any]) -> Folds:
    return load_record(given["validation"], CrossValidation).folds


class ScoreRegionsOutputSpec(ShardedOutputSpec):
    region_scores = Directory(exists=True, desc="each region's scores, under every labelling")
    table = File(exists=True, desc="each region's scores and p-values, the best first")
    scores = traits.List(traits.Float, desc="the balanced accuracy or r of each region, in the atlas's order")


class ScoreRegions(ShardedInterface):
    """Cross-validate each region of the atlas alone, and correct over the regions. Shards split the regions.

    Parameters
    ----------
    model : folder
        From a training Interface, whose kernel came with an atlas.
    validation : folder
        From `CrossValidate`.

    Returns
    -------
    region_scores : folder
        For `WriteResults`.
    table : path
        Each region's scores and p-values.
    scores : list of float
        The balanced accuracy or the correlation of each region.

    Examples
    --------
    >>> kernel = ComputeKernel(store="store", atlas="atlas.nii.gz").run().outputs.kernel
    >>> model = TrainSVM(kernel=kernel, samples="samples", permutations=19).run().outputs.model
    >>> validation = CrossValidate(model=model, folds=3).run().outputs.validation
    >>> Path(ScoreRegions(model=model, validation=validation).run().outputs.table).name
    'region_scores.tsv'
    """

    input_spec = LocalInputSpec
    output_spec = ScoreRegionsOutputSpec
    product = "region_scores"

    def run_shard(self, given: dict[str, Any], folder: Path, shard: Shard) -> RegionScores:
        return score_regions(load_model(given, "Scores of regions").analysis(), _folds(given), shard)

    def join_shards(self, given: dict[str, Any], folder: Path, parts: list[RegionScores]) -> RegionScores:
        return RegionScores.join(parts)

    def more_outputs(self, given: dict[str, Any], record: RegionScores, folder: Path) -> dict[str, Any]:
        write_table(table := folder / "region_scores.tsv", tabulate_own_regions(load_model(given), record)[1])
        return {"table": str(table), "scores": record.tested[0].tolist()}


@with_settings(LocalSettings, "searchlight")
class MapSearchlightInputSpec(LocalInputSpec):
    mesh = existing_files("for a surface: a file per hemisphere, along which distances are measured")


class MapSearchlightOutputSpec(ShardedOutputSpec):
    sphere_scores = Directory(exists=True, desc="the maps, and those of the first shuffles for a group test")
    score_maps = map_list("the balanced accuracy or r of each sphere, per modality")
    p_fwe_maps = map_list("their family-wise p-values; unset with no permutations")


class MapSearchlight(ShardedInterface):
    """Cross-validate the sphere around each voxel or vertex. Shards split the spheres.

    Parameters
    ----------
    model : folder
        From a training Interface. The machines "ridge" and "krr" are far quicker than the others.
    validation : folder
        From `CrossValidate`.
    searchlight : float
        The radius in mm.
    mesh : list of paths
        For a surface.

    Returns
    -------
    sphere_scores : folder
        For `WriteResults`.
    score_maps, p_fwe_maps : list of paths
        One per modality.

    Examples
    --------
    >>> train = TrainModel(kernel="kernel", samples="samples", machine="ridge", permutations=99)
    >>> model = train.run().outputs.model
    >>> validation = CrossValidate(model=model, folds=3).run().outputs.validation
    >>> outputs = MapSearchlight(model=model, validation=validation, searchlight=4).run().outputs
    >>> [Path(path).name for path in outputs.score_maps]
    ['contrast-patientVsControl_stat-searchlight_statmap.nii.gz']
    """

    input_spec = MapSearchlightInputSpec
    output_spec = MapSearchlightOutputSpec
    product = "sphere_scores"

    def run_shard(self, given: dict[str, Any], folder: Path, shard: Shard) -> BlockResults:
        return self._searchlight(given).scan(_folds(given), shard)

    def join_shards(self, given: dict[str, Any], folder: Path, parts: list[BlockResults]) -> MapResults:
        return write_searchlight(load_model(given), self._searchlight(given), parts, folder)

    def more_outputs(self, given: dict[str, Any], record: MapResults, folder: Path) -> dict[str, Any]:
        files = files_by_stat(record.summary["maps"], folder)
        return {"score_maps": files["searchlight"], "p_fwe_maps": files.get("searchlight_p_fwe")}

    @staticmethod
    def _searchlight(given: dict[str, Any]) -> Searchlight:
        if (radius := pick(LocalSettings, given).searchlight) is None:
            raise InputError("Give the spheres' radius in mm as --searchlight.")
        return build_searchlight(load_model(given, "Searchlights"), radius, given.get("mesh", []))
