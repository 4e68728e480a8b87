"""Scales that give every region the same chance under a hard margin."""

import numpy as np

from nipype_pronto.core.arrays import Floats

ROUNDS = 4
RIDGE = 0.05
"""Keeps directions that no kernel spans, such as confounds, from deciding."""
MOST_FACTOR = 8


def size_factors(parts: Floats) -> Floats:
    """(M,) factors for kernels, (M, n, n), that each have a mean diagonal of 1 or 0.

    A model that must fit every sample leans on kernels of high rank to fit the noise, and so on large
    regions. With random labels y its dual is near a = K⁻¹y, and a kernel gains weight while aᵀK_m a, whose
    mean is tr(K_m K⁻²), is above the others'. These factors make that mean equal. No label is used.
    """
    count, n = len(parts), parts.shape[1]
    flat, factors = parts.reshape(count, -1), np.ones(count)
    filled = np.einsum("mii->m", parts) > 0
    for _ in range(ROUNDS):
        mean = ((factors / filled.sum()).astype(flat.dtype) @ flat).reshape(n, n)
        inverse = np.linalg.inv(mean + RIDGE * np.eye(n))
        pulls = (flat @ (inverse @ inverse).astype(flat.dtype).ravel())[filled]
        # A tiny region can never be evened, and would otherwise go unpenalised.
        bounded = np.clip(np.median(pulls) / np.maximum(pulls, 1e-12), 1 / MOST_FACTOR, MOST_FACTOR)
        factors[filled] = bounded / bounded.mean()
    return factors
