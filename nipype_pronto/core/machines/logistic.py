"""L2-penalised logistic regression."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from nipype_pronto.core.arrays import Floats
from nipype_pronto.core.machines.base import Gram, Machine, Solution
from nipype_pronto.core.solvers.logistic import (
    design_matrix,
    dual_solution,
    minimise,
    prior_precision,
    row_blocks,
)
from nipype_pronto.core.solvers.spectrum import spectrum

DEFAULT_RELATIVE_COST = 30.0
TUNING_GRID = np.logspace(-2, 4, 7)


@dataclass(frozen=True)
class Logistic(Machine):
    """Minimise ½‖w‖² + cost Σ_i weight_i log(1 + exp(-y_i (w·x_i + b))).

    `relative_cost` is cost times `gram.scale`: read as a prior, the variance of a typical sample's logit.
    """

    cost: float | None = None
    relative_cost: float | None = None

    name = "logistic"
    title = "logistic regression"
    task = "classification"
    takes_weights = True
    needs_matrix = False
    probabilistic = True

    def fit(self, gram: Gram, targets: Floats, weights: Floats | None = None) -> Solution:
        return next(_path([self], gram, targets, weights))

    def candidates(self) -> list["Logistic"]:
        return [Logistic(relative_cost=float(cost)) for cost in TUNING_GRID]

    def fit_candidates(
        self, gram: Gram, targets: Floats, weights: Floats | None = None
    ) -> Iterator[Solution]:
        return _path(self.candidates(), gram, targets, weights)

    def cost_for(self, gram: Gram) -> float:
        """The cost in effect, in the kernel's units."""
        return self.cost or (self.relative_cost or DEFAULT_RELATIVE_COST) / gram.scale


def _path(
    machines: Sequence[Logistic], gram: Gram, targets: Floats, weights: Floats | None
) -> Iterator[Solution]:
    """Fit each machine, starting from the solution of the one before."""
    basis = spectrum(gram)
    columns = design_matrix(basis)
    coefficients = np.zeros((len(targets), columns.shape[1]))
    for machine in machines:
        costs = np.full(len(targets), machine.cost_for(gram))
        for rows in row_blocks(len(targets)):
            own = None if weights is None else weights[rows]
            precision = prior_precision(basis, costs[rows])
            coefficients[rows] = minimise(columns, targets[rows], precision, coefficients[rows], own)
        yield dual_solution(basis, coefficients, {"cost": costs})
