import tracemalloc

import numpy as np

from nipype_pronto.core.data.features import ArrayFeatures
from nipype_pronto.core.parallel import limit_threads
from nipype_pronto.core.preprocessing import kernels


def test_threads_fill_one_large_kernel_together(monkeypatch):
    monkeypatch.setattr(kernels, "MOST_SAMPLES_PER_THREAD", 100)
    monkeypatch.setattr(kernels, "BAND_ROWS", 16)
    X = np.random.default_rng(0).normal(size=(700, 90))
    features, found = ArrayFeatures(X), []
    features.blocks = [slice(start, start + 10) for start in range(0, 90, 10)]
    for threads in (1, 4):
        with limit_threads(threads):
            tracemalloc.start()
            found.append(kernels.compute_kernels(features)[0])
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
        assert peak < 1.5 * found[0].nbytes
    np.testing.assert_allclose(found[0], (X - X.mean(axis=0)) @ (X - X.mean(axis=0)).T, atol=1e-10)
    np.testing.assert_array_equal(found[0], found[1])
    np.testing.assert_array_equal(found[0], found[0].T)
