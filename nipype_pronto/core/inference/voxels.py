"""Each feature's weight against its own weights under permuted labels."""

import numpy as np

from nipype_pronto.core.arrays import Bools
from nipype_pronto.core.data.blocks import BlockResults, MapResults
from nipype_pronto.core.inference.base import NullMaps, Test
from nipype_pronto.core.inference.corrections import TIE, count_at_least, exceedance, false_discovery
from nipype_pronto.core.inference.sequential import refine_pvalues


class VoxelTest(Test):
    """Two-sided `p`, with `p_fdr`, and `p_fwe` from each map's largest |z| (Nichols and Holmes 2002)."""

    def from_null_maps(self, maps: NullMaps) -> BlockResults:
        count = count_at_least(maps.magnitudes, maps.magnitudes[0] - TIE)
        found = {"z": maps.z[0].copy(), "count": count, "centre": maps.centre, "spread": maps.spread}
        return BlockResults(found, maxima={"z": maps.magnitudes.max(axis=(1, 2))})

    def conclude(self, blocks: BlockResults) -> MapResults:
        z, p = blocks.maps["z"], refine_pvalues(self.analysis, blocks.maps)
        if self.analysis.learns_kernels:
            unused = self._without_weight()
            z[unused], p[unused] = 0, 1
        p_fdr, p_fwe = (
            false_discovery(p, blocks.maps["spread"] > 0),
            exceedance(blocks.maxima["z"], np.abs(z) - TIE),
        )
        return MapResults({"z": z, "p": p, "p_fdr": p_fdr, "p_fwe": p_fwe})

    def _without_weight(self) -> Bools:
        """(C, P): the features whose kernel the model leaves out."""
        kernels = [
            where.start + (np.zeros(len(one.features.mean), int) if one.part_of is None else one.part_of)
            for one, where in zip(self.analysis.modalities, self.analysis.kernel_slices, strict=True)
        ]
        return self.model.fits.kernel_weights[0][:, np.concatenate(kernels)] == 0
