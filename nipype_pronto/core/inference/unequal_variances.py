"""Two references for the association test that, unlike permutations, leave each unit its own variance."""

import numpy as np

from nipype_pronto.core.arrays import Floats, Ints
from nipype_pronto.core.data.groups import group_means

LARGEST_DESIGN = 400
"""Units times columns. Each column costs two products, and in a larger study only the mean matters."""


class RobustT:
    """The t test with HC2 standard errors, and the degrees of freedom of Bell and McCaffrey (2002).

    Parameters
    ----------
    labels : array of shape (units,)
        Cleared of the pools' means and of the covariates.
    pools : array of shape (units,)
        Consecutive codes.
    covariates : array of shape (units, k)
        Orthonormal columns, cleared of the pools' means.
    """

    def __init__(self, labels: Floats, pools: Ints, covariates: Floats) -> None:
        self.direction = labels / (np.linalg.norm(labels) or 1)
        columns, sizes = np.column_stack([covariates, self.direction]), np.bincount(pools)
        leverage = 1 / sizes[pools] + np.vecdot(columns, columns)
        self.shares = shares = self.direction**2 / np.maximum(1 - leverage, 1e-6)
        # Σ_ij share_i share_j M_ij², for the matrix M that gives residuals, without forming M.
        weighted = columns * shares[:, None]
        total = (
            shares**2 @ (1 - 2 * leverage)
            + np.sum(group_means(pools, shares) ** 2)
            + 2 * np.sum(sizes @ group_means(pools, weighted) ** 2)
            + np.sum((columns.T @ weighted) ** 2)
        )
        self.freedom = 1 / min(max(total, 1e-9), 1)

    def statistic(self, values: Floats) -> Floats:
        """(width,) |t| of (units, width) values that are cleared as the labels are."""
        direction = self.direction.astype(values.dtype)
        slopes = direction @ values
        squares = np.square(values - np.outer(direction, slopes))
        return np.abs(slopes) / np.sqrt(self.shares.astype(values.dtype) @ squares + 1e-12)

    def pvalues(self, statistics: Floats) -> Floats:
        """Two-sided."""
        from scipy.special import stdtr

        return 2 * stdtr(self.freedom, -statistics.astype(np.float64))


class WildBootstrap:
    """Draws in which each unit keeps its label, and its residual changes sign at random.

    Parameters
    ----------
    labels, pools, covariates
        As in `RobustT`.
    flips : array of shape (F, units)
        +1 or -1, in float32.
    """

    def __init__(self, labels: Floats, pools: Ints, covariates: Floats, flips: Floats) -> None:
        if len(labels) * (pools.max() + 1 + covariates.shape[1]) > LARGEST_DESIGN:
            pools, covariates = np.zeros_like(pools), covariates[:, :0]
        design = np.column_stack([np.eye(pools.max() + 1)[pools] / np.sqrt(np.bincount(pools)), covariates])
        self.squares = squares = labels**2
        # Turned so that the columns are also orthogonal under the weights y², which leaves no cross terms.
        sizes, turn = np.linalg.eigh(design.T * squares @ design)
        columns = (design @ turn).T
        partners = sizes[:, None] * columns - 2 * squares * columns
        # With two equal groups each partner is a multiple of its column, which saves a product.
        self.even = np.allclose(squares, squares[0])
        self.flipped_labels = flips * labels.astype(np.float32)
        self.flipped_columns = flips * np.stack([columns, partners], 1, dtype=np.float32)[:, :, None]

    def largest(self, values: Floats) -> Floats:
        """(F,): each draw's largest squared statistic, once the flipped values are cleared again."""
        # Σy²(fx - fitted)², multiplied out.
        unflipped = self.squares @ np.square(values) + 1e-12
        variances = np.tile(unflipped, (len(self.flipped_labels), 1))
        for column, partner in self.flipped_columns:
            fitted = column @ values
            fitted *= -self.squares[0] * fitted if self.even else partner @ values
            variances += fitted
        sums = np.square(self.flipped_labels @ values)
        sums /= np.maximum(variances, 1e-4 * unflipped, out=variances)
        return sums.max(axis=1)
