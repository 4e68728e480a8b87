"""Products with an (M, n, n) stack of kernels, whose precision need not be that of the stack."""

import numpy as np

from nipype_pronto.core.arrays import Floats

# The stack is converted this many numbers at a time, so that they stay in the processor's cache.
BLOCK = 2**17


def apply_parts(parts: Floats, vectors: Floats) -> Floats:
    """(B, M, n) float64 products of each of (M, n, n) symmetric kernels with each of (B, n) vectors."""
    count, size, _ = parts.shape
    products = np.empty((len(vectors), count, size))
    lines, flat = parts.reshape(-1, size), products.reshape(len(vectors), -1)
    step = max(BLOCK // size, 1)
    for start in range(0, len(lines), step):
        block = slice(start, start + step)
        np.matmul(vectors, lines[block].astype(float, copy=False).T, out=flat[:, block])
    return products


def mix_parts(parts: Floats, weights: Floats) -> Floats:
    """(B, n, n) sums of (M, n, n) symmetric kernels under (B, M) weights, in the precision of the weights."""
    count, size, _ = parts.shape
    mixed = np.empty((len(weights), size, size), weights.dtype)
    step = min(max(BLOCK // (count * size), 1), size // 8 + 1)
    for start in range(0, size, step):
        block, stop = np.s_[:, start : start + step, start:], start + step
        lines = parts[block].astype(weights.dtype, copy=False)
        np.matmul(weights, lines.swapaxes(0, 1), out=mixed[block].swapaxes(0, 1))
        mixed[:, stop:, start:stop] = mixed[:, start:stop, stop:].mT
    return mixed
