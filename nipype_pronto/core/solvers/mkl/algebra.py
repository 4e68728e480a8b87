"""Batched linear algebra in float64, in large NumPy calls, which leave other threads free to run."""

import numpy as np

from nipype_pronto.core.arrays import Floats

# A float32 stack is widened this many numbers at a time, so that they stay in the processor's cache.
BLOCK = 2**17
SMALLEST_SPLIT = 16
NUDGES = 10.0 ** np.arange(-14, 3)


def apply_parts(parts: Floats, vectors: Floats) -> Floats:
    """(B, M, n) products of each of (M, n, n) symmetric kernels with each of (B, n) vectors."""
    count, size, _ = parts.shape
    products = np.empty((len(vectors), count, size))
    lines, flat = parts.reshape(-1, size), products.reshape(len(vectors), -1)
    step = max(BLOCK // size, 1)
    for start in range(0, len(lines), step):
        block = slice(start, start + step)
        np.matmul(vectors, lines[block].astype(float, copy=False).T, out=flat[:, block])
    return products


def mix_parts(parts: Floats, weights: Floats) -> Floats:
    """(B, n, n) sums of (M, n, n) kernels under (B, M) weights. Only the lower triangle is complete."""
    count, size, _ = parts.shape
    mixed = np.zeros((len(weights), size, size))
    step = max(BLOCK // (count * size), 1)
    for start in range(0, size, step):
        block = np.s_[:, start : start + step, : start + step]
        lines = parts[block].astype(float, copy=False)
        np.matmul(weights, lines.swapaxes(0, 1), out=mixed[block].swapaxes(0, 1))
    return mixed


def diagonals(matrices: Floats) -> Floats:
    """A writeable (B, n) view of the diagonals of (B, n, n) matrices."""
    return np.einsum("bii->bi", matrices)


def whiteners(matrices: Floats) -> Floats:
    """W with WᵀW = A⁻¹, for (B, n, n) positive semidefinite A given by their lower triangles.

    Where rounding has left an A indefinite, its diagonal is raised just enough.
    """
    result = np.zeros_like(matrices)
    try:
        _invert_factor(matrices, result)
    except np.linalg.LinAlgError:
        for matrix, out in zip(matrices[:, None], result[:, None], strict=True):
            _invert_nudged(matrix, out)
    return result


def _invert_nudged(matrix: Floats, out: Floats) -> None:
    diagonal = diagonals(matrix).copy()
    for nudge in (0, *NUDGES):
        diagonals(matrix)[:] = diagonal + nudge * np.abs(diagonal)
        try:
            return _invert_factor(matrix, out)
        except np.linalg.LinAlgError:
            continue
    out[:] = np.nan
    return None


def _invert_factor(matrices: Floats, out: Floats) -> None:
    """Write the inverse Cholesky factors into the lower triangles of `out`, by halves."""
    size = matrices.shape[1]
    if size <= SMALLEST_SPLIT:
        out[:] = np.linalg.inv(np.linalg.cholesky(matrices).mT).mT
        return
    head, tail = slice(size // 2), slice(size // 2, None)
    _invert_factor(matrices[:, head, head], out[:, head, head])
    below = matrices[:, tail, head] @ out[:, head, head].mT
    _invert_factor(matrices[:, tail, tail] - below @ below.mT, out[:, tail, tail])
    np.matmul(out[:, tail, tail], -below @ out[:, head, head], out=out[:, tail, head])


def times(matrices: Floats, vectors: Floats) -> Floats:
    """(B, r) products of (B, r, c) matrices with (B, c) vectors."""
    return (matrices @ vectors[:, :, None])[:, :, 0]
