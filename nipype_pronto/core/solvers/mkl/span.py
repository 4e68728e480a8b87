"""MKL with a squared loss, solved among as many made-up samples as the kernels have dimensions.

An unweighted squared loss is the same after any rotation of the samples. So they are rotated until all but
r + 1 are 0 in every kernel, and those others only leave their targets as residuals.
"""

from dataclasses import replace

import numpy as np

from nipype_pronto.core.arrays import Floats
from nipype_pronto.core.machines.base import Solution
from nipype_pronto.core.solvers.mkl.objective import Loss
from nipype_pronto.core.solvers.mkl.solver import solve


class Span:
    """The span of (M, n, n) centred kernels, whose sum has (r,) ascending `values` and (n, r) `vectors`."""

    def __init__(self, parts: Floats, values: Floats, vectors: Floats) -> None:
        # Orthonormal columns of which the first is constant, so that the new samples are centred too.
        axes = np.linalg.qr(np.tri(len(values) + 1))[0]
        self.rotation = vectors @ axes[:, 1:].T
        self.parts = self.rotation.T @ parts @ self.rotation
        self.eigen = np.append(0, values), axes

    def solve(self, targets: Floats, ridges: Floats, l1_ratio: float, gap: float) -> Solution:
        """The models of (B, n) centred targets with (B, 1) ridges."""
        rotated = targets @ self.rotation
        loss = Loss.squared(rotated, np.broadcast_to(ridges, rotated.shape))
        models = solve(self.parts, self.eigen, loss, l1_ratio, gap)
        return replace(models, dual=(models.dual - rotated / ridges) @ self.rotation.T + targets / ridges)
