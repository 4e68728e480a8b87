"""The methods text of a group: what was done to each member, and then how they were combined."""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from nipype_pronto.core.inference.clusters import ClusterTest, TFCETest
from nipype_pronto.core.inference.corrections import LEVEL
from nipype_pronto.core.local.searchlight import KEPT_DRAWS
from nipype_pronto.io.saved import Results
from nipype_pronto.report.text.citations import cite
from nipype_pronto.report.text.group import member_noun
from nipype_pronto.report.text.inference import tested_machine
from nipype_pronto.report.text.local import score_words
from nipype_pronto.report.text.names import counted, listed, quoted

MOST_NAMED = 10
NUMBER = re.compile(r"((?:(?<= )-)?\d+(?:,\d{3})*(?:\.\d+)?(?:e[-+]\d+)?)")


def for_each_member(results: Results, write: Callable[[Results], Iterable[str]]) -> Iterator[str]:
    """The members' sentences, each once. Where they differ in a number, it becomes a range."""
    variants: dict[tuple[str, ...], dict[str, list[str]]] = {}
    for name, member in results.members.items():
        # The rows that were chosen and left out are told for the group as a whole.
        member.summary["settings"]["where"] = results.summary["settings"]["where"]
        member.summary["left_out"] = results.summary["left_out"]
        if member.summary["design"]["participants"] == 1:
            member.summary["design"]["participants"] = None
        for sentence in write(member):
            pieces = NUMBER.split(sentence)
            variants.setdefault(tuple(pieces[::2]), {})[name] = pieces[1::2]
    for words, by_member in variants.items():
        ranges = [*map(_range, zip(*by_member.values(), strict=True)), ""]
        sentence = "".join(text + value for text, value in zip(words, ranges, strict=True))
        if len(by_member) < len(results.members):
            sentence = f"{sentence.removesuffix('.')} (for {quoted(list(by_member))})."
        yield sentence


def _range(values: Iterable[str]) -> str:
    ordered = sorted(values, key=lambda text: float(text.replace(",", "")))
    ends = dict.fromkeys([ordered[0], ordered[-1]])
    return f"[{', '.join(ends)}]" if len(ends) > 1 and ordered[0].startswith("-") else "–".join(ends)


def members_sentence(summary: dict[str, Any]) -> str:
    """What opens the account of the members."""
    excluded = summary["excluded"]
    chosen = f"The analysis left out {quoted(excluded)} of “{summary['by']}”. " if excluded else ""
    if len(excluded) > MOST_NAMED:
        chosen = f"The analysis left out {len(excluded):,} values of “{summary['by']}”. "
    return (
        f"{chosen}Each of the {len(summary['members'])} {member_noun(summary)} was analysed separately, "
        "as follows; a number that differed between them is given as a range."
    )


def group_methods(results: Results) -> Iterator[str]:
    """How the members' scores and maps were combined."""
    summary = results.summary
    intervals = ", with Student's 95% confidence intervals" * bool(summary["score_intervals"])
    yield f"Scores were averaged over the {member_noun(summary)}{intervals}."
    stats = {record["stat"] for record in summary["maps"]}
    if summary["prevalence"]:
        yield from _score_tests(summary, stats)
    if "weight" in stats:
        yield (
            f"The weight maps and patterns {cite('haufe2014')} of the final models were scaled to a root "
            "mean square of 1, and averaged over the features that all had."
        )
    if summary["prevalence"]:
        yield from _map_tests(results, stats)


def _score_tests(summary: dict[str, Any], stats: set[str]) -> Iterator[str]:
    settings, prevalence = summary["settings"], summary["prevalence"]
    count = counted(settings["permutations"], "combinations")
    tested = score_words(prevalence["score"])
    yield (
        f"Each mean was compared with those of {count} of one labelling from each analysis, drawn at random "
        f"{cite('stelzer2013')}, after permuted scores whose mean was below chance had been raised to it."
    )
    guarded = "The accuracy was" if summary["classes"] else "R² and the errors were"
    yield f"{guarded} given no lower p-value than the {tested}."
    yield (
        f"A lower 95% bound on the prevalence of the effect came from the lowest {tested} "
        f"{cite('allefeld2016')}, and was 0 unless that was above chance."
    )
    if summary["others"] and summary["others"]["score_pvalues"]:
        yield (
            "The p-values of the other samples' scores were combined by Fisher's method, and the largest "
            f"gave the prevalence {cite('friston1999')}."
        )
    local = ["regions"] * bool(summary["region_scores"]) + ["spheres"] * ("searchlight_z" in stats)
    if local:
        kept = min(KEPT_DRAWS, settings["permutations"] + 1)
        yield (
            f"The mean scores of the {listed(local)} were standardised against such combinations"
            + f", for the spheres from {kept} labellings each" * ("spheres" in local)
            + ". They and their prevalence were tested one-sidedly, and corrected for the family-wise error "
            f"by the largest statistic of each combination {cite('nichols2002')}."
        )


def _map_tests(results: Results, stats: set[str]) -> Iterator[str]:
    settings = results.summary["settings"]
    if "z" in stats:
        yield from for_each_member(results, tested_machine)
        yield (
            "Each analysis's weights were standardised against its refits to permuted labels. These maps "
            "entered a two-sided one-sample t test, expressed as z, with family-wise p-values from "
            f"{counted(settings['permutations'], 'random flips')} of their signs {cite('nichols2002')}."
        )
    if stats & {"p_cluster", "searchlight_p_cluster"}:
        yield (
            f"Clusters of neighbouring features with z of one sign beyond ±{ClusterTest.threshold} were "
            f"tested by their mass, against the largest of each null map {cite('bullmore1999')}."
        )
    if stats & {"p_tfce", "searchlight_p_tfce"}:
        yield (
            f"Threshold-free cluster enhancement {cite('smith2009')} used E = 0.5 and H = 2 from "
            f"|z| = {TFCETest.threshold:g}."
        )
    yield f"Results were considered significant at a corrected p ≤ {LEVEL}."
