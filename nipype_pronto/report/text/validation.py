"""The methods text on the folds, the scores, their intervals and their permutation test."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from nipype_pronto.core.arrays import Ints
from nipype_pronto.core.data.groups import combine, constant_within
from nipype_pronto.core.validation.intervals import MOST_PARTS, training_factor
from nipype_pronto.io.saved import Results
from nipype_pronto.report.text.citations import cite
from nipype_pronto.report.text.names import counted, listed, quoted
from nipype_pronto.report.text.units import RUNS, SAMPLES, UNNAMED, unit_noun


def validation_methods(results: Results, has_intervals: bool) -> Iterator[str]:
    """How the model's scores were estimated and tested."""
    summary, table = results.summary, results.table("predictions") or {}
    settings, count = summary["settings"], summary["n_samples"]
    units, folds, labels = (combine(np.array(table[name][:count])) for name in ("unit", "fold", "observed"))
    yield from _folds(summary, units, folds)
    repeats = f", and averaged over {settings['repeats']} repeats with new folds" * (settings["repeats"] > 1)
    yield f"{name_scores(summary)} were computed from the pooled out-of-fold predictions{repeats}."
    if summary["folds"].get("offsets"):
        yield (
            f"For the {'scores' if summary['classes'] else 'correlation'}, each fold's intercept was "
            "replaced by their mean, since it leans away from the labels that are left out."
        )
    if any(name.startswith("probability_") for name in table) and summary["format_version"] > 1:
        yield (
            "Class probabilities were calibrated by cross-validation within the training samples "
            f"{cite('platt1999')}."
        )
    if has_intervals:
        yield from interval_methods(summary, int(units.max()) + 1)
    if settings["permutations"]:
        yield from _permutations(summary)
        yield from _exchanges(summary, units, folds, labels)


def name_scores(summary: dict[str, Any]) -> str:
    """The scores, as the subject of a sentence."""
    if not summary["classes"]:
        return "The variance explained (R²), Pearson's r, and the mean absolute and root mean square errors"
    each = ", averaged over each class against the rest" * (len(summary["classes"]) > 2)
    return (
        f"Balanced accuracy {cite('brodersen2010')}, accuracy and the area under the ROC curve "
        f"(AUC{each}; {cite('hanley1982')[1:]}"
    )


def interval_methods(summary: dict[str, Any], n_units: int) -> Iterator[str]:
    """How `core.validation.intervals` made the intervals."""
    over = f"the {n_units:,} {unit_noun(summary, n_units).many}"
    over += f", in {MOST_PARTS} random sets" * (n_units > MOST_PARTS)
    text = f"The scores' 95% confidence intervals used a jackknife variance {cite('efron1981')} over {over}"
    if n_folds := summary.get("folds", {}).get("count"):
        more = "" if summary["classes"] else f", and by {training_factor('r', n_folds):.2f} for R² and r"
        text += (
            f". To allow for the variability of training, it was multiplied by "
            f"{training_factor('accuracy', n_folds):.2f} {cite('nadeau2003')}{more}"
        )
    yield text + "."
    if summary["classes"]:
        yield f"They were score intervals {cite('wilson1927')} at the sample size that this variance implied."
    else:
        yield "They were formed on Fisher's z scale for r, and on the log scale for the errors and 1 − R²."


def strata(settings: dict[str, Any]) -> list[str]:
    """The columns within whose levels labels were permuted, as a phrase, if there are any."""
    columns = list(dict.fromkeys(filter(None, [*settings["strata"], settings["harmonise"]])))
    return [f"levels of {quoted(columns)}"] if columns else []


