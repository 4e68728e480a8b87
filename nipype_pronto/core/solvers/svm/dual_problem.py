"""A batch of SVM dual problems, and the Karush-Kuhn-Tucker (KKT) conditions that certify their solutions."""

from dataclasses import dataclass

import numpy as np

from nipype_pronto.core.arrays import Bools, Floats
from nipype_pronto.core.solvers.linalg import root_mean_square, select_rows

TOLERANCE = 1e-4
"""The largest KKT violation, as libsvm measures it, relative to the spread of the decision values."""
ROUNDING = 1e-14
_HUGE = 1e300


@dataclass(frozen=True)
class DualProblems:
    """For each of B rows, minimise ½ aᵀKa - yᵀa + ε‖a‖₁ subject to Σa = 0 and lower ≤ a ≤ upper.

    Units are such that K has a mean diagonal of 1, and y is a label or has an SD of 1.
    """

    targets: Floats
    """(B, n) values of y."""
    lower: Floats
    """(B, n), at most 0."""
    upper: Floats
    """(B, n), at least 0."""
    epsilon: Floats | None
    """(B, 1), or None where each sample's bounds allow it only one sign."""

    __getitem__ = select_rows

    def shrink(self, point: Floats, penalty: Floats) -> Floats:
        """The proximal operator: the a within the bounds that minimises ε‖a‖₁ + ½ Σ penalty (a - point)²."""
        tube = None if self.epsilon is None else self.epsilon / penalty
        return shrink(point, self.lower, self.upper, tube)

    def free(self, dual: Floats) -> Bools:
        """Which coefficients are neither 0 nor at a bound."""
        return (dual > self.lower) & (dual < self.upper) & (dual != 0)

    def residuals(self, dual: Floats, fitted: Floats) -> Floats:
        """What `fitted` = dual K leaves of the targets. The optimum leaves the intercept where a is free."""
        residuals = self.targets - fitted
        return residuals if self.epsilon is None else residuals - self.epsilon * np.sign(dual)

    def balance(self, dual: Floats) -> Floats:
        """Make nearly feasible rows sum to 0, by moving their free coefficients alone."""
        # Where every target is on the tube's edge the optimum is 0, and rounding must not give it a sign.
        dual = dual * (np.abs(dual) > ROUNDING * np.minimum(self.upper - self.lower, 1))
        free = self.free(dual)
        count = np.count_nonzero(free, axis=1)
        dual = dual - free * (dual.sum(axis=1) / np.maximum(count, 1))[:, None]
        # The sum fixes a lone free coefficient. If that is at a bound but for rounding, it is not free,
        # and must not decide the intercept.
        if (lone := np.flatnonzero(count == 1)).size:
            values = dual[lone]
            slack = ROUNDING * np.abs(values).sum(axis=1, keepdims=True)
            for bound in (0, self.lower[lone], self.upper[lone]):
                values = np.where(np.abs(values - bound) <= slack, bound, values)
            dual[lone] = values
        return shrink(dual, self.lower, self.upper, None)

    def certify(self, dual: Floats, fitted: Floats, strictness: float = 1) -> tuple[Bools, Floats]:
        """Which rows meet the KKT conditions, and their intercepts, given `fitted` = dual K.

        A coefficient below its upper bound gives a floor for the intercept, and one above its lower bound
        a ceiling. As in libsvm, a row is optimal when no floor is above a ceiling, and its intercept is
        midway between them. `strictness` divides the tolerance.
        """
        floors = ceilings = self.targets - fitted
        if self.epsilon is not None:
            floors = floors + self.epsilon * ((dual < 0) * 2.0 - 1)
            ceilings = ceilings - self.epsilon * ((dual > 0) * 2.0 - 1)
        floor = (floors - _HUGE * (dual >= self.upper)).max(axis=1)
        ceiling = (ceilings + _HUGE * (dual <= self.lower)).min(axis=1)
        size = root_mean_square(dual)
        # With few features the optimum can be w = 0, where decision values have no spread to measure by.
        spread = np.clip(root_mean_square(fitted), 1e-3 * np.minimum(size, 1), 1)
        rounding = ROUNDING * dual.shape[1] * size
        optimal = floor - ceiling <= TOLERANCE / strictness * spread + rounding + ROUNDING
        feasible = np.abs(dual.sum(axis=1)) <= rounding
        return optimal & feasible, (floor + ceiling) / 2


def shrink(point: Floats, lower: Floats, upper: Floats, tube: Floats | None) -> Floats:
    """Soft-threshold by `tube`, then clip to the bounds. (`np.clip` takes five times as long.)"""
    if tube is not None:
        point = point - np.minimum(np.maximum(point, -tube), tube)
    result = np.maximum(point, lower)
    return np.minimum(result, upper, out=result)
