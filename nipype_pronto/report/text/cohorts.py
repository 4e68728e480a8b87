"""Sentences about the rows that --where and --train-on choose, and about the gaps."""

from collections.abc import Iterator
from pathlib import PurePath
from typing import Any

from nipype_pronto.report.text.citations import cite
from nipype_pronto.report.text.names import SCORE_NAMES, counted, in_units, listed, number, quoted, score
from nipype_pronto.report.text.units import SAMPLES, UNNAMED, unit_noun

MOST_LISTED = 6


def others_sentence(summary: dict[str, Any]) -> str:
    """Which rows trained the model, and how it did on the others."""
    others = summary["others"]
    text = (
        f"The model was trained on the rows with {summary['settings']['train_on']}, and applied to "
        f"{counted(others['n_samples'], 'other samples')}."
    )
    name = "mae" if not summary["classes"] else "balanced_accuracy"
    if others["scores"].get(name) is not None:
        text += (
            f" On the {others['n_scored']:,} with a label, its {SCORE_NAMES[name].lower()} was "
            f"{score(name, others['scores'][name])}{in_units(name, summary['target'])}."
        )
    return text


def tied_sentence(others: dict[str, Any]) -> str:
    """What became of the samples that share a participant or group with training samples, if any do."""
    if not others["n_tied"]:
        return ""
    return (
        f"{counted(others['n_tied'], 'samples')} had the model of the fold that held out their participant, "
        "group or run." + " P-values test only the rest." * (not others["n_tied_tested"])
    )


def gap_sentences(summary: dict[str, Any]) -> Iterator[str]:
    """A sentence for each comparison of the gaps, or for those with the least p-values."""
    comparisons = summary["gaps"]["comparisons"]
    column = summary["others"]["column"]
    several = sum(not one["reason"] for one in comparisons) > 1
    shown = sorted(comparisons, key=lambda one: 2 if one["reason"] else one["p"])[:MOST_LISTED]
    for one in (one for one in comparisons if one in shown):
        pair = f"Difference in the gap, {column} “{one['cohort']}” less “{one['reference']}”"
        if one["reason"]:
            yield f"{pair}: not tested, since {one['reason']}."
            continue
        holm = f", or {number(one['p_holm'])} after Holm's correction" * several
        yield (
            f"{pair}, at equal {listed([summary['target'], *summary['gaps']['covariates']])}: "
            f"{one['difference']:+.3g} (95% interval {number(one['lower'])} to {number(one['upper'])}), "
            f"p = {number(one['p'])}{holm}."
        )
    if more := len(comparisons) - len(shown):
        yield f"The report and results.json hold {counted(more, 'more comparisons')}."


def chosen_rows(summary: dict[str, Any]) -> Iterator[str]:
    """The methods' account of which rows were analysed."""
    settings = summary["settings"]
    rows = "rows and events" if settings["events"] else "rows"
    if settings["join"]:
        tables = quoted([PurePath(one).name for one in settings["join"]])
        yield f"The table was joined by participant to {tables}."
    if settings["where"]:
        yield f"The table's {rows} were selected by {quoted(settings['where'])}."
    if settings["train_on"]:
        yield f"Training, cross-validation and maps used only the {rows} with “{settings['train_on']}”."


def cohort_methods(summary: dict[str, Any]) -> Iterator[str]:
    """The methods' account of the other rows, and of the gaps."""
    if not (others := summary["others"]):
        return
    count, tied = others["n_samples"], others["n_tied"]
    held, noun = tied - others["n_tied_tested"], unit_noun(summary, summary["folds"]["groups"])
    unit = (UNNAMED if noun == SAMPLES else noun).one
    fold = f"the model of the fold that held out the training samples of the same {unit}"
    how = fold if tied == count else "the final model" + f", or for {tied:,} of them by {fold}" * bool(tied)
    yield f"The {counted(count, 'other samples')} {'were' if count > 1 else 'was'} predicted by {how}."
    if any(one["score_pvalues"] for one in (others, *others["cohorts"])):
        yield (
            "P-values of their scores came from "
            f"{counted(summary['settings']['permutations'], 'permutations')} of their labels against the "
            "fixed predictions"
            + f", with the labels of {held:,} that a fold's model predicted held in place" * bool(held)
            + "."
        )
    if retrained := others["retrained_pvalues"]:
        yield (
            "The correlation of their labels with the decision values was also tested against models trained "
            "on as many permutations of the training labels"
            + ", and on as many exchanges of each run's classes in both sets" * ("both_labels" in retrained)
            + ". The largest of these p-values is reported."
        )
    if not (gaps := summary["gaps"]):
        return
    target = f"“{summary['target']}”"
    yield (
        f"Each sample's gap was its predicted less its observed {target}. So that all gaps come from models "
        "of one kind, training samples had their out-of-fold predictions, and the others a mean over the "
        f"folds' models{f' that had not trained on the same {unit}' * bool(tied)}."
    )
    yield (
        "Gaps were corrected for regression to the mean by subtracting their least-squares line on "
        f"{target} in "
        f"the training samples alone {cite('delange2020')}, which had intercept {number(gaps['intercept'])} "
        f"and slope {number(gaps['slope'])}."
    )
    if tests := sum(not one["reason"] for one in gaps["comparisons"]):
        terms = listed(["the group", target, "its square", *(f"“{name}”" for name in gaps["covariates"])])
        yield (
            f"The levels of “{others['column']}” were compared two at a time, within the range of {target} "
            f"that both covered, by regressing the gap on {terms}. For this the folds' models were shifted "
            "to one mean prediction for the other samples."
        )
        yield (
            "The two-sided t test used a bias-reduced standard error that is robust to unequal variances "
            f"and to repeated scans, with Satterthwaite's degrees of freedom {cite('bell2002')}."
            + f" P-values were corrected for the {tests} comparisons by Holm's method {cite('holm1979')}."
            * (tests > 1)
        )
