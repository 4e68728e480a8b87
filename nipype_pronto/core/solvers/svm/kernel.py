"""A kernel in the solver's units, with the factorisations that all rows share."""

import numpy as np

from nipype_pronto.core.arrays import Floats

NOISE = 1e-7
"""The relative error of a kernel's entries."""
RIDGE_SHARE = 0.05
_SMALLEST_BLOCK = 32


class Kernel:
    """K = matrix / scale, which has a mean diagonal of 1."""

    def __init__(self, matrix: Floats, scale: float) -> None:
        self.matrix, self.scale = matrix, scale
        self._known_distances: Floats | None = None
        self._splitting: tuple[float, Floats, Floats] | None = None
        self._denoised: Kernel | None = None

    def times(self, rows: Floats) -> Floats:
        """rows K."""
        product = rows @ self.matrix
        product *= 1 / self.scale
        return product

    def splitting(self, stiffness: float) -> tuple[Floats, Floats]:
        """ADMM's penalties ρ, (n,), and the (n, n) matrix that takes t to the a with Σa = 0 that minimises

            ½ aᵀKa + ½ Σ ρ (a - t)².

        Each sample's penalty is `stiffness` plus its squared distance from the span of the others, which
        evens out kernels whose samples differ greatly in size, as lesions do.
        """
        if self._splitting is None or self._splitting[0] != stiffness:
            self._splitting = None
            penalty = self._distances() + stiffness
            root = _invert_lower(self._cholesky(penalty))
            operator = root.T @ root
            sums = operator.sum(axis=0)
            operator -= np.outer(sums, sums / sums.sum(), out=root)
            operator *= penalty[:, None]
            self._splitting = stiffness, penalty, operator
        return self._splitting[1:]

    def denoised(self) -> "Kernel":
        """The kernel without the eigenvalues that are rounding error, judged by the most negative one."""
        if self._denoised is None:
            values, vectors = np.linalg.eigh(self.matrix)
            kept = values > 2 * max(-values[0], 0)
            root = vectors[:, kept] * np.sqrt(values[kept])
            self._denoised = Kernel(root @ root.T, self.scale)
        return self._denoised

    def _distances(self) -> Floats:
        """(n,) squared distances of each sample from the span of the others: 1 / diag(K⁻¹)."""
        if self._known_distances is None:
            jitter = 20 * NOISE * np.sqrt(len(self.matrix))
            typical = np.median(np.diag(self._cholesky(jitter))) ** 2
            # The ridge keeps a few null directions, from confounds or duplicates, from setting the scale.
            root = _invert_lower(self._cholesky(jitter + RIDGE_SHARE * typical))
            self._known_distances = 1 / np.einsum("ij,ij->j", root, root)
        return self._known_distances

    def _cholesky(self, diagonal: Floats | float) -> Floats:
        shifted = self.matrix / self.scale
        # A constant changes nothing where Σa = 0, and fills the null direction that centring leaves.
        shifted += 1
        shifted[np.diag_indices_from(shifted)] += diagonal
        return np.linalg.cholesky(shifted)


def _invert_lower(lower: Floats) -> Floats:
    """Invert a lower triangular matrix in place. SciPy's routine would hold the GIL."""
    if len(lower) <= _SMALLEST_BLOCK:
        lower[:] = np.linalg.inv(lower)
        return lower
    half = len(lower) // 2
    first, second = _invert_lower(lower[:half, :half]), _invert_lower(lower[half:, half:])
    lower[half:, :half] = -second @ lower[half:, :half] @ first
    return lower
