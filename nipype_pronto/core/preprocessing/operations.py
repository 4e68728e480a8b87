"""Operations: all that is done to the features before the machine sees them.

An operation is fitted on training rows, may read their labels, and has an adjoint that carries the machine's
weights back to the raw features. A new one is a subclass of one of the two kinds here, and a line in
`FEATURE_OPERATIONS` or `KERNEL_OPERATIONS`. Folds, permutations, maps and prediction need no more.
"""

from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np

from nipype_pronto.core.analysis import Analysis
from nipype_pronto.core.arrays import Bools, Floats, Ints
from nipype_pronto.core.data.design_matrix import DesignCoding, orthonormal_basis
from nipype_pronto.core.data.modalities import Modality
from nipype_pronto.core.data.samples import FEWEST_AT_NEW_SITE
from nipype_pronto.core.preprocessing.fold_kernels import FoldKernels
from nipype_pronto.core.preprocessing.kernels import inverse_sd
from nipype_pronto.core.preprocessing.site_scales import (
    has_scale,
    ratio_moments,
    site_factors,
    site_of_rows,
    variance_ratios,
)
from nipype_pronto.errors import InputError


class Operation(ABC):
    """What both kinds share."""

    @staticmethod
    @abstractmethod
    def wanted(analysis: Analysis, modality: Modality) -> bool:
        """Whether the settings call for it on this modality."""

    @staticmethod
    def reads_labels(analysis: Analysis) -> bool:
        """Whether its fit depends on the labels, so that each permutation needs one of its own."""
        return False


class FeatureOperation(Operation):
    """One that rescales each feature, and so needs a new kernel whenever it is fitted.

    Constructing one fits it on the `train` rows, and must read the (N,) `target` only there. The features are
    never all in memory, so it keeps little, and works out its factors whenever a block is read.
    """

    rows: Bools
    """(N,): those that it was fitted on. Two of one kind with the same rows are the same."""

    @abstractmethod
    def __init__(self, analysis: Analysis, modality: Modality, train: Ints, target: Floats) -> None: ...

    @abstractmethod
    def transform(self, values: Floats) -> tuple[Floats, dict[str, Floats]]:
        """A new (N, width) block, and the (..., width) maps that a saved model needs to do the same.

        The map `factors` is its adjoint: what it multiplied all the samples by.
        """


class Scale(FeatureOperation):
    """Divide each feature by its SD over the training rows, or over their controls (Linn et al. 2016)."""

    def __init__(self, analysis: Analysis, modality: Modality, train: Ints, target: Floats) -> None:
        self.rows, controls = np.isin(np.arange(len(target)), train), analysis.samples.controls
        if analysis.settings.scale == "controls":
            self.rows &= target == analysis.control_class if controls is None else controls
            if self.rows.sum() < 2:
                raise InputError("--scale controls needs at least two controls in every training set.")

    @staticmethod
    def wanted(analysis: Analysis, modality: Modality) -> bool:
        scale = analysis.settings.scale
        return modality.mixed_units if scale == "auto" else scale != "none"

    @staticmethod
    def reads_labels(analysis: Analysis) -> bool:
        return analysis.settings.scale == "controls" and analysis.samples.controls is None

    def transform(self, values: Floats) -> tuple[Floats, dict[str, Floats]]:
        factors = inverse_sd(values, self.rows)
        return values * factors, {"factors": factors}


