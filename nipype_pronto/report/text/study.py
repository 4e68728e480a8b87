"""The methods text on which samples and features were analysed."""

import re
from collections import Counter
from collections.abc import Iterator
from pathlib import PurePath
from statistics import fmean
from typing import Any

from nipype_pronto.io.saved import Results
from nipype_pronto.report.text.citations import cite
from nipype_pronto.report.text.cohorts import chosen_rows
from nipype_pronto.report.text.fmri import fmri_methods
from nipype_pronto.report.text.names import counted, listed, number, quoted

REASONS = {
    r"no value for (.*)": r"with no value for \1",
    r"(.*) is not in --classes": r"whose “\1” was not among the classes compared",
    r"not chosen by --where": "that did not meet that selection",
    r"a summary row": "that held a summary of other rows",
    r"no volume of a chosen condition": "with no volume of the conditions compared",
}
"""The reasons in `left_out`, and how a paper would put them."""


def software_sentence(summary: dict[str, Any]) -> str:
    """The programs, with their versions."""
    versions = summary["versions"]
    return (
        f"The analysis used nipype_pronto {versions['nipype_pronto']}, which runs on Nipype "
        f"{versions['nipype']} {cite('gorgolewski2011')} and follows the kernel approach of PRoNTo "
        f"{cite('schrouff2013')}."
    )


def study_methods(results: Results) -> Iterator[str]:
    """The rows that were used, the samples that they gave, and the features."""
    summary = results.summary
    yield from chosen_rows(summary)
    yield from exclusions(summary)
    yield from fmri_methods(summary["settings"])
    for note in summary["notes"]:
        if dropped := re.fullmatch(r"(\d+) (volumes|betas) are dropped because .*", note):
            why = (
                "were flagged by a nuisance regressor"
                if dropped[2] == "volumes"
                else "could not be estimated"
            )
            yield f"We excluded {int(dropped[1]):,} {dropped[2]} that {why}."
    yield from _averaging(summary)
    yield f"We predicted “{summary['target']}”{_range(results)} in {describe_samples(summary)}."
    yield from _features(results)


def exclusions(summary: dict[str, Any]) -> Iterator[str]:
    """How many rows of the table were left out, and why."""
    reasons = Counter(_in_prose(row["reason"]) for row in summary["left_out"])
    total = counted(reasons.total(), "rows")
    if len(reasons) == 1:
        yield f"We excluded {total} of the table {next(iter(reasons))}."
    elif reasons:
        each = "; ".join(f"{count:,} {reason}" for reason, count in reasons.most_common())
        yield f"We excluded {total} of the table: {each}."


def _in_prose(reason: str) -> str:
    for pattern, prose in REASONS.items():
        if match := re.fullmatch(pattern, reason):
            return match.expand(prose)
    return f"({reason})"


def describe_samples(summary: dict[str, Any]) -> str:
    """Such as "864 volumes (108 face and ...), in 96 blocks from 12 runs"."""
    settings, design, count = summary["settings"], summary.get("design", {}), summary["n_samples"]
    noun = "samples"
    if count == design.get("participants"):
        noun = "participants"
    elif settings.get("events") and settings["average"] == "none":
        noun = "beta images" if settings.get("betas") else "volumes"
    text = counted(count, noun)
    sizes = {name: one["n"] for name, one in summary.get("class_scores", {}).items()}
    if sizes and sum(sizes.values()) == count:
        text += f" ({listed([f'{size:,} {name}' for name, size in sizes.items()])})"
    if (design.get("blocks") or count) < count and not settings.get("betas"):
        text += f" in {counted(design['blocks'], 'blocks')}"
    sources = [
        counted(design[kind], kind)
        for kind in ("runs", "participants")
        if (design.get(kind) or count) < count
    ]
    return text + (f" from {' of '.join(sources)}" if sources else "")


def _range(results: Results) -> str:
    if results.summary["classes"]:
        return ""
    observed = [float(cell) for cell in (results.table("predictions") or {})["observed"]]
    return f" (mean {number(fmean(observed))}, range {number(min(observed))} to {number(max(observed))})"


def _averaging(summary: dict[str, Any]) -> Iterator[str]:
    if (average := summary["settings"]["average"]) != "none":
        before = f"{summary['design']['samples']:,} " if "design" in summary else ""
        by_class = ", class by class" if summary["classes"] and average != "block" else ""
        yield f"The {before}original samples were averaged within each {average}{by_class}."


def _features(results: Results) -> Iterator[str]:
    """Each modality's features, with its mask, and the atlas."""
    summary, settings, sources = results.summary, results.summary["settings"], []
    images = [one["name"] for one in summary["modalities"] if one["kind"] != "columns"]
    masks = dict(zip(images, (settings.get("mask") or ["none"]) * len(images), strict=False))
    for one in summary["modalities"]:
        unit = results.spaces[one["name"]].unit.replace("columns", "table columns")
        text = counted(one["n_features"], unit) + f" of “{one['name']}”" * (len(summary["modalities"]) > 1)
        if (mask := PurePath(masks.get(one["name"], "none")).name) != "none":
            threshold = settings.get("mask_threshold")
            text += f" within the mask “{mask}”" + (
                "" if threshold is None else f" (values above {threshold:g})"
            )
        sources.append(text)
    yield f"The features were {listed(sources)}."
    if images and not settings.get("mask"):
        yield "No mask was applied, beyond leaving out features that were constant or not always finite."
    elif images:
        yield "Any feature that was constant, or not finite in some sample, was left out."
    if divided := [one for one in summary["modalities"] if one["regions"]]:
        atlas = f"The atlas “{PurePath(settings['atlas']).name}”" if settings.get("atlas") else "An atlas"
        which = "" if len(summary["modalities"]) == 1 else f" of {quoted([one['name'] for one in divided])}"
        count = len({name for one in divided for name in one["regions"]})
        outside = ", and features outside them were not used" * (settings["mkl"] is not None)
        yield f"{atlas} divided the features{which} into {counted(count, 'regions')}{outside}."
