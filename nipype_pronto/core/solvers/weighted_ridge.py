"""Ridge regressions that each have sample weights of their own, on one factorisation of the kernel."""

import numpy as np

from nipype_pronto.core.arrays import Bools, Floats
from nipype_pronto.core.solvers.linalg import row_dot
from nipype_pronto.core.solvers.logistic import design_matrix, dual_solution, newton_step, prior_precision
from nipype_pronto.core.solvers.spectrum import Spectrum

ACCURACY = 1e-10


@np.errstate(invalid="ignore", divide="ignore")
def solve_weighted(
    basis: Spectrum, targets: Floats, weights: Floats, ridge: float
) -> tuple[Floats, Floats, Bools]:
    """Dual coefficients and intercepts for (B, n) targets and weights, and which rows converged.

    A squared loss needs one Newton step, by the conjugate gradients that logistic regression uses.
    """
    columns, means = design_matrix(basis), row_dot(targets, weights) / weights.sum(axis=1)
    precision = prior_precision(basis, np.full(len(targets), 1 / ridge))
    descent = (weights * (targets - means[:, None])) @ columns
    coefficients, fitted = newton_step(columns, weights, precision, descent, np.full(len(targets), ACCURACY))
    gradient = (weights * fitted) @ columns + precision * coefficients - descent
    converged = row_dot(gradient, gradient) <= (100 * ACCURACY) ** 2 * row_dot(descent, descent)
    solution = dual_solution(basis, coefficients, {})
    return solution.dual, solution.intercept + means, converged
