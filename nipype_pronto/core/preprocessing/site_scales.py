"""ComBat's scale for each site and feature (Johnson et al. 2007; Fortin et al. 2018)."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from nipype_pronto.core.arrays import Bools, Floats, Ints, reciprocal
from nipype_pronto.core.data.samples import FEWEST_AT_NEW_SITE, Samples
from nipype_pronto.errors import InputError

UNSEEN_SITES = "Sites that training did not see"
FEWEST_FOR_SCALE = 5
"""A site of fewer people keeps its scale. An estimate would be poor, and show where they differ."""


def site_of_rows(samples: Samples) -> Ints:
    """(N,) indices into the levels of the harmonised column."""
    assert samples.sites is not None
    if len(mixed := np.flatnonzero(samples.sites.values.max(axis=1) < 1)):
        raise InputError(
            f"--average mixes the scans of {samples.ids[mixed[0]]} from several sites, which --harmonise "
            "must treat apart. Leave --average out, or keep one site for each person."
        )
    return samples.sites.values.argmax(axis=1)


def has_scale(members: Bools, samples: Samples) -> Bools:
    """(S,): whether each site's (S, N) members are enough people to estimate its scale."""
    people = np.arange(len(samples)) if samples.participants is None else samples.participants
    return np.array([len(np.unique(people[rows])) >= FEWEST_FOR_SCALE for rows in members], bool)


def variance_ratios(squares: Floats, counts: Ints, pooled: Floats) -> Floats:
    """(S, width): each site's variance over the pooled one, from its sums of squared residuals."""
    return squares * reciprocal(counts - 1.0)[:, None] * reciprocal(pooled)


def ratio_moments(ratios: Floats, pooled: Floats) -> Floats:
    """(3, S) sums of the ratios' powers 0, 1 and 2, over the features that vary. Blocks add up."""
    return np.array([np.sum(ratios[:, pooled > 0].astype(np.float64) ** power, axis=1) for power in range(3)])


def site_factors(ratios: Floats, counts: Ints, moments: Floats) -> Floats:
    """(S, width) factors 1 / δ, where δ² is a ratio shrunk towards its site's mean over all the features.

    The prior is an inverse gamma with the ratios' mean and variance. A site that shows no variance keeps 1.
    """
    n_features, total, squares = moments[..., None]
    mean = total * reciprocal(n_features)
    variance = np.maximum((squares - total * mean) * reciprocal(n_features - 1), 1e-12)
    shape, rate = 2 + mean**2 / variance, mean + mean**3 / variance
    shrunk = ((counts[:, None] - 1) * ratios / 2 + rate) / (counts[:, None] / 2 + shape - 1)
    return np.where(mean > 1e-6, shrunk, 1) ** -0.5


@dataclass(frozen=True)
class SiteMaps:
    """What a saved model needs to harmonise new samples."""

    factors: Floats
    """(S, p), of the training sites."""
    pooled: Floats
    """(p,): the variance within sites, apart from what the target and the confounds explain."""
    means: Floats
    """(S, p), less the mean of all. It is (S, 0) where `offsets` stand for them."""
    offsets: Floats
    """(S, C): what each site's mean takes from the decision values, if `means` are not kept."""

    def without_means(self, weights: Floats) -> "SiteMaps":
        """The same decision values for (C, p) weights. A small site's mean would give its images away."""
        if not self.means.size:
            return self
        return replace(self, means=self.means[:, :0], offsets=self.means * self.factors @ weights.T)

    def with_new_sites(self, counts: Ints, scaled: Bools, sums: Floats, squares: Floats) -> "SiteMaps":
        """These and U new sites, with means for all.

        Parameters
        ----------
        counts, scaled : arrays of shape (U,)
            Their numbers of samples, and whether each `has_scale`.
        sums, squares : arrays of shape (U, p)
            Over their centred samples.
        """
        enough = counts >= FEWEST_AT_NEW_SITE
        means = sums / np.maximum(counts, 1)[:, None] * enough[:, None]
        squares = np.maximum(squares - sums * means, 0) * (enough & scaled)[:, None]
        ratios = variance_ratios(squares, counts, self.pooled)
        return SiteMaps(
            np.vstack([self.factors, site_factors(ratios, counts, ratio_moments(ratios, self.pooled))]),
            self.pooled,
            np.vstack([self.means if self.means.size else np.zeros_like(self.factors), means]),
            np.pad(self.offsets, ((0, len(counts)), (0, 0))),
        )


def describe_new_sites(counts: Mapping[str, int]) -> list[str]:
    """What is done with the sites that a model never saw, from how many samples each has."""
    enough = [name for name, count in counts.items() if count >= FEWEST_AT_NEW_SITE]
    few = [name for name, count in counts.items() if 0 < count < FEWEST_AT_NEW_SITE]
    own = (
        f"{UNSEEN_SITES} were harmonised from their own unlabelled images, which takes their "
        f"people to be like the training ones on average: {', '.join(enough)}."
    )
    none = f"{UNSEEN_SITES}, with under {FEWEST_AT_NEW_SITE} samples, were not harmonised: {', '.join(few)}."
    return [own] * bool(enough) + [none] * bool(few)


def describe_sites_after(samples: Samples, n_trained: int) -> list[str]:
    """`describe_new_sites` for a new cohort, whose first `n_trained` sites are those of training."""
    assert samples.sites is not None
    counts = np.bincount(site_of_rows(samples), minlength=len(samples.sites.levels))
    return describe_new_sites(
        dict(zip(samples.sites.levels[n_trained:], counts[n_trained:].tolist(), strict=True))
    )