class Harmonise(FeatureOperation):
    """Give all the sites a mean of 0 and, as ComBat does, one scale.

    The scales are those of what the target and the confounds leave unexplained. They hardly depend on the
    labels unless there is an effect, so the observed labels serve every permutation of the scores.
    """

    def __init__(self, analysis: Analysis, modality: Modality, train: Ints, target: Floats) -> None:
        samples = analysis.samples
        self.rows, self.site = np.isin(np.arange(len(samples)), train), site_of_rows(samples)
        self.train, labels = train, samples.target[train]
        terms = (
            np.eye(len(samples.classes))[labels.astype(int)] if samples.classes else labels - labels.mean()
        )
        design = DesignCoding.fit(samples.confounds, train).design(samples.confounds, train)
        self.basis = orthonormal_basis(
            np.column_stack([design, terms]) if analysis.protects_target else design
        )
        # A site is estimated from its training rows or, if it has none, from all its rows if they are enough.
        members = np.arange(self.site.max() + 1)[:, None] == self.site
        new = ~members[:, train].any(axis=1) & (members.sum(axis=1) >= FEWEST_AT_NEW_SITE)
        members &= self.rows | new[:, None]
        centred_on = np.where(members.any(axis=1, keepdims=True), members, self.rows)
        self.to_means = centred_on / centred_on.sum(axis=1, keepdims=True)
        self.scaled_on = members & has_scale(members, samples)[:, None]
        self.counts = self.scaled_on.sum(axis=1)
        blocks = map(modality.features.read, range(len(modality.features.blocks)))
        self.moments = np.sum([ratio_moments(*self._ratios(self._centred(one)[0])) for one in blocks], axis=0)

    @staticmethod
    def wanted(analysis: Analysis, modality: Modality) -> bool:
        return analysis.samples.sites is not None

    def transform(self, values: Floats) -> tuple[Floats, dict[str, Floats]]:
        centred, means = self._centred(values)
        ratios, pooled = self._ratios(centred)
        factors = site_factors(ratios, self.counts, self.moments).astype(values.dtype)
        centred *= factors[self.site]
        return centred, {"site_factors": factors, "site_pooled": pooled, "site_means": means}

    def _centred(self, values: Floats) -> tuple[Floats, Floats]:
        means = self.to_means.astype(values.dtype) @ values
        centred = values - means[self.site]
        # A feature that is constant within sites leaves only rounding, which scaling would blow up.
        varies = np.abs(centred[self.train]).max(axis=0) > 1e-5 * np.abs(means[self.site[self.train]]).max(
            axis=0
        )
        return centred * varies, means

    def _ratios(self, centred: Floats) -> tuple[Floats, Floats]:
        """The (S, width) ratios of each site's residual variance to the pooled one, and that."""
        basis, training, squares = self.basis.astype(centred.dtype), centred[self.train], np.square(centred)
        total = squares[self.train].mean(axis=0)
        training -= basis @ (basis.T @ training)
        squares[self.train] = np.square(training, out=training)
        pooled = training.mean(axis=0)
        pooled[pooled <= 1e-10 * total] = 0  # Only rounding is left.
        return variance_ratios(self.scaled_on.astype(centred.dtype) @ squares, self.counts, pooled), pooled


class KernelOperation(Operation):
    """One that mixes or rescales samples, and so is exact on the kernel.

    Constructing one fits it on the training rows, and applies it to the kernels.
    """

    affine: ClassVar[bool] = True
    """Whether it only subtracts `design @ maps`, and so a saved model can do without its maps."""
    rows: Floats
    """(k, n): `rows @ X` of its input's training samples are its maps, such as the mean image."""

    @abstractmethod
    def __init__(self, kernels: FoldKernels) -> None: ...

    @abstractmethod
    def adjoint(self, dual: Floats) -> Floats:
        """Turn (..., n) coefficients on the samples that come out into those on the samples that go in."""

    @abstractmethod
    def mix(self, values: Floats) -> Floats:
        """The same combinations of the training and test rows that it makes, of any (n + t, k) array."""

    @staticmethod
    @abstractmethod
    def transform(values: Floats, maps: Floats, design: Floats) -> Floats:
        """The same operation on the features of new samples, (..., t, p), given its (..., k, p) maps."""


