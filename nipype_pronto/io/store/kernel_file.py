"""Kernels on disk."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from nipype_pronto.core.arrays import Floats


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
