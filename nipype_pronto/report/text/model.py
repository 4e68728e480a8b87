"""The methods text on the operations and the machine."""

from collections.abc import Iterator
from typing import Any

from nipype_pronto.core.machines.svm import HARD_MARGIN, SOFT_MARGIN
from nipype_pronto.core.validation.folds import INNER_FOLDS
from nipype_pronto.io.study.cells import name_key
from nipype_pronto.report.text.adaptive import adaptive_methods
from nipype_pronto.report.text.citations import cite
from nipype_pronto.report.text.covariates import harmonising_methods
from nipype_pronto.report.text.names import counted, listed, number, quoted
from nipype_pronto.report.text.units import unit_noun

MACHINE_REFERENCES = {
    "svm": "cortes1995",
    "svr": "smola2004",
    "krr": "hoerl1970",
    "ridge": "hoerl1970",
    "logistic": "lecessie1992",
    "gpr": "rasmussen2006",
    "gpc": "rasmussen2006",
    "rvr": "tipping2001",
}
_LENGTH = "the mean squared length of a centred training sample"
DEFAULT_PENALTIES = {
    "logistic": f"C was 30 divided by {_LENGTH}",
    "svr": f"C was 5 times the SD of the training targets, divided by {_LENGTH}",
    "krr": "The ridge penalty was chosen within the training samples, by leaving out each {unit} in turn",
    "gpr": "The kernel's scale and the noise were set by the training samples' restricted likelihood",
    "gpc": "The kernel's scale was set by the training samples' marginal likelihood (Laplace approximation)",
    "rvr": "The prior and noise variances were set by the training samples' marginal likelihood",
}
DEFAULT_PENALTIES["ridge"] = DEFAULT_PENALTIES["krr"]
PARAMETERS = {"cost": "C", "ridge": "λ", "epsilon": "ε", "l1_ratio": "L1 ratio"}


def model_methods(summary: dict[str, Any]) -> Iterator[str]:
    """What was done to the features, and what was fitted to them."""
    yield from _operations(summary)
    yield from _machine(summary)


def _operations(summary: dict[str, Any]) -> Iterator[str]:
    settings, modalities, steps = summary["settings"], summary["modalities"], ["features were centred"]
    if scaled := [one["name"] for one in modalities if one["scaled"]]:
        which = "" if len(scaled) == len(modalities) else f"those of {quoted(scaled)} were "
        steps.append(f"{which}divided by their SD")
        if settings["scale"] == "controls":
            steps[-1] += f" among the controls, “{settings['controls']}” {cite('linn2016b')}"
    steps = [" and ".join(steps)]
    if settings["confounds"]:
        steps.append(f"the linear effects of {quoted(settings['confounds'])} were regressed out")
        steps[-1] += " " + cite("snoek2019")
    if settings["normalise"]:
        steps.append("each sample was then scaled to unit length, and the features centred again")
    yield f"In each fold, with parameters estimated from its training samples alone, {'; '.join(steps)}."
    yield from harmonising_methods(summary)
    sites = summary["sites"]
    plain = sites and sites["held_out"] and not settings["harmonise"]
    if plain and name_key(sites["column"]) in map(name_key, settings["confounds"]):
        yield (
            f"Each level of “{sites['column']}” lay in one fold, so its effect was not known when it was "
            "tested, and was not removed from the test samples."
        )
    weights = ["the inverse size of their class"] * (settings["class_weight"] == "balanced")
    if settings["sample_weights"]:
        weights.append(f"“{settings['sample_weights']}”")
    if settings["ipw"]:
        weights.append(f"inverse probability weights for {quoted(settings['ipw'])} {cite('linn2016a')}")
    if weights:
        yield f"Training samples were weighted by {listed(weights)}."


