"""A kernel in the solver's units, with the factorisations that all rows share."""

import numpy as np

from nipype_pronto.core.arrays import Floats
from nipype_pronto.core.solvers.linalg import invert_lower

NOISE = 1e-7
"""The relative error of a kernel's entries."""
RIDGE_SHARE = 0.05


class ScaledKernel:
    """K = matrix / scale, which has a mean diagonal of 1."""

    def __init__(self, matrix: Floats, scale: float) -> None:
        self.matrix, self.scale = matrix, scale
        self._distances: Floats | None = None
        self._denoised: ScaledKernel | None = None
        self._splitting: tuple[float, Floats, Floats] | None = None

    def times(self, rows: Floats) -> Floats:
        """(B, n) products of (B, n) rows with K."""
        product = rows @ self.matrix
        product *= 1 / self.scale
        return product

    def splitting(self, base_penalty: float) -> tuple[Floats, Floats]:
        """ADMM's penalties ρ, (n,), and the (n, n) matrix that takes t to the a with Σa = 0 that minimises

            ½ aᵀKa + ½ Σ ρ (a - t)².

        Each sample's penalty is `base_penalty` plus its squared distance from the span of the others, which
        preconditions kernels whose samples differ greatly in size, as lesions do.
        """
        if self._splitting is None or self._splitting[0] != base_penalty:
            self._splitting = None
            if self._distances is None:
                self._distances = self._span_distances()
            penalty = self._distances + base_penalty
            root = invert_lower(self._cholesky(penalty))
            operator = root.T @ root
            sums = operator.sum(axis=0)
            operator -= np.outer(sums, sums / sums.sum(), out=root)
            operator *= penalty[:, None]
            self._splitting = base_penalty, penalty, operator
        return self._splitting[1:]

    def denoised(self) -> "ScaledKernel":
        """The kernel without the eigenvalues that are rounding error, judged by the most negative one."""
        if self._denoised is None:
            values, vectors = np.linalg.eigh(self.matrix)
            kept = values > 2 * max(-values[0], 0)
            root = vectors[:, kept] * np.sqrt(values[kept])
            self._denoised = ScaledKernel(root @ root.T, self.scale)
        return self._denoised

    def _span_distances(self) -> Floats:
        """(n,) squared distances of each sample from the span of the others: 1 / diag(K⁻¹)."""
        jitter = 20 * NOISE * np.sqrt(len(self.matrix))
        typical = np.median(np.diag(self._cholesky(jitter))) ** 2
        # The ridge keeps a few null directions, from confounds or duplicates, from setting the scale.
        root = invert_lower(self._cholesky(jitter + RIDGE_SHARE * typical))
        return 1 / np.einsum("ij,ij->j", root, root)

    def _cholesky(self, diagonal: Floats | float) -> Floats:
        shifted = self.matrix / self.scale
        # A constant changes nothing where Σa = 0, and fills the null direction that centring leaves.
        shifted += 1
        shifted[np.diag_indices_from(shifted)] += diagonal
        return np.linalg.cholesky(shifted)
