"""A kernel in the solver's units, with the factorisations that all rows share."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import suppress

import numpy as np

from nipype_pronto.core.arrays import Bools, Floats, Ints
from nipype_pronto.core.data.low_rank import Kernel, LowRank
from nipype_pronto.core.solvers.linalg import diagonals, inverse_cholesky, invert_lower, root_mean_square
from nipype_pronto.core.solvers.svm.dual_problem import ROUNDING

NOISE = 1e-7
"""The relative error of a kernel's entries."""
MOST_NOISE = 0.1
"""The share of the margin, or of the target's SD, that rounding may add to a decision value."""
GATHERING = 500
"""Gathering and copying an entry of a small system takes as long as so many multiplications in a product."""
RIDGE_SHARE = 0.05
SYSTEM_ENTRIES = 1 << 19

Reflection = Callable[[Floats], Floats]


class ScaledKernel(ABC):
    """K = kernel / scale, which has a mean diagonal of 1, and a rank of at most `rank`."""

    product_cost: int
    """The multiplications in a row's product with K."""

    def __init__(self, kernel: Kernel, scale: float, rank: int) -> None:
        self.kernel, self.scale, self.rank = kernel, scale, min(rank, len(kernel))

    def times(self, rows: Floats) -> Floats:
        """(B, n) products of (B, n) rows with K."""
        product = rows @ self.kernel
        product *= 1 / self.scale
        return product

    @abstractmethod
    def splitting(self, base_penalty: float, dtype: type) -> tuple[Floats, Reflection]:
        """ADMM's penalties ρ, (n,), and the function that takes (B, n) rows t to 2a - t, in that precision.

        Here a minimises ½ aᵀKa + ½ Σ ρ (a - t)² with Σa = 0.
        """

    @abstractmethod
    def denoised(self) -> "ScaledKernel":
        """The kernel without the eigenvalues that are rounding error."""

    @abstractmethod
    def rounding_decides(self, dual: Floats) -> bool:
        """Whether any row's coefficients are so large that rounding much changes its decision values."""

    @abstractmethod
    def blocks(self, samples: Ints) -> Floats:
        """The (B, k, k) unscaled kernels among (B, k) samples."""

    def solving_cost(self, counts: Ints) -> Floats:
        """About the multiplications in `solve_free`, for rows with so many free samples."""
        return counts**2.0 * (counts + GATHERING)

    def solve_free(
        self, free: Bools, damping: Floats, residual: Floats, excess: Floats
    ) -> tuple[Floats, Floats]:
        """Solve (K + δI) x + β = residual on each row's free samples, and Σx = excess, for x and β.

        `free`, `residual` and x are (B, n), and the others (B, 1). With nothing free, β has no meaning.
        """
        change, bias = np.zeros(free.shape), np.zeros((len(free), 1))
        for rows, samples in stacks(free):
            size = samples.shape[1]
            # The system is in the kernel's own units, which saves a pass over it.
            system = np.empty((len(rows), size + 1, size + 1))
            system[:, :size, :size] = self.blocks(samples)
            system[:, size] = system[:, :, size] = self.scale
            diagonals(system)[:] += damping[rows] * self.scale
            system[:, size, size] = 0
            sides = np.hstack([residual[rows[:, None], samples], excess[rows]]) * self.scale
            # The system is symmetric, and LAPACK takes its transpose faster.
            solution = np.linalg.solve(system.mT, sides[:, :, None])[:, :, 0]
            change[rows[:, None], samples], bias[rows] = solution[:, :size], solution[:, size:]
        return change, bias


