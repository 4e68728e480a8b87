"""Seeded draws of shuffled labels."""

from dataclasses import dataclass
from functools import cached_property
from statistics import NormalDist

import numpy as np

from nipype_pronto.core.arrays import Floats, Ints, row_slices
from nipype_pronto.core.data.design_matrix import whiten
from nipype_pronto.core.data.groups import group_means
from nipype_pronto.core.data.samples import Samples
from nipype_pronto.core.inference.conditional import ConditionalPermutations
from nipype_pronto.core.inference.exchangeability import ExchangeabilityBlocks, block_lengths

DRAWS_PER_SEED = 128
FEWEST_SHUFFLES = 40


@dataclass(frozen=True)
class Labellings:
    """B labellings of the N samples."""

    target: Floats
    weights: Floats | None = None

    @classmethod
    def observed(cls, samples: Samples) -> "Labellings":
        """The samples' own labelling alone."""
        return cls(samples.target[None], None if samples.weights is None else samples.weights[None])

    def __len__(self) -> int:
        return len(self.target)

    def __getitem__(self, rows: slice | Ints) -> "Labellings":
        return Labellings(self.target[rows], None if self.weights is None else self.weights[rows])


class Permutations:
    """Endless labellings. Draw 0 is the observed one, and a draw depends only on its number.

    Labels stay within any `folds`, (N,), and keep their association with confounds and balanced columns.
    """

    def __init__(self, samples: Samples, seed: int, folds: Ints | None = None) -> None:
        self.samples, self.seed, self.within_folds = samples, seed, folds is not None
        self.blocks, lengths = ExchangeabilityBlocks(samples, folds), block_lengths(samples)
        self.unequal_blocks, self.keeps_lengths = lengths is not None, True
        if self.unequal_blocks:
            # A design balances the labels in each run. Shuffles that do not have lower and narrower scores.
            alike = ExchangeabilityBlocks(samples, folds, lengths)
            free, bound = (one.distinct(samples.target[one.row_of_unit]) for one in (self.blocks, alike))
            self.keeps_lengths = bound >= min(FEWEST_SHUFFLES, free / 2)
            self.blocks = alike if self.keeps_lengths else self.blocks
        self.labels = samples.target[self.blocks.row_of_unit]
        # Weights may describe the label or the scan. The part that the label explains goes with it.
        self.moving_weights = None
        if samples.weights is not None:
            logs, terms = group_means(self.blocks.unit_of_row, np.log(samples.weights)), self._terms(2)
            self.moving_weights = np.exp(terms @ np.linalg.lstsq(terms, logs, rcond=1e-10)[0])

    def __getitem__(self, draws: slice) -> Labellings:
        own = self.blocks.unit_of_row
        donors = self._donors(draws).take(own, axis=1)
        if draws.start == 0:
            donors[0] = own
        weights = None
        if self.moving_weights is not None and self.samples.weights is not None:
            weights = self.samples.weights * (self.moving_weights[donors] / self.moving_weights[own])
        return Labellings(self.labels[donors], weights)

    @property
    def distinct(self) -> float:
        """How many different labellings there are."""
        return self.blocks.distinct(self.labels)

    @property
    def kept(self) -> float:
        """The share of the labels' variance that lies between cells, which no shuffle changes."""
        total = self._terms().var(axis=0).sum()
        moved = self.blocks.within_pools(self._terms()).var(axis=0).sum()
        return max(0.0, float(1 - moved / total)) if total else 1.0

    @property
    def uneven(self) -> bool:
        """Whether some samples get high labels more often, so that weights do not average to 0."""
        return self.kept > 1e-12 or self._covariates.size > 0

    def describe(self) -> dict[str, float]:
        """The size of the scheme, for the results."""
        return {
            "units": len(self.labels),
            "cells": len(self.blocks.cell_starts),
            "distinct": self.distinct,
            "kept": self.kept,
            "swaps_participants": self.blocks.family_of_cell is not None,
            "within_folds": self.within_folds,
            "unequal_blocks": self.unequal_blocks,
            "keeps_lengths": self.keeps_lengths,
            "conditional": self._covariates.size > 0,
        }

    def _donors(self, draws: slice) -> Ints:
        """(draws, units): whose label each unit gets."""
        if draws.stop == 1:
            return np.arange(len(self.labels))[None]
        batches = range(draws.start // DRAWS_PER_SEED, (draws.stop - 1) // DRAWS_PER_SEED + 1)
        generators = [np.random.default_rng([self.seed, 1, batch]) for batch in batches]
        skipped, n_draws = draws.start % DRAWS_PER_SEED, draws.stop - draws.start

        def uniforms(count: int) -> Floats:
            drawn = np.concatenate([rng.random((DRAWS_PER_SEED, count)) for rng in generators])
            return drawn[skipped : skipped + n_draws]

        if self._covariates.size:
            return self._conditional.donors(n_draws, lambda count: uniforms(count).T)
        keys, donors = uniforms(self.blocks.n_keys), np.empty((n_draws, len(self.labels)), np.intp)
        for rows in row_slices(keys.shape):
            donors[rows] = self.blocks.donors(keys[rows])
        return donors

    @cached_property
    def _covariates(self) -> Floats:
        """(units, k): the covariates and the squares of numeric ones, as far as they differ within pools."""
        columns: list[Floats] = [np.empty((len(self.labels), 0))]
        for covariate in (*self.samples.confounds, *self.samples.ipw) if self.distinct > 1 else ():
            values = group_means(self.blocks.unit_of_row, covariate.values)
            columns.append(values if covariate.levels else _powers(values[:, 0], 2))
        return whiten(self.blocks.within_pools(np.hstack(columns)))

    @cached_property
    def _conditional(self) -> ConditionalPermutations:
        terms = self._terms()
        if not self.samples.classes:
            # A skewed score may depend on the covariates through its rank, and not its value.
            ordered, quantile = np.sort(self.labels), np.vectorize(NormalDist().inv_cdf)
            ranks = (ordered.searchsorted(self.labels) + ordered.searchsorted(self.labels, "right")) / 2
            terms = np.column_stack([terms, quantile(ranks / len(ranks))])
        return ConditionalPermutations(self.blocks, self._covariates, whiten(terms), self.seed)

    def _terms(self, degree: int = 1) -> Floats:
        """An indicator for each class, or the powers of a number."""
        if self.samples.classes:
            return np.eye(len(self.samples.classes))[self.labels.astype(int)]
        return _powers(self.labels, degree)


def _powers(values: Floats, degree: int) -> Floats:
    return np.vander((values - values.mean()) / (values.std() or 1), degree + 1)
