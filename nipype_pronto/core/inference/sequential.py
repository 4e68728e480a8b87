"""Finer permutation p-values by sequential stopping (Besag and Clifford 1991).

Shuffles come in stages. A feature stops at the first stage's end by which `ENOUGH` draws have reached its
statistic, and its p-value is the share of draws so far that did. Since it goes on only while that share is
smaller than any that it could stop with, the p-value stays valid.
"""

from math import ceil

import numpy as np

from nipype_pronto.core.arrays import Floats, Ints
from nipype_pronto.core.data.blocks import Maps, tiles
from nipype_pronto.core.model.analysis import Analysis
from nipype_pronto.core.model.linear_model import Projector, tested_weights
from nipype_pronto.core.model.training import train
from nipype_pronto.core.parallel import ordered_map
from nipype_pronto.core.progress import counter, listening
from nipype_pronto.settings import ValidationSettings

ENOUGH = 20
GROWTH = 3
DRAWS_AT_ONCE = 8192
VALUES_KEPT = 2**25


def count_at_least(magnitudes: Floats, threshold: Floats) -> Floats:
    """How many of the draws along the first axis reach the threshold."""
    reached = (magnitudes >= threshold).view(np.uint8)
    return np.add.reduce(reached, dtype=np.min_scalar_type(len(reached))).astype(np.float64)


def refine(analysis: Analysis, validation: ValidationSettings, found: list[Maps]) -> list[Floats]:
    """(C, p) p-values for each modality, from the first stage's `count`, `threshold` and `centre`."""
    done = validation.permutations + 1
    goal = max(done, ceil(round(1 / validation.min_p, 6))) if validation.min_p else done
    counts = [maps["count"].copy() for maps in found]
    pvalues: list[Floats] = [count / done for count in counts]
    active = [(count < ENOUGH) & (maps["spread"] > 0) for count, maps in zip(counts, found, strict=True)]
    advance = counter("Refining p-values", goal - done) if goal > done else None
    kept: dict[tuple[int, int], tuple[Ints, Floats]] = {}

    def promising(view: int, block: int) -> tuple[Ints, Floats]:
        """The active features of a block and their values, from memory if they are few enough."""
        features = analysis.views[view].features
        where = features.blocks[block]
        columns, values = kept.get((view, block)) or (
            np.arange(where.start, where.stop),
            features.read(block),
        )
        still = active[view][:, columns].any(axis=0)
        selection = (columns, values) if still.all() else (columns[still], values.compress(still, axis=1))
        if few_are_active:
            kept[view, block] = selection
        return selection

    def count_block(job: tuple[int, int, Projector]) -> None:
        view, block, null = job
        columns, values = promising(view, block)
        for tile, where in tiles(values, slice(0, len(columns)), len(null.rows)):
            weights, centre = null(tile, columns[where]), found[view]["centre"][:, columns[where]]
            if centre.any():
                weights -= centre
            threshold = found[view]["threshold"][:, columns[where]]
            counts[view][:, columns[where]] += count_at_least(np.abs(weights, out=weights), threshold)

    while advance and done < goal and any(one.any() for one in active):
        few_are_active = sum(one.any(axis=0).sum() for one in active) * len(analysis.samples) < VALUES_KEPT
        stage_end = min(goal, done * GROWTH)
        for start in range(done, stage_end, DRAWS_AT_ONCE):
            with listening(None):
                duals = train(
                    analysis, range(start, min(start + DRAWS_AT_ONCE, stage_end)), validation.seed
                ).duals
            for view, one in enumerate(analysis.views):
                null = tested_weights(analysis, duals, view)
                list(ordered_map(count_block, [(view, b, null) for b in range(len(one.features.blocks))]))
            advance(len(duals))
        done = stage_end
        for view, going in enumerate(active):
            pvalues[view][going] = counts[view][going] / done
            going &= counts[view] < ENOUGH
    return pvalues
