"""Which features touch, and the p-values of maps in which a feature is scored with its neighbours."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from nipype_pronto.core.arrays import Floats, Ints
from nipype_pronto.core.data.blocks import BlockResults
from nipype_pronto.core.inference.corrections import LEVEL, exceedance
from nipype_pronto.core.parallel import ordered_map

MOST_PERMUTATIONS = 10_000
"""Each keeps its features above the threshold in memory."""
FEATURES_AT_ONCE = 200_000
TIE = 1e-4

Score = Callable[[Floats, Ints], Floats]
"""(k,) scores, from the (k,) |z| of features and (2, e) links from each to a higher neighbour."""


def list_above(
    name: str, threshold: float, magnitudes: Floats, signs: Floats, features: Ints
) -> BlockResults:
    """The entries of (B, C, width) maps of |z| that pass a threshold. These few stand for the maps."""
    magnitudes = magnitudes[: MOST_PERMUTATIONS + 1]
    above = np.flatnonzero(magnitudes > threshold)
    rows, columns = np.divmod(above, magnitudes.shape[2])
    lists = {
        "map": rows.astype(np.min_scalar_type(magnitudes[..., 0].size)),
        "feature": features[columns].astype(np.int32),
        "z": np.copysign(magnitudes.ravel()[above], signs.ravel()[above]).astype(np.float32),
    }
    return BlockResults({f"{name} {key}": values for key, values in lists.items()})


@dataclass(frozen=True)
class Neighbours:
    """The P features of some modalities, and where they touch."""

    by_modality: Sequence[Ints | None]
    """Each modality's (p, m) contacts, or None if its features have no known neighbours."""
    slices: Sequence[slice]
    """Where each modality's features are among all P."""

    @cached_property
    def contacts(self) -> Ints:
        """(P, m), with ids that no two modalities share."""
        width = max(own.shape[1] for own in self.by_modality if own is not None)
        whole = np.full((self.slices[-1].stop, width), -1, np.int32)
        for own, where in zip(self.by_modality, self.slices, strict=True):
            if own is not None:
                whole[where, : own.shape[1]] = own + (own >= 0) * (whole.max() + 1)
        return whole

    def pvalues(
        self, name: str, score: Score, blocks: BlockResults, n_draws: int, n_contrasts: int
    ) -> Floats:
        """(C, P) p-values from the lists of `list_above`, against the largest score of each labelling."""
        largest = np.zeros(min(n_draws, MOST_PERMUTATIONS + 1))
        observed = np.zeros((n_contrasts, self.slices[-1].stop))
        lists = (blocks.maps[f"{name} {key}"] for key in ("map", "feature", "z"))
        for rows, features, scores in self._scored_lists(score, *lists):
            np.maximum.at(largest, rows // n_contrasts, scores)
            first = rows < n_contrasts
            observed[rows[first], features[first]] = scores[first]
        p = exceedance(largest, observed * (1 - TIE))
        for own, where in zip(self.by_modality, self.slices, strict=True):
            if own is None:
                p[:, where] = np.nan
        return p

    def clusters(self, z: Floats, p: Floats) -> list[tuple[dict[str, Any], Ints]]:
        """Each significant cluster of (C, P) maps with its members, by contrast and falling mass.

        Its `peak` and its members are among its modality's features.
        """
        rows, features = np.nonzero(p <= LEVEL)
        if not len(rows):
            return []
        values, starts = z[rows, features], [where.start for where in self.slices]
        labels = label_clusters(len(rows), link_neighbours(self.contacts, rows, features, values))
        clusters = []
        for members in np.split(np.argsort(labels, kind="stable"), np.cumsum(np.bincount(labels))[:-1]):
            peak = members[np.abs(values[members]).argmax()]
            modality = int(np.searchsorted(starts, features[peak], "right")) - 1
            cluster = {
                "modality": modality,
                "contrast": int(rows[peak]),
                "peak": int(features[peak]) - starts[modality],
                "peak_z": float(values[peak]),
                "size": len(members),
                "mass": float(np.abs(values[members]).sum()),
                "p": float(p[rows[peak], features[peak]]),
            }
            clusters.append((cluster, features[members] - starts[modality]))
        return sorted(clusters, key=lambda one: (one[0]["contrast"], -one[0]["mass"]))

    def _scored_lists(
        self, score: Score, rows: Ints, features: Ints, z: Floats
    ) -> Iterator[tuple[Ints, Ints, Floats]]:
        """The map, feature and score of every entry, for some whole maps at a time."""
        order, contacts = np.argsort(rows, kind="stable"), self.contacts
        ordered = rows[order]
        cuts = np.unique([*ordered.searchsorted(ordered[::FEATURES_AT_ONCE]), len(order)])

        def scored(ends: tuple[int, int]) -> tuple[Ints, Ints, Floats]:
            some = order[slice(*ends)]
            links = link_neighbours(contacts, rows[some], features[some], z[some])
            return rows[some].astype(np.intp), features[some], score(np.abs(z[some]), links)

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
