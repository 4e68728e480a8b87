"""Sentences about the confounds, sites and lesion volume, for the terminal, the report and the methods."""

from collections.abc import Iterator
from typing import Any

from nipype_pronto.core.inference.corrections import LEVEL
from nipype_pronto.core.preprocessing.site_scales import UNSEEN_SITES
from nipype_pronto.io.study.cells import name_key
from nipype_pronto.report.text.citations import cite
from nipype_pronto.report.text.names import SCORE_NAMES, listed, number, quoted, score


def baseline_name(baseline: dict[str, Any]) -> str:
    """Such as "age alone" and "age and site together"."""
    return f"{listed(baseline['covariates'])} {'alone' if len(baseline['covariates']) == 1 else 'together'}"


def best_baseline(summary: dict[str, Any]) -> str:
    """How the model compares with the covariates that do best on its leading score, if it has any."""
    lead, own = next(iter(summary["scores"].items()))
    scored = [one for one in summary.get("baselines", ()) if one["scores"][lead] is not None]
    if not scored or own is None:
        return ""
    best = max(scored, key=lambda one: one["scores"][lead])
    name = SCORE_NAMES[lead].lower() if summary["classes"] else SCORE_NAMES[lead]
    text = (
        f"On the same folds, the {name} of {baseline_name(best)} was {score(lead, best['scores'][lead])}, "
        f"against the model's {score(lead, own)}."
    )
    if removed := [name for name in best["covariates"] if name_key(name) in _removed(summary)]:
        return f"{text} The model had to do without {listed(removed)}, which was removed from the features."
    return text + " So the model does no better than that." * (best["scores"][lead] >= own)


def _removed(summary: dict[str, Any]) -> set[str]:
    return set(map(name_key, summary["settings"]["confounds"]))


def tracking_covariates(summary: dict[str, Any]) -> Iterator[str]:
    """A sentence for each covariate that is associated with the target."""
    for one in summary.get("quality", {}).get("confounds", ()):
        if one["p"] <= LEVEL:
            p = "p < 0.001" if one["p"] < 0.001 else f"p = {number(one['p'])}"
            yield (
                f"{one['name']} tracks {summary['target']} (correlation {one['r']:.2f}, {p}), "
                "so their effects cannot be fully told apart."
            )


def covariate_methods(summary: dict[str, Any]) -> Iterator[str]:
    """How the covariates' own scores, and those of the sites, were made."""
    if alone := [one["covariates"][0] for one in summary["baselines"] if len(one["covariates"]) == 1]:
        model = (
            "logistic regression (C = 1, standardised columns, balanced classes)"
            if summary["classes"]
            else "least squares"
        )
        yield (
            f"For comparison, the target was predicted on the same folds by {model} from {quoted(alone)}"
            f"{', each alone and all together' if len(alone) > 1 else ' alone'}."
        )
    if sites := summary["sites"]:
        count = len(sites["rows"])
        yield f"The predictions were also scored within each of the {count} levels of “{sites['column']}”."


def harmonising_methods(summary: dict[str, Any]) -> Iterator[str]:
    """What `--harmonise` did."""
    if not (column := summary["settings"]["harmonise"]):
        return
    confounds = summary["settings"]["confounds"]
    kept = f"the target and {quoted(confounds)} as covariates" if confounds else "the target as a covariate"
    yield (
        f"Before that, each level of “{column}” was harmonised within the training samples. Its variance in "
        f"each feature was equalised as in ComBat {cite('johnson2007', 'fortin2018')}, with {kept}, "
        "and its mean was removed. Each level's decision values then got back "
        "its mean target, times the model's slope on held-out training samples."
    )
    unseen = (note for note in summary["notes"] if note.startswith(UNSEEN_SITES))
    yield from (f"In cross-validation, {note[0].lower()}{note[1:]}" for note in unseen)
