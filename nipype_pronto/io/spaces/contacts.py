"""The faces, triangles and links at which features touch, for `Space.contacts`."""

from collections.abc import Sequence
from math import prod

import numpy as np

from nipype_pronto.core.arrays import Ints
from nipype_pronto.io.spaces.mesh import Mesh


def voxel_faces(voxels: Sequence[Ints], shape: Sequence[int]) -> Ints:
    """(p, 6) ids of the faces of the voxels at three (p,) coordinates, each under 6 times the grid's size."""
    faces, first = np.empty((len(voxels[0]), 6), np.int32), 0
    x, y, z = (coordinate.astype(np.int32) for coordinate in voxels)
    for axis in range(3):
        # Along an axis of n voxels there are n + 1 faces.
        lattice = [n + (other == axis) for other, n in enumerate(shape)]
        lower = first + x + lattice[0] * (y + lattice[1] * z)
        faces[:, 2 * axis], faces[:, 2 * axis + 1] = lower, lower + prod(lattice[:axis])
        first += prod(lattice)
    return faces


def vertex_triangles(mesh: Mesh, vertices: Ints) -> Ints:
    """(p, m) the triangles around (p,) vertices, padded with -1."""
    n_vertices = len(mesh.points)
    corners = mesh.faces.ravel()
    order, counts = np.argsort(corners, kind="stable"), np.bincount(corners, minlength=n_vertices)
    triangles = np.full((n_vertices, counts.max()), -1, np.int32)
    triangles[np.arange(counts.max()) < counts[:, None]] = order // 3
    return triangles[vertices]


def join_contacts(parts: Sequence[tuple[Ints, Ints]], n_features: int) -> Ints:
    """(p, m) from the (k,) rows and (k, m) contacts of structures that never touch. Ids are renumbered."""
    joined = np.full((n_features, max((ids.shape[1] for _, ids in parts), default=1)), -1, np.int32)
    for rows, ids in parts:
        renumbered = np.unique(ids, return_inverse=True)[1].reshape(ids.shape) + joined.max() + 1
        joined[rows, : ids.shape[1]] = np.where(ids < 0, -1, renumbered)
    return joined


def channel_links(indices: Ints, shape: tuple[int, int], pairs: Ints) -> Ints:
    """(p, m) ids of the links of (p,) positions in a (channels, times) array, padded with -1.

    A position has a link to the time before, to the time after, and to the same time in the other channel
    of each of the (e, 2) `pairs` that it is in.
    """
    n_channels, n_times = shape
    own = [np.flatnonzero((pairs == channel).any(axis=1)) for channel in range(n_channels)]
    pairs_of = np.full((n_channels, max(map(len, own))), -1)
    for row, found in zip(pairs_of, own, strict=True):
        row[: len(found)] = found
    channels, times = divmod(indices, n_times)
    # A channel of n time points has n + 1 links in time, as a row of voxels has faces.
    before, first_across = channels * (n_times + 1) + times, n_channels * (n_times + 1)
    across = np.where(
        pairs_of[channels] < 0, -1, first_across + pairs_of[channels] * n_times + times[:, None]
    )
    return np.column_stack([before, before + 1, across]).astype(np.int32)
