"""The machine contract: a kernel and a batch of targets in, dual coefficients and intercepts out."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import ClassVar, Literal

import numpy as np

from nipype_pronto.core.arrays import Floats, Ints


@dataclass(eq=False)
class Gram:
    """The kernel of n training samples. Machines only read it."""

    matrix: Floats
    """(n, n) float64, centred: rows sum to 0. Built from float32 products, so good to about 1e-7."""
    n_features: int
    """The number of features behind it."""
    groups: Ints | None = None
    """(n,) codes, not consecutive, of samples that must be left out together in any inner validation."""
    parts: Floats | None = None
    """(M, n, n) centred float32 or float64 kernels that sum to `matrix`. Given only to MKL."""
    cache: dict[object, object] = field(default_factory=dict)
    """Factorisations that a machine wants again, for the next batch or the next penalty."""

    @property
    def scale(self) -> float:
        """The mean squared length of a centred sample: the unit that defaults are measured in."""
        return float(np.trace(self.matrix)) / len(self.matrix)

    @property
    def eigen(self) -> tuple[Floats, Floats]:
        """Ascending eigenvalues, none below 0, and eigenvectors in columns."""
        if "eigen" not in self.cache:
            values, vectors = np.linalg.eigh(self.matrix)
            self.cache["eigen"] = np.maximum(values, 0), vectors
        return self.cache["eigen"]  # type: ignore[return-value]


@dataclass(frozen=True)
class Solution:
    """B models. Model b's decision value for a sample x is Σ_i dual[b, i] k(x_i, x) + intercept[b]."""

    dual: Floats
    """(B, n)."""
    intercept: Floats
    """(B,)."""
    chosen: dict[str, Floats] = field(default_factory=dict)
    """The hyperparameters in effect, in the data's units: name to (B,)."""
    kernel_weights: Floats | None = None
    """(B, M), from MKL alone: the model's kernel k is Σ_m kernel_weights[b, m] parts[m]."""


@dataclass(frozen=True)
class Spread:
    """One model's predictive variance at a centred sample x, with k its kernel row against training:

        floor + prior k(x, x) + Σ_r signs[r] (directions[r] · k + shifts[r])²

    It is the variance of a new observation, noise included.
    """

    floor: float
    prior: float
    directions: Floats
    """(r, n); r may be 0."""
    shifts: Floats
    signs: Floats

    def variance(self, projections: Floats, lengths: Floats) -> Floats:
        """(t,) variances from (t, r) values of directions · k and (t,) values of k(x, x)."""
        return np.maximum(
            self.floor + self.prior * lengths + (projections + self.shifts) ** 2 @ self.signs, 0
        )


class Machine(ABC):
    """A linear-kernel learner. Subclasses are frozen dataclasses whose fields are their hyperparameters.

    A field named like a setting (`cost`, `ridge`, `epsilon`) receives it. With no setting given, decision
    values must not depend on the kernel's units, and must follow the target's.
    """

    name: ClassVar[str]
    title: ClassVar[str]
    """Its name in a sentence, such as "support vector machine"."""
    task: ClassVar[Literal["classification", "regression"]]
    takes_weights: ClassVar[bool] = False

    @abstractmethod
    def fit(self, gram: Gram, targets: Floats, weights: Floats | None = None) -> Solution:
        """Fit each row of `targets`, (B, n): +1 and -1, both present, for classification.

        `weights`, (B, n) and positive, multiply each sample's loss. A row's solution does not depend on
        the other rows beyond rounding. Threads call this at once, each with a Gram of its own.
        """

    def candidates(self) -> Sequence["Machine"]:
        """The machines that tuning chooses from, free of units, most regularised first."""
        return ()

    def fit_candidates(
        self, gram: Gram, targets: Floats, weights: Floats | None = None
    ) -> Iterator[Solution]:
        """Fit every candidate in turn. Override it to start each fit from the last."""
        return (candidate.fit(gram, targets, weights) for candidate in self.candidates())

    def spread(self, gram: Gram, target: Floats, weights: Floats | None = None) -> Spread | None:
        """The predictive variance of the model for one target, (n,), which gives a regressor intervals."""
        return None

    @property
    def probabilistic(self) -> bool:
        """Whether it states probabilities or intervals, as a machine that overrides `spread` does.

        A classifier need only set this to True. Its probabilities are calibrated from its decision values.
        """
        return type(self).spread is not Machine.spread


HARD_MARGIN = 1e4


def default_cost(gram: Gram) -> float:
    """C = 1 on features scaled to a mean variance of 1, up to where the margin is hard in effect."""
    return min(gram.n_features, HARD_MARGIN) / gram.scale
