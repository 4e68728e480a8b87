"""Linear kernels from blocks of features."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial

import numpy as np

from nipype_pronto.core.arrays import Bools, Floats, Ints
from nipype_pronto.core.data.features import Features
from nipype_pronto.core.data.low_rank import Kernel, LowRank, is_tall
from nipype_pronto.core.parallel import ordered_map
from nipype_pronto.core.progress import tracked

LARGEST_FLOAT64_STACK = 2**26
MOST_SAMPLES_PER_THREAD = 6000
"""With more, the threads share each block's product, and none holds an N x N matrix of its own."""
BAND_ROWS = 512


def stack_dtype(n_kernels: int, n_samples: int) -> type[np.floating]:
    """Float64, unless many kernels would make the stack large."""
    return np.float32 if n_kernels > 2 and n_kernels * n_samples**2 > LARGEST_FLOAT64_STACK else np.float64


def inverse_sd(block: Floats, rows: Bools) -> Floats:
    """(width,) 1 / SD of each column of `block` over some (N,) rows; 0 where it is constant."""
    # Shifting by a member makes a constant column exactly 0.
    shifted, shares = block - block[rows.argmax()], (rows / rows.sum()).astype(block.dtype)
    mean = shares @ shifted
    mean_square = shares @ np.square(shifted, out=shifted)
    variance = mean_square - mean**2
    varies = variance > 1e-12 * mean_square
    return (varies / np.sqrt(np.where(varies, variance, 1))).astype(block.dtype)


def standardise(values: Floats, rows: Bools) -> Floats:
    """Give the columns of an (N, width) block a mean of 0 and an SD of 1 over some (N,) rows, in place."""
    values -= (rows / rows.sum()).astype(values.dtype) @ values
    values *= inverse_sd(values, rows)
    return values


def has_factor(features: Features, part_of: Ints | None = None) -> bool:
    """Whether the features are few enough to stand for their kernel. Those of regions are always matrices."""
    return part_of is None and is_tall(features.n_samples, len(features.mean))


def linear_kernels(
    features: Features, part_of: Ints | None = None, transform: Callable[[Floats], Floats] | None = None
) -> Sequence[Kernel] | Floats:
    """The M kernels of `compute_kernels`, in the form that suits the features' shape."""
    if not has_factor(features, part_of):
        return compute_kernels(features, part_of, transform)
    factor = np.empty((features.n_samples, len(features.mean)))
    for index, columns in enumerate(features.blocks):
        block = features.read(index).astype(np.float64, copy=False)
        factor[:, columns] = transform(block) if transform else block
    return [LowRank(factor)]


def compute_kernels(
    features: Features,
    part_of: Ints | None = None,
    transform: Callable[[Floats], Floats] | None = None,
    blocks: Sequence[int] | None = None,
) -> Floats:
    """X Xᵀ of the centred features, (M, N, N), in one pass.

    `part_of`, (p,), gives each feature's kernel, or -1 for none. `transform` is applied to each block
    first. `blocks` limits the sum to a shard.
    """
    n_samples, n_features = features.n_samples, len(features.mean)
    n_kernels = 1 if part_of is None else int(part_of.max()) + 1
    kernels = np.zeros((n_kernels, n_samples, n_samples), stack_dtype(n_kernels, n_samples))
    # Float32 rounding would blur the null space of a low-rank kernel, and a small job gains nothing by it.
    precise = n_features < 4 * n_samples or n_features * n_samples**2 < 1e9

    def read(index: int) -> Floats:
        block = features.read(index)
        block = block.astype(np.float64, copy=False) if precise else block
        return transform(block) if transform else block

    def product(block: Floats) -> Floats:
        return block @ block.T

    blocks = range(len(features.blocks)) if blocks is None else blocks
    if part_of is None and n_samples > MOST_SAMPLES_PER_THREAD:
        _add_in_bands(kernels[0], map(read, tracked(blocks, "Computing the kernel", len(blocks))))
        return kernels
    if part_of is None:
        products = ordered_map(lambda index: product(read(index)), blocks)
        for term in tracked(products, "Computing the kernel", len(blocks)):
            kernels[0] += term
        return kernels

    for index in tracked(blocks, "Computing the kernels", len(blocks)):
        block, parts = read(index), part_of[features.blocks[index]]

        def add(part: int, block: Floats = block, parts: Ints = parts) -> None:
            kernels[part] += product(block.take(np.flatnonzero(parts == part), axis=1))

        list(ordered_map(add, np.unique(parts[parts >= 0])))
    return kernels


def _add_in_bands(kernel: Floats, blocks: Iterable[Floats]) -> None:
    """Add each block's X Xᵀ to a symmetric kernel. A thread takes a band of rows, up to the diagonal."""
    # The longest bands go first, so that the threads end together.
    bands = [slice(start, start + BAND_ROWS) for start in range(0, len(kernel), BAND_ROWS)][::-1]

    def add(block: Floats, band: slice) -> None:
        kernel[band, : band.start] += block[band] @ block[: band.start].T
        kernel[band, band] += block[band] @ block[band].T

    for block in blocks:
        list(ordered_map(partial(add, block), bands))
    for band in bands:
        kernel[: band.start, band] = kernel[band, : band.start].T
