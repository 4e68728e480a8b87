"""The association test: does each feature, taken alone, vary with the label?"""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from nipype_pronto.core.arrays import Floats, reciprocal
from nipype_pronto.core.data.blocks import Block, BlockResults, MapResults
from nipype_pronto.core.data.design_matrix import whiten
from nipype_pronto.core.data.groups import group_means
from nipype_pronto.core.inference.base import Test
from nipype_pronto.core.inference.corrections import count_at_least, exceedance, false_discovery
from nipype_pronto.core.inference.permutations import Permutations
from nipype_pronto.core.inference.sequential import refine_pvalues

TIE = 1e-4
"""Of the squared statistic."""


class AssociationTest(Test):
    """A t statistic that allows for unequal variances, with its permutation p-values.

    Features x and labels y are averaged over the units that move whole, and cleared of covariates and of the
    means of the exchangeability blocks. The statistic is Σxy / √Σx²y² (DiCiccio and Romano 2017). It is
    published on the scale of t, and equals the ordinary t for two equal groups, and the paired t for pairs.
    """

    name = "association"

    def from_block(self, block: Block) -> BlockResults:
        products, pieces = self._observed_and_permuted, []
        for tile in block.tiles((self.analysis.validation.permutations + 1) * self.analysis.contrasts):
            signs, squares = products(tile)
            count = count_at_least(squares, squares[0] - TIE)
            maps = {"association": np.sqrt(squares[0]) * signs, "association count": count}
            pieces.append(BlockResults(maps, maxima={"association": squares.max(axis=(1, 2))}))
        return BlockResults.join(pieces)

    def conclude(self, blocks: BlockResults) -> MapResults:
        statistic, blocks_of = blocks.maps["association"].astype(np.float64), self._permutations.blocks
        n_units = len(blocks_of.row_of_unit)
        freedom = max(n_units - len(np.unique(blocks_of.pool_of_unit)) - self._covariates.shape[1] - 1, 1)
        t = statistic * np.sqrt(freedom / np.maximum(n_units - statistic**2, 1e-6))

        def permuted(draws: range) -> Callable[[Block, np.ndarray], Floats]:
            products = self._products(draws)
            return lambda block, columns: products(block)[1]

        thresholds = statistic**2 - TIE
        p = refine_pvalues(self.analysis, blocks.maps["association count"], thresholds, permuted)
        spread = self.analysis.spread_over_features
        return MapResults(
            {
                "association_t": spread(t, 0),
                "association_p": spread(p, 1),
                "association_p_fdr": spread(false_discovery(p, statistic != 0), 1),
                "association_p_fwe": spread(exceedance(blocks.maxima["association"], thresholds), 1),
            }
        )

    @cached_property
    def _permutations(self) -> Permutations:
        return Permutations(self.analysis.samples, self.analysis.validation.seed)

    @cached_property
    def _covariates(self) -> Floats:
        """(units, k) orthonormal columns, apart from the blocks' means."""
        samples, blocks = self.analysis.samples, self._permutations.blocks
        columns = np.hstack(
            [np.empty((len(samples), 0)), *(one.values for one in (*samples.confounds, *samples.ipw))]
        )
        columns = group_means(blocks.unit_of_row, columns * reciprocal(np.ptp(columns, axis=0)))
        return whiten(blocks.within_pools(columns)) / np.sqrt(len(columns))

    @cached_property
    def _observed_and_permuted(self) -> Callable[[Block], tuple[Floats, Floats]]:
        return self._products(range(self.analysis.validation.permutations + 1))

    def _residuals(self, values: Floats) -> Floats:
        """(N, k) centred values as (units, k) residuals."""
        blocks, covariates = self._permutations.blocks, self._covariates.astype(values.dtype)
        whole = len(blocks.row_of_unit) == len(values)
        units = values[blocks.row_of_unit] if whole else group_means(blocks.unit_of_row, values)
        if whole and not covariates.size and not np.ptp(blocks.pool_of_unit):
            return units
        residuals = blocks.within_pools(units)
        residuals -= covariates @ (covariates.T @ residuals)
        # Where they explain all, only rounding is left.
        return residuals * (
            np.einsum("ij,ij->j", residuals, residuals) > 1e-9 * np.einsum("ij,ij->j", units, units)
        )

    def _products(self, draws: range) -> Callable[[Block], tuple[Floats, Floats]]:
        """The function that gives a block's (C, width) signs in the first draw, and (B, C, width) squares."""
        targets = self.analysis.machine_targets(self._permutations[draws.start : draws.stop].target)
        labels = self._residuals((targets - targets.mean(axis=1, keepdims=True)).T).T
        labels = np.ascontiguousarray(labels * reciprocal(labels.std(axis=1, keepdims=True)), np.float32)
        # With two equal groups, every draw has the same squares, which saves a product.
        squares = labels[:1] ** 2 if np.allclose(labels**2, labels[0] ** 2) else labels**2

        def products(block: Block) -> tuple[Floats, Floats]:
            values = self._residuals(block.values)
            values = (values * reciprocal(np.abs(values).max(axis=0))).astype(np.float32, copy=False)
            sums = (labels @ values).reshape(len(draws), self.analysis.contrasts, -1)
            signs, variances = np.sign(sums[0]), squares @ np.square(values, out=values)
            variances += 1e-12
            np.square(sums, out=sums)
            sums /= variances.reshape(sums.shape) if len(squares) > 1 else variances
            return signs, sums

        return products
