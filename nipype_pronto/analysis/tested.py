"""What the p-value maps are about, where that is not every weight of the model itself."""

from nipype_pronto.core.analysis import Analysis
from nipype_pronto.core.data.blocks import MapResults
from nipype_pronto.core.inference.uneven_averages import averaging_skews
from nipype_pronto.core.model.training import tested_analysis

NOTHING_TESTED = "No feature has enough participants on each side to be tested. Lower --min-overlap."


def describe_tested(analysis: Analysis) -> MapResults:
    """The entry `tested` of the summary, with notes on the machine and the features that are tested."""
    tested, notes, own, least = tested_analysis(analysis), [], None, None
    if tested is not analysis:
        ridge = getattr(tested.machine, "relative_ridge", None)
        penalty = f"a ridge of {ridge:g} times the kernel's mean diagonal" if ridge else "a fixed penalty"
        own = f"{tested.machine.title} with {penalty}" + " and equal kernel weights" * analysis.learns_kernels
        if tested.settings.scale != analysis.settings.scale:
            own += ", on features scaled by their SD over all the samples"
        if analysis.samples.sites:
            own += ", with the sites' scales estimated without the labels"
        if analysis.settings.adapt:
            own = f"plain {own}"
        notes.append(
            f"P-value maps test the weights of a {own}, since a choice made from the labels would distort "
            "the test. Scores and weight maps are the model's own."
        )
    for modality, where in zip(analysis.modalities, analysis.feature_slices, strict=True):
        if modality.overlap is not None:
            count, least = analysis.testable[where].sum(), analysis.min_overlap
            notes.append(
                f"The maps of {modality.name} are binary, so only the {count:,} features that at least "
                f"{least} participants have and {least} lack are tested."
            )
    asked = analysis.validation.permutations and "association" in analysis.validation.tests
    if asked and averaging_skews(analysis):
        notes.append(
            "The association test is withheld, since the features are skewed, and the number of scans in an "
            "average goes with the label. Means of few would seem to differ from means of many. "
            "Leave --average out to get it."
        )
    summary = {"tested": {"machine": own, "n_features": analysis.testable.sum(), "min_overlap": least}}
    if analysis.testable.any():
        return MapResults(summary=summary, notes=notes)
    withheld = {"analytic": {"written": False, "reason": NOTHING_TESTED}}
    return MapResults(summary=summary | withheld, notes=[*notes, NOTHING_TESTED])
