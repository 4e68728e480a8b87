"""The machine contract: a kernel and a batch of targets in, dual coefficients and intercepts out."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, TypeVar

import numpy as np

from nipype_pronto.core.arrays import Floats, Ints
from nipype_pronto.core.data.low_rank import Kernel

Value = TypeVar("Value")
Task = Literal["classification", "regression"]


class _FormedWhenRead:
    """`Gram.matrix`: it keeps what it is given as `Gram.kernel`, and is always read as an array."""

    def __set__(self, gram: "Gram", kernel: Kernel) -> None:
        vars(gram).update(kernel=kernel, _matrix=None)

    def __get__(self, gram: "Gram | None", owner: type) -> Floats:
        if gram is None:
            raise AttributeError("matrix")  # This tells `dataclass` that the field has no default.
        if vars(gram)["_matrix"] is None:
            vars(gram)["_matrix"] = np.asarray(gram.kernel)
        return vars(gram)["_matrix"]


@dataclass(eq=False, repr=False)
class Gram:
    """The centred linear kernel of n training samples. Machines read it and never change it.

    Parameters
    ----------
    matrix : ndarray of shape (n, n)
        X Xᵀ for centred features X, so its rows sum to 0. It is float64, but summed from float32 products,
        so it is good to about 1e-7. It may be given as `LowRank(X)`, and is then formed when first read.
    n_features : int
        The number of columns of X.
    groups : ndarray of shape (n,), optional
        Integer codes, not consecutive, of samples that any inner validation must leave out together.
    parts : ndarray of shape (M, n, n), optional
        Centred float32 or float64 kernels that sum to `matrix`. Given only to multiple kernel learning.
    confounds : ndarray of shape (n, k), optional
        Centred columns that were removed from X. No model can fit the part of a target that they explain.
    cache : dict, optional
        Factorisations that a machine keeps for the next batch or the next penalty. See `cached`.

    Examples
    --------
    >>> features = np.array([[-1.0, 0.0], [1.0, 0.0]])
    >>> Gram(features @ features.T, n_features=2).scale
    1.0
    """

    matrix: _FormedWhenRead = _FormedWhenRead()
    n_features: int  # type: ignore[misc]
    groups: Ints | None = None
    parts: Floats | None = None
    confounds: Floats | None = None
    cache: dict[object, Any] = field(default_factory=dict)

    @property
    def kernel(self) -> Kernel:
        """The kernel as it was given: an array, or a `LowRank`. `rows @ gram.kernel` forms no matrix."""
        return vars(self)["kernel"]

    @property
    def n_samples(self) -> int:
        """n."""
        return len(self.kernel)

    @property
    def scale(self) -> float:
        """The mean squared length of a centred sample: the unit that defaults are measured in."""
        return float(self.kernel.trace()) / self.n_samples

    @property
    def design(self) -> Floats:
        """(n, 1 + k): a constant, and any confounds."""
        ones = np.ones((self.n_samples, 1))
        return ones if self.confounds is None else np.hstack([ones, self.confounds])

    @property
    def eigen(self) -> tuple[Floats, Floats]:
        """Ascending eigenvalues, none below 0, and eigenvectors in columns, of the (n, n) matrix."""
        values, vectors = self.cached("eigen", lambda: np.linalg.eigh(self.matrix))
        return np.maximum(values, 0), vectors

    def cached(self, key: object, compute: Callable[[], Value]) -> Value:
        """Compute something once for this kernel.

        Parameters
        ----------
        key : hashable
            Its name in `cache`.
        compute : callable
            Called with no arguments, the first time that the key is asked for.

        Returns
        -------
        object
            What `compute` returned.
        """
        if key not in self.cache:
            self.cache[key] = compute()
        return self.cache[key]


@dataclass(frozen=True)
class Solution:
    """B fitted models, in dual form.

    Model b's decision value for a sample x is `Σ_i dual[b, i] k(x_i, x) + intercept[b]`.

    Parameters
    ----------
    dual : ndarray of shape (B, n)
        The signed dual coefficients. With one kernel, the weights are `dual @ X`.
    intercept : ndarray of shape (B,)
        The decision value at the mean of the training samples.
    chosen : dict of str to ndarray of shape (B,), optional
        The hyperparameters in effect, in the data's units.
    kernel_weights : ndarray of shape (B, M), optional
        From multiple kernel learning alone. Model b's kernel k is `Σ_m kernel_weights[b, m] parts[m]`.
    """

    dual: Floats
    intercept: Floats
    chosen: dict[str, Floats] = field(default_factory=dict)
    kernel_weights: Floats | None = None


@dataclass(frozen=True)
class Spread:
    """One model's predictive variance: that of a new observation, noise included.

    For a centred sample x, whose kernel row against the n training samples is k, it is

        floor + prior k(x, x) + Σ_r signs[r] (directions[r] · k + shifts[r])²

    Parameters
    ----------
    floor : float
        The part that is the same for all samples, such as the noise variance.
    prior : float
        The prior variance of each weight.
    directions : ndarray of shape (r, n)
        The factors of a quadratic form in k. r may be 0.
    shifts : ndarray of shape (r,)
        What is added to each projection before it is squared.
    signs : ndarray of shape (r,)
        +1 for a term that adds variance, and -1 for one that removes it.

    References
    ----------
    Rasmussen and Williams (2006), Gaussian Processes for Machine Learning, chapter 2.
    """

    floor: float
    prior: float
    directions: Floats
    shifts: Floats
    signs: Floats

    def variance(self, projections: Floats, lengths: Floats) -> Floats:
        """Compute the predictive variances of t samples.

        Parameters
        ----------
        projections : ndarray of shape (t, r)
            Each sample's `directions @ k`.
        lengths : ndarray of shape (t,)
            Each sample's k(x, x), its squared length after centring.

        Returns
        -------
        ndarray of shape (t,)
            The variances, none below 0.
        """
        return np.maximum(
            self.floor + self.prior * lengths + (projections + self.shifts) ** 2 @ self.signs, 0
        )


class Machine(ABC):
    """A learner on a linear kernel. Subclass it as a frozen dataclass whose fields are its hyperparameters.

    A field named like a setting (`cost`, `ridge`, `epsilon`) receives that setting. With none given, decision
    values must not depend on the kernel's units, and must scale with the target's.

    Attributes
    ----------
    name : str
        Its short name, such as `"svm"`.
    title : str
        Its name in a sentence, such as `"support vector machine"`.
    task : {"classification", "regression"}
        What it predicts.
    takes_weights : bool
        Whether `fit` uses sample weights. The default is False.
    needs_matrix : bool
        Whether `fit` forms an (n, n) matrix even from a `LowRank`, as reading `gram.matrix` does. The
        estimate of memory then counts it. The default is True.

    Examples
    --------
    >>> @dataclass(frozen=True)
    ... class Ridge(Machine):
    ...     name, title, task = "ridge", "ridge regression", "regression"
    ...
    ...     def fit(self, gram, targets, weights=None):
    ...         means = targets.mean(axis=1)
    ...         system = gram.matrix + gram.scale * np.eye(len(gram.matrix))
    ...         return Solution(np.linalg.solve(system, targets.T - means).T, means)
    """

    name: ClassVar[str]
    title: ClassVar[str]
    task: ClassVar[Task]
    takes_weights: ClassVar[bool] = False
    needs_matrix: ClassVar[bool] = True

    @abstractmethod
    def fit(self, gram: Gram, targets: Floats, weights: Floats | None = None) -> Solution:
        """Fit one model to each row of targets.

        A row's solution must not depend on the other rows beyond rounding, or the permutation test is not
        valid. Several threads call this at once, each with a `Gram` of its own.

        Parameters
        ----------
        gram : Gram
            The kernel of the n training samples.
        targets : ndarray of shape (B, n)
            A row for each permutation and contrast. Classes are +1 and -1, and every row has both.
        weights : ndarray of shape (B, n), optional
            Positive factors of each sample's loss.

        Returns
        -------
        Solution
            The B models.
        """

    def candidates(self) -> Sequence["Machine"]:
        """List the machines that tuning chooses from.

        Returns
        -------
        sequence of Machine
            Free of the data's units, and the most regularised first. Empty if there is nothing to tune.
        """
        return ()

    def fit_candidates(
        self, gram: Gram, targets: Floats, weights: Floats | None = None
    ) -> Iterator[Solution]:
        """Fit every candidate in turn. Override it to start each fit from the last.

        Parameters
        ----------
        gram : Gram
            As in `fit`.
        targets : ndarray of shape (B, n)
            As in `fit`.
        weights : ndarray of shape (B, n), optional
            As in `fit`.

        Returns
        -------
        iterator of Solution
            One for each of `candidates`, in order.
        """
        return (candidate.fit(gram, targets, weights) for candidate in self.candidates())

    def with_fixed_penalty(self, lesions: bool) -> "Machine":
        """The machine whose weights are tested: itself, unless it chooses its penalty from the labels.

        Parameters
        ----------
        lesions : bool
            Whether the features are binary maps.

        Returns
        -------
        Machine
        """
        return self

    def spread(self, gram: Gram, target: Floats, weights: Floats | None = None) -> Spread | None:
        """Compute one model's predictive variance. Override it to give a regressor intervals.

        Parameters
        ----------
        gram : Gram
            The kernel of the n training samples.
        target : ndarray of shape (n,)
            One row of targets.
        weights : ndarray of shape (n,), optional
            Positive factors of each sample's loss.

        Returns
        -------
        Spread or None
            None if the machine states no variance.
        """
        return None

    @property
    def probabilistic(self) -> bool:
        """Whether it states probabilities or intervals, as a machine that overrides `spread` does.

        A classifier need only set this to True. Its probabilities are calibrated from its decision values.
        """
        return type(self).spread is not Machine.spread
