"""Corrections for testing many features at once."""

import numpy as np

from nipype_pronto.core.arrays import Bools, Floats

LEVEL = 0.05
"""The p-value at which results count something as significant."""
CORRECTIONS = {
    "p_cluster": "cluster",
    "p_tfce": "TFCE",
    "p_fwe": "family-wise",
    "p_fdr": "FDR",
    "analytic_p_fdr": "analytic FDR",
    "association_p_fwe": "association family-wise",
    "association_p_fdr": "association FDR",
    "searchlight_p_cluster": "searchlight cluster",
    "searchlight_p_tfce": "searchlight TFCE",
    "searchlight_p_fwe": "searchlight family-wise",
}
"""The corrected maps that results count and show, the leading one first, and what each is called."""
TIE = 1e-3
"""Statistics within this many null SDs count as equal, so that rounding cannot break a tie."""
SCORE_TIE = 1e-5
"""The same for balanced accuracies and correlations, which may be summed in single precision."""


def count_significant(maps: dict[str, Floats]) -> dict[str, int]:
    """How many features each corrected map marks."""
    return {stat: int(np.sum(maps[stat] <= LEVEL)) for stat in CORRECTIONS if stat in maps}


def count_at_least(magnitudes: Floats, threshold: Floats) -> Floats:
    """How many of the draws along the first axis reach the threshold."""
    reached = (magnitudes >= threshold).view(np.uint8)
    return np.add.reduce(reached, dtype=np.min_scalar_type(len(reached))).astype(np.float64)


def exceedance(draws: Floats, values: Floats) -> Floats:
    """The share of the draws that are at least as large as each value."""
    return (len(draws) - np.sort(draws).searchsorted(values)) / len(draws)


def false_discovery(pvalues: Floats, tested: Bools) -> Floats:
    """Benjamini-Hochberg adjusted p-values over the tested entries; 1 elsewhere."""
    family = pvalues[tested]
    order = np.argsort(family)[::-1]
    family[order] = np.minimum.accumulate(family[order] * len(family) / np.arange(len(family), 0, -1))
    adjusted = np.ones_like(pvalues)
    adjusted[tested] = family
    return adjusted
