"""Finer permutation p-values by sequential stopping (Besag and Clifford 1991).

Permutations come in stages. A feature stops at the first stage's end by which `ENOUGH` draws have reached its
statistic, and its p-value is the share of draws so far that did. Since it goes on only while that share is
smaller than any that it could stop with, the p-value stays valid.
"""

from math import ceil

import numpy as np

from nipype_pronto.core.analysis import Analysis
from nipype_pronto.core.arrays import Floats
from nipype_pronto.core.data.blocks import Block, list_blocks, read_block
from nipype_pronto.core.inference.corrections import TIE, count_at_least
from nipype_pronto.core.model.linear_model import DualModels
from nipype_pronto.core.model.training import fit_draws
from nipype_pronto.core.parallel import ordered_map
from nipype_pronto.core.progress import counter, listening

ENOUGH = 20
GROWTH = 3
DRAWS_AT_ONCE = 8192
VALUES_KEPT = 2**25


def refine_pvalues(analysis: Analysis, first_stage: dict[str, Floats]) -> Floats:
    """(C, P) p-values down to `min_p`, from the first stage's `z`, `count`, `centre` and `spread`."""
    min_p, done = analysis.validation.min_p, analysis.validation.permutations + 1
    counts, centre, spread = first_stage["count"].copy(), first_stage["centre"], first_stage["spread"]
    pvalues, goal = counts / done, ceil(round(1 / min_p, 6)) if min_p else done
    if goal <= done:
        return pvalues
    threshold = (np.abs(first_stage["z"]) - TIE) * spread
    active = (counts < ENOUGH) & (spread > 0)
    advance, kept = counter("Refining p-values", goal - done), dict[tuple[int, int], Block]()

    def count_block(where: tuple[int, int]) -> None:
        block, start = (
            kept.get(where) or read_block(analysis.modalities, *where),
            analysis.feature_slices[where[0]].start,
        )
        still = active[:, start + block.features].any(axis=0)
        block = block if still.all() else block.take(np.flatnonzero(still))
        if few_are_active:
            kept[where] = block
        for tile in block.tiles(n_maps):
            weights, columns = weigh(tile), start + tile.features
            if centre[:, columns].any():
                weights -= centre[:, columns]
            counts[:, columns] += count_at_least(np.abs(weights, out=weights), threshold[:, columns])

    while done < goal and active.any():
        few_are_active = active.any(axis=0).sum() * len(analysis.samples) < VALUES_KEPT
        stage_end = min(goal, done * GROWTH)
        for first in range(done, stage_end, DRAWS_AT_ONCE):
            with listening(None):
                fits = fit_draws(analysis, range(first, min(first + DRAWS_AT_ONCE, stage_end)))
            assert isinstance(fits, DualModels)
            weigh, n_maps = fits.weights(analysis, "tested"), fits.intercept.size
            list(ordered_map(count_block, list_blocks(analysis.modalities)))
            advance(len(fits))
        done = stage_end
        pvalues[active] = counts[active] / done
        active &= counts < ENOUGH
    return pvalues
