import numpy as np
import pytest

from nipype_pronto.core.solvers.mkl import algebra


def kernels(count, size, rank):
    features = np.random.default_rng(0).standard_normal((count, size, rank))
    return features @ features.mT


@pytest.mark.parametrize("block", [1, 500, 10**6])
def test_blocked_products_keep_double_precision(monkeypatch, block):
    monkeypatch.setattr(algebra, "BLOCK", block)
    parts = kernels(5, 23, 4).astype(np.float32)
    rng = np.random.default_rng(1)
    vectors, weights = rng.standard_normal((3, 23)), rng.random((3, 5))
    products, mixed = algebra.apply_parts(parts, vectors), algebra.mix_parts(parts, weights)
    np.testing.assert_allclose(products, np.einsum("mij,bj->bmi", parts, vectors), atol=1e-12)
    np.testing.assert_allclose(np.tril(mixed), np.tril(np.tensordot(weights, parts, 1)), atol=1e-12)


@pytest.mark.parametrize("size", [1, 16, 17, 75])
def test_whiteners_invert_from_the_lower_triangle(size):
    matrices = kernels(3, size, 100)
    whiteners = algebra.whiteners(np.tril(matrices))
    np.testing.assert_allclose(whiteners.mT @ whiteners, np.linalg.inv(matrices), atol=1e-12)


def test_an_indefinite_matrix_is_nudged_and_leaves_the_others_alone():
    sound, rounded = kernels(1, 40, 100), kernels(1, 40, 3).astype(np.float32)
    whiteners = algebra.whiteners(np.vstack([sound, rounded]))
    np.testing.assert_allclose(whiteners[0], algebra.whiteners(sound)[0], atol=1e-14)
    factor = np.linalg.inv(whiteners[1])
    np.testing.assert_allclose(factor @ factor.T, rounded[0], atol=1e-3)
