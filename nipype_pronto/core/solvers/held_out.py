"""The errors that ridge regression makes on samples or groups that are left out, without refitting it."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from nipype_pronto.core.arrays import Floats, Ints
from nipype_pronto.core.solvers.linalg import row_dot
from nipype_pronto.core.solvers.spectrum import Spectrum

Inverse = Callable[[Floats], Floats]

JITTER = 1e-9
"""R_gg is singular where a group alone has some level of a confound."""
GAIN_ERROR = 1e-4
"""The most by which `ExpandedErrors` misweighs a sample. Over the samples, that cancels to far less."""


def held_out_errors(basis: Spectrum, targets: Floats, ridges: Floats, groups: Ints | None) -> Floats:
    """(ridges, B) sums of the squares of `held_out_misses`."""
    errors = np.zeros((len(ridges), len(targets)))
    # Scaling keeps the squares in the range of float32.
    sizes = np.abs(targets).max(axis=1, initial=1e-100)
    for index, _, misses in held_out_misses(basis, targets / sizes[:, None], ridges, groups):
        errors[index] += row_dot(misses, misses)
    return errors * sizes**2


class ExpandedErrors:
    """`held_out_errors` without groups, in fewer products, for many more samples than dimensions.

    An error is Σ_i d_i (y_i - f_i)², where d_i = 1 / (1 - leverage_i)² depends on the ridge. So many samples
    have small leverages, and a few patterns then span the d of all the ridges. Expanding the square leaves
    one product of the targets for each pattern, in place of one for each ridge.
    """

    def __init__(self, basis: Spectrum, ridges: Floats) -> None:
        self.columns = np.hstack([basis.fixed, basis.vectors])
        shrinkage = basis.values / (basis.values + ridges[:, None])
        self.fitted = np.hstack([np.ones((len(ridges), basis.fixed.shape[1])), shrinkage])
        self.gains = 1 / np.square(1 + JITTER - self.fitted @ np.square(self.columns).T)
        # The constant is a pattern too, and its product gives the fits.
        self.levels = self.gains.mean(axis=1)
        rest = self.gains - self.levels[:, None]
        axes = np.linalg.eigh(rest @ rest.T)[1][:, ::-1]
        patterns, count = axes.T @ rest, 0
        while count < len(ridges) and np.abs(rest).max() > GAIN_ERROR:
            rest -= np.outer(axes[:, count], patterns[count])
            count += 1
        self.gains -= rest
        self.amounts, self.patterns = axes[:, :count], patterns[:count]
        self.squares = [(self.columns.T * pattern) @ self.columns for pattern in self.patterns]

    @staticmethod
    def suits(basis: Spectrum) -> bool:
        """Whether the leverages are small, and none is so near 1 that the expansion would lose digits."""
        leverages = row_dot(basis.fixed, basis.fixed) + row_dot(basis.vectors, basis.vectors)
        return bool(leverages.mean() <= 0.03 and leverages.max() <= 0.9)

    def __call__(self, targets: Floats) -> Floats:
        """(ridges, B) errors of (B, n) targets."""
        scores = targets @ self.columns
        fits = self.fitted[:, None] * scores
        errors = self.gains @ np.square(targets).T
        errors += self.levels[:, None] * np.vecdot(fits, fits - 2 * scores)
        for amount, pattern, square in zip(self.amounts.T, self.patterns, self.squares, strict=True):
            products = (targets * pattern) @ self.columns
            errors += amount[:, None] * np.vecdot(fits, fits @ square - 2 * products)
        return errors


def held_out_misses(
    basis: Spectrum, targets: Floats, ridges: Floats, groups: Ints | None
) -> Iterator[tuple[int, Ints, Floats]]:
    """Yield a ridge's index, k rows, and the (B, k) errors on those of (B, n) targets.

    With R the matrix that takes a target to its residuals, a left-out group's errors are R_gg⁻¹ (R y)_g.
    R includes the intercept and any confounds, so those are refitted too. It keeps a share of each
    eigenvector, and all that lies outside them.
    """
    n, rank = basis.vectors.shape
    scores, outside = basis.split(targets)
    kept = ridges[:, None] / (basis.values + ridges[:, None])
    jitters = JITTER * (kept.sum(axis=1) + n - rank) / n
    for members in _groups_by_size(groups, n):
        rows, (count, size) = members.ravel(), members.shape
        # Float32 halves the time, and is as precise as the kernel. A group's inverse would magnify its error.
        dtype = np.float32 if size == 1 else np.float64
        vectors = basis.vectors[rows].astype(dtype, copy=False)
        own_outside = outside.take(rows, axis=1).astype(dtype, copy=False)
        inverses = _block_inverses(basis, members, kept, jitters)
        for index, (share, inverse) in enumerate(zip(kept, inverses, strict=True)):
            misses = (scores * share).astype(dtype) @ vectors.T
            misses += own_outside
            yield index, rows, inverse(misses.reshape(len(targets), count, size)).reshape(misses.shape)


def _block_inverses(basis: Spectrum, members: Ints, kept: Floats, jitters: Floats) -> Iterator[Inverse]:
    """For each ridge, the function that applies R_gg⁻¹ to the (B, groups, size) residuals of these groups."""
    size = members.shape[1]
    # R = I - W diag(fitted) Wᵀ.
    spanning = np.concatenate([basis.fixed[members], basis.vectors[members]], axis=2)
    fitted = np.hstack([np.ones((len(kept), basis.fixed.shape[1])), 1 - kept])
    if size == 1:
        diagonals = 1 + jitters[:, None] - fitted @ np.square(spanning[:, 0]).T
        for diagonal in diagonals:
            yield partial(np.multiply, (1 / diagonal[:, None]).astype(np.float32))
    elif size <= spanning.shape[2]:
        for share, jitter in zip(fitted, jitters, strict=True):
            inverse = np.linalg.inv((1 + jitter) * np.eye(size) - (spanning * share) @ spanning.mT)
            yield partial(_times, inverse)
    else:  # By Woodbury's identity, a group that is larger than the rank needs no matrix of its own size.
        overlaps = spanning.mT @ spanning
        for share, jitter in zip(fitted, jitters, strict=True):
            core = np.linalg.inv((1 + jitter) * np.eye(len(share)) - share[:, None] * overlaps) * share
            yield partial(_plus_low_rank, spanning, core)


def _times(matrices: Floats, residuals: Floats) -> Floats:
    """(B, groups, k) products of each group's residuals with its (size, k) matrix."""
    return (residuals.swapaxes(0, 1) @ matrices).swapaxes(0, 1)


def _plus_low_rank(spanning: Floats, core: Floats, residuals: Floats) -> Floats:
    return residuals + _times(spanning.mT, _times(core, _times(spanning, residuals)))


def _groups_by_size(groups: Ints | None, n: int) -> list[Ints]:
    """For each size of group, the (groups, size) members. A lone group leaves out single samples."""
    if groups is None or np.all(groups == groups[0]):
        return [np.arange(n)[:, None]]
    _, codes, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    order = np.argsort(codes, kind="stable")
    return [order[sizes[codes[order]] == size].reshape(-1, size) for size in np.unique(sizes)]
