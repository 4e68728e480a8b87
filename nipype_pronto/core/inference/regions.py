"""Whether a region or modality contributes more to the model than by chance."""

import numpy as np

from nipype_pronto.core.analysis import Analysis
from nipype_pronto.core.data.blocks import BlockResults, MapResults
from nipype_pronto.core.inference.base import NullMaps, Test
from nipype_pronto.core.inference.corrections import TIE, exceedance
from nipype_pronto.core.model.regions import contributions, list_regions, region_sums, tabulates_regions


class RegionTest(Test):
    """One-sided p-values for the region table, plain and corrected over regions and contrasts."""

    @classmethod
    def applies(cls, analysis: Analysis) -> bool:
        return bool(analysis.validation.permutations and list_regions(analysis))

    def from_null_maps(self, maps: NullMaps) -> BlockResults:
        if not tabulates_regions(self.analysis):
            return BlockResults()
        return BlockResults(sums={"regions": region_sums(self.analysis, maps.block, np.abs(maps.weights))})

    def conclude(self, blocks: BlockResults) -> MapResults:
        fits = self.model.fits
        if self.analysis.learns_kernels:
            # β itself has no power where permutations choose a strong penalty: one kernel gets all of it.
            # This is left unstandardised, or regions that permutations seldom select would own the maximum.
            statistic, tie = fits.explained, 0.1 * TIE * fits.explained.max()
        else:
            shares = contributions(self.analysis, fits, blocks.sums["regions"])
            spread = shares.std(axis=0)
            statistic = (shares - shares.mean(axis=0)) / np.where(
                spread > 1e-6 * shares.mean(), spread, np.inf
            )
            tie = TIE
        p = np.mean(statistic >= statistic[0] - tie, axis=0)
        return MapResults(
            regions={"p": p, "p_fwe": exceedance(statistic.max(axis=(1, 2)), statistic[0] - tie)}
        )
