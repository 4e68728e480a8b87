"""Multiple kernel learning: a weight for each kernel, learnt together with the machine."""

from dataclasses import dataclass, replace

import numpy as np

from nipype_pronto.core.arrays import Floats
from nipype_pronto.core.data.low_rank import is_tall
from nipype_pronto.core.machines.base import Gram, Machine, Solution
from nipype_pronto.core.machines.krr import KRR
from nipype_pronto.core.machines.svm import SVM
from nipype_pronto.core.machines.svr import SVR
from nipype_pronto.core.solvers.mkl.objective import Loss, even_weight
from nipype_pronto.core.solvers.mkl.solver import solve
from nipype_pronto.core.solvers.mkl.span import Span
from nipype_pronto.core.solvers.spectrum import spectrum
from nipype_pronto.errors import InputError

RELATIVE_COSTS = (0.1, 1.0, 100.0)
RELATIVE_RATIOS = (1.0, 0.3, 0.03)


@dataclass(frozen=True)
class MKL(Machine):
    """The base machine with ‖w‖² replaced by μ (Σ_m ‖w_m‖)² + (1 - μ) Σ_m ‖w_m‖², for μ = `l1_ratio`.

    The kernel weights β sum to 1 for μ = 1, and are all 1 for μ = 0. Default and relative penalties are
    those of the base on the kernel with equal weights. A fit stops at a relative duality gap of `gap`, and
    reports the gap that it reached as `duality_gap`.
    """

    base: SVM | KRR | SVR
    l1_ratio: float = 1.0
    gap: float = 1e-6

    def __post_init__(self) -> None:
        if not isinstance(self.base, SVM | KRR | SVR):
            raise InputError(
                f"--mkl works with --machine svm, ridge, krr or svr, not with the {self.base.title}. "
                "Choose one of those, or leave --mkl out."
            )
        if not 0 <= self.l1_ratio <= 1:
            raise InputError(f"--mkl is {self.l1_ratio!r}, but must be between 0 and 1.")
        for shared in ("name", "task", "takes_weights"):
            object.__setattr__(self, shared, getattr(self.base, shared))
        object.__setattr__(self, "title", f"multiple-kernel {self.base.title}")

    def fit(self, gram: Gram, targets: Floats, weights: Floats | None = None) -> Solution:
        parts = gram.matrix[None] if gram.parts is None else gram.parts
        ratio = {"l1_ratio": np.full(len(targets), float(self.l1_ratio))}
        if len(parts) == 1 or self.l1_ratio == 0:
            plain = self.base.fit(gram, targets, weights)
            ones = np.ones((len(targets), len(parts)))
            return replace(plain, chosen=plain.chosen | ratio, kernel_weights=ones)
        weight = even_weight(len(parts), self.l1_ratio)
        even = gram.cached(
            ("mkl", weight), lambda: replace(gram, matrix=gram.matrix * weight, parts=None, cache={})
        )
        weights_or_ones = np.ones(targets.shape) if weights is None else weights
        # Far from 0, targets would lose digits to the intercept.
        offset = targets.mean(axis=1, keepdims=True) * isinstance(self.base, KRR | SVR)
        if isinstance(self.base, KRR):
            chosen = {"ridge": self.base.ridge_for(even, targets, weights)}
            ridges = chosen["ridge"][:, None]
            if weights is None and is_tall(*(basis := spectrum(even)).vectors.shape):
                span = gram.cached("mkl span", lambda: Span(parts, basis.values / weight, basis.vectors))
                models = span.solve(targets - offset, ridges, self.l1_ratio, self.gap)
            else:
                loss = Loss.squared(targets - offset, ridges / weights_or_ones)
                models = solve(parts, gram.eigen, loss, self.l1_ratio, self.gap)
        else:
            chosen = {"cost": self.base.cost_for(even, targets)}
            costs = chosen["cost"][:, None] * weights_or_ones
            if isinstance(self.base, SVR):
                chosen["epsilon"] = self.base.epsilon_for(targets)
                loss = Loss.epsilon_insensitive(targets - offset, costs, chosen["epsilon"])
            else:
                loss = Loss.hinge(targets, costs)
            models = solve(parts, gram.eigen, loss, self.l1_ratio, self.gap)
        intercept = models.intercept + offset[:, 0]
        return replace(models, intercept=intercept, chosen=chosen | ratio | models.chosen)

    def with_fixed_penalty(self, lesions: bool) -> Machine:
        """The base machine, which gives every kernel the same weight."""
        return self.base.with_fixed_penalty(lesions)

    def candidates(self) -> list["MKL"]:
        """Three penalties by three L1 ratios, of which this machine's own is the sparsest."""
        bases = [
            replace(self.base, ridge=None, relative_ridge=1 / cost)
            if isinstance(self.base, KRR)
            else replace(self.base, cost=None, relative_cost=cost)
            for cost in RELATIVE_COSTS
        ]
        ratios = dict.fromkeys(self.l1_ratio * share for share in RELATIVE_RATIOS)
        return [replace(self, base=base, l1_ratio=ratio) for base in bases for ratio in ratios]
