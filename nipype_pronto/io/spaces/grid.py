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


@dataclass(frozen=True)
class Turn:
    """The swaps and flips of axes that bring one grid nearest to another."""

    axes: tuple[int, ...]
    """For each axis of the target, the source's."""
    steps: tuple[int, ...]
    """For each axis of the target, 1 or -1."""
    gap: float
    """The largest distance left between matching corners, in mm; infinite if the shapes differ."""
    exact: bool

    @property
    def moves(self) -> bool:
        return (self.axes, self.steps) != ((0, 1, 2), (1, 1, 1))

    def apply(self, volumes: Values, source: Grid) -> Values:
        """(k, voxels) on the source, as (k, voxels) on the target."""
        if not self.moves:
            return volumes
        boxes = volumes.reshape(-1, *source.shape[::-1]).transpose(0, *(3 - axis for axis in self.axes[::-1]))
        return boxes[:, :: self.steps[2], :: self.steps[1], :: self.steps[0]].reshape(len(volumes), -1)


@lru_cache(maxsize=64)
def find_turn(source: Grid, target: Grid) -> Turn:
    """Match two grids by the positions of their outer corners."""
    directions = np.linalg.solve(source.affine, target.affine)[:3, :3]
    axes = np.abs(directions).argmax(axis=0)
    steps = np.where(directions[axes, range(3)] < 0, -1, 1)
    gap = np.inf
    if len(set(axes)) == 3 and tuple(source.shape[axis] for axis in axes) == target.shape:
        corners = np.array(list(product(*((-0.5, n - 0.5) for n in target.shape), [1])))
        matching = corners.copy()
        matching[:, axes] = np.where(steps < 0, np.subtract(target.shape, 1) - corners[:, :3], corners[:, :3])
        gap = float(np.linalg.norm(corners @ target.affine.T - matching @ source.affine.T, axis=1).max())
    exact = bool(gap <= TOLERANCE_VOXELS * target.voxel_sizes.min())
    return Turn(tuple(axes.tolist()), tuple(steps.tolist()), gap, exact)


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
