"""Kernels on disk."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from nipype_pronto.core.arrays import Floats, row_slices
from nipype_pronto.core.data.features import Features
from nipype_pronto.core.data.low_rank import Kernel, kernel_rows
from nipype_pronto.core.preprocessing.kernels import linear_kernels
from nipype_pronto.errors import InputError, reading


def open_kernels(path: str) -> np.ndarray:
    """A user's .npy file of one kernel or of several, as a mapped (M, N, N) array."""
    with reading(path, "a .npy file", "Write the kernel with numpy.save."):
        kernels = np.lib.format.open_memmap(path, mode="r")
    shape = kernels.shape
    if kernels.dtype.kind not in "fiu" or len(shape) not in (2, 3) or shape[-1] != shape[-2] or 0 in shape:
        raise InputError(
            f"{path} holds {kernels.dtype} in the shape {shape}, but a kernel is real numbers in the shape "
            "(N, N), or (M, N, N) for several. For features X with a row per sample, give X @ X.T."
        )
    return np.asarray(kernels).reshape(-1, *shape[-2:])


class KernelFile(Sequence[Floats]):
    """An (M, N, N) .npy file, read one kernel at a time: a mapped stack would count as memory in use."""

    def __init__(self, path: Path, kernels: Floats) -> None:
        np.save(path, kernels)
        self.path, self.shape, self.dtype = path.absolute(), kernels.shape, kernels.dtype
        self.offset = path.stat().st_size - kernels.nbytes

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: Any) -> Any:
        size = self.shape[1] ** 2
        offset = self.offset + range(len(self))[index] * size * self.dtype.itemsize
        return np.fromfile(self.path, self.dtype, size, offset=offset).reshape(self.shape[1:])


class StoredFactor(Sequence[Kernel]):
    """In place of a `KernelFile`, features that are few enough to be read again as their kernel's factor."""

    def __init__(self, features: Features) -> None:
        self.features = features

    def __len__(self) -> int:
        return 1

    def __getitem__(self, index: Any) -> Any:
        range(len(self))[index]  # Ends an iteration before the features are read once more.
        return linear_kernels(self.features)[0]


def write_kernel(path: Path, kernel: Kernel, stacked: bool = False) -> str:
    """Write a kernel as an (N, N) .npy file, or a `stacked` (1, N, N) one, a few rows at a time."""
    n = len(kernel)
    header = {"descr": kernel.dtype.str, "fortran_order": False, "shape": (1, n, n) if stacked else (n, n)}
    with path.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, header)
        for rows in row_slices((n, n)):
            kernel_rows(kernel, np.arange(n)[rows]).tofile(file)
    return str(path)
