"""The steps that score parts of the brain alone: each region, and each sphere of a searchlight."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from nipype_pronto.analysis.training import TrainingRecord
from nipype_pronto.core.arrays import Floats
from nipype_pronto.core.data.blocks import BlockResults, MapResults
from nipype_pronto.core.inference.corrections import LEVEL, count_significant
from nipype_pronto.core.inference.neighbours import Neighbours
from nipype_pronto.core.local.regions import RegionScores
from nipype_pronto.core.local.searchlight import Searchlight
from nipype_pronto.core.validation.scores import tested_score
from nipype_pronto.io.results.maps import whole_contrast, write_maps
from nipype_pronto.io.spaces.mesh import read_meshes

SEARCHLIGHT_DRAWS = "draws.npy"
"""In the searchlight's record: the (draws, P) maps that a group test needs."""


def with_default_machine(options: Mapping[str, Any]) -> dict[str, Any]:
    """The options, with ridge for a searchlight that names no machine. Its shuffles are nearly free."""
    wanted = options.get("searchlight") is not None and options.get("machine") is None
    return {**options, **({"machine": "ridge"} if wanted else {})}


def build_searchlight(record: TrainingRecord, radius: float, mesh: Sequence[str]) -> Searchlight:
    """The spheres of a trained model's features."""
    meshes = read_meshes(mesh)
    places = [store.space.places_of(store.indices, meshes) for store in record.kernels.stores]
    return Searchlight(record.analysis(mesh=mesh), places, radius)


def write_searchlight(
    record: TrainingRecord, searchlight: Searchlight, parts: Sequence[BlockResults], folder: Path
) -> MapResults:
    """Write the searchlight's maps. What is returned lists them, and the touching significant centres."""
    analysis, (results, draws) = searchlight.analysis, searchlight.conclude(BlockResults.join(parts))
    np.save(folder / SEARCHLIGHT_DRAWS, draws)
    summary: dict[str, Any] = results.summary | {
        "maps": write_maps(whole_contrast(record.study), record.kernels.stores, results.maps, folder),
        "significant": count_significant(results.maps),
    }
    if (p := results.maps.get("searchlight_p_fwe")) is not None:
        neighbours = Neighbours([one.contacts for one in analysis.modalities], analysis.feature_slices)
        heights = results.maps["searchlight"] - summary["searchlight"]["chance"]
        summary["searchlight_clusters"] = [
            {key: cluster[key] for key in ("modality", "contrast", "peak", "size")}
            for cluster, _ in neighbours.clusters(heights, p)
        ]
    return replace(results, maps={}, summary=summary)


def name_regions(record: TrainingRecord, regions: Sequence[tuple[int, int]]) -> list[dict[str, Any]]:
    """The columns that say which region each (modality, index) is."""
    kernels = record.kernels
    sizes = [one.sizes if one else () for one in kernels.regions]
    return [
        {
            "region": atlas.names[index],
            "code": kernels.codes[modality][index],
            "modality": kernels.stores[modality].name,
            "n_features": int(sizes[modality][index]),
        }
        for modality, index in regions
        if (atlas := kernels.regions[modality])
    ]


def tabulate_regions(
    named: Sequence[dict[str, Any]], tested: str, scores: Mapping[str, Floats], tests: Mapping[str, Floats]
) -> tuple[dict[str, Any], dict[str, list[Any]]]:
    """The entry of `results.json`, and the columns of `region_scores.tsv` with the best region first."""
    order = np.argsort(-scores[tested], kind="stable")
    columns = {key: [named[row][key] for row in order] for key in named[0]}
    columns |= {key: values[order].tolist() for key, values in {**scores, **tests}.items()}
    summary = {
        "score": tested,
        "n_regions": len(named),
        "n_significant": int(np.sum(tests["p_fwe"] <= LEVEL)) if tests else None,
        "best": {key: values[0] for key, values in columns.items()},
    }
    return summary, columns


def tabulate_own_regions(
    record: TrainingRecord, scored: RegionScores
) -> tuple[dict[str, Any], dict[str, list[Any]]]:
    """`tabulate_regions` for the regions of one analysis."""
    observed = {name: values[0] for name, values in scored.scores.items()}
    named, tested = name_regions(record, scored.regions), tested_score(scored.classes)[0]
    return tabulate_regions(named, tested, observed, scored.pvalues())
