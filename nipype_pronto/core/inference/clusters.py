"""Tests of neighbouring features together: cluster mass, and threshold-free cluster enhancement."""

from abc import abstractmethod
from functools import cached_property
from itertools import count
from typing import ClassVar

import numpy as np

from nipype_pronto.core.arrays import Floats, Ints
from nipype_pronto.core.data.blocks import BlockResults, MapResults
from nipype_pronto.core.inference.base import NullMaps, Test
from nipype_pronto.core.inference.neighbours import Neighbours, label_clusters, list_above


class NeighbourhoodTest(Test):
    """Scores each feature above a threshold by its connected neighbours of the same sign.

    Few features pass, so a list of them stands for each map. The family-wise p-value compares a feature's
    score with the largest of each labelling, over all modalities and contrasts.
    """

    threshold: ClassVar[float]
    """Of |z|."""

    @classmethod
    @abstractmethod
    def score(cls, heights: Floats, links: Ints) -> Floats:
        """(k,) scores, from the (k,) |z| of features and (2, e) links from each to a higher neighbour."""

    def from_null_maps(self, maps: NullMaps) -> BlockResults:
        if self.analysis.modalities[maps.block.modality].contacts is None:
            return BlockResults()
        features = self.analysis.feature_slices[maps.block.modality].start + maps.block.features
        return list_above(self.name, self.threshold, maps.magnitudes, maps.deviations, features)

    @cached_property
    def neighbours(self) -> Neighbours:
        return Neighbours([one.contacts for one in self.analysis.modalities], self.analysis.feature_slices)

    def conclude(self, blocks: BlockResults) -> MapResults:
        analysis = self.analysis
        lonely = [one.name for one in analysis.modalities if one.contacts is None]
        notes = [
            f"The {self.name} test skips {', '.join(lonely)}, whose features have no known neighbours. "
            "It takes volumes, connectomes, or surfaces with --mesh."
        ] * bool(lonely)
        if f"{self.name} z" not in blocks.maps:
            return MapResults(notes=notes)
        n_draws = analysis.validation.permutations + 1
        p = self.neighbours.pvalues(self.name, self.score, blocks, n_draws, analysis.contrasts)
        return MapResults({f"p_{self.name}": p}, notes=notes)


class ClusterTest(NeighbourhoodTest):
    """A feature's score is its cluster's mass, the sum of |z| over it (Bullmore et al. 1999)."""

    name = "cluster"
    threshold = 2.58

    @classmethod
    def score(cls, heights: Floats, links: Ints) -> Floats:
        labels = label_clusters(len(heights), links)
        return np.bincount(labels, heights).astype(np.float64)[labels]

    def conclude(self, blocks: BlockResults) -> MapResults:
        results = super().conclude(blocks)
        if "p_cluster" in results.maps:
            z = self.analysis.spread_over_features(blocks.maps["z"], 0)
            results.summary["clusters"] = [
                cluster | {"patients": self._count_patients(cluster["modality"], members)}
                for cluster, members in self.neighbours.clusters(z, results.maps["p_cluster"])
            ]
        return results

    def _count_patients(self, index: int, features: Ints) -> int | None:
        """For lesions, how many participants have any of some ascending features."""
        modalities, samples = self.analysis.modalities, self.analysis.samples
        if modalities[index].overlap is None:
            return None
        store, affected = modalities[index].features, np.zeros(len(samples), bool)
        for number, where in enumerate(store.blocks):
            if len(inside := features[slice(*features.searchsorted([where.start, where.stop]))]):
                values = store.read(number)[:, inside - where.start] + store.mean[inside]
                affected |= (values > 1e-3 * values.max()).any(axis=1)
        return (
            int(affected.sum())
            if samples.participants is None
            else len(np.unique(samples.participants[affected]))
        )


class TFCETest(NeighbourhoodTest):
    """A feature's score is ∫ extent(h)^½ h² dh, from the threshold up to its |z| (Smith and Nichols 2009).

    Starting above 0 saves nearly all the work, and keeps the brain-wide clusters of low heights out of it.
    """

    name = "tfce"
    threshold = 2.0
    step = 0.1

    @classmethod
    def score(cls, heights: Floats, links: Ints) -> Floats:
        falling = np.argsort(-heights)
        links = np.argsort(falling).astype(np.int32)[links]
        depths, scores = -heights[falling], np.zeros(len(heights))
        for height in count(cls.threshold, cls.step):
            if not (above := int(depths.searchsorted(-height))):
                break
            links = links[:, np.maximum(*links) < above]
            labels = label_clusters(above, links)
            scores[falling[:above]] += (np.sqrt(np.bincount(labels)) * height**2 * cls.step)[labels]
        return scores
