"""Voxel grids: when two are the same, and how to carry labels from one to another."""

from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import product
from typing import Self

import numpy as np

from nipype_pronto.core.arrays import Floats
from nipype_pronto.errors import InputError
from nipype_pronto.io.spaces.base import Values
from nipype_pronto.io.spaces.nifti import Header

TOLERANCE_VOXELS = 0.01
MM_PER_UNIT = {"unknown": 1.0, "mm": 1.0, "micron": 1e-3, "meter": 1e3}


@dataclass(frozen=True)
class Grid:
    """A shape and a voxel-to-mm affine. Flat vectors on it have x running fastest, as files do."""

    shape: tuple[int, ...]
    numbers: tuple[float, ...]
    """The affine, row by row."""

    @classmethod
    def of(cls, header: Header) -> Self:
        grid = cls(header.shape, tuple(header.affine.ravel().tolist()))
        if not _is_invertible(grid):
            raise InputError(
                f"{header.path} has an affine that places no voxels in space. Repair its header."
            )
        return grid.scaled(MM_PER_UNIT[header.length_unit])

    def scaled(self, factor: float) -> Self:
        """The grid with all lengths multiplied."""
        return replace(self, numbers=(*(factor * number for number in self.numbers[:12]), *self.numbers[12:]))

    @property
    def width(self) -> float:
        """The longest side, in mm."""
        return float((self.voxel_sizes * self.shape).max())

    @property
    def affine(self) -> Floats:
        return np.reshape(self.numbers, (4, 4))

    @property
    def voxel_sizes(self) -> Floats:
        return np.linalg.norm(self.affine[:3, :3], axis=0)

    def __str__(self) -> str:
        sizes = " x ".join(f"{size:.4g}" for size in self.voxel_sizes)
        origin = ", ".join(f"{mm:.6g}" for mm in self.affine[:3, 3])
        return f"{' x '.join(map(str, self.shape))} voxels of {sizes} mm from ({origin})"


@lru_cache(maxsize=64)
def _is_invertible(grid: Grid) -> bool:
    return bool(np.isfinite(grid.affine).all() and np.linalg.matrix_rank(grid.affine[:3, :3]) == 3)


@lru_cache(maxsize=64)
def _matching_axes(source: Grid, target: Grid) -> tuple[list[int], list[int]]:
    """For each axis of the target: the source's most nearly parallel axis, and -1 if that is flipped."""
    directions = np.linalg.solve(source.affine, target.affine)[:3, :3]
    axes = np.abs(directions).argmax(axis=0)
    return axes.tolist(), np.where(directions[axes, range(3)] < 0, -1, 1).tolist()


@lru_cache(maxsize=64)
def corner_distance(source: Grid, target: Grid) -> float:
    """The most mm between matching outer corners, after any swaps and flips. Infinite if shapes differ."""
    axes, steps = _matching_axes(source, target)
    if len(set(axes)) < 3 or tuple(source.shape[axis] for axis in axes) != target.shape:
        return np.inf
    corners = np.array(list(product(*((-0.5, n - 0.5) for n in target.shape), [1])))
    matching, flipped = corners.copy(), np.subtract(target.shape, 1) - corners[:, :3]
    matching[:, axes] = np.where(np.less(steps, 0), flipped, corners[:, :3])
    return float(np.linalg.norm(corners @ target.affine.T - matching @ source.affine.T, axis=1).max())


@lru_cache(maxsize=64)
def same_voxels(source: Grid, target: Grid) -> bool:
    """Whether two grids have the same voxels, perhaps stored in another order."""
    return bool(corner_distance(source, target) <= TOLERANCE_VOXELS * target.voxel_sizes.min())


def same_orientation(source: Grid, target: Grid) -> bool:
    """Whether no axis is swapped or flipped."""
    return _matching_axes(source, target) == ([0, 1, 2], [1, 1, 1])


def reorient(volumes: Values, source: Grid, target: Grid) -> Values:
    """(k, voxels) in the source's order, as (k, voxels) in that of a target with the same voxels."""
    if same_orientation(source, target):
        return volumes
    axes, steps = _matching_axes(source, target)
    boxes = volumes.reshape(-1, *source.shape[::-1]).transpose(0, *(3 - axis for axis in axes[::-1]))
    return boxes[:, :: steps[2], :: steps[1], :: steps[0]].reshape(len(volumes), -1)


def resample(values: Values, source: Grid, target: Grid) -> Values:
    """Nearest-neighbour values on the target, and 0 beyond the source. Both vectors are flat."""
    to_source = np.linalg.solve(source.affine, target.affine)[:3]
    # A centre halfway between two voxels goes right, forwards or up, however either file is stored.
    leading = source.affine[np.abs(source.affine[:3, :3]).argmax(axis=0), range(3)]
    to_source[:, 3] += 0.5 + 1e-3 * np.sign(leading)
    y, x = np.indices(target.shape[1::-1]).reshape(2, -1)
    in_plane = to_source[:, :2] @ [x, y] + to_source[:, 3:]
    limits = np.array(source.shape)[:, None]
    result = np.zeros((target.shape[2], len(x)), values.dtype)
    for z, plane in enumerate(result):
        nearest = in_plane + z * to_source[:, 2:3]
        inside = ((nearest >= 0) & (nearest < limits)).all(axis=0)
        i, j, k = nearest.compress(inside, axis=1).astype(np.intp)
        plane[inside] = values[i + source.shape[0] * (j + source.shape[1] * k)]
    return result.ravel()
