"""Small training and test sets, with the kernels that a machine is given for them."""

import numpy as np

from nipype_pronto.core.machines import Gram

SHAPES = [(40, 300), (60, 5)]


class Case:
    """Features centred on the first `n` rows, which train. The rest test."""

    def __init__(self, features, n, groups=None, dtype=float):
        centred = (features - features[:n].mean(axis=0)).astype(dtype)
        self.n, self.train, self.test = n, centred[:n].astype(float), centred[n:].astype(float)
        kernel = (centred @ centred[:n].T).astype(float)
        kernel -= kernel.mean(axis=1, keepdims=True)
        kernel -= kernel[:n].mean(axis=0)
        self.gram, self.cross = Gram(kernel[:n], features.shape[1], groups), kernel[n:]

    def decisions(self, solution):
        return solution.dual @ self.cross.T + solution.intercept[:, None]

    def variances(self, spread):
        return spread.variance(self.cross @ spread.directions.T, (self.test**2).sum(axis=1))


def simulate(n, p, seed=0, held_out=20, **options):
    """A case, and for all its rows a noisy linear target and labels drawn from a logistic model."""
    rng = np.random.default_rng(seed)
    features = rng.normal(size=(n + held_out, p)) * np.arange(1, p + 1) ** -0.4
    signal = features @ rng.normal(size=p)
    signal *= 2 / signal.std()
    labels = np.where(signal + rng.logistic(size=len(signal)) > 0.5, 1.0, -1.0)
    return Case(features, n, **options), 50 + signal + rng.normal(size=len(signal)), labels


def shuffles(target, count, seed=0):
    """The target, then `count - 1` shuffles of it."""
    rng = np.random.default_rng(seed)
    return np.array([target, *(rng.permutation(target) for _ in range(count - 1))])


def pronto_case(reference):
    """The reference study as PRoNTo split it, with its training targets and labels."""
    target, labels = (np.array(reference[name][:36], float) for name in ("target", "label"))
    return Case(np.array(reference["X"]), 36), target, labels
