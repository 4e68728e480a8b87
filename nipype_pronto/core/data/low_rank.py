"""Kernels that are held as their factors, for studies whose samples outnumber their features.

A `Kernel` is an array or a `LowRank`. Code that keeps to `@`, `.T`, `len`, `diagonal`, `trace` and the
functions here works on both, and forms no N x N matrix from a factor. `np.asarray` forms it.
"""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from nipype_pronto.core.arrays import Floats, Ints, row_slices


class LowRank:
    """The (t, n) products of two sets of samples, `left @ right.T`, which are not computed.

    Parameters
    ----------
    left : ndarray of shape (t, r)
    right : ndarray of shape (n, r), optional
        By default `left`, which gives a kernel.

    Examples
    --------
    >>> kernel = LowRank(np.array([[1.0], [2.0]]))
    >>> np.ones(2) @ kernel, kernel.trace()
    (array([3., 6.]), 5.0)
    """

    __array_ufunc__ = None  # So that NumPy leaves `array @ self` to this class, and refuses other arithmetic.

    def __init__(self, left: Floats, right: Floats | None = None) -> None:
        self.left, self.right = left, left if right is None else right
        self.dtype = left.dtype

    def __len__(self) -> int:
        return len(self.left)

    def __matmul__(self, columns: Floats) -> Floats:
        return self.left @ (self.right.T @ columns)

    def __rmatmul__(self, rows: Floats) -> Floats:
        return (rows @ self.left) @ self.right.T

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Floats:
        return np.asarray(self.left @ self.right.T, dtype)

    @property
    def T(self) -> "LowRank":
        """The transpose."""
        return LowRank(self.right, self.left)

    def diagonal(self) -> Floats:
        """The (n,) squared lengths of a kernel's samples."""
        return np.vecdot(self.left, self.right)

    def trace(self) -> float:
        """The sum of the diagonal."""
        return float(self.diagonal().sum())


Kernel = Floats | LowRank


def is_tall(n_samples: int, n_features: int) -> bool:
    """Whether to hold a kernel as its factor. A product with that takes 2Nr operations, against N²."""
    return 2 * n_features <= n_samples


def map_samples(kernel: Kernel, function: Callable[[Floats], Floats]) -> Kernel:
    """A K Aᵀ: the kernel of the samples A X, given the linear `function` that takes any (n, k) X to A X."""
    if isinstance(kernel, LowRank):
        return LowRank(function(kernel.left))
    return function(function(kernel).T)


def split_kernel(kernel: Kernel, n: int) -> tuple[Kernel, Kernel]:
    """The (n, n) kernel of the first n samples, and the (t, n) one between the others and those."""
    if isinstance(kernel, LowRank):
        return LowRank(kernel.left[:n]), LowRank(kernel.left[n:], kernel.left[:n])
    return kernel[:n, :n].copy(), kernel[n:, :n].copy()


def add_kernels(kernels: Iterable[Kernel]) -> Kernel:
    """The kernel of all the features side by side, in float64."""
    total: Any = None
    for kernel in kernels:
        if total is None:
            total = kernel if isinstance(kernel, LowRank) else kernel.astype(np.float64, copy=False)
        elif isinstance(total, LowRank) and isinstance(kernel, LowRank):
            total = LowRank(np.hstack([total.left, kernel.left]), np.hstack([total.right, kernel.right]))
        else:
            total = np.asarray(total) + np.asarray(kernel)
    return total


def kernel_rows(kernel: Kernel, rows: Ints) -> Floats:
    """Some rows of the kernel, as a new array."""
    return kernel.left[rows] @ kernel.right.T if isinstance(kernel, LowRank) else kernel[rows]


def kernel_entries(kernel: Kernel, first: Ints, second: Ints) -> Floats:
    """`kernel[first, second]`, for indices that broadcast together."""
    if not isinstance(kernel, LowRank):
        return kernel[first, second]
    first, second = np.broadcast_arrays(first, second)
    entries = np.empty(first.size)
    for some in row_slices((first.size, kernel.left.shape[1])):
        entries[some] = np.vecdot(kernel.left[first.flat[some]], kernel.right[second.flat[some]])
    return entries.reshape(first.shape)


def paired_forms(kernel: Kernel, rows: Floats) -> tuple[Floats, Floats]:
    """Two forms of (..., n) coefficients, as narrow as the kernel allows, whose products give a K bᵀ."""
    if isinstance(kernel, LowRank):
        weights = rows @ kernel.left
        return weights, weights
    return rows, rows @ kernel


def eigenpairs(kernel: Kernel, above: float) -> tuple[Floats, Floats]:
    """The (k,) ascending eigenvalues that are `above` some level of 0 or more, and their (n, k) vectors."""
    if not isinstance(kernel, LowRank):
        values, vectors = np.linalg.eigh(kernel)
        return values[values > above], vectors[:, values > above]
    values, axes = eigenpairs(kernel.left.T @ kernel.left, above)
    return values, kernel.left @ (axes / np.sqrt(values))
