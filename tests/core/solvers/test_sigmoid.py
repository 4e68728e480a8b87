import numpy as np
import pytest
from scipy.integrate import quad
from scipy.special import expit

from nipype_pronto.core.solvers.sigmoid import class_probability


def test_without_variance_it_is_the_sigmoid():
    logits = np.array([-1e4, -30, -1, 0, 2, 1e4])
    np.testing.assert_allclose(class_probability(logits, np.zeros(6)), expit(logits), rtol=1e-14, atol=1e-300)


@pytest.mark.parametrize("sd", [1e-4, 0.5, 1, 1.01, 4, 100])
def test_matches_quadrature(sd):
    means = np.array([[-9, -0.3], [0, 3]])

    def integral(mean):
        kink = np.clip((-mean + np.array([-20, 0, 20])) / sd, -9, 9)
        area = quad(lambda z: expit(mean + sd * z) * np.exp(-z * z / 2), -10, 10, points=kink)[0]
        return area / np.sqrt(2 * np.pi)

    np.testing.assert_allclose(
        class_probability(means, np.full((2, 2), sd**2)), np.vectorize(integral)(means), atol=1e-8
    )
