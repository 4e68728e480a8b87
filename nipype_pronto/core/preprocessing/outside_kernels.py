"""Checking and centring a kernel that was computed elsewhere."""

import numpy as np

from nipype_pronto.core.arrays import Floats, reciprocal
from nipype_pronto.core.data.distances import SquaredDistances
from nipype_pronto.core.data.duplicates import IDENTICAL
from nipype_pronto.core.data.features import Features
from nipype_pronto.core.parallel import ordered_map
from nipype_pronto.errors import InputError

ROUNDING = 1e-4
"""The asymmetry, or the negative eigenvalue, that is put down to rounding, as a share of the largest."""
MOST_ERROR = 1e-3
"""By how much a row of the centred kernel may differ from the true one."""
MANY_FEATURES = 10_000
"""Beyond this many features, no default depends on their number."""
PROBES = 16


def centre(kernel: Floats) -> Floats:
    """The (N, N) kernel of the same features less their mean."""
    kernel = kernel - kernel.mean(axis=0, dtype=np.float64)
    return kernel - kernel.mean(axis=1, keepdims=True)


def checked_kernel(given: np.ndarray, name: str) -> Floats:
    """Centre a kernel, and refuse one that no features can have given.

    Parameters
    ----------
    given : ndarray of shape (N, N)
        Of any real type, centred or not.
    name : str
        What messages call it.

    Returns
    -------
    ndarray of shape (N, N)
        Centred, exactly symmetric, and without the negative eigenvalues that rounding leaves.
    """
    for row, column in np.argwhere(~np.isfinite(given))[:1]:
        raise InputError(
            f"{name} holds {given[row, column]} in row {row + 1}, column {column + 1}, but must be finite. "
            "Leave the features with missing values out of it."
        )
    kernel = centre(given)
    largest = np.abs(kernel).max()
    step = np.finfo(given.dtype).eps * np.abs(given).max() if given.dtype.kind == "f" else 0
    if step > MOST_ERROR * largest:
        raise InputError(
            f"{name} is so nearly constant that {given.dtype} has lost the differences between the samples. "
            "Subtract the mean from the features, and compute it in float64."
        )
    asymmetry = np.abs(np.subtract(given, given.T, dtype=np.float64))
    if asymmetry.max() > ROUNDING * largest + 4 * step:
        row, column = np.unravel_index(asymmetry.argmax(), asymmetry.shape)
        raise InputError(
            f"{name} is not symmetric: row {row + 1}, column {column + 1} holds {given[row, column]:.6g}, "
            f"and its mirror {given[column, row]:.6g}. Rows and columns must be the same samples, in order."
        )
    kernel = (kernel + kernel.T) / 2
    values, vectors = np.linalg.eigh(kernel)
    if values[0] < -ROUNDING * values[-1]:
        raise InputError(
            f"{name} is not positive semi-definite: once centred, its eigenvalues run from {values[0]:.3g} "
            f"to {values[-1]:.3g}. Give inner products such as X @ X.T, in float64, and not distances."
        )
    negative = vectors[:, values < 0] * np.sqrt(-values[values < 0])
    return kernel + negative @ negative.T


def guess_n_features(kernel: Floats) -> int:
    """The number of features behind a centred kernel: its rank if that is low, and otherwise many."""
    rank = int(np.linalg.matrix_rank(kernel, rtol=1e-7, hermitian=True))
    # Copies of a sample lower the rank too.
    rows = np.arange(len(kernel))
    distances = SquaredDistances(kernel)[rows[:, None], rows]
    copies = np.triu(distances <= IDENTICAL * kernel.diagonal().mean(), 1).any(axis=0)
    return max(rank, 1) if rank < np.sum(~copies) / 2 else MANY_FEATURES


def row_errors(kernel: Floats, features: Features) -> Floats:
    """(N,) relative differences between the rows of a centred kernel and those of the features' X Xᵀ.

    Both are applied to a few random vectors (Freivalds' check), which is far less work than X Xᵀ itself.
    """
    probes = np.random.default_rng(0).standard_normal((len(kernel), PROBES))
    probes -= probes.mean(axis=0)

    def product(index: int) -> Floats:
        block = features.read(index)
        return block @ (block.T @ probes)

    expected = sum(ordered_map(product, range(len(features.blocks))), np.zeros_like(probes))
    expected -= expected.mean(axis=0)
    lengths = np.linalg.norm(expected, axis=1)
    # A sample at the centre has a row of zeros, which no rounding could match.
    lengths = np.maximum(lengths, np.median(lengths))
    return np.linalg.norm(kernel @ probes - expected, axis=1) * reciprocal(lengths)