def _machine(summary: dict[str, Any]) -> Iterator[str]:
    settings, machine = summary["settings"], summary["machine"]
    name, ratio = machine["name"], settings["mkl"]
    work = " " + cite(MACHINE_REFERENCES[name]) if name in MACHINE_REFERENCES else ""
    each = ", fitted for each class against the rest" if len(summary["classes"]) > 2 else ""
    model = "plain model" if settings["adapt"] else "model"
    title = machine["title"].removeprefix("adaptive ") if settings["adapt"] else machine["title"]
    yield f"The {model} was a {title}{work} with a linear kernel{each}."
    if ratio is not None and len(summary["kernel_weights"]) > 1:
        penalty = "an L1 penalty" if ratio == 1 else f"an elastic-net penalty with an L1 ratio of {ratio:g}"
        penalty = "an elastic-net penalty" if summary["tuning"] and ratio else penalty
        yield (
            f"Each of the {counted(len(summary['kernel_weights']), 'kernels')}, one for each "
            f"{_kernel_parts(summary)}, was scaled to a mean diagonal of 1, and their weights were learnt "
            f"with the model under {penalty} {cite('rakotomamonjy2008', 'schrouff2018')}."
        )
        if summary["regions_evened"]:
            yield "The kernels were first rescaled so that random labels would favour none of them."
    elif len(summary["modalities"]) > 1:
        yield "The modalities' kernels were each scaled to a mean diagonal of 1, and summed."
    # A machine that was given as an object has settings of its own.
    is_default = settings["machine"] in (None, name) and not (settings["cost"] or settings["ridge"])
    if summary["tuning"]:
        yield (
            f"The penalty was chosen from {len(summary['tuning']['candidates'])} candidates by nested "
            f"cross-validation with {_inner_folds(summary)} inner folds {cite('varoquaux2017')}, "
            f"for the best {'balanced accuracy' if summary['classes'] else 'mean squared error'}."
        )
    elif is_default and (penalty := _default_penalty(summary)):
        yield penalty + ", on the kernel with equal weights" * (ratio is not None) + "."
    chosen = []
    for key, value in summary["chosen"].items():
        values = sorted(value.values()) if isinstance(value, dict) else [value]
        if key in PARAMETERS and (key != "l1_ratio" or summary["tuning"]):
            ends = dict.fromkeys([number(values[0]), number(values[-1])])
            chosen.append(f"{PARAMETERS[key]} = {' to '.join(ends)}")
    if chosen:
        yield f"The final {model} had {listed(chosen)}."
    yield from adaptive_methods(summary)


def _default_penalty(summary: dict[str, Any]) -> str:
    """The rule that set the penalty in this run."""
    name, features, samples = summary["machine"]["name"], summary["n_features"], summary["n_samples"]
    if name != "svm":
        unit = unit_noun(summary, summary["folds"]["groups"])
        return DEFAULT_PENALTIES.get(name, "").replace("{unit}", unit.one)
    if features >= 2 * samples or summary["format_version"] < 3:
        start = f"{HARD_MARGIN:,.0f}" if features > HARD_MARGIN else "the number of features"
    elif features <= samples - max(row["n"] for row in summary["fold_scores"]):
        start = f"{min(SOFT_MARGIN, features):g}"
    else:
        return (
            "C was set from the ratio of features to training samples, by geometric interpolation between "
            f"{SOFT_MARGIN:g} at a ratio of 1 and the number of features at a ratio of 2, and was divided by "
            + _LENGTH
        )
    return f"C was {start} divided by {_LENGTH}"


def _kernel_parts(summary: dict[str, Any]) -> str:
    plain = [one["name"] for one in summary["modalities"] if not one["regions"]]
    if len(plain) == len(summary["modalities"]):
        return "modality"
    return "region" + (f" and for {quoted(plain)}" if plain else "")


def _inner_folds(summary: dict[str, Any]) -> str:
    """They are unions of the other outer folds, where there are several."""
    outer = summary["folds"]["count"]
    return str(min(INNER_FOLDS, outer - 1)) if outer > 2 else f"up to {INNER_FOLDS}"
