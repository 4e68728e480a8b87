"""Ridge regressions that each have sample weights of their own, on one factorisation of the kernel."""

import numpy as np

from nipype_pronto.core.arrays import Bools, Floats, Ints
from nipype_pronto.core.data.groups import combine, group_means
from nipype_pronto.core.solvers.held_out import held_out_misses
from nipype_pronto.core.solvers.linalg import row_dot
from nipype_pronto.core.solvers.logistic import design_matrix, dual_solution, newton_step, prior_precision
from nipype_pronto.core.solvers.spectrum import Spectrum

ACCURACY = 1e-10
PATH_ACCURACY = 0.03
"""Of the fits that only compare ridges, relative to the change from the last ridge's fit."""
LEVEL_STEPS = 3


@np.errstate(invalid="ignore", divide="ignore")
def solve_weighted(
    basis: Spectrum, targets: Floats, weights: Floats, ridges: Floats
) -> tuple[Floats, Floats, Bools]:
    """Dual coefficients and intercepts for (B, n) targets and weights and (B,) ridges, and which converged.

    A squared loss needs one Newton step, by the conjugate gradients that logistic regression uses.
    """
    columns, means = design_matrix(basis), row_dot(targets, weights) / weights.sum(axis=1)
    precision = prior_precision(basis, 1 / ridges)
    descent = (weights * (targets - means[:, None])) @ columns
    coefficients, fitted = newton_step(columns, weights, precision, descent, np.full(len(targets), ACCURACY))
    gradient = (weights * fitted) @ columns + precision * coefficients - descent
    converged = row_dot(gradient, gradient) <= (100 * ACCURACY) ** 2 * row_dot(descent, descent)
    solution = dual_solution(basis, coefficients, {})
    return solution.dual, solution.intercept + means, converged


@np.errstate(invalid="ignore", divide="ignore")
def weighted_held_out_errors(
    basis: Spectrum, targets: Floats, weights: Floats, grid: Floats, groups: Ints | None
) -> tuple[Floats, Floats]:
    """The weighted squared errors of weighted ridge regressions on samples or groups that are left out.

    The exact errors need a factorisation for each set of weights. Here each fit has its weights, and so has
    the sample that leaves it. But in the refit without that sample, all the others count as if they had one
    common weight, so that the unweighted spectrum serves. That is exact for equal weights, and close for
    others, whose differences average out over the samples.

    Parameters
    ----------
    basis : Spectrum
        Of the unweighted kernel.
    targets, weights : ndarray of shape (B, n)
    grid : ndarray of shape (G,)
        Descending ridges, per unit of the common weight.
    groups : ndarray of shape (n,) or None
        Samples with one code are left out together.

    Returns
    -------
    ridges, errors : ndarray of shape (G, B)
    """
    columns = np.hstack([basis.fixed, basis.vectors], dtype=np.float32)
    penalties = np.append(np.zeros(basis.fixed.shape[1]), 1 / basis.values)
    centred = targets - (row_dot(targets, weights) / weights.sum(axis=1))[:, None]
    # Float32 halves the time, and is enough to compare ridges. Scaling keeps the numbers in its range.
    sizes, units = np.abs(centred).max(axis=1, initial=1e-100), weights.mean(axis=1)
    centred, weights = (centred.T / sizes).T.astype(np.float32), (weights.T / units).T.astype(np.float32)

    ridges, errors = np.zeros((2, len(grid), len(targets)))
    coefficients, residuals = np.zeros((len(targets), len(penalties)), np.float32), centred.copy()
    common, accuracy = np.ones_like(weights[:, :1]), np.full(len(targets), PATH_ACCURACY)
    leverages = _typical_leverages(columns, 1 / (1 + np.outer(grid, penalties)), groups)
    for index, ridge in enumerate(grid):
        precision = np.broadcast_to((ridge * penalties).astype(np.float32), coefficients.shape)
        common = _common_weight(weights, float(leverages[index]), common)
        relative = weights / common
        descent = (relative * residuals) @ columns - precision * coefficients
        step, change = newton_step(columns, relative, precision, descent, accuracy)
        # A row with nothing to fit gets a step of 0 / 0.
        coefficients += np.nan_to_num(step, copy=False)
        residuals -= np.nan_to_num(change, copy=False)

        # An unweighted regression of the targets plus these shifts gives the same fit.
        shifts = (relative - 1) * residuals
        for _, rows, misses in held_out_misses(basis, centred + shifts, grid[[index]], groups):
            misses -= shifts.take(rows, axis=1)
            errors[index] += row_dot(weights.take(rows, axis=1), np.square(misses))
        ridges[index] = ridge * common[:, 0]
    return ridges * units, errors * units * sizes**2


def _typical_leverages(columns: Floats, fitted: Floats, groups: Ints | None) -> Floats:
    """The (G,) leverages of what is left out, in fits that keep (G, r) shares of orthonormal columns.

    A group's mean has far more leverage than the differences within it. Each counts as far as it is fitted.
    """
    n, total = len(columns), fitted.sum(axis=1)
    if groups is None or np.all(groups == groups[0]):
        return total / n
    sizes = np.bincount(codes := combine(groups))
    between = fitted @ (sizes @ np.square(group_means(codes, columns)))
    return (between**2 / len(sizes) + (total - between) ** 2 / max(n - len(sizes), 1)) / total


def _common_weight(weights: Floats, leverage: float, guess: Floats) -> Floats:
    """The (B, 1) equal weights that leave as many degrees of freedom as the (B, n) given ones.

    A sample's pull saturates as the fit comes to follow it. So as the `leverage` goes from 0 to 1,
    this goes from the mean of the weights to their harmonic mean.
    """
    for _ in range(LEVEL_STEPS):
        shares = 1 / ((1 - leverage) * guess + leverage * weights)
        guess = (row_dot(shares, weights) / shares.sum(axis=1))[:, None]
    return guess
