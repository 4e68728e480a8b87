"""The headline and summary that open the report."""

from typing import Any

import numpy as np

from nipype_pronto.core.inference.corrections import LEVEL
from nipype_pronto.core.validation.comparison import Predictions
from nipype_pronto.core.validation.intervals import FEWEST_UNITS, Interval
from nipype_pronto.io.saved import Results
from nipype_pronto.report.text.cohorts import gap_sentences, others_sentence
from nipype_pronto.report.text.covariates import best_baseline
from nipype_pronto.report.text.local import local_sentences, local_tiles
from nipype_pronto.report.text.names import SCORE_NAMES, counted, number, score
from nipype_pronto.report.text.saved_model import model_sentence
from nipype_pronto.report.text.significance import significance_paragraphs, significance_tiles

NO_LABELS = "No sample has a label, so there is no score."


def overview(results: Results, found: Predictions | None, intervals: dict[str, Interval]) -> dict[str, Any]:
    """The `headline`, the `paragraphs`, and `tiles` that each hold a name, a number and a remark."""
    summary = results.summary
    if found is None:
        headline = f"“{summary['target']}” was predicted for {counted(summary['n_samples'], 'samples')}."
        return {"headline": headline, "paragraphs": [NO_LABELS, model_sentence(summary)]}
    lead, value = next(iter(summary["scores"].items()))
    p, shuffles = summary["score_pvalues"].get(lead), summary["settings"]["permutations"]
    span, chance = intervals.get(lead), 1 / len(found.classes) if found.classes else 0
    ends = " to ".join(score(lead, end) for end in span or ())
    guess = "always guessing " + ("one class" if found.classes else "the mean")
    tiles = [
        (SCORE_NAMES[lead], score(lead, value), ends and f"95% interval {ends}"),
        ("Chance level", score(lead, chance) if chance else "0", guess),
    ]
    if p is not None:
        tiles.append(("p-value", number(p), f"from {counted(shuffles, 'shuffles')} of the labels"))
    disagree = bool(span and p is not None and p <= LEVEL and span[0] <= chance)
    sentences = _scores(summary, found), _chance(p, shuffles), _interval(summary, found, bool(span), disagree)
    paragraphs = [" ".join(filter(None, sentences))]
    if summary["kind"] == "prediction":
        paragraphs.append(model_sentence(summary))
    else:
        paragraphs += [
            best_baseline(summary),
            summary["others"] and others_sentence(summary),
            summary["gaps"] and " ".join(gap_sentences(summary)),
            *local_sentences(summary),
            *significance_paragraphs(results),
        ]
        tiles += significance_tiles(results) + local_tiles(summary)
    return {
        "headline": _headline(summary, value, p),
        "tiles": tiles,
        "paragraphs": list(filter(None, paragraphs)),
    }


def _headline(summary: dict[str, Any], value: float | None, p: float | None) -> str:
    subject = f"“{summary['target']}”"
    if trained := summary["settings"].get("train_on"):
        subject += f" within “{trained}”"
    if p is None:
        return f"The prediction of {subject} was not tested against chance."
    if p > LEVEL:
        return f"There is no clear evidence that the model predicts {subject} better than chance."
    if value is not None and value <= 1 / (len(summary["classes"]) or np.inf):
        return f"The model predicts {subject} better than shuffled labels, but no better than a fixed guess."
    return f"The model predicts {subject} better than chance."


def _scores(summary: dict[str, Any], found: Predictions) -> str:
    shown = {name: score(name, value) for name, value in summary["scores"].items()}
    where = "On samples that it was not trained on"
    if summary["kind"] == "prediction":
        where = f"On the {counted(len(found.target), 'samples')} with a label"
    if found.classes and summary["scores"]["balanced_accuracy"] is None:
        return (
            f"{where}, the accuracy was {shown['accuracy']}. Balanced accuracy needs samples of every class."
        )
    if found.classes:
        share = shown["balanced_accuracy"]
        return f"{where}, the model was right {share} of the time, with each class given equal weight."
    guess = number(np.mean(np.abs(found.target - found.target.mean())))
    return (
        f"{where}, the model had an R2 (the share of variance explained) of {shown['r2']}, and its "
        f"predictions correlated with the observed values at r = {shown['r']}. Its mean absolute error was "
        f"{shown['mae']}, against {guess} for always guessing the mean, in units of “{summary['target']}”."
    )


def _chance(p: float | None, shuffles: int) -> str:
    if p is None:
        return "" if shuffles else "No labels were shuffled, so the score has no p-value."
    as_good = round(p * (shuffles + 1)) - 1
    if as_good:
        return f"Shuffled labels did at least as well in {as_good:,} of {counted(shuffles, 'permutations')}."
    return (
        f"Shuffled labels never did as well, so p = {number(p)} is the smallest that "
        f"{counted(shuffles, 'permutations')} can give."
    )


def _interval(summary: dict[str, Any], found: Predictions, has_one: bool, holds_chance: bool) -> str:
    if not has_one:
        few = f"There is no interval, since it takes {FEWEST_UNITS} independent groups of samples."
        return few if found.n_units < FEWEST_UNITS else ""
    text = "The interval allows for the variability of training as well as of testing."
    if summary["kind"] == "prediction":
        text = "The interval is that of this one model, on other samples like these."
    elif summary["sites"] and summary["sites"]["held_out"]:
        text += f" It does not allow for differences between levels of “{summary['sites']['column']}”."
    return text + " It reaches the chance level, but the p-value is the test against chance." * holds_chance
