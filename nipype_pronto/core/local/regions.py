"""A cross-validated score for each atlas region alone."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from nipype_pronto.core.analysis import Analysis
from nipype_pronto.core.arrays import Floats
from nipype_pronto.core.data.features import FeatureSubset
from nipype_pronto.core.inference.corrections import SCORE_TIE, exceedance
from nipype_pronto.core.local.alone import local_analysis, score_alone
from nipype_pronto.core.parallel import WHOLE, Shard, ordered_map, share_of
from nipype_pronto.core.progress import tracked
from nipype_pronto.core.validation.cross_validation import score_permutations
from nipype_pronto.core.validation.folds import Folds
from nipype_pronto.core.validation.scores import shortfall, tested_score
from nipype_pronto.errors import InputError


@dataclass(frozen=True)
class RegionScores:
    """The scores of R regions under B labellings, of which the first is the observed one."""

    regions: list[tuple[int, int]]
    """Each region's modality, and its index among that modality's regions."""
    scores: dict[str, Floats]
    """(B, R)."""
    classes: tuple[str, ...]
    unequal_blocks: bool
    """As `Permutations.unequal_blocks`."""

    @property
    def tested(self) -> Floats:
        """(B, R) values of the `tested_score`."""
        return self.scores[tested_score(self.classes)[0]]

    @staticmethod
    def join(shards: Sequence["RegionScores"]) -> "RegionScores":
        """Put together shards of the regions. The first is never empty."""
        filled = [one for one in shards if one.regions]
        scores = {name: np.hstack([one.scores[name] for one in filled]) for name in shards[0].scores}
        return replace(shards[0], regions=[region for one in filled for region in one.regions], scores=scores)

    def pvalues(self) -> dict[str, Floats]:
        """(R,) `p` of each region, and `p_fwe` from the best region of each labelling."""
        if len(self.tested) == 1:
            return {}
        scores, scored = np.nan_to_num(self.tested, nan=-np.inf), ~np.isnan(self.tested[0])
        scores[1:] += self.unequal_blocks * shortfall(self.tested[1:], tested_score(self.classes)[1])
        pvalues = {
            "p": np.mean(scores >= scores[0] - SCORE_TIE, axis=0),
            "p_fwe": exceedance(scores.max(axis=1), scores[0] - SCORE_TIE),
        }
        return {name: np.where(scored, p, np.nan) for name, p in pvalues.items()}


def score_regions(analysis: Analysis, folds: Folds, shard: Shard = WHOLE) -> RegionScores:
    """Cross-validate a shard's share of the regions. They all have the same folds and the same shuffles."""
    regions = [
        (index, region)
        for index, modality in enumerate(analysis.modalities)
        for region in range(len(modality.regions.names) if modality.regions else 0)
    ]
    if not regions:
        raise InputError("--per-region scores the regions of an atlas. Give one with --atlas.")
    analysis, regions = local_analysis(analysis), share_of(regions, shard)
    permutations = score_permutations(analysis, folds)
    labels = permutations[0 : analysis.validation.permutations + 1]

    def score(region: tuple[int, int]) -> dict[str, Floats]:
        modality = analysis.modalities[region[0]]
        assert modality.regions is not None
        members = np.flatnonzero(modality.regions.of_feature == region[1])
        return score_alone(analysis, modality, FeatureSubset(modality.features, members), folds, labels)

    results = (ordered_map if analysis.fits_in_parallel else map)(score, regions)
    found = list(tracked(results, "Scoring regions", len(regions)))
    names = found[0] if found else ()
    scores = {name: np.column_stack([one[name] for one in found]) for name in names}
    return RegionScores(regions, scores, analysis.samples.classes, permutations.unequal_blocks)
