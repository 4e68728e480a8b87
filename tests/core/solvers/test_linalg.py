import numpy as np
import pytest

from nipype_pronto.core.solvers.linalg import inverse_cholesky, jittered_inverse_cholesky
from nipype_pronto.core.solvers.mkl import kernel_stack


def kernels(count, size, rank):
    features = np.random.default_rng(0).standard_normal((count, size, rank))
    return features @ features.mT


@pytest.mark.parametrize("block", [1, 500, 10**6])
def test_blocked_products_keep_double_precision(monkeypatch, block):
    monkeypatch.setattr(kernel_stack, "BLOCK", block)
    parts = kernels(5, 23, 4).astype(np.float32)
    rng = np.random.default_rng(1)
    vectors, weights = rng.standard_normal((3, 23)), rng.random((3, 5))
    products, mixed = kernel_stack.apply_parts(parts, vectors), kernel_stack.mix_parts(parts, weights)
    np.testing.assert_allclose(products, np.einsum("mij,bj->bmi", parts, vectors), atol=1e-12)
    np.testing.assert_allclose(mixed, np.tensordot(weights, parts, 1), atol=1e-12)
    single = kernel_stack.mix_parts(parts.astype(float), weights.astype(np.float32))
    assert single.dtype == np.float32 and np.allclose(single, mixed, atol=1e-4)


@pytest.mark.parametrize("size", [1, 8, 9, 33, 75])
@pytest.mark.parametrize("which", [0, slice(None)], ids=["alone", "stacked"])
def test_inverse_cholesky_needs_only_the_upper_triangle(size, which):
    matrices = kernels(3, size, 100)[which]
    factors = inverse_cholesky(np.triu(matrices))
    np.testing.assert_allclose(factors.mT @ factors, np.linalg.inv(matrices), atol=1e-12)
    assert not np.triu(factors, 1).any()


def test_an_indefinite_matrix_gets_jitter_and_leaves_the_others_alone():
    sound, rounded = kernels(1, 40, 100), kernels(1, 40, 3).astype(np.float32)
    factors = jittered_inverse_cholesky(np.vstack([sound, rounded]))
    np.testing.assert_allclose(factors[0], jittered_inverse_cholesky(sound)[0], atol=1e-14)
    factor = np.linalg.inv(factors[1])
    np.testing.assert_allclose(factor @ factor.T, rounded[0], atol=1e-3)
