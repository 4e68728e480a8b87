"""Relevance vector regression."""

from dataclasses import dataclass

import numpy as np

from nipype_pronto.core.arrays import Floats, Ints
from nipype_pronto.core.data.low_rank import LowRank, is_tall
from nipype_pronto.core.machines.base import Gram, Machine, Solution
from nipype_pronto.core.solvers.linalg import diagonals, inverse_cholesky, matvec
from nipype_pronto.core.solvers.spectrum import spectrum

# Tipping's γ, from 0 to 1, is how well the data, not the prior, determine a column's coefficient.
GAMMA_TOLERANCE = 3e-3
# Columns do come back from a γ of 1e-5, so pruning sooner would end at another maximum.
PRUNING_GAMMA = 1e-8
MOST_ITERATIONS = 1000
LEAST_NOISE = 1e-6
# Matrix entries factorised in one call.
BATCH_ENTRIES = 400_000
SIZE_STEP = 8


@dataclass(frozen=True)
class RVR(Machine):
    """y = K a + b + noise, with a normal prior of its own precision on each a_i, and a flat one on b.

    The precisions and the noise are re-estimated to a local maximum of the marginal likelihood (Tipping
    2001), which drives most of a to 0. There is no `spread`: with more features than samples, the model's
    intervals are far too narrow.
    """

    name = "rvr"
    title = "relevance vector regression"
    task = "regression"
    needs_matrix = False

    def fit(self, gram: Gram, targets: Floats, weights: Floats | None = None) -> Solution:
        values, vectors = spectrum(gram).values, spectrum(gram).vectors
        means, sds = targets.mean(axis=1), targets.std(axis=1)
        # The columns are centred, so centring the targets integrates the bias out.
        standard = (targets - means[:, None]) / np.where(sds > 0, sds, 1)[:, None]
        unit = np.linalg.norm(values) / np.sqrt(len(vectors))
        sparse, noise = relevance_fit(LowRank(vectors * (values / unit), vectors), standard)
        # The same model, less what lies in the kernel's null space.
        dual = sparse @ vectors @ vectors.T * (sds / unit)[:, None]
        counts = np.count_nonzero(sparse, axis=1).astype(float)
        return Solution(dual, means, {"noise": noise * sds**2, "relevance_vectors": counts})


def relevance_fit(columns: LowRank, targets: Floats) -> tuple[Floats, Floats]:
    """(B, n) sparse coefficients and (B,) noise variances.

    The (n, n) columns are centred with a mean squared length of 1, and their right factor is orthonormal. The
    targets are standardised.
    """
    count, n = targets.shape
    regression = _Regression(columns, targets)
    # Start with the variance split evenly between signal and noise. A pruned column has a variance of 0.
    variances, noise = np.full((count, n), 0.5), np.full(count, 0.5)
    coefficients, last_gammas = np.zeros((count, n)), np.full((count, n), np.inf)
    rows = np.arange(count)
    for _ in range(MOST_ITERATIONS):
        mean, gammas = regression.posteriors(rows, variances[rows] / noise[rows, None])
        coefficients[rows] = mean
        misfit = ((targets[rows] - mean @ columns.T) ** 2).sum(axis=1)
        noise[rows] = np.maximum(misfit / np.maximum(n - 1 - gammas.sum(axis=1), 1e-6), LEAST_NOISE)
        # A column goes once its γ is small, and the likelihood is at its highest without it.
        useless = mean**2 <= gammas * (1 - gammas) * variances[rows]
        pruned = (gammas <= 0) | useless & (gammas < PRUNING_GAMMA * gammas.max(axis=1, keepdims=True))
        variances[rows] = np.divide(mean**2, gammas, out=np.zeros(mean.shape), where=~pruned)
        moving = np.abs(gammas - last_gammas[rows]).sum(axis=1) > GAMMA_TOLERANCE
        last_gammas[rows] = gammas
        if not len(rows := rows[moving]):
            break
    return coefficients, noise


class _Regression:
    """The regression of some targets on the n columns, whose rank is r."""

    def __init__(self, columns: LowRank, targets: Floats) -> None:
        self.factor, self.scores, self.projections = columns.left, targets @ columns.right, targets @ columns
        self.products = None if is_tall(*self.factor.shape) else self.factor @ self.factor.T

    def posteriors(self, rows: Ints, ratios: Floats) -> tuple[Floats, Floats]:
        """(B, n) posterior means and γ of B of the targets, for prior variances given as ratios to the noise.

        Rows that keep about as many columns are solved together, padded with pruned ones.
        """
        (n, rank), (means, gammas) = self.factor.shape, np.zeros((2, *ratios.shape))
        kept_first = np.argsort(ratios == 0, axis=1, kind="stable")
        sizes = np.minimum((np.count_nonzero(ratios, axis=1) // SIZE_STEP + 1) * SIZE_STEP, n)
        for size in np.unique(sizes):
            solve = self._by_rank if size > 1.5 * rank else self._by_columns
            alike, step = np.flatnonzero(sizes == size), BATCH_ENTRIES // (size * min(size, rank)) + 1
            for start in range(0, len(alike), step):
                some = alike[start : start + step]
                at = some[:, None], kept_first[some, :size]
                sds = np.sqrt(ratios[at])
                standard, gammas[at] = solve(rows[some], at[1], sds)
                means[at] = standard * sds
        return means, gammas

    def _by_columns(self, rows: Ints, kept: Ints, sds: Floats) -> tuple[Floats, Floats]:
        """(B, k) means, in prior SDs, and γ of the (B, k) kept columns. It factorises k x k matrices."""
        if self.products is None:
            precision = (factor := self.factor[kept]) @ factor.mT
        else:
            precision = self.products.take(kept[:, :, None] * len(self.products) + kept[:, None, :])
        precision *= sds[:, :, None]
        precision *= sds[:, None, :]
        diagonals(precision)[:] += 1
        root = inverse_cholesky(precision)
        means = matvec(root.mT, matvec(root, sds * self.projections[rows[:, None], kept]))
        return means, 1 - np.einsum("bij,bij->bj", root, root)

    def _by_rank(self, rows: Ints, kept: Ints, sds: Floats) -> tuple[Floats, Floats]:
        """The same from r x r matrices."""
        scaled = self.factor[kept] * sds[:, :, None]
        covariance = scaled.mT @ scaled
        diagonals(covariance)[:] += 1
        root = inverse_cholesky(covariance)
        whitened = scaled @ root.mT
        return matvec(whitened, matvec(root, self.scores[rows])), np.vecdot(whitened, whitened)