def _folds(summary: dict[str, Any], units: Ints, folds: Ints) -> Iterator[str]:
    scheme, n_folds, n_units = summary["folds"]["scheme"], summary["folds"]["count"], int(units.max()) + 1
    noun, whole = unit_noun(summary, n_units), bool(constant_within(units, folds).all())
    if whole and n_folds == n_units and noun != UNNAMED:
        yield f"Performance was estimated by leaving out each of the {n_units:,} {noun.many} in turn."
        return
    if scheme == "given":
        how = f"leaving out each of the {n_folds} levels of “{summary['settings']['folds']}” in turn"
    elif n_folds == n_units:
        how = "leave-one-out cross-validation"
    else:
        how = f"{scheme} {n_folds}-fold cross-validation"
    yield f"Performance was estimated by {how}."
    sizes = np.bincount(units)
    if sizes.max() == 1:
        return
    if not whole:
        yield f"Samples of one {noun.one} could lie in different folds."
    elif noun != UNNAMED:
        yield f"All the samples of one {noun.one} were kept in the same fold."
    else:
        sets = f"{sizes[sizes > 1].sum():,} samples in {counted(int(np.sum(sizes > 1)), 'sets')}"
        undeclared = "design" in summary and (summary["design"]["groups"] or len(units)) == len(units)
        why = "were identical or so alike that they seemed to come from one person"
        why = f"whose data {why}" if undeclared else "that were not independent"
        yield f"Samples {why} ({sets}) were kept in the same fold, and counted as one unit."


def _permutations(summary: dict[str, Any]) -> Iterator[str]:
    settings = summary["settings"]
    first_repeat_only = settings["repeats"] > 1 and summary["format_version"] == 1
    chooses = bool(summary["tuning"] or settings["adapt"])
    yield (
        f"To test the scores, the cross-validation{', with all its choices,' * chooses} was repeated for "
        f"{counted(settings['permutations'], 'permutations')} of the labels (seed {settings['seed']})"
        f"{' on the folds of the first repeat' * first_repeat_only}; p was the proportion of "
        f"labellings, the observed one included, that scored at least as well {cite('phipson2010')}."
    )
    if summary["shuffles"]["scores"].get("conditional"):
        covariates = quoted(list(dict.fromkeys([*settings["confounds"], *settings["ipw"]])))
        yield (
            f"Permutations were conditional on {covariates}, and so kept that association with the labels "
            f"{cite('berrett2020')}."
        )
    elif summary["format_version"] == 1 and settings["confounds"] and not summary["classes"]:
        yield f"Only the target's residuals from the confounds were permuted {cite('freedman1983')}."


def _exchanges(summary: dict[str, Any], units: Ints, folds: Ints, labels: Ints) -> Iterator[str]:
    """What changed places in a permutation, and within what."""
    shuffles, n_units = summary["shuffles"]["scores"], int(units.max()) + 1
    group, moved = unit_noun(summary, n_units), unit_noun(summary, shuffles["units"])
    mixed = ~constant_within(units, labels)
    by_run = shuffles["cells"] > 1 and shuffles["cells"] == summary.get("design", {}).get("runs")
    within = strata(summary["settings"])
    if mixed.all() or (by_run and mixed.any()):
        within.append(f"each {RUNS.one if by_run else group.one}")
    within_folds = shuffles.get("within_folds", combine(folds, units).max() >= summary["folds"]["count"])
    if within_folds and not (mixed.all() and constant_within(units, folds).all()):
        within.append("folds")
    between = ""
    if shuffles["units"] < summary["n_samples"] and moved != SAMPLES:
        between = f"between whole {moved.many}" if moved != UNNAMED or shuffles["units"] == n_units else ""
        if not between and (mixed.all() or not mixed.any() or by_run):
            between = f"between {shuffles['units']:,} sets of dependent samples, each with one label"
    if how := ", and ".join(filter(None, [between, f"only within {listed(within)}" * bool(within)])):
        yield f"Labels were exchanged {how} {cite('winkler2015')}."
    if mixed.any() and not mixed.all() and not by_run:
        yield (
            f"Of the {n_units:,} {group.many}, {len(np.unique(units[mixed])):,} had several labels, which "
            "were exchanged only among their own samples. The others exchanged their one label as wholes."
        )
    if shuffles.get("unequal_blocks"):
        yield (
            "Blocks changed places only with blocks of about their length. " * shuffles["keeps_lengths"]
            + "As blocks differed in length, permuted scores whose mean was below chance were raised to it."
        )
    if shuffles["swaps_participants"]:
        yield "Participants with equally many samples also exchanged their whole sets of labels."
