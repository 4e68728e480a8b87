"""Confound columns as a design matrix, coded from training rows alone."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from nipype_pronto.core.arrays import Bools, Floats, Ints
from nipype_pronto.core.data.samples import Covariate


@dataclass(frozen=True)
class DesignCoding:
    """For each covariate, the training mean and 1 / SD of its columns (0 where a column is constant)."""

    means: tuple[Floats, ...]
    factors: tuple[Floats, ...]

    @classmethod
    def fit(cls, covariates: Sequence[Covariate], train: Ints) -> "DesignCoding":
        columns = [covariate.values[train] for covariate in covariates]
        spreads = [np.where(np.ptp(values, axis=0) > 0, values.std(axis=0), np.inf) for values in columns]
        return cls(tuple(values.mean(axis=0) for values in columns), tuple(1 / sd for sd in spreads))

    def design(self, covariates: Sequence[Covariate], rows: Ints) -> Floats:
        """(rows, 1 + k): a constant, then the centred columns.

        A level that training never saw is coded as the training average, so nothing is removed for it.
        """
        columns = [np.ones((len(rows), 1))]
        for covariate, mean, factor in zip(covariates, self.means, self.factors, strict=True):
            values = covariate.values[rows]
            known = values[:, mean > 0].sum(axis=1, keepdims=True) if covariate.levels else 1
            columns.append((values - known * mean) * factor)
        return np.hstack(columns)


def whiten(columns: Floats) -> Floats:
    """Uncorrelated columns of mean 0 and variance 1 with the same span, for (n, k) columns of order 1."""
    vectors, sizes, _ = np.linalg.svd(columns - columns.mean(axis=0), full_matrices=False)
    return vectors[:, sizes > 1e-6 * np.sqrt(len(columns))] * np.sqrt(len(columns))


def orthonormal_basis(regressors: Floats) -> Floats:
    """(n, rank): a basis of the span of (n, k) regressors, whatever their units."""
    lengths = np.linalg.norm(regressors, axis=0)
    scaled = regressors[:, lengths > 0].astype(np.float64) / lengths[lengths > 0]
    basis, singular, _ = np.linalg.svd(scaled, full_matrices=False)
    return basis[:, singular > 1e-10]


def exactly_fitted(regressors: Floats) -> Bools:
    """The volumes that (volumes, k) regressors fit whatever their values, as a spike fits its own."""
    return np.sum(orthonormal_basis(regressors) ** 2, axis=1) > 1 - 1e-6
