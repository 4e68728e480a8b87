"""What the terminal, the summary and the methods say of regions and spheres that were scored alone."""

from collections.abc import Iterator
from typing import Any

from nipype_pronto.core.inference.corrections import LEVEL
from nipype_pronto.core.local.searchlight import RELATIVE_RIDGE
from nipype_pronto.core.validation.scores import MOST_PULL
from nipype_pronto.report.text.citations import cite
from nipype_pronto.report.text.names import SCORE_NAMES, correction_name, counted, listed, number, score


def local_sentences(summary: dict[str, Any]) -> Iterator[str]:
    """A sentence or two on the regions, and on the searchlight."""
    mean = "mean " * (summary["kind"] == "group")
    within = f" within “{trained}”" if (trained := summary["settings"].get("train_on")) else ""
    if regions := summary.get("region_scores"):
        best, name, count = regions["best"], regions["score"], regions["n_significant"]
        text = f"Of the {counted(regions['n_regions'], 'regions')} scored alone{within}, "
        if count is not None:
            text += f"{count or 'none'} predicted better than chance after family-wise correction, and "
        p = f" (corrected p = {number(best['p_fwe'])})" if count is not None else ""
        text += (
            f"“{best['region']}” did best, with a {mean}{score_words(name)} of {score(name, best[name])}{p}."
        )
        if lacking := regions.get("n_not_in_all"):
            text += f" {counted(lacking, 'more regions')} had no score in some member."
        yield text
    if light := summary.get("searchlight"):
        text = (
            f"In the searchlight{within}, the best of {counted(light['n_spheres'], 'spheres')} had a "
            f"{mean}{score_words(light['score'])} of {score(light['score'], light['best'])}, which is too "
            "high as an estimate, since it is the best of many."
        )
        counts = {stat: n for stat, n in summary["significant"].items() if stat.startswith("searchlight")}
        found = [
            f"{count:,} after {correction_name(stat)}"
            + (f" (in {counted(light['n_clusters'], 'clusters')})" if count and "cluster" in stat else "")
            for stat, count in counts.items()
        ]
        yield text + (f" Spheres significant at p ≤ {LEVEL}: {listed(found)}." if found else "")


def local_tiles(summary: dict[str, Any]) -> list[tuple[str, str, str]]:
    """The counts of significant regions and spheres, where they were tested."""
    tiles, within = [], f", within “{trained}”" if (trained := summary["settings"]["train_on"]) else ""
    if (regions := summary.get("region_scores")) and regions["n_significant"] is not None:
        remark = f"of {regions['n_regions']:,}, after family-wise correction{within}"
        tiles.append(("Regions that predict alone", f"{regions['n_significant']:,}", remark))
    for stat in [stat for stat in summary["significant"] if stat.startswith("searchlight")][:1]:
        remark = f"after {correction_name(stat)}{within}"
        tiles.append(("Significant spheres", f"{summary['significant'][stat]:,}", remark))
    return tiles


def score_words(name: str) -> str:
    """The tested score's name within a sentence."""
    return SCORE_NAMES[name].lower()


def local_methods(summary: dict[str, Any], kinds: set[str]) -> Iterator[str]:
    """How one analysis scored and tested them. `kinds` are those of the modalities' spaces."""
    settings = summary["settings"]
    plain = ", without learning kernel weights" * (settings["mkl"] is not None)
    plain += ", with the plain model" * bool(settings["adapt"])
    if regions := summary["region_scores"]:
        count = f"{regions['n_regions']:,}"
        yield f"The cross-validation was repeated within each of the {count} regions alone{plain}."
    if light := summary["searchlight"]:
        along = ", measured along the mesh on the cortex" * bool(kinds & {"surface", "cifti"})
        yield (
            f"In a searchlight {cite('kriegeskorte2006')}, the cross-validation was repeated within a radius "
            f"of {light['radius']:g} mm{along} of each of {light['n_spheres']:,} features (median size "
            f"{light['median_size']:g}){plain}."
        )
        if summary["machine"]["name"] in ("ridge", "krr") and not (settings["ridge"] or settings["tune"]):
            times = f"{RELATIVE_RIDGE:g} times " * (RELATIVE_RIDGE != 1)
            yield f"There, the penalty was {times}the mean squared length of a centred training sample."
        if light["batched"] and settings["class_weight"] == "balanced":
            yield "In place of weights, each class's estimate was divided by its share in training."
    parts = " or ".join(["region"] * bool(regions) + ["sphere"] * bool(light))
    if parts:
        yield (
            f"In any {parts} where the folds' intercepts lowered the correlation of decision values and "
            f"labels by more than {MOST_PULL}, they were replaced by their mean."
        )
    if (tested := regions or light) and settings["permutations"]:
        yield (
            f"The {score_words(tested['score'])} of each {parts} was compared with the highest of its kind "
            "under each of the same permutations, which controls the family-wise error "
            f"{cite('nichols2002')}."
        )
