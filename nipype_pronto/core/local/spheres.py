"""The features within some distance of each feature: a sphere in a volume, and a disc on a surface."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from nipype_pronto.core.arrays import Floats, Ints

ROUNDING_MM = 1e-4
"""A voxel at exactly the radius is inside, whatever the rounding of the affine."""


@dataclass(frozen=True)
class Structure:
    """A part of the brain that no sphere leaves: a volume, a hemisphere's surface, or a nucleus."""

    points: Floats
    """(V, 3) coordinates in mm."""
    features: Ints
    """(V,): the feature at each point, or -1 at a vertex outside the mask."""
    triangles: Ints | None = None
    """(T, 3) indices into `points`. With them, a distance is that of the shortest path along their edges."""

    @classmethod
    def of_mesh(cls, points: Floats, triangles: Ints, vertices: Ints, features: Ints) -> "Structure":
        """A surface, with some `features` at some of its `vertices`."""
        at_vertex = np.full(len(points), -1)
        at_vertex[vertices] = features
        return cls(np.asarray(points, np.float64), at_vertex, triangles)

    def tiles(self, size: int) -> list[Ints]:
        """The points that have features, in compact sets of at most `size`, whose spheres overlap much."""

        def halve(some: Ints) -> list[Ints]:
            if len(some) <= size:
                return [some]
            points = self.points[some]
            order = np.argsort(points[:, np.ptp(points, axis=0).argmax()], kind="stable")
            return [tile for half in np.array_split(some[order], 2) for tile in halve(half)]

        return halve(np.flatnonzero(self.features >= 0))

    def spheres(self, centres: Ints, radius: float) -> Ints:
        """(S, k): the features within `radius` mm of each of some points, padded with -1."""
        from scipy.sparse.csgraph import dijkstra
        from scipy.spatial.distance import cdist

        reach, own = radius + ROUNDING_MM, self.points[centres]
        in_box = (own.min(axis=0) - reach <= self.points) & (self.points <= own.max(axis=0) + reach)
        near = np.flatnonzero(in_box.all(axis=1))
        if self.triangles is None:
            distances = cdist(own, self.points[near])
        else:  # No path is shorter than a straight line, so none that counts leaves the box.
            edges = self._edges[near][:, near]
            distances = dijkstra(edges, directed=False, indices=near.searchsorted(centres), limit=reach)
        inside = (distances <= reach) & (self.features[near] >= 0)
        sizes = inside.sum(axis=1)
        members = np.full((len(centres), sizes.max()), -1)
        members[np.arange(sizes.max()) < sizes[:, None]] = self.features[near][np.nonzero(inside)[1]]
        return members

    @cached_property
    def _edges(self) -> Any:
        """The sparse (V, V) lengths of the triangles' edges."""
        from scipy.sparse import csr_array

        assert self.triangles is not None
        ends = np.sort([self.triangles.ravel(), np.roll(self.triangles, 1, axis=1).ravel()], axis=0)
        count = len(self.points)
        first, second = np.divmod(np.unique(ends[0].astype(np.int64) * count + ends[1]), count)
        lengths = np.linalg.norm(self.points[first] - self.points[second], axis=1)
        return csr_array((lengths, (first.astype(np.int32), second.astype(np.int32))), shape=(count, count))
