"""The association test: does each feature, taken alone, vary with the label?"""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from nipype_pronto.core.analysis import Analysis
from nipype_pronto.core.arrays import Floats, Ints, reciprocal, row_slices
from nipype_pronto.core.data.blocks import Block, BlockResults, MapResults
from nipype_pronto.core.data.design_matrix import whiten
from nipype_pronto.core.data.groups import combine, group_means
from nipype_pronto.core.inference.base import Test
from nipype_pronto.core.inference.corrections import count_at_least, exceedance, false_discovery
from nipype_pronto.core.inference.permutations import DRAWS_PER_SEED, Permutations
from nipype_pronto.core.inference.sequential import refine_pvalues
from nipype_pronto.core.inference.unequal_variances import RobustT, WildBootstrap
from nipype_pronto.core.inference.uneven_averages import averaging_skews

TIE = 1e-4
"""Of the squared statistic."""
MOST_FLIPS = 500


class AssociationTest(Test):
    """A t statistic that allows for unequal variances, with its permutation p-values.

    Features x and labels y are averaged over the units that move whole, and cleared of covariates and of the
    means of the exchangeability blocks. The statistic is Σxy / √Σx²y² (DiCiccio and Romano 2017). It is
    published on the scale of t, and equals the ordinary t for two equal groups, and the paired t for pairs.

    Where variances differ, permutations alone reject too often in small groups and in the far tail. So each
    p-value is at least that of a `RobustT`, and each family-wise one at least that of a `WildBootstrap`.
    """

    name = "association"

    @classmethod
    def applies(cls, analysis: Analysis) -> bool:
        return super().applies(analysis) and not averaging_skews(analysis)

    def from_block(self, block: Block) -> BlockResults:
        products, pieces = self._observed_and_permuted, []
        for tile in block.tiles((self.analysis.validation.permutations + 1) * self.analysis.contrasts):
            values = self._unit_values(tile)
            signs, squares = products(values)
            count = count_at_least(squares, squares[0] - TIE)
            maps = {
                "association": np.sqrt(squares[0]) * signs,
                "association count": count,
                "association robust": np.array([test.statistic(values) for test in self._robust_tests]),
            }
            maxima = {
                "association": squares.max(axis=(1, 2)),
                "association flipped": np.max([one.largest(values) for one in self._bootstraps], axis=0),
            }
            pieces.append(BlockResults(maps, maxima=maxima))
        return BlockResults.join(pieces)

    def conclude(self, blocks: BlockResults) -> MapResults:
        statistic, blocks_of = blocks.maps["association"].astype(np.float64), self._permutations.blocks
        n_units = len(blocks_of.row_of_unit)
        freedom = max(n_units - len(np.unique(blocks_of.pool_of_unit)) - self._covariates.shape[1] - 1, 1)
        t = statistic * np.sqrt(freedom / np.maximum(n_units - statistic**2, 1e-6))

        def permuted(draws: range) -> Callable[[Block, np.ndarray], Floats]:
            products = self._products(draws)
            return lambda block, columns: products(self._unit_values(block))[1]

        thresholds = statistic**2 - TIE
        p = refine_pvalues(self.analysis, blocks.maps["association count"], thresholds, permuted)
        robust = zip(self._robust_tests, blocks.maps["association robust"], strict=True)
        p = np.maximum(p, [test.pvalues(statistics) for test, statistics in robust])
        p_fwe = np.max(
            [
                p,
                *(
                    exceedance(blocks.maxima[name], thresholds)
                    for name in ("association", "association flipped")
                ),
            ],
            axis=0,
        )
        spread = self.analysis.spread_over_features
        return MapResults(
            {
                "association_t": spread(t, 0),
                "association_p": spread(p, 1),
                "association_p_fdr": spread(false_discovery(p, statistic != 0), 1),
                "association_p_fwe": spread(p_fwe, 1),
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
    def _observed_and_permuted(self) -> Callable[[Floats], tuple[Floats, Floats]]:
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

    def _unit_values(self, block: Block) -> Floats:
        """(units, width) residuals, scaled so that their squares fit in float32."""
        values = self._residuals(block.values)
        return (values * reciprocal(np.abs(values).max(axis=0))).astype(np.float32, copy=False)

    def _unit_labels(self, draws: range) -> Floats:
        """(draws * C, units) residuals with an SD of 1."""
        contrasts, n_units = self.analysis.contrasts, len(self._permutations.labels)
        labels = np.empty((len(draws), contrasts, n_units), np.float32)
        for rows in row_slices((len(draws), len(self.analysis.samples)), least=DRAWS_PER_SEED):
            drawn = self._permutations[draws[rows].start : draws[rows].stop]
            targets = self.analysis.machine_targets(drawn.target)
            some = self._residuals((targets - targets.mean(axis=1, keepdims=True)).T).T
            labels[rows] = (some * reciprocal(some.std(axis=1, keepdims=True))).reshape(
                -1, contrasts, n_units
            )
        return labels.reshape(-1, n_units)

    def _products(self, draws: range) -> Callable[[Floats], tuple[Floats, Floats]]:
        """The function from unit values to (C, width) signs in the first draw, and (B, C, width) squares."""
        labels = self._unit_labels(draws)
        # With two equal groups, every draw has the same squares, which saves a product.
        even = all(np.allclose(labels[rows] ** 2, labels[0] ** 2) for rows in row_slices(labels.shape))
        squares = np.square(labels[:1] if even else labels)

        def products(values: Floats) -> tuple[Floats, Floats]:
            sums = (labels @ values).reshape(len(draws), self.analysis.contrasts, -1)
            signs, variances = np.sign(sums[0]), squares @ np.square(values)
            variances += 1e-12
            np.square(sums, out=sums)
            sums /= variances.reshape(sums.shape) if len(squares) > 1 else variances
            return signs, sums

        return products

    @cached_property
    def _observed_designs(self) -> list[tuple[Floats, Ints, Floats]]:
        """For each contrast, the units' labels, pools and covariates."""
        pools = combine(self._permutations.blocks.pool_of_unit)
        return [(labels, pools, self._covariates) for labels in self._unit_labels(range(1))]

    @cached_property
    def _robust_tests(self) -> list[RobustT]:
        return [RobustT(*design) for design in self._observed_designs]

    @cached_property
    def _bootstraps(self) -> list[WildBootstrap]:
        options = self.analysis.validation
        shape = min(options.permutations, MOST_FLIPS), len(self._covariates)
        flips = np.random.default_rng([options.seed, 4]).choice(np.array([-1, 1], np.float32), shape)
        return [WildBootstrap(*design, flips) for design in self._observed_designs]
