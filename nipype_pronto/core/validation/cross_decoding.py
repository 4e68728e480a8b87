"""The tests that cross-decoding needs beside shuffles of the test labels.

Those shuffles show that the test labels are related to the predictions. Two things other than a shared
pattern can bring that about, and each has a test that trains the models again:

- The test samples have a pattern of their own, which the noise in the weights happens to follow. Then models
  that are trained on shuffled labels do as well.
- The two sets of labels are paired, and share each run's noise. Then exchanging the classes of a run in both
  sets at once does as well.

A score's p-value is the largest of them all, so it is valid if any one of their nulls holds.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from nipype_pronto.core.analysis import Analysis
from nipype_pronto.core.arrays import Bools, Floats, Ints, reciprocal
from nipype_pronto.core.data.groups import combine, constant_within, group_means
from nipype_pronto.core.data.samples import Samples
from nipype_pronto.core.inference.permutations import DRAWS_PER_SEED, Labellings, Permutations
from nipype_pronto.core.progress import counter
from nipype_pronto.core.validation.folds import Folds
from nipype_pronto.core.validation.other_predictions import UNTIED, retrained_decisions
from nipype_pronto.core.validation.scores import score_pvalue

TRAINING_LABELS, BOTH_LABELS = "training_labels", "both_labels"
Draws = Callable[[slice], tuple[Labellings, Floats]]
"""Gives the labellings of the training samples, and the (B, M) targets of the others, for some draws."""


def shuffle_strata(others: Samples, tied: Ints, paired: bool) -> Ints:
    """(M,) codes within which the other samples' labels are shuffled.

    A tied sample's label moves within its unit. If it is the unit's only one, such as a diagnosis, it trained
    the other folds' models, which would change with it. So it stays in place, as a stratum of its own. So
    does a number that may be `paired` with the training ones, as there are no classes to exchange.
    """
    known, units = ~np.isnan(others.target), others.group_codes
    moves = np.zeros(len(others), bool)
    if known.any() and (others.classes or not paired):
        moves[known] = ~constant_within(units[known], others.target[known])
    codes = np.where(tied == UNTIED, -1, np.where(moves, units, units.max() + 1 + np.arange(len(others))))
    return combine(codes) if others.strata is None else combine(codes, others.strata)


def moving_labels(others: Samples) -> Bools:
    """(M,): which samples have a label that a shuffle within the strata can change."""
    assert others.strata is not None
    moving = ~np.isnan(others.target)
    if moving.any():
        moving[moving] = ~constant_within(others.strata[moving], others.target[moving])
    return moving


@dataclass(frozen=True)
class CrossDecoding:
    """Models of N training samples, and the M other samples that they predict."""

    stacked: Analysis
    """The analysis of all N + M."""
    training: Samples
    folds: Folds
    others: Samples
    """With the strata of `shuffle_strata`."""
    tied: Ints
    """(M,): the fold whose model predicts each."""
    cohorts: Ints
    """(M,) codes from 1."""

    def pvalues(self, paired_within: Ints | None) -> dict[str, Floats]:
        """Test the correlation of the other samples' labels with their decision values.

        An accuracy would not do: where the pattern is strong, a model of shuffled labels often keeps enough
        of it to be right every time.

        Parameters
        ----------
        paired_within : (N + M,), optional
            Each sample's run or participant, if the two sets of labels may be paired.

        Returns
        -------
        dict
            For each test, the p-value of all the other samples, followed by that of each cohort.
        """
        shuffles = Permutations(self.training, self.stacked.validation.seed, self.folds.limits)
        tests: dict[str, Draws] = {TRAINING_LABELS: lambda draws: (shuffles[draws], self.others.target[None])}
        if paired_within is not None:
            tests[BOTH_LABELS] = lambda draws: self._exchanged_classes(paired_within, draws)
        count, found = self.stacked.validation.permutations + 1, {}
        advance = counter("Testing the other rows", count * len(tests))
        for name, draw in tests.items():
            parts = []
            for start in range(0, count, DRAWS_PER_SEED):
                parts.append(self._correlations(*draw(slice(start, min(start + DRAWS_PER_SEED, count)))))
                advance(len(parts[-1]))
            found[name] = np.array([score_pvalue("r", one[0], one[1:]) for one in np.vstack(parts).T])
        return found

    def _correlations(self, labels: Labellings, targets: Floats) -> Floats:
        """(B, 1 + cohorts) correlations within strata, in all the labelled samples and in each cohort."""
        assert self.others.strata is not None
        known = ~np.isnan(self.others.target)
        decisions = retrained_decisions(
            self.stacked, self.training, self.folds.of_sample[0], self.tied, labels
        )
        targets = targets[:, None, known]
        if self.others.classes:
            targets = (targets == np.arange(self.stacked.contrasts)[:, None]).astype(float)
        cells = combine(self.others.strata[known], self.cohorts[known])
        x, y = (one - group_means(cells, one.T)[cells].T for one in (decisions[..., known], targets))
        members = np.eye(self.cohorts.max() + 1)[self.cohorts[known]]
        members[:, 0] = 1
        xy, xx, yy = (products.sum(axis=1) @ members for products in (x * y, x * x, y * y))
        return xy * reciprocal(np.sqrt(xx * yy))

    def _exchanged_classes(self, runs: Ints, draws: slice) -> tuple[Labellings, Floats]:
        """In each run, the classes of its training samples change names, in its other samples too."""
        count, runs = len(self.training), combine(runs)
        target = np.concatenate([self.training.target, self.others.target])
        present = np.zeros((runs.max() + 1, len(self.training.classes)), bool)
        present[runs[:count], self.training.target.astype(int)] = True
        known, drawn = ~np.isnan(target), np.tile(target, (draws.stop - draws.start, 1))
        for labels, draw in zip(drawn, range(draws.start, draws.stop), strict=True):
            if draw:
                keys = np.random.default_rng([self.stacked.validation.seed, 4, draw]).random(present.shape)
                # Absent classes sort last in both orders, so each of them is renamed as itself.
                names = np.empty(present.shape)
                old, new = (np.argsort(np.where(present, key, 1), kind="stable") for key in (0, keys))
                np.put_along_axis(names, old, new, axis=1)
                labels[known] = names[runs[known], target[known].astype(int)]
        weights = None if self.training.weights is None else np.tile(self.training.weights, (len(drawn), 1))
        return Labellings(drawn[:, :count], weights), drawn[:, count:]
