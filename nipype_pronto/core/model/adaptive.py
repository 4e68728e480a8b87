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
from nipype_pronto.core.data.low_rank import Kernel, map_samples, split_kernel
from nipype_pronto.core.data.modalities import Modality
from nipype_pronto.core.machines import Gram, Solution
from nipype_pronto.core.model.parcel_ridge import DualRidge, ParcelRidge, PrimalRidge, ridge_solver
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
    cross : Kernel of shape (t, n)
        The kernel between t other rows and those.
    ridge : ParcelRidge
        Of the same rows.
    """

    def __init__(self, gram: Gram, cross: Kernel, ridge: ParcelRidge) -> None:
        self.gram, self.cross, self.ridge = gram, cross, ridge
        sizes = np.hstack([one.parcellation.sizes for one in ridge.kernels])
        variances = ridge.total_squared_length(lambda values: values) / sizes
        self.scaled_gains = reciprocal(variances / (variances.mean() or 1) + 0.05)
        fixed = [
            (ridge.kernel(self.scaled_gains), SCALED_RIDGE),
            *((one, SMOOTHED_RIDGE) for one in ridge.smoothed),
        ]
        self.fixed = [(ridge_solver(kernel, penalty), kernel) for kernel, penalty in fixed]
        solve, unit = ridge_solver(gram.kernel, FIRST_RIDGE), np.sqrt(gram.scale)
        self.first = lambda targets: solve(targets) * unit
        chance = ridge.total_squared_length(lambda values: clear_of_confounds(gram, self.first(values.T)).T)
        # The floor keeps down a parcel that is nearly empty in the training rows, as with lesions.
        self.inverse_chance = reciprocal(chance + 0.01 * chance.mean())

    def fit(self, fit_plain: PlainFit, targets: Floats, weights: Floats | None) -> MemberFits:
        """Fit (B, n) targets. The ridge members take any weights as factors of the centred targets."""
        plain, n = fit_plain(self.gram, targets, weights), self.ridge.n
        centred = clear_of_confounds(self.gram, _centred(targets, weights))
        centred *= reciprocal(centred.std(axis=1, keepdims=True))
        duals = np.empty((len(targets), len(MEMBERS), n))
        values = np.empty((*duals.shape[:2], n + len(self.cross)))
        duals[:, 0], values[:, 0] = (
            plain.dual,
            np.hstack([plain.dual @ one.T for one in (self.gram.kernel, self.cross)]),
        )
        for member, (solve, kernel) in enumerate(self.fixed, 1):
            duals[:, member] = solve(centred)
            values[:, member] = duals[:, member] @ kernel.T
        gains, focal = np.empty((len(targets), len(self.scaled_gains))), slice(-len(FOCAL_RIDGES), None)
        step = max(8, 2 * VALUES_AT_ONCE // self.ridge.size**2)
        for rows in (slice(start, start + step) for start in range(0, len(targets), step)):
            ratios = (
                np.maximum(self.ridge.squared_lengths(self.first(centred[rows])), 0) * self.inverse_chance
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
        gram, n = fold.gram, len(fold.train)
        if n < FEWEST_SAMPLES:
            raise InputError(f"--adapt needs {FEWEST_SAMPLES} samples or more to train on. Leave it out.")
        # A copy with a cache of its own, since the fold's keeps this.
        own = replace(gram, matrix=gram.kernel, cache={})
        self.whole = Members(own, fold.cross[0], _parcel_ridge(fold, lambda rows: rows, n))
        splits = [(np.flatnonzero(inner != one), np.flatnonzero(inner == one)) for one in np.unique(inner)]
        self.inner = [(*split, members) for split in splits if (members := _inner_members(fold, *split))]

    def fit(
        self, fit_plain: PlainFit, targets: Floats, weights: Floats | None, classes: bool
    ) -> FoldSolution:
        """The average of the members, for each of (B, n) targets."""
        held_out = np.zeros((len(targets), len(MEMBERS), targets.shape[1]))
        for train, test, members in self.inner:
            fits = members.fit(fit_plain, targets[:, train], None if weights is None else weights[:, train])
            held_out[..., test] = fits.values[..., len(train) :] * fits.inverse_sds[..., None]
        cleared = clear_of_confounds(self.whole.gram, targets)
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

    def weights(self, fold: PreparedFold, solution: FoldSolution, modalities: Sequence[Modality]) -> Floats:
        """(B, P) weights of the ridge members together, on the features after their operations."""
        ridge, maps = self.whole.ridge, []
        assert solution.member_duals is not None and solution.parcel_gains is not None
        starts = np.cumsum([0, *(len(one.parcellation.sizes) for one in ridge.kernels)])
        for index, kernels in enumerate(ridge.kernels):
            features, operations = modalities[index].features, fold.feature_operations[index]
            rows = np.zeros((*solution.member_duals.shape[:2], features.n_samples))
            rows[..., fold.train] = fold.adjoint(index, solution.member_duals) * fold.scales[index]
            scaled, *smoothed = rows[:, : -len(FOCAL_RIDGES)].swapaxes(0, 1)
            both = np.stack([scaled, rows[:, -len(FOCAL_RIDGES) :].sum(axis=1)])
            blocks = (operations.transform(features.read(block))[0] for block in range(len(features.blocks)))
            plain = np.concatenate([both @ values for values in blocks], axis=2)
            parcels = starts[index] + kernels.parcellation.of_feature
            total = plain[0] * self.whole.scaled_gains[parcels].sum(axis=0)
            total += plain[1] * solution.parcel_gains[:, parcels].sum(axis=1)
            for (name, smoother), own in zip(kernels.parcellation.smoothers.items(), smoothed, strict=False):
                total += own @ kernels.means[name] @ smoother
            maps.append(total)
        return np.hstack(maps)


def _parcel_ridge(fold: PreparedFold, combine: Callable[[Floats], Floats], n: int) -> ParcelRidge:
    """That of some combinations of the fold's rows, of which the first n train."""
    kind = PrimalRidge if fold.parcels[0].values.size else DualRidge
    return kind(
        fold.parcels, lambda at, samples: combine(fold.mix(at, samples)) * np.sqrt(fold.scales[at]), n
    )


def _inner_members(fold: PreparedFold, train: Ints, test: Ints) -> Members | None:
    """Those of some of the fold's training rows, with the confounds removed again. None if nothing varies."""
    gram, rows = fold.gram, np.concatenate([train, test])
    design, to_slopes = gram.design[rows], np.linalg.pinv(gram.design[train], 1e-10)

    def remove(values: Floats) -> Floats:
        return values[rows] - design @ (to_slopes @ values[train])

    kernel, cross = split_kernel(map_samples(gram.kernel, remove), len(train))
    if len(train) <= 2 or kernel.trace() <= 1e-6 * gram.scale:
        return None
    groups = None if gram.groups is None else gram.groups[train]
    confounds = None if gram.confounds is None else gram.confounds[train] - gram.confounds[train].mean(axis=0)
    own = Gram(kernel, gram.n_features, groups, confounds=confounds)
    return Members(own, cross, _parcel_ridge(fold, remove, len(train)))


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
