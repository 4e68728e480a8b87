"""Giving back to each site the part of its mean image that is the target's effect.

Machines learn from the differences within sites. A site whose people are older should still be predicted
older: by the model's slope on age, times how much older they are. ComBat does that by leaving the fitted
effect of age in the images, which from pure noise would predict each site's mean age. Here the slope is the
one that holds for samples that the model has not seen, so noise seldom gives any back.
"""

from dataclasses import replace

import numpy as np

from nipype_pronto.core.arrays import Floats, reciprocal
from nipype_pronto.core.data.design_matrix import orthonormal_basis
from nipype_pronto.core.data.samples import Samples
from nipype_pronto.core.machines import Gram
from nipype_pronto.core.preprocessing.fold import FoldSolution, PreparedFold
from nipype_pronto.core.solvers.held_out import held_out_misses
from nipype_pronto.core.solvers.spectrum import adjusted_spectrum

RIDGES = np.array([1e9, 100, 10, 3, 1, 0.3, 0.03])
"""In units of the kernel's mean diagonal."""


def restore_site_effects(
    samples: Samples, fold: PreparedFold, solution: FoldSolution, targets: Floats
) -> FoldSolution:
    """The solution for (B, n) targets, with each site's share of them added to its decision values."""
    n, confounds = len(fold.train), samples.confounds
    cleared = clear_of_confounds(fold.gram, targets)
    within = cleared.var(axis=1) * (cleared.var(axis=1) > 1e-12 * targets.var(axis=1))
    fitted = fold.decide(solution, training_rows=True)
    kept, slopes = _share_kept(fold.gram, cleared, fitted), solution.held_out_slopes
    if slopes is None:
        slopes = kept * np.vecdot(fitted, cleared) * reciprocal(n * within)
    is_site = np.repeat([one.harmonised for one in confounds], [one.values.shape[1] for one in confounds])
    effects = targets @ np.linalg.pinv(fold.design[:n], 1e-10)[1:].T * is_site
    offsets = effects @ fold.design[:, 1:].T
    added = slopes[:, None] * offsets + (0 if solution.added is None else solution.added)
    solution = replace(solution, added=added, confound_slopes=slopes[:, None] * effects)
    if samples.classes:
        return solution
    # A regression shrinks to the mean as suits the target's range within sites. Over all sites it needs less.
    between = kept * offsets[:, :n].var(axis=1) * reciprocal(within)
    return solution.scaled((1 + between) / (1 + np.clip(slopes, 0, 1) * between))


def clear_of_confounds(gram: Gram, targets: Floats) -> Floats:
    """(B, n) targets less their mean and what the confounds explain."""
    basis = gram.cached("design basis", lambda: orthonormal_basis(gram.design))
    return targets - (targets @ basis) @ basis.T


def beyond_chance(correlations: Floats, n: int) -> Floats:
    """What is left of cross-validated correlations, as a share, once two standard errors are discounted."""
    return np.maximum(1 - 8 / np.maximum(n * np.maximum(correlations, 0) ** 2, 8), 0)


def _share_kept(gram: Gram, targets: Floats, fitted: Floats) -> Floats:
    """(B,) shares of their training slopes that models keep for a sample or group that is left out.

    That has a closed form for ridge regression. So each model is matched with the ridge that follows its
    (B, n) cleared targets as closely as its `fitted` values do.
    """
    basis, ridges = adjusted_spectrum(gram), RIDGES * gram.scale
    scores, errors = targets @ basis.vectors, np.empty((len(ridges), *targets.shape), np.float32)
    for index, rows, misses in held_out_misses(basis, targets, ridges, gram.groups):
        errors[index][:, rows] = misses
    # The first ridge fits nothing, and shows what leaving out does to the sites' means alone.
    baseline = errors[0].astype(np.float64)
    predicted = baseline - errors[1:]
    covariance, total = np.vecdot(predicted, baseline), np.vecdot(baseline, baseline)
    correlation = covariance * reciprocal(np.sqrt(total * np.vecdot(predicted, predicted)))
    held_out = covariance * reciprocal(total) * beyond_chance(correlation, gram.n_samples)
    smoothers = basis.values / (basis.values + ridges[1:, None])
    products, squares = smoothers @ scores.T**2, smoothers**2 @ scores.T**2
    kept = held_out * np.vecdot(targets, targets) * reciprocal(products)
    fitted = fitted - fitted.mean(axis=1, keepdims=True)
    closeness = np.vecdot(fitted, targets) ** 2 * reciprocal(np.vecdot(fitted, fitted))
    curves = zip(closeness, (products**2 * reciprocal(squares)).T, kept.T, strict=True)
    return np.clip([np.interp(*curve) for curve in curves], 0, 1)
