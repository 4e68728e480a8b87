"""The two-class linear support vector machine."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from nipype_pronto.core.arrays import Floats
from nipype_pronto.core.machines.base import Gram, Machine, Solution
from nipype_pronto.core.solvers.svm.solver import solve_dual, solve_path

RELATIVE_COSTS = (0.25, 2.0, 16.0, 128.0, 1024.0)
"""The tuning grid, from a margin so soft that nearly every sample is inside it to a hard one."""
HARD_MARGIN = 1e4
"""The relative cost above which the margin is hard in effect."""
SOFT_MARGIN = 2.0
"""The default relative cost where samples outnumber features. A hard margin would follow the outliers."""


def default_relative_cost(n_samples: int, n_features: int) -> float:
    """Soft up to as many features as samples, and from twice as many C = 1 on features of mean variance 1."""
    hardness = float(np.clip(np.log2(n_features / n_samples), 0, 1))
    return min(SOFT_MARGIN, n_features) ** (1 - hardness) * min(n_features, HARD_MARGIN) ** hardness


@dataclass(frozen=True)
class SVM(Machine):
    """Minimise ½‖w‖² + C Σ_i weight_i max(0, 1 - y_i (w·x_i + b))."""

    cost: float | None = None
    """C, as in scikit-learn."""
    relative_cost: float | None = None
    """C × `gram.scale`, used if `cost` is not given."""

    name = "svm"
    title = "support vector machine"
    task = "classification"
    takes_weights = True
    needs_matrix = False

    def cost_for(self, gram: Gram, targets: Floats) -> Floats:
        """(B,) values of C in the data's units."""
        if self.cost is not None:
            return np.full(len(targets), float(self.cost))
        relative = self.relative_cost or default_relative_cost(gram.n_samples, gram.n_features)
        return np.full(len(targets), relative / gram.scale)

    def fit(self, gram: Gram, targets: Floats, weights: Floats | None = None) -> Solution:
        cost = self.cost_for(gram, targets)
        return Solution(*solve_dual(gram, targets, cost, weights), {"cost": cost})

    def candidates(self) -> list["SVM"]:
        return [replace(self, cost=None, relative_cost=value) for value in RELATIVE_COSTS]

    def fit_candidates(
        self, gram: Gram, targets: Floats, weights: Floats | None = None
    ) -> Iterator[Solution]:
        costs = [candidate.cost_for(gram, targets) for candidate in self.candidates()]
        return solve_path(gram, targets, costs, weights)