class FullKernel(ScaledKernel):
    """One that is held as an (n, n) matrix."""

    def __init__(self, matrix: Floats, scale: float, rank: int) -> None:
        self.matrix, self.product_cost = np.ascontiguousarray(matrix), matrix.size
        super().__init__(self.matrix, scale, rank)
        self._distances: Floats | None = None
        self._inverted = False
        self._interpolation: Floats | None = None
        self._denoised: FullKernel | None = None
        self._splitting: tuple[float, Floats, Floats] | None = None

    def splitting(self, base_penalty: float, dtype: type) -> tuple[Floats, Reflection]:
        """Each sample's penalty is `base_penalty` plus its squared distance from the span of the others.

        That preconditions kernels whose samples differ greatly in size, as lesions do.
        """
        if self._splitting is None or self._splitting[0] != base_penalty:
            self._splitting = None
            if self._distances is None:
                self._distances = self._span_distances()
            penalty = self._distances + base_penalty
            operator = self._inverse(penalty)
            operator *= 2 * penalty[:, None]
            diagonals(operator)[:] -= 1
            self._splitting = base_penalty, penalty, operator
        reflection: Floats = self._splitting[2].astype(dtype, copy=False)
        return self._splitting[1], lambda rows: rows @ reflection

    def interpolation(self) -> Floats | None:
        """The matrix that takes targets y to the a with Ka + b = y and Σa = 0, or None if K is singular."""
        if not self._inverted:
            self._inverted = True
            # Rounding can let a singular kernel be factorised, as once confounds are removed.
            with suppress(np.linalg.LinAlgError), np.errstate(all="ignore"):
                inverse = self._inverse(0)
                self._interpolation = inverse if 0 < inverse.trace() < 0.1 / NOISE else None
        return self._interpolation

    def denoised(self) -> "FullKernel":
        """Rounding is judged by the most negative eigenvalue."""
        if self._denoised is None:
            values, vectors = np.linalg.eigh(self.matrix)
            kept = values > 2 * max(-values[0], 0)
            root = vectors[:, kept] * np.sqrt(values[kept])
            self._denoised = FullKernel(root @ root.T, self.scale, self.rank)
        return self._denoised

    def rounding_decides(self, dual: Floats) -> bool:
        large = dual[NOISE * np.sqrt(dual.shape[1]) * root_mean_square(dual) > MOST_NOISE / 10]
        if not large.size:
            return False
        return bool(root_mean_square(self.times(large) - self.denoised().times(large)).max() > MOST_NOISE)

    def blocks(self, samples: Ints) -> Floats:
        return self.matrix.take(samples[:, :, None] * len(self.matrix) + samples[:, None, :])

    def _span_distances(self) -> Floats:
        """(n,) squared distances of each sample from the span of the others: 1 / diag(K⁻¹)."""
        jitter = 20 * NOISE * np.sqrt(len(self.matrix))
        # A pivot is a sample's squared distance from the span of those before it.
        pivots = np.diag(self._cholesky(jitter, len(self.matrix) // 2 + 1)) ** 2
        typical = np.median(pivots[len(pivots) * 3 // 4 :])
        # The ridge keeps a few null directions, from confounds or duplicates, from setting the scale.
        root = invert_lower(self._cholesky(jitter + RIDGE_SHARE * typical).astype(np.float32))
        return 1 / np.einsum("ij,ij->j", root, root).astype(float)

    def _inverse(self, diagonal: Floats | float) -> Floats:
        """The inverse of K plus a diagonal, among vectors that sum to 0."""
        root = invert_lower(self._cholesky(diagonal))
        inverse = root.T @ root
        sums = inverse.sum(axis=0)
        inverse -= np.outer(sums, sums / sums.sum(), out=root)
        return inverse

    def _cholesky(self, diagonal: Floats | float, size: int | None = None) -> Floats:
        shifted = self.matrix[:size, :size] / self.scale
        # A constant changes nothing where Σa = 0, and fills the null direction that centring leaves.
        shifted += 1
        shifted[np.diag_indices_from(shifted)] += diagonal
        return np.linalg.cholesky(shifted.T)


class FactoredKernel(ScaledKernel):
    """One that is held as its centred (n, r) factor F. Woodbury's identity keeps every system to r + 1."""

    def __init__(self, factor: Floats, scale: float) -> None:
        super().__init__(LowRank(factor), scale, factor.shape[1])
        self.factor, self.product_cost = factor, 2 * factor.size
        self._splitting: tuple[float, Floats] | None = None

    def splitting(self, base_penalty: float, dtype: type) -> tuple[Floats, Reflection]:
        """The penalties are equal, and a is t less its mean and less F (FᵀF + ρI)⁻¹ Fᵀt."""
        n = len(self.factor)
        if self._splitting is None or self._splitting[0] != base_penalty:
            covariance = self.factor.T @ self.factor
            diagonals(covariance)[:] += base_penalty * self.scale
            root = np.column_stack([self.factor @ inverse_cholesky(covariance).T, np.full(n, n**-0.5)])
            self._splitting = base_penalty, np.sqrt(2) * root
        removed = LowRank(self._splitting[1].astype(dtype, copy=False))

        def reflect(rows: Floats) -> Floats:
            product = rows @ removed
            return np.subtract(rows, product, out=product)

        return np.full(n, base_penalty), reflect

    def denoised(self) -> "FactoredKernel":
        """A factor's kernel has no negative eigenvalues."""
        return self

    def rounding_decides(self, dual: Floats) -> bool:
        return bool(ROUNDING * dual.shape[1] * root_mean_square(dual).max() > MOST_NOISE / 10)

    def blocks(self, samples: Ints) -> Floats:
        chosen = self.factor[samples]
        return chosen @ chosen.mT

    def solving_cost(self, counts: Ints) -> Floats:
        return (counts + GATHERING) * np.minimum(counts, 2 * self.rank) ** 2.0

    def solve_free(
        self, free: Bools, damping: Floats, residual: Floats, excess: Floats
    ) -> tuple[Floats, Floats]:
        change, bias = np.zeros(free.shape), np.empty((len(free), 1))
        many = np.count_nonzero(free, axis=1) > 2 * self.rank + 32
        change[~many], bias[~many] = super().solve_free(
            *(one[~many] for one in (free, damping, residual, excess))
        )
        for row in np.flatnonzero(many):
            # The unknowns are w = Fᵀx and β, and then δx is what they leave of the residual.
            chosen, wanted = self.factor[free[row]] / np.sqrt(self.scale), residual[row, free[row]]
            mean, level, total = chosen.mean(axis=0), wanted.mean(), excess[row, 0]
            chosen -= mean
            system = chosen.T @ chosen + damping[row] * np.eye(len(mean))
            weights = np.linalg.solve(system, (wanted - level) @ chosen + damping[row] * total * mean)
            unexplained = (wanted - level - chosen @ weights) / damping[row]
            change[row, free[row]] = unexplained - unexplained.mean() + total / len(chosen)
            bias[row] = level - mean @ weights - damping[row] * total / len(chosen)
        return change, bias


def stacks(chosen: Bools) -> Iterator[tuple[Ints, Ints]]:
    """Yield b rows that have chosen the same number k > 0 of samples, and those (b, k) samples."""
    counts = np.count_nonzero(chosen, axis=1)
    for size in np.unique(counts[counts > 0]):
        alike, most = np.flatnonzero(counts == size), max(SYSTEM_ENTRIES // size**2, 1)
        samples = np.flatnonzero(chosen[alike]).reshape(-1, size) % chosen.shape[1]
        for first in range(0, len(alike), most):
            yield alike[first : first + most], samples[first : first + most]


def scaled_kernel(kernel: Kernel, scale: float, n_features: int) -> ScaledKernel:
    """The solver's view of a centred kernel whose mean diagonal is `scale`."""
    if isinstance(kernel, LowRank):
        return FactoredKernel(kernel.left, scale)
    return FullKernel(kernel, scale, n_features)
