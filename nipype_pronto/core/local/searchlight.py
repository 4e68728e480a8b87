"""The searchlight: a cross-validated score for the sphere around each feature (Kriegeskorte et al. 2006)."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from nipype_pronto.core.analysis import Analysis
from nipype_pronto.core.arrays import Floats, Ints
from nipype_pronto.core.data.blocks import BlockResults, MapResults
from nipype_pronto.core.data.features import ArrayFeatures, FeatureSubset
from nipype_pronto.core.inference.corrections import SCORE_TIE, exceedance
from nipype_pronto.core.inference.permutations import Labellings, Permutations
from nipype_pronto.core.local.alone import local_analysis, score_alone
from nipype_pronto.core.local.batched_ridge import BatchedRidge
from nipype_pronto.core.local.spheres import Structure
from nipype_pronto.core.machines.krr import KRR
from nipype_pronto.core.parallel import WHOLE, Shard, ordered_map, share_of
from nipype_pronto.core.progress import counter
from nipype_pronto.core.validation.cross_validation import score_permutations
from nipype_pronto.core.validation.folds import Folds
from nipype_pronto.core.validation.scores import shortfall, tested_score
from nipype_pronto.errors import InputError

RELATIVE_RIDGE = 1.0
"""The default penalty, in mean squared lengths of a centred sample. It suits an R² of about a half."""
KEPT_DRAWS = 100
"""The whole maps that are kept for a group test, the observed one among them (Stelzer et al. 2013)."""
LARGEST_SPHERE = 10_000
SPHERES_PER_TILE = 512


def check_places(structures: Sequence[Sequence[Structure]]) -> None:
    """Refuse a searchlight in which no modality has any structure."""
    if not any(structures):
        raise InputError(
            "--searchlight needs features that have places: voxels, or vertices with their --mesh."
        )


@dataclass(frozen=True)
class Searchlight:
    """The spheres of an analysis.

    Parameters
    ----------
    analysis : Analysis
    structures : sequence of sequence of Structure
        For each modality. One whose features have no places has none, and is skipped.
    radius : float
        In mm.
    """

    analysis: Analysis
    structures: Sequence[Sequence[Structure]]
    radius: float

    def __post_init__(self) -> None:
        check_places(self.structures)
        for structure in (one for own in self.structures for one in own):
            points = np.flatnonzero(structure.features >= 0)
            tried = points[:: max(1, len(points) // 20)]
            if (size := structure.spheres(tried, self.radius).shape[1]) > LARGEST_SPHERE:
                raise InputError(
                    f"Spheres with a radius of {self.radius:g} mm hold up to {size:,} features, and the "
                    f"limit is {LARGEST_SPHERE:,}. Give --searchlight a smaller radius."
                )

    @property
    def in_spheres(self) -> Analysis:
        """The analysis of one sphere. Ridge has a fixed penalty there, unless it is to be tuned."""
        analysis = local_analysis(self.analysis)
        machine = analysis.machine
        if isinstance(machine, KRR) and not (machine.ridge or machine.relative_ridge):
            return replace(analysis, machine=replace(machine, relative_ridge=RELATIVE_RIDGE))
        return analysis

    def scan(self, folds: Folds, shard: Shard = WHOLE) -> BlockResults:
        """Score a shard's share of the spheres, under the observed labels and under each shuffle."""
        analysis = self.in_spheres
        labels = score_permutations(analysis, folds)[0 : analysis.validation.permutations + 1]
        batched = BatchedRidge.applies(analysis)
        score = (
            BatchedRidge(analysis, folds, labels).score if batched else _one_by_one(analysis, folds, labels)
        )
        size = min(max(2**22 // (len(labels) * analysis.contrasts), 16), SPHERES_PER_TILE if batched else 32)
        everywhere = [(index, one) for index, own in enumerate(self.structures) for one in own]
        tiles = share_of([(index, one, tile) for index, one in everywhere for tile in one.tiles(size)], shard)
        advance = counter("Scoring spheres", sum(len(tile) for _, _, tile in tiles))

        def visit(tile: tuple[int, Structure, Ints]) -> BlockResults:
            index, structure, centres = tile
            members = structure.spheres(centres, self.radius)
            needed = np.unique(members[members >= 0])
            values = FeatureSubset(analysis.modalities[index].features, needed).read_all()
            scores = score(index, values, np.where(members < 0, -1, needed.searchsorted(members)))
            advance(len(centres))
            kept = {
                "feature": analysis.feature_slices[index].start + structure.features[centres],
                "size": np.sum(members >= 0, axis=1),
                "scores": scores[:, :KEPT_DRAWS].T.astype(np.float32),
            }
            return BlockResults(kept, maxima={"score": scores.max(axis=0)})

        return BlockResults.join(ordered_map(visit, tiles))

    def conclude(self, blocks: BlockResults) -> tuple[MapResults, Floats]:
        """The score map with its family-wise p-values, and the (draws, P) maps of the first labellings."""
        analysis, kept = self.in_spheres, blocks.maps["scores"]
        draws = np.full((len(kept), analysis.feature_slices[-1].stop), np.nan, np.float32)
        draws[:, blocks.maps["feature"]] = kept
        observed, (score, chance) = draws[:1].astype(np.float64), tested_score(analysis.samples.classes)
        summary = {
            "radius": self.radius,
            "score": score,
            "chance": chance,
            "n_spheres": kept.shape[1],
            "median_size": np.median(blocks.maps["size"]),
            "largest_size": blocks.maps["size"].max(),
            "batched": BatchedRidge.applies(analysis),
            "best": np.nanmax(observed),
        }
        maps: dict[str, Floats] = {"searchlight": observed}
        if analysis.validation.permutations:
            best = blocks.maxima["score"].copy()
            best[1:] += Permutations(analysis.samples, 0).unequal_blocks * shortfall(kept[1:], chance)
            p = exceedance(best, observed - SCORE_TIE)
            maps["searchlight_p_fwe"] = np.where(np.isnan(observed), np.nan, p)
        return MapResults(maps, summary={"searchlight": summary}, notes=self._notes(summary)), draws

    def _notes(self, summary: dict) -> list[str]:
        analysis, notes = self.analysis, []
        if skipped := [
            one.name for one, own in zip(analysis.modalities, self.structures, strict=True) if not own
        ]:
            notes.append(f"The searchlight skips {', '.join(skipped)}, whose features have no known places.")
        if summary["largest_size"] == 1:
            notes.append(f"Each sphere is a single feature: no two lie within {self.radius:g} mm.")
        sizes = np.unique(analysis.samples.target, return_counts=True)[1]
        unequal = bool(analysis.samples.classes) and sizes.max() > 1.5 * sizes.min()
        if unequal and analysis.settings.class_weight == "none":
            notes.append(
                "The classes differ in size, so a sphere will mostly predict the largest. "
                "The searchlight finds more with --class-weight balanced."
            )
        return notes


def _one_by_one(
    analysis: Analysis, folds: Folds, labels: Labellings
) -> Callable[[int, Floats, Ints], Floats]:
    """`BatchedRidge.score` for any machine and any options, at the cost of a whole analysis per sphere."""
    name, chance = tested_score(analysis.samples.classes)

    def score(modality: int, values: Floats, members: Ints) -> Floats:
        spheres = (ArrayFeatures(values[:, own[own >= 0]]) for own in members)
        found = (score_alone(analysis, analysis.modalities[modality], one, folds, labels) for one in spheres)
        return np.nan_to_num([one[name] for one in found], nan=chance)

    return score
