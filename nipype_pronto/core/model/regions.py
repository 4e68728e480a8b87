"""How much each region or modality contributes to a model."""

from typing import NamedTuple

import numpy as np

from nipype_pronto.core.analysis import Analysis
from nipype_pronto.core.arrays import Floats, reciprocal
from nipype_pronto.core.data.blocks import Block
from nipype_pronto.core.model.linear_model import DualModels


class RegionRow(NamedTuple):
    """A row of the region table: a region of a modality or, for MKL with no atlas, a whole modality."""

    modality: int
    name: str | None
    n_features: int


def tabulates_regions(analysis: Analysis) -> bool:
    """Whether regions are summarised from voxel weights, as they are when the machine does not weigh them."""
    return not analysis.learns_kernels and any(one.regions for one in analysis.modalities)


def list_regions(analysis: Analysis) -> list[RegionRow]:
    """The rows of the region table, modality after modality."""
    rows = []
    for index, modality in enumerate(analysis.modalities):
        if regions := modality.regions:
            rows += [
                RegionRow(index, *row) for row in zip(regions.names, regions.sizes.tolist(), strict=True)
            ]
        elif analysis.learns_kernels:
            rows.append(RegionRow(index, None, modality.n_features))
    return rows


def region_sums(analysis: Analysis, block: Block, magnitudes: Floats) -> Floats:
    """(B, C, regions of all modalities): the sums of a block's (B, C, width) magnitudes within each."""
    counts = [len(one.regions.names) if one.regions else 0 for one in analysis.modalities]
    sums = np.zeros((*magnitudes.shape[:2], sum(counts)))
    if regions := analysis.modalities[block.modality].regions:
        codes = regions.of_feature[block.features]
        present = np.unique(codes[codes >= 0])
        members = (codes[:, None] == present).astype(magnitudes.dtype)
        totals = magnitudes.reshape(-1, len(codes)) @ members
        sums[..., sum(counts[: block.modality]) + present] = totals.reshape(*magnitudes.shape[:2], -1)
    return sums


def contributions(analysis: Analysis, fits: DualModels, sums: Floats | None) -> Floats:
    """(B, C, regions), summing to 1: β for MKL, and otherwise the mean |w| from `region_sums`."""
    values = (
        fits.kernel_weights if sums is None else sums / [row.n_features for row in list_regions(analysis)]
    )
    return values * reciprocal(values.sum(axis=-1, keepdims=True))


def fold_summary(shares: Floats) -> dict[str, Floats]:
    """(C, regions) spread, frequency of selection and mean rank (1 is the largest) of (folds, C, regions)."""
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