class Remove(KernelOperation):
    """Subtract the training mean and the confounds' least-squares effect: x - z pinv(Z) X."""

    columns: ClassVar[slice] = slice(None)

    def __init__(self, kernels: FoldKernels) -> None:
        n = len(kernels.target)
        self.whole_design = kernels.design[:, self.columns]
        self.design = self.whole_design[:n]
        self.rows = np.linalg.pinv(self.design, 1e-10)
        if np.trace(self.rows @ self.design) > n - 1.5:
            raise InputError(
                f"The confounds have as many terms as the {n} training samples, so nothing would be left. "
                "Remove fewer, and no column of ids."
            )
        before = kernels.sizes()
        kernels.subtract(self.whole_design, self.rows)
        # Where only rounding is left, scaling would blow it up.
        if (emptied := kernels.sizes() <= 1e-6 * before).any():
            kernels.scale_kernels(np.where(emptied, 0.0, 1.0))

    @staticmethod
    def wanted(analysis: Analysis, modality: Modality) -> bool:
        return True

    def adjoint(self, dual: Floats) -> Floats:
        return dual - (dual @ self.design) @ self.rows

    def mix(self, values: Floats) -> Floats:
        return values - self.whole_design @ (self.rows @ values[: len(self.design)])

    @staticmethod
    def transform(values: Floats, maps: Floats, design: Floats) -> Floats:
        return values - design[:, : maps.shape[-2]] @ maps


class Normalise(KernelOperation):
    """Scale each sample to unit length over the whole modality."""

    affine = False

    def __init__(self, kernels: FoldKernels) -> None:
        squared, n = kernels.squared_lengths().sum(axis=0), len(kernels.target)
        self.rows = np.empty((0, n))
        self.all_factors = _inverse_root(squared, floor=1e-10 * squared[:n].mean())
        self.factors = self.all_factors[:n]
        kernels.scale_samples(self.all_factors)

    @staticmethod
    def wanted(analysis: Analysis, modality: Modality) -> bool:
        return analysis.settings.normalise

    def adjoint(self, dual: Floats) -> Floats:
        return dual * self.factors

    def mix(self, values: Floats) -> Floats:
        return values * self.all_factors[:, None]

    @staticmethod
    def transform(values: Floats, maps: Floats, design: Floats) -> Floats:
        return values * _inverse_root(np.sum(values**2, axis=-1, keepdims=True), floor=0)


class Recentre(Remove):
    """Normalising moves the mean, and machines expect a centred kernel."""

    columns = slice(1)

    @staticmethod
    def wanted(analysis: Analysis, modality: Modality) -> bool:
        return analysis.settings.normalise


def _inverse_root(squared: Floats, floor: float) -> Floats:
    """A sample at the centre has no direction, and stays there."""
    return 1 / np.sqrt(np.where(squared > floor, squared, np.inf))


# In the order that they act. Saved models hold the names.
FEATURE_OPERATIONS: tuple[type[FeatureOperation], ...] = (Harmonise, Scale)
KERNEL_OPERATIONS: dict[str, type[KernelOperation]] = {
    "remove": Remove,
    "normalise": Normalise,
    "recentre": Recentre,
}


def reads_labels(analysis: Analysis) -> bool:
    """Whether any operation in use depends on the labels."""
    kinds = (*FEATURE_OPERATIONS, *KERNEL_OPERATIONS.values())
    return any(
        kind.wanted(analysis, one) and kind.reads_labels(analysis)
        for kind in kinds
        for one in analysis.modalities
    )


class FeatureOperations:
    """Those of one modality, fitted on some training rows. `target` is (N,)."""

    def __init__(self, analysis: Analysis, modality: Modality, train: Ints, target: Floats) -> None:
        wanted = (kind for kind in FEATURE_OPERATIONS if kind.wanted(analysis, modality))
        self.fitted = [kind(analysis, modality, train, target) for kind in wanted]
        self.key = b"".join(one.rows.tobytes() for one in self.fitted)
        """The same for those that do the same, and empty if there are none."""

    def transform(self, values: Floats) -> tuple[Floats, dict[str, Floats]]:
        """As `FeatureOperation.transform`, for all of them in turn."""
        factors, maps = np.ones(values.shape[1], values.dtype), dict[str, Floats]()
        for operation in self.fitted:
            values, own = operation.transform(values)
            factors, maps = factors * own.get("factors", 1), maps | own
        return values, maps | {"factors": factors}
