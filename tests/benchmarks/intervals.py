"""How often the scores' 95% intervals hold the true score: `python tests/benchmarks/intervals.py`.

The true score is that of the model fitted to the whole study, on 4,000 new samples. The machines are
scikit-learn's, and each study has 10 folds.
"""

import argparse
from itertools import product

import numpy as np
from sklearn.svm import SVC

from nipype_pronto.core.validation.comparison import Predictions
from nipype_pronto.core.validation.intervals import score_intervals

FOLDS, FEATURES, NEW = 10, 200, 4000


def draw(rng, count, effect, classes):
    target = np.arange(count) // FOLDS % 2 if classes else rng.standard_normal(count)
    features = rng.standard_normal((count, FEATURES))
    features[:, 0] += effect * (1 - 2 * target if classes else target)
    return features, target.astype(float)


def fit(features, target, classes):
    """The weights and intercept of an SVM, or of a ridge regression."""
    mean = features.mean(axis=0)
    centred = features - mean
    kernel = centred @ centred.T
    if classes:
        svm = SVC(kernel="precomputed").fit(kernel, target == 0)
        weights, intercept = svm.dual_coef_[0] @ centred[svm.support_], svm.intercept_[0]
    else:
        duals = np.linalg.solve(kernel + FEATURES * np.eye(len(kernel)), target - target.mean())
        weights, intercept = duals @ centred, target.mean()
    return weights, intercept - mean @ weights


def predictions(target, decisions, classes):
    return Predictions(["a", "b"] * classes, target, decisions[None, None], np.arange(len(target)))


def coverage(count, effect, classes, studies):
    """By score: its mean true value, and the coverage with and without the allowance for training."""
    rng, found = np.random.default_rng(0), {}
    new, labels = draw(rng, NEW, effect, classes)
    for _ in range(studies):
        (features, target), decisions = draw(rng, count, effect, classes), np.empty(count)
        for fold in range(FOLDS):
            test = np.arange(count) % FOLDS == fold
            weights, intercept = fit(features[~test], target[~test], classes)
            decisions[test] = features[test] @ weights + intercept
        weights, intercept = fit(features, target, classes)
        true = predictions(labels, new @ weights + intercept, classes).scores(np.arange(NEW))
        both = [score_intervals(predictions(target, decisions, classes), folds) for folds in (FOLDS, None)]
        for name, score in true.items():
            held = [one[name][0] <= score <= one[name][1] for one in both]
            found.setdefault(name, []).append([score, *held])
    return {name: np.mean(rows, axis=0) for name, rows in found.items()}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=300)
    studies = parser.parse_args().studies
    print("samples effect score true coverage without_training")
    for classes, count, effect in product((True, False), (40, 100), (0, 1.5)):
        for name, values in coverage(count, effect, classes, studies).items():
            print(count, effect, name, *values.round(3), flush=True)
