"""How much each region or modality contributes, and whether that is more than by chance."""

from dataclasses import dataclass

import numpy as np

from nipype_pronto.core.arrays import Floats
from nipype_pronto.core.inference.corrections import TIE, exceedance
from nipype_pronto.core.model.analysis import Analysis
from nipype_pronto.core.model.linear_model import DualModels


@dataclass(frozen=True)
class Part:
    """A row of the region table: a region of a modality or, for MKL with no atlas, a whole modality."""

    view: int
    region: str | None
    n_features: int


def tabulates_regions(analysis: Analysis) -> bool:
    """Whether regions are summarised from voxel weights, as they are when the machine does not weigh them."""
    return not analysis.learns_kernels and any(view.regions for view in analysis.views)


def list_parts(analysis: Analysis) -> list[Part]:
    """The rows of the region table, modality after modality."""
    parts = []
    for index, view in enumerate(analysis.views):
        if view.regions:
            sizes = view.regions.sizes.tolist()
            parts += [Part(index, name, size) for name, size in zip(view.regions.names, sizes, strict=True)]
        elif analysis.learns_kernels:
            parts.append(Part(index, None, view.n_features))
    return parts


def region_sums(analysis: Analysis, view: int, magnitudes: Floats, features: slice) -> Floats:
    """(B, C, regions of all modalities): the sums of (B, C, width) magnitudes within each."""
    counts = [len(one.regions.names) if one.regions else 0 for one in analysis.views]
    sums = np.zeros((*magnitudes.shape[:2], sum(counts)))
    if regions := analysis.views[view].regions:
        codes = regions.of_feature[features]
        present = np.unique(codes[codes >= 0])
        members = (codes[:, None] == present).astype(magnitudes.dtype)
        totals = magnitudes.reshape(-1, len(codes)) @ members
        sums[..., sum(counts[:view]) + present] = totals.reshape(*magnitudes.shape[:2], -1)
    return sums


def contributions(analysis: Analysis, duals: DualModels, sums: Floats | None) -> Floats:
    """(B, C, parts), summing to 1: β for MKL, and otherwise the mean |w| from `region_sums`."""
    sizes = np.array([part.n_features for part in list_parts(analysis)])
    return _shares(duals.kernel_weights if sums is None else sums / sizes)


def fold_summary(shares: Floats) -> dict[str, Floats]:
    """(C, parts) spread, frequency of selection and mean rank (1 is the largest) of (folds, C, parts)."""
    ranks = np.empty_like(shares)
    for index in np.ndindex(*shares.shape[:2]):
        ordered = np.sort(-shares[index])
        ranks[index] = (
            ordered.searchsorted(-shares[index]) + ordered.searchsorted(-shares[index], "right") + 1
        ) / 2
    return {
        "weight_sd": shares.std(axis=0),
        "selected": np.mean(shares > 0, axis=0),
        "mean_rank": ranks.mean(axis=0),
    }


def region_pvalues(analysis: Analysis, duals: DualModels, sums: Floats | None) -> dict[str, Floats]:
    """(C, parts) one-sided p-values, plain and corrected over parts and contrasts, from draws 0 to B."""
    if sums is None:
        # β itself has no power where shuffles choose a strong penalty, which gives one kernel all of it.
        # This is left unstandardised, or regions that shuffles seldom select would own the maximum.
        statistic, tie = duals.explained, 0.1 * TIE * duals.explained.max()
    else:
        shares = contributions(analysis, duals, sums)
        spread = shares.std(axis=0)
        statistic, tie = (
            (shares - shares.mean(axis=0)) / np.where(spread > 1e-6 * shares.mean(), spread, np.inf),
            TIE,
        )
    return {
        "p": np.mean(statistic >= statistic[0] - tie, axis=0),
        "p_fwe": exceedance(statistic.max(axis=(1, 2)), statistic[0] - tie),
    }


def _shares(values: Floats) -> Floats:
    total = values.sum(axis=-1, keepdims=True)
    return values / np.where(total > 0, total, np.inf)
