"""Batched linear algebra that the solvers share. The first axis of an array runs over B problems.

It is all in NumPy, since SciPy's LAPACK wrappers hold the GIL and folds are fitted in threads.
"""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from nipype_pronto.core.arrays import Bools, Floats, Ints

# The sizes below which halving a triangular matrix no longer saves time, alone and in a stack.
SMALLEST_BLOCK, SMALLEST_STACKED_BLOCK = 32, 8
JITTERS = (0, *10.0 ** np.arange(-14, 3))


def row_dot(left: Floats, right: Floats) -> Floats:
    """(B,) inner products of the rows of two (B, n) arrays."""
    return np.einsum("bi,bi->b", left, right)


def root_mean_square(rows: Floats) -> Floats:
    """(B,) root mean squares of the rows of a (B, n) array."""
    return np.sqrt(row_dot(rows, rows) / rows.shape[1])


def matvec(matrices: Floats, vectors: Floats) -> Floats:
    """(B, r) products of (B, r, c) matrices with (B, c) vectors."""
    return (matrices @ vectors[:, :, None])[:, :, 0]


def diagonals(matrices: Floats) -> Floats:
    """A writeable (..., n) view of the diagonals of (..., n, n) matrices."""
    return np.einsum("...ii->...i", matrices)


def select_rows(record: Any, rows: Ints | Bools) -> Any:
    """A copy of a dataclass of (B, ...) arrays that has only these rows. A field that is None stays so."""
    return replace(record, **{name: part[rows] for name, part in vars(record).items() if part is not None})


def inverse_cholesky(matrices: Floats) -> Floats:
    """L⁻¹, where L Lᵀ = A, for (..., n, n) positive definite A. So A⁻¹ = L⁻ᵀ L⁻¹.

    Only the upper triangle of A is read, which is the order that LAPACK takes fastest.
    """
    return invert_lower(np.linalg.cholesky(matrices.mT))


def jittered_inverse_cholesky(matrices: Floats) -> Floats:
    """`inverse_cholesky` of (B, n, n) semidefinite matrices, some of which rounding may have made indefinite.

    Those have their diagonal raised by the first of `JITTERS` that suffices, or else give NaN.
    """
    with suppress(np.linalg.LinAlgError):
        return inverse_cholesky(matrices)
    result = np.full_like(matrices, np.nan)
    for row, matrix in enumerate(matrices):
        for jitter in JITTERS:
            with suppress(np.linalg.LinAlgError):
                result[row] = inverse_cholesky(matrix + np.diag(jitter * np.abs(matrix.diagonal())))
                break
    return result


def invert_lower(lower: Floats) -> Floats:
    """Invert (..., n, n) lower triangular matrices in place, by recursive halving, and return them."""
    if lower.shape[-1] <= (SMALLEST_BLOCK if lower.ndim == 2 else SMALLEST_STACKED_BLOCK):
        # An upper triangle needs no pivoting, so its zeros stay exact.
        lower[:] = np.linalg.inv(lower.mT).mT
        return lower
    half = lower.shape[-1] // 2
    first, second = invert_lower(lower[..., :half, :half]), invert_lower(lower[..., half:, half:])
    lower[..., half:, :half] = -(second @ lower[..., half:, :half] @ first)
    return lower
