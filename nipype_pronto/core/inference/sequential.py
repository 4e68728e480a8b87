"""Finer permutation p-values by sequential stopping (Besag and Clifford 1991).

Permutations come in stages. A feature stops at the first stage's end by which `ENOUGH` draws have reached its
statistic, and its p-value is the share of draws so far that did. Since it goes on only while that share is
smaller than any that it could stop with, the p-value stays valid.
"""

from collections.abc import Callable
from math import ceil

import numpy as np

from nipype_pronto.core.analysis import Analysis
from nipype_pronto.core.arrays import Floats, Ints
from nipype_pronto.core.data.blocks import Block, list_blocks, read_block
from nipype_pronto.core.inference.corrections import count_at_least
from nipype_pronto.core.parallel import ordered_map
from nipype_pronto.core.progress import counter, listening

ENOUGH = 20
GROWTH = 3
DRAWS_AT_ONCE = 8192
VALUES_KEPT = 2**25


def refine_pvalues(
    analysis: Analysis,
    counts: Floats,
    thresholds: Floats,
    permuted: Callable[[range], Callable[[Block, Ints], Floats]],
) -> Floats:
    """P-values of the testable features, down to `min_p`.

    Parameters
    ----------
    analysis : Analysis
    counts, thresholds : arrays of shape (C, testable features)
        How many draws of the first stage reached each observed statistic, and what reaching it takes.
    permuted : callable
        For some more draws, the function that gives the (draws, C, width) statistics of a block. It is also
        told which of the testable features those are.
    """
    min_p, done = analysis.validation.min_p, analysis.validation.permutations + 1
    pvalues, goal = counts / done, ceil(round(1 / min_p, 6)) if min_p else done
    if goal <= done:
        return pvalues
    counts, active = counts.copy(), (counts < ENOUGH) & (thresholds > 0)
    column_of = np.cumsum(analysis.testable) - 1
    advance, kept = counter("Refining p-values", goal - done), dict[tuple[int, int], Block]()

    def count_block(where: tuple[int, int]) -> None:
        block, start = (
            kept.get(where) or read_block(analysis.modalities, *where),
            analysis.feature_slices[where[0]].start,
        )
        block = block.take(np.flatnonzero(promising[start + block.features]))
        if few_are_active:
            kept[where] = block
        for tile in block.tiles(len(draws) * analysis.contrasts):
            columns = column_of[start + tile.features]
            counts[:, columns] += count_at_least(statistics(tile, columns), thresholds[:, columns])

    while done < goal and active.any():
        promising = analysis.testable & active[:, column_of].any(axis=0)
        few_are_active = promising.sum() * len(analysis.samples) < VALUES_KEPT
        stage_end = min(goal, done * GROWTH)
        for first in range(done, stage_end, DRAWS_AT_ONCE):
            draws = range(first, min(first + DRAWS_AT_ONCE, stage_end))
            with listening(None):
                statistics = permuted(draws)
            list(ordered_map(count_block, list_blocks(analysis.modalities)))
            advance(len(draws))
        done = stage_end
        pvalues[active] = counts[active] / done
        active &= counts < ENOUGH
    return pvalues
