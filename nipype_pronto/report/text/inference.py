"""The methods text on the maps and their tests."""

from collections.abc import Iterator

from nipype_pronto.core.inference.clusters import ClusterTest, TFCETest
from nipype_pronto.core.inference.corrections import LEVEL
from nipype_pronto.io.saved import Results
from nipype_pronto.report.text.citations import cite
from nipype_pronto.report.text.names import counted, listed, quoted
from nipype_pronto.report.text.validation import strata

NEIGHBOURS = {
    "volume": "voxels that shared a face",
    "surface": "vertices that shared a triangle",
    "cifti": "neighbouring grayordinates",
}


def map_methods(results: Results) -> Iterator[str]:
    """How the maps were made, tested and corrected."""
    summary, settings, analytic = results.summary, results.summary["settings"], results.summary["analytic"]
    yield (
        "Weight maps were those of a final model fitted to all "
        f"{'training ' * bool(summary['others'])}samples, "
        "and patterns were the covariance of each feature with that model's decision values, over their "
        f"variance {cite('haufe2014')}."
    )
    if settings["permutations"]:
        within_folds = bool(summary["tuning"]) and summary["folds"]["groups"] > 5
        within_folds = summary["shuffles"]["maps"].get("within_folds", within_folds)
        count = counted(settings["permutations"], "permutations")
        tested, stats = summary.get("tested", {}), {record["stat"] for record in summary["maps"]}
        within = " and ".join(["the tuning folds"] * within_folds + strata(settings))
        if tested.get("min_overlap"):
            yield (
                f"Where the images were binary, a feature was tested only if it was present in at least "
                f"{tested['min_overlap']} participants and absent from as many, which left "
                f"{tested['n_features']:,} to test."
            )
        if "z" in stats:
            model = "that model" if tested.get("machine") else "the final model"
            yield from tested_machine(results)
            yield (
                f"Each weight of {model}, divided by the length of the weight vector, was compared "
                f"two-sidedly with its values in refits to {count} of the labels"
                f"{within and ' within ' + within}, to give z."
            )
        if "p_cluster" in stats:
            kinds = {
                one["kind"]
                for one in summary["modalities"]
                if results.records("p_cluster", modality=one["name"])
            }
            near = listed(sorted({NEIGHBOURS.get(kind, "neighbouring features") for kind in kinds}))
            yield (
                f"Clusters were formed of {near}, with z of one sign beyond ±{ClusterTest.threshold}. "
                "Their mass, the sum of |z|, was compared with the largest in each permutation, which "
                "controls the family-wise error "
                f"{cite('bullmore1999')}."
            )
        if "p_tfce" in stats:
            yield (
                f"Threshold-free cluster enhancement {cite('smith2009')} used E = 0.5 and H = 2 from "
                f"|z| = {TFCETest.threshold:g}, and was corrected by the largest score in each permutation."
            )
        if "association_t" in stats:
            named = [*settings["confounds"], *settings["ipw"], settings["harmonise"]]
            covariates = list(dict.fromkeys(filter(None, named)))
            adjusted = f"adjusted for {quoted(covariates)}, " if covariates else ""
            yield (
                "Each feature's own association with the labels was tested by a t statistic that allows for "
                f"unequal variances {cite('diciccio2017')}, {adjusted}under {count}."
            )
        if "association_t" in stats and summary["format_version"] > 2:
            yield (
                f"Its p-value was at least that of a t test with robust errors {cite('bell2002')}, and its "
                f"family-wise p-value at least that of a wild bootstrap {cite('wu1986')}."
            )
        if settings["min_p"] and settings["min_p"] * (settings["permutations"] + 1) < 1:
            yield (
                "For uncorrected and FDR p-values, permutations went on for promising features, down to "
                f"p = {settings['min_p']:g}, with sequential stopping {cite('besag1991')}."
            )
        family = ["features"] + ["modalities"] * (len(summary["modalities"]) > 1)
        family += ["contrasts"] * (len(summary["classes"]) > 2)
        if stats & {"p_fwe", "association_p_fwe"}:
            yield (
                f"Single features' p-values were corrected over all {listed(family)}, for the family-wise "
                f"error by the largest standardised statistic of each permutation {cite('nichols2002')}, "
                f"and for the false discovery rate {cite('benjamini1995')}."
            )
        if results.table("regions"):
            share = "mean absolute weight" if settings["mkl"] is None else "explained variance"
            part = "region" if settings["mkl"] is None else "kernel"
            yield (
                f"Each {part}'s share of the {share} was tested one-sidedly against refits of the model "
                "to permuted labels, and corrected for the family-wise error by the largest statistic."
            )
    if analytic["written"]:
        yield (
            f"Analytic p-values {cite('gaonkar2015')} were computed and corrected for the false "
            f"discovery rate {cite('benjamini1995')}; in {analytic['shuffles']} refits to shuffled "
            f"labels they marked {analytic['rates'][0]:.1%} of features at p < 0.05."
        )
        if set(factors := analytic.get("inflation", [1])) != {1}:
            yield (
                f"Their z was divided by {listed([f'{one:.2f}' for one in factors])}, to make the bulk "
                "of the map standard normal."
            )
    if summary["significant"]:
        yield f"Results were considered significant at a corrected p ≤ {LEVEL}."


def tested_machine(results: Results) -> Iterator[str]:
    """A sentence, if the maps test another model than the final one."""
    if machine := results.summary.get("tested", {}).get("machine"):
        yield f"The weights that were tested were those of a {machine}."
