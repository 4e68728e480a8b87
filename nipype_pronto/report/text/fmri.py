"""The methods text on how fMRI runs became samples."""

from collections.abc import Iterator
from typing import Any

from nipype_pronto.report.text.citations import cite
from nipype_pronto.report.text.names import quoted

DRIFTS = {
    "linear": "its mean and linear trend",
    "polynomial": "polynomial trends",
    "cosine": "its mean and cosine drifts with periods of 128 s or more",
}


def fmri_methods(settings: dict[str, Any]) -> Iterator[str]:
    """Sentences on the connectomes, volumes or betas. Results from before a setting existed lack it."""
    if kind := settings.get("connectome"):
        measure = (
            f"partial correlation, with shrinkage {cite('ledoit2004')},"
            if kind == "partial"
            else "Pearson correlation"
        )
        yield (
            f"Each sample's parcel time series gave one connectome in nilearn {cite('abraham2014')}: the "
            f"{measure} of each pair of parcels, after Fisher's z transform."
        )
    if not settings["events"]:
        return
    if betas := settings.get("betas"):
        yield (
            f"Events were convolved with SPM's canonical haemodynamic response {cite('friston1998')} "
            f"in nilearn {cite('abraham2014')}, and betas were estimated by ordinary least squares, "
        ) + (
            f"in a model for each trial with one regressor for all other trials {cite('mumford2012')}."
            if betas == "trial"
            else "in a model for each run with a regressor for each condition"
            + ", split by the event columns that chose samples"
            * bool(settings["where"] or settings["train_on"])
            + "."
        )
    else:
        yield f"Volumes were assigned to events after a delay of {settings['hrf_delay']:g} s."
    removed = [DRIFTS[settings["detrend"]]] if settings["detrend"] in DRIFTS else []
    if settings["run_confounds"]:
        removed = [*(removed or ["its mean"]), f"the confounds {quoted(settings['run_confounds'])}"]
    if removed:
        yield f"From each run, {' and '.join(removed)} were regressed out{' in the same fit' * bool(betas)}."
    if settings.get("zscore"):
        yield (
            f"Each feature's {'cleaned ' * bool(removed)}time series was z-scored over all the volumes of "
            f"its run{', before the betas were estimated' * bool(betas)}."
        )
