"""The adaptive model: the plain machine and five ridge regressions, averaged by how well each predicts.

scaled
    Every parcel has the same variance, and the ridge is strong.
smoothed, coarse
    The features are the means of small, or of large, parcels of neighbours.
focal, focal_shrunk
    A parcel counts by how far its weights in a first fit exceed those of random labels.

All are linear, and so is their average. Inner folds of the training rows give each member its share.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from nipype_pronto.core.arrays import Floats, Ints, reciprocal
from nipype_pronto.core.data.modalities import Modality
from nipype_pronto.core.machines import Gram, Solution
from nipype_pronto.core.model.parcel_ridge import DualRidge, ParcelRidge, PrimalRidge
from nipype_pronto.core.model.site_effects import beyond_chance, clear_of_confounds
from nipype_pronto.core.preprocessing.fold import FoldSolution, PreparedFold
from nipype_pronto.core.preprocessing.parcel_kernels import SMOOTHING
from nipype_pronto.errors import InputError

INNER_FOLDS = 4
FEWEST_SAMPLES = 6
# Ridges are in units of the kernel's mean diagonal.
SCALED_RIDGE = 3.0
SMOOTHED_RIDGE = 0.03
FIRST_RIDGE = 1.0
FOCAL_RIDGES = {"focal": 0.03, "focal_shrunk": 0.3}
FOCAL_POWER = 5
STACKING_RIDGE = 10.0
"""Worth so many samples."""
VALUES_AT_ONCE = 2**22
MEMBERS = ("plain", "scaled", *SMOOTHING, *FOCAL_RIDGES)

PlainFit = Callable[[Gram, Floats, Floats | None], Solution]


@dataclass(frozen=True)
class MemberFits:
    """The members, fitted to B targets on n training rows. t other rows follow those."""

    plain: Solution
    duals: Floats
    """(B, members, n)."""
    gains: Floats
    """(B, M), of the focal members."""
    values: Floats
    """(B, members, n + t) decision values, with no intercept."""
    inverse_sds: Floats
    """(B, members): what gives those an SD of 1 on the training rows."""


class Members:
    """All that the members need of one training set, apart from its labels.

    Parameters
    ----------
    gram : Gram
        Of the n training rows.
    cross : array of shape (t, n)
        The kernel between t other rows and those.
    ridge : ParcelRidge
        Of the same rows.
    """

    def __init__(self, gram: Gram, cross: Floats, ridge: ParcelRidge) -> None:
        self.gram, self.cross, self.ridge, n = gram, cross, ridge, ridge.n
        self.clear = clear_of_confounds(gram, np.eye(n))
        variances = ridge.total_squared_length(np.eye(n)) / np.hstack(
            [one.parcellation.sizes for one in ridge.kernels]
        )
        self.scaled_gains = reciprocal(variances / (variances.mean() or 1) + 0.05)
        self.fixed = [self._solver(ridge.kernel(self.scaled_gains), SCALED_RIDGE)]
        for name in SMOOTHING:
            pairs = zip(ridge.kernels, ridge.mixtures, strict=True)
            means = [mixture @ one.means[name] for one, mixture in pairs if one.means]
            features = np.hstack([np.empty((n + len(cross), 0)), *means])
            self.fixed.append(self._solver(features @ features[:n].T, SMOOTHED_RIDGE))
        self.first = self._solver(gram.matrix, FIRST_RIDGE)[0] * np.sqrt(gram.scale)
        chance = ridge.total_squared_length(self.first)
        # The floor keeps down a parcel that is nearly empty in the training rows, as with lesions.
        self.inverse_chance = reciprocal(chance + 0.01 * chance.mean())

    def _solver(self, kernel: Floats, ridge: float) -> tuple[Floats, Floats]:
        """The matrices that take targets to dual coefficients, and those to decision values."""
        training = kernel[: kernel.shape[1]]
        penalty = ridge * np.trace(training) / len(training) or 1
        return self.clear @ np.linalg.inv(training + penalty * np.eye(len(training))), kernel.T

    def fit(self, fit_plain: PlainFit, targets: Floats, weights: Floats | None) -> MemberFits:
        """Fit (B, n) targets. The ridge members take any weights as factors of the centred targets."""
        plain, n = fit_plain(self.gram, targets, weights), self.ridge.n
        centred = _centred(targets, weights) @ self.clear
        centred *= reciprocal(centred.std(axis=1, keepdims=True))
        duals = np.empty((len(targets), len(MEMBERS), n))
        values = np.empty((*duals.shape[:2], n + len(self.cross)))
        duals[:, 0], values[:, 0] = plain.dual, plain.dual @ np.vstack([self.gram.matrix, self.cross]).T
        for member, (to_duals, to_values) in enumerate(self.fixed, 1):
            duals[:, member] = centred @ to_duals
            values[:, member] = duals[:, member] @ to_values
        gains, focal = np.empty((len(targets), len(self.scaled_gains))), slice(-len(FOCAL_RIDGES), None)
        step = max(8, 2 * VALUES_AT_ONCE // self.ridge.mixtures[0].shape[1] ** 2)
        for rows in (slice(start, start + step) for start in range(0, len(targets), step)):
            ratios = (
                np.maximum(self.ridge.squared_lengths(centred[rows] @ self.first), 0) * self.inverse_chance
            )
            # The floor avoids subnormal numbers, which are very slow.
            gains[rows] = (
                np.maximum(ratios * reciprocal(ratios.max(axis=1, keepdims=True)), 0.01) ** FOCAL_POWER
            )
            gains[rows] *= self.scaled_gains
            duals[rows, focal], values[rows, focal] = self.ridge.fit(
                gains[rows], centred[rows], np.array([*FOCAL_RIDGES.values()])
            )
        return MemberFits(plain, duals, gains, values, reciprocal(values[..., :n].std(axis=2)))


class AdaptiveFold:
    """The members of a fold's training rows, and of each inner fold of those.

    Parameters
    ----------
    fold : PreparedFold
    inner : array of shape (n,)
        The inner fold of each training row, chosen with no look at the labels.
    """

    def __init__(self, fold: PreparedFold, inner: Ints) -> None:
        self.scales, self.feature_operations = fold.scales, fold.feature_operations
        gram, n = fold.gram, len(fold.train)
        if n < FEWEST_SAMPLES:
            raise InputError(f"--adapt needs {FEWEST_SAMPLES} samples or more to train on. Leave it out.")
        kind = PrimalRidge if fold.parcels[0].values.size else DualRidge
        mixtures = [fold.mixture(index) * np.sqrt(scale) for index, scale in enumerate(fold.scales)]
        # A copy with a cache of its own, since the fold's keeps this.
        self.whole = Members(
            replace(gram, cache={}), np.asarray(fold.cross[0]), kind(fold.parcels, mixtures, n)
        )
        design = gram.design
        self.inner: list[tuple[Ints, Ints, Members]] = []
        for number in np.unique(inner):
            train, test = np.flatnonzero(inner != number), np.flatnonzero(inner == number)
            rows, identity = np.concatenate([train, test]), np.eye(n)
            removal = identity[rows] - design[rows] @ np.linalg.pinv(design[train], 1e-10) @ identity[train]
            kernel, cross = np.split(removal @ gram.matrix @ removal[: len(train)].T, [len(train)])
            if len(train) > 2 and np.trace(kernel) > 1e-6 * gram.scale:
                own = Gram(
                    kernel,
                    gram.n_features,
                    None if gram.groups is None else gram.groups[train],
                    confounds=None
                    if gram.confounds is None
                    else design[train, 1:] - design[train, 1:].mean(axis=0),
                )
                ridge = kind(fold.parcels, [removal @ mixture[:n] for mixture in mixtures], len(train))
                self.inner.append((train, test, Members(own, cross, ridge)))

    def fit(
        self, fit_plain: PlainFit, targets: Floats, weights: Floats | None, classes: bool
    ) -> FoldSolution:
        """The average of the members, for each of (B, n) targets."""
        held_out = np.zeros((len(targets), len(MEMBERS), targets.shape[1]))
        for train, test, members in self.inner:
            fits = members.fit(fit_plain, targets[:, train], None if weights is None else weights[:, train])
            held_out[..., test] = fits.values[..., len(train) :] * fits.inverse_sds[..., None]
        cleared = targets @ self.whole.clear
        shares, factors, correlation = _average(held_out, cleared, weights)
        # Numbers shrink to their mean as far as they cannot be predicted. Classes would shrink to the larger.
        factors *= cleared.std(axis=1, keepdims=True) * (1 if classes else correlation[:, None])
        fits = self.whole.fit(fit_plain, targets, weights)
        factors *= fits.inverse_sds
        duals = fits.duals * factors[..., None]
        return FoldSolution(
            duals[:, 0],
            np.average(targets, axis=1, weights=weights),
            fits.plain.chosen | {f"{name}_share": shares[:, at] for at, name in enumerate(MEMBERS)},
            added=np.einsum("bm,bmi->bi", factors[:, 1:], fits.values[:, 1:]),
            held_out_slopes=correlation ** (1 if classes else 2)
            * beyond_chance(correlation, targets.shape[1]),
            member_duals=duals[:, 1:],
            parcel_gains=fits.gains,
        )

    def weights(self, solution: FoldSolution, modalities: Sequence[Modality]) -> Floats:
        """(B, P) weights of the ridge members together, on the features after their operations."""
        ridge, maps = self.whole.ridge, []
        assert solution.member_duals is not None and solution.parcel_gains is not None
        starts = np.cumsum([0, *(len(one.parcellation.sizes) for one in ridge.kernels)])
        for index, (kernels, mixture) in enumerate(zip(ridge.kernels, ridge.mixtures, strict=True)):
            rows = solution.member_duals @ mixture[: ridge.n] * np.sqrt(self.scales[index])
            scaled, *smoothed = rows[:, : -len(FOCAL_RIDGES)].swapaxes(0, 1)
            both = np.stack([scaled, rows[:, -len(FOCAL_RIDGES) :].sum(axis=1)])
            features, operations = modalities[index].features, self.feature_operations[index]
            blocks = (operations.transform(features.read(block))[0] for block in range(len(features.blocks)))
            plain = np.concatenate([both @ values for values in blocks], axis=2)
            parcels = starts[index] + kernels.parcellation.of_feature
            total = plain[0] * self.whole.scaled_gains[parcels].sum(axis=0)
            total += plain[1] * solution.parcel_gains[:, parcels].sum(axis=1)
            for (name, smoother), own in zip(kernels.parcellation.smoothers.items(), smoothed, strict=False):
                total += own @ kernels.means[name] @ smoother
            maps.append(total)
        return np.hstack(maps)


def _centred(targets: Floats, weights: Floats | None) -> Floats:
    centred = targets - np.average(targets, axis=1, weights=weights, keepdims=True)
    return centred if weights is None else centred * weights


def _average(held_out: Floats, targets: Floats, weights: Floats | None) -> tuple[Floats, Floats, Floats]:
    """How to average (B, members, n) held-out decision values: by non-negative least squares (Breiman 1996).

    A slight ridge shares the weight among members that do alike. Smoothing seldom helps images that are
    smooth already, so those members must do better by a standard error. If none predicts, plain is all.

    Returns
    -------
    shares, factors : arrays of shape (B, members)
        The factors are of the decision values, and give their sum a root mean square of 1.
    correlation : array of shape (B,)
        Of that sum with the target, and at least 0.01, so that the model keeps a weight map.
    """
    from scipy.optimize import nnls

    n = targets.shape[1]
    fractions = (
        np.full(targets.shape, 1 / n) if weights is None else weights / weights.sum(axis=1, keepdims=True)
    )
    goal = _centred(targets, fractions)
    goal *= reciprocal(np.sqrt(np.vecdot(goal, targets).clip(0)))[:, None]
    inverse_sds = reciprocal(np.sqrt(np.vecdot(held_out**2, fractions[:, None])))
    correlations = np.vecdot(held_out, goal[:, None]) * inverse_sds
    standard = held_out * inverse_sds[..., None]
    products = (standard * fractions[:, None]) @ standard.mT + STACKING_RIDGE / n * np.eye(len(MEMBERS))
    margins = correlations - np.isin(MEMBERS, list(SMOOTHING)) / np.sqrt(n)
    roots = np.linalg.cholesky(products)
    goals = np.linalg.solve(roots, margins[..., None])[..., 0]
    shares = np.array([nnls(root.T, one)[0] for root, one in zip(roots, goals, strict=True)])
    shares[~shares.any(axis=1), 0] = 1
    shares /= shares.sum(axis=1, keepdims=True)
    factors = shares * inverse_sds
    factors *= reciprocal(np.sqrt(np.vecdot(np.einsum("bm,bmi->bi", factors, held_out) ** 2, fractions)))[
        :, None
    ]
    return shares, factors, np.vecdot(factors * reciprocal(inverse_sds), correlations).clip(0.01)
