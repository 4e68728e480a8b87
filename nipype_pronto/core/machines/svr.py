"""Linear epsilon support vector regression."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from nipype_pronto.core.arrays import Floats
from nipype_pronto.core.machines.base import Gram, Machine, Solution
from nipype_pronto.core.machines.svm import RELATIVE_COSTS
from nipype_pronto.core.solvers.svm.solver import solve_dual, solve_path, target_units

DEFAULT_RELATIVE_COST = 5.0
"""Nearly a hard tube on whole images, and still well regularised where samples outnumber features."""
DEFAULT_TUBE = 0.1


@dataclass(frozen=True)
class SVR(Machine):
    """Minimise ½‖w‖² + C Σ_i weight_i max(0, |y_i - w·x_i - b| - ε)."""

    cost: float | None = None
    """C, as in scikit-learn."""
    epsilon: float | None = None
    """ε in the target's units. By default a tenth of its SD."""
    relative_cost: float | None = None
    """C × `gram.scale` / the target's SD, used if `cost` is not given."""

    name = "svr"
    title = "support vector regression"
    task = "regression"
    takes_weights = True
    needs_matrix = False

    def cost_for(self, gram: Gram, targets: Floats) -> Floats:
        """(B,) values of C in the data's units."""
        if self.cost is not None:
            return np.full(len(targets), float(self.cost))
        return (self.relative_cost or DEFAULT_RELATIVE_COST) * target_units(targets) / gram.scale

    def epsilon_for(self, targets: Floats) -> Floats:
        """(B,) values of ε in the target's units."""
        if self.epsilon is not None:
            return np.full(len(targets), float(self.epsilon))
        return DEFAULT_TUBE * target_units(targets)

    def fit(self, gram: Gram, targets: Floats, weights: Floats | None = None) -> Solution:
        cost, epsilon = self.cost_for(gram, targets), self.epsilon_for(targets)
        dual, intercept = solve_dual(gram, targets, cost, weights, epsilon)
        return Solution(dual, intercept, {"cost": cost, "epsilon": epsilon})

    def candidates(self) -> list["SVR"]:
        return [replace(self, cost=None, relative_cost=value) for value in RELATIVE_COSTS]

    def fit_candidates(
        self, gram: Gram, targets: Floats, weights: Floats | None = None
    ) -> Iterator[Solution]:
        costs = [candidate.cost_for(gram, targets) for candidate in self.candidates()]
        return solve_path(gram, targets, costs, weights, self.epsilon_for(targets))
