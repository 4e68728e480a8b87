"""Permutations that keep the labels' association with covariates.

When the label tracks a covariate, a free permutation makes a study of another kind than the observed one.
A conditional permutation test (Berrett et al. 2020) draws only labellings that the covariates make as likely.
Here they must also keep the observed products of covariates and labels, nearly: those are sufficient
statistics, so the test hardly depends on how well the association is estimated (Rosenbaum 1984).
"""

from collections.abc import Callable, Sequence

import numpy as np

from nipype_pronto.core.arrays import Floats, Ints
from nipype_pronto.core.inference.exchangeability import ExchangeabilityBlocks, Swaps

SWEEPS = 32
"""How often each unit is offered a swap, on each of a chain's two legs."""
SLACK = 0.2
"""How far the products may stray, as a share of the mean squared change that one swap makes."""
PRIOR_SD = 3.0
MOST_NEWTON_STEPS = 50
MOST_FITTED_SWAPS = 20_000
CACHED_VALUES = 2**16


class ConditionalPermutations:
    """Markov chains of swaps, arranged as by Besag and Clifford (1989).

    One chain runs backwards from the observed labels, and every draw runs forwards from where it ends. So the
    observed labels are exchangeable with the draws, however slowly the chains mix.

    Parameters
    ----------
    exchanges : Exchanges
        Which units may swap their labels.
    covariates : array of shape (units, k)
        Uncorrelated columns of variance 1.
    labels : array of shape (units, m)
        The observed labels, as such columns too.
    seed : int
        Chooses the swaps that are offered.
    """

    def __init__(
        self, exchanges: ExchangeabilityBlocks, covariates: Floats, labels: Floats, seed: int
    ) -> None:
        # In Fortran order, so that its transpose is read without a copy.
        self.covariates, self.labels = covariates, np.asfortranarray(labels)
        rng = np.random.default_rng([seed, 2])
        # Every other sweep pairs units with like covariates, whose swaps are seldom refused.
        keys = np.round(rng.standard_normal((SWEEPS, covariates.shape[1])) @ covariates.T, 6)
        keys[::2] = 0
        self.sweeps = [exchanges.swaps(one, rng) for one in keys]
        offered = [swaps for sweep in self.sweeps for swaps in sweep]
        starts = np.cumsum([0, *map(len, offered)])
        stride = starts[-1] // MOST_FITTED_SWAPS + 1
        observed = np.arange(len(labels))[:, None]
        fitted = (swaps[-start % stride :: stride] for swaps, start in zip(offered, starts, strict=False))
        changes = np.concatenate([self._changes(observed, swaps)[..., 0] for swaps in fitted])
        changes = changes[changes.any(axis=1)]
        self.variance = SLACK * np.sum(changes**2) / max(len(changes), 1) or 1.0
        # A labelling has the probability exp(-‖excess‖² / 2 variance). Starting off centre tilts that by the
        # estimated association, so that the draws' products scatter around the observed ones.
        excess = -self.variance * _association(changes, SWEEPS / stride)
        self.start = self._run(
            observed,
            excess[:, None],
            [[swaps[::-1] for swaps in sweep[::-1]] for sweep in self.sweeps[::-1]],
            lambda count: rng.random((count, 1)),
        )

    def donors(self, n_draws: int, uniforms: Callable[[int], Floats]) -> Ints:
        """(draws, units): whose label each unit gets. `uniforms(n)` gives (n, draws) random numbers."""
        donors, excess = self.start[0].repeat(n_draws, axis=1), self.start[1].repeat(n_draws, axis=1)
        return self._run(donors, excess, self.sweeps, uniforms)[0].T

    def _run(
        self, donors: Ints, excess: Floats, sweeps: Sequence[list[Swaps]], uniforms: Callable[[int], Floats]
    ) -> tuple[Ints, Floats]:
        """Offer each swap to every chain. `donors` is (units, chains), and `excess` (k m, chains)."""
        step = max(CACHED_VALUES // excess.size, 1)
        for sweep in sweeps:
            ends = np.cumsum([len(swaps) for swaps in sweep])
            for swaps, chances in zip(sweep, np.split(uniforms(ends[-1]), ends[:-1]), strict=True):
                for start in range(0, len(swaps), step):
                    self._offer(donors, excess, swaps[start : start + step], chances[start : start + step])
        return donors, excess

    def _offer(self, donors: Ints, excess: Floats, swaps: Swaps, chances: Floats) -> None:
        """Take or refuse each swap in turn, in place. They share no unit, so only `excess` links them."""
        changes = self._changes(donors, swaps)
        # A swap is taken if ‖excess + change‖² - ‖excess‖² is below a logistic variate times 2 variance.
        limits = self.variance * np.log(1 / np.maximum(chances, 1e-300) - 1)
        limits -= np.einsum("sjb,sjb->sb", changes, changes) / 2
        taken = np.empty(limits.shape, bool)
        for change, limit, own in zip(changes, limits, taken, strict=True):
            np.less(np.einsum("jb,jb->b", change, excess), limit, out=own)
            change *= own
            excess += change
        moved = (donors[swaps[:, 1]] - donors[swaps[:, 0]]) * taken[:, None]
        donors[swaps[:, 0]] += moved
        donors[swaps[:, 1]] -= moved

    def _changes(self, donors: Ints, swaps: Swaps) -> Floats:
        """(S, k m, chains): what each swap would add to the products of covariates and labels."""
        first, second = swaps[:, 0], swaps[:, 1]
        gained = self.labels.T.take(donors[second], axis=1) - self.labels.T.take(donors[first], axis=1)
        apart = self.covariates[first] - self.covariates[second]
        changes = np.einsum("slk,mslb->skmb", apart, gained, order="C")
        return changes.reshape(len(swaps), apart.shape[2] * len(gained), donors.shape[1])


def _association(changes: Floats, overlap: float) -> Floats:
    """The log odds per unit of each product, under which the observed labels best resist these swaps.

    It maximises a pseudo-likelihood, in which each unit stands `overlap` times.
    """
    penalty = overlap / PRIOR_SD**2
    slopes = np.zeros(changes.shape[1])
    for _ in range(MOST_NEWTON_STEPS):
        chances = (1 + np.tanh(changes @ slopes / 2)) / 2
        curvature = changes.T * (chances * (1 - chances)) @ changes + penalty * np.eye(len(slopes))
        step = np.linalg.solve(curvature, chances @ changes + penalty * slopes)
        slopes -= step
        if np.abs(step).max() < 1e-6:
            break
    return slopes
