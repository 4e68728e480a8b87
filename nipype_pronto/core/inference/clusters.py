"""Tests of neighbouring features together: cluster mass, and threshold-free cluster enhancement."""

from abc import abstractmethod
from collections.abc import Iterator
from itertools import count, pairwise
from typing import Any, ClassVar

import numpy as np

from nipype_pronto.core.arrays import Floats, Ints
from nipype_pronto.core.data.blocks import BlockResults, MapResults
from nipype_pronto.core.inference.base import NullMaps, Test
from nipype_pronto.core.inference.corrections import LEVEL, exceedance
from nipype_pronto.core.parallel import ordered_map

MOST_PERMUTATIONS = 10_000
"""Each keeps its features above the threshold in memory."""
FEATURES_AT_ONCE = 200_000
TIE = 1e-4


class NeighbourhoodTest(Test):
    """Scores each feature above a threshold by its connected neighbours of the same sign.

    Few features pass, so a list of them stands for each map. The family-wise p-value compares a feature's
    score with the largest of each labelling, over all modalities and contrasts.
    """

    threshold: ClassVar[float]
    """Of |z|."""

    @abstractmethod
    def score(self, heights: Floats, links: Ints) -> Floats:
        """(k,) scores, from the (k,) |z| of features and (2, e) links from each to a higher neighbour."""

    def from_null_maps(self, maps: NullMaps) -> BlockResults:
        if self.analysis.modalities[maps.block.modality].contacts is None:
            return BlockResults()
        magnitudes = maps.magnitudes[: MOST_PERMUTATIONS + 1]
        above = np.flatnonzero(magnitudes > self.threshold)
        rows, columns = np.divmod(above, magnitudes.shape[2])
        features = self.analysis.feature_slices[maps.block.modality].start + maps.block.features[columns]
        lists = {
            "map": rows.astype(np.min_scalar_type(magnitudes[..., 0].size)),
            "feature": features.astype(np.int32),
            "z": np.copysign(magnitudes.ravel()[above], maps.deviations.ravel()[above]).astype(np.float32),
        }
        return BlockResults({f"{self.name} {key}": values for key, values in lists.items()})

    def conclude(self, blocks: BlockResults) -> MapResults:
        analysis = self.analysis
        lonely = [one.name for one in analysis.modalities if one.contacts is None]
        notes = [
            f"The {self.name} test skips {', '.join(lonely)}, whose features have no known neighbours. "
            "It takes volumes, connectomes, or surfaces with --mesh."
        ] * bool(lonely)
        if f"{self.name} z" not in blocks.maps:
            return MapResults(notes=notes)
        n_draws = min(analysis.validation.permutations, MOST_PERMUTATIONS) + 1
        largest, observed = (
            np.zeros(n_draws),
            np.zeros((analysis.contrasts, analysis.feature_slices[-1].stop)),
        )
        for rows, features, scores in self._scored_lists(blocks):
            np.maximum.at(largest, rows // analysis.contrasts, scores)
            first = rows < analysis.contrasts
            observed[rows[first], features[first]] = scores[first]
        p = exceedance(largest, observed * (1 - TIE))
        for modality, where in zip(analysis.modalities, analysis.feature_slices, strict=True):
            if modality.contacts is None:
                p[:, where] = np.nan
        return MapResults({f"p_{self.name}": p}, notes=notes)

    def _scored_lists(self, blocks: BlockResults) -> Iterator[tuple[Ints, Ints, Floats]]:
        """The map, feature and score of every entry, for some whole maps at a time."""
        rows, features, z = (blocks.maps[f"{self.name} {key}"] for key in ("map", "feature", "z"))
        order, contacts = np.argsort(rows, kind="stable"), self.analysis.contacts()
        ordered = rows[order]
        cuts = np.unique([*ordered.searchsorted(ordered[::FEATURES_AT_ONCE]), len(order)])

        def scored(ends: tuple[int, int]) -> tuple[Ints, Ints, Floats]:
            some = order[slice(*ends)]
            links = link_neighbours(contacts, rows[some], features[some], z[some])
            return rows[some].astype(np.intp), features[some], self.score(np.abs(z[some]), links)

        return ordered_map(scored, pairwise(cuts))


def link_neighbours(contacts: Ints, rows: Ints, features: Ints, z: Floats) -> Ints:
    """(2, e) links from each listed feature to the highest one of its sign at each of its (P, m) `contacts`.

    The lists are in the order of `rows`, which says whose map an entry is. Above any height, the links
    connect exactly the features that touch.
    """
    highest, links = np.empty(2 * int(contacts.max()) + 4, np.int32), [np.empty((2, 0), np.int32)]
    for start, stop in pairwise([0, *(np.flatnonzero(np.diff(rows)) + 1), len(rows)]):
        rising = (start + np.argsort(np.abs(z[start:stop]))).astype(np.int32)
        touched = contacts.take(features[rising], axis=0)
        places = (2 * touched + (z[rising] < 0)[:, None]).ravel()
        own = rising.repeat(touched.shape[1])
        highest[places] = own  # Of repeated places, the last stays.
        other = highest[places]
        linked = np.flatnonzero((other != own) & (places >= 0))
        links.append(np.stack([own[linked], other[linked]]))
    return np.hstack(links)


def label_clusters(n_features: int, links: Ints) -> Ints:
    """A code for each set of features that (2, e) links connect."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    graph = coo_array((np.ones(links.shape[1]), tuple(links)), shape=(n_features, n_features))
    return connected_components(graph, directed=False)[1]


class ClusterTest(NeighbourhoodTest):
    """A feature's score is its cluster's mass, the sum of |z| over it (Bullmore et al. 1999)."""

    name = "cluster"
    threshold = 2.58

    def score(self, heights: Floats, links: Ints) -> Floats:
        labels = label_clusters(len(heights), links)
        return np.bincount(labels, heights).astype(np.float64)[labels]

    def conclude(self, blocks: BlockResults) -> MapResults:
        results = super().conclude(blocks)
        if "p_cluster" in results.maps:
            z = self.analysis.spread_over_features(blocks.maps["z"], 0)
            results.summary["clusters"] = self._describe(z, results.maps["p_cluster"])
        return results

    def _describe(self, z: Floats, p: Floats) -> list[dict[str, Any]]:
        """The significant clusters, by contrast and falling mass. `peak` is among its modality's features."""
        rows, features = np.nonzero(p <= LEVEL)
        if not len(rows):
            return []
        values, starts = z[rows, features], [where.start for where in self.analysis.feature_slices]
        labels = label_clusters(len(rows), link_neighbours(self.analysis.contacts(), rows, features, values))
        clusters = []
        for members in np.split(np.argsort(labels, kind="stable"), np.cumsum(np.bincount(labels))[:-1]):
            peak = members[np.abs(values[members]).argmax()]
            modality = int(np.searchsorted(starts, features[peak], "right")) - 1
            clusters.append(
                {
                    "modality": modality,
                    "contrast": int(rows[peak]),
                    "peak": int(features[peak]) - starts[modality],
                    "peak_z": float(values[peak]),
                    "size": len(members),
                    "mass": float(np.abs(values[members]).sum()),
                    "p": float(p[rows[peak], features[peak]]),
                    "patients": self._count_patients(modality, features[members] - starts[modality]),
                }
            )
        return sorted(clusters, key=lambda one: (one["contrast"], -one["mass"]))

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

    def score(self, heights: Floats, links: Ints) -> Floats:
        falling = np.argsort(-heights)
        links = np.argsort(falling).astype(np.int32)[links]
        depths, scores = -heights[falling], np.zeros(len(heights))
        for height in count(self.threshold, self.step):
            if not (above := int(depths.searchsorted(-height))):
                break
            links = links[:, np.maximum(*links) < above]
            labels = label_clusters(above, links)
            scores[falling[:above]] += (np.sqrt(np.bincount(labels)) * height**2 * self.step)[labels]
        return scores
