"""Group tests that are built from the members' own shuffles (Stelzer et al. 2013; Allefeld et al. 2016).

Each member has scores under K labellings, of which the first is the observed one. A group labelling takes one
of each member's at random. If no member has an effect, the observed one is like any other: tests are exact.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from nipype_pronto.core.arrays import Floats, Ints, reciprocal
from nipype_pronto.core.inference.corrections import LEVEL, SCORE_TIE, TIE, exceedance
from nipype_pronto.core.validation.scores import SCORE_RANGES, guarded_pvalues, shortfall, tested_score


@dataclass(frozen=True)
class GroupShuffles:
    """B labellings of the group. Methods take a (K, width) or (K,) array of scores for each member."""

    picks: Ints
    """(members, B): which of its own labellings each member gives. The first column is 0."""

    @classmethod
    def draw(cls, counts: Sequence[int], permutations: int, seed: int) -> "GroupShuffles":
        """The observed labelling and some others, for members that have `counts` labellings each."""
        picks = np.random.default_rng([seed, 7]).integers(counts, size=(permutations + 1, len(counts))).T
        picks[:, 0] = 0
        return cls(picks)

    def means(self, members: Sequence[Floats]) -> Floats:
        """(B, ...): the mean score under each labelling."""
        return np.divide(
            sum(own[picks] for own, picks in zip(members, self.picks, strict=True)), len(members)
        )

    def z(self, members: Sequence[Floats]) -> Floats:
        """(B, width): those means, less their mean over all possible labellings, and over their SD."""
        sd = np.sqrt(sum(own.var(axis=0) for own in members)) / len(members)
        centred = [own - own.mean(axis=0) for own in members]
        return self.means(centred) * reciprocal(np.where(sd > SCORE_TIE, sd, 0))

    def best_minima(self, members: Sequence[Floats]) -> Floats:
        """(B,): the largest, over the columns, of the worst member's score."""
        worst = members[0][self.picks[0]]
        for own, picks in zip(members[1:], self.picks[1:], strict=True):
            np.minimum(worst, own[picks], out=worst)
        return worst.max(axis=1)


def raised(draws: Floats, amount: float) -> Floats:
    """A member's scores, with those of its shuffles raised by their `shortfall`."""
    return np.concatenate([draws[:1], draws[1:] + amount])


def worst_member(members: Sequence[Floats], chance: float) -> tuple[Floats, Floats]:
    """The worst observed score, and the probability that all members reach it if none has an effect.

    That is 1 unless all are above `chance`. Otherwise shuffles that vary too much would pass for an effect.
    """
    worst = np.min([own[0] for own in members], axis=0)
    p = np.prod([np.mean(own >= worst - SCORE_TIE, axis=0) for own in members], axis=0)
    return worst, np.where(worst > chance + SCORE_TIE, p, 1.0)


def least_prevalence(p: Floats, n_members: int, p_corrected: Floats | float = 0.0) -> Floats:
    """A lower 95% bound on the share of the population that has the effect. It is 0 if there may be none.

    `p` is from `worst_member`. Among many regions or spheres, `p_corrected` is its family-wise version, and
    the bound then holds for all of them at once.
    """
    level = np.maximum(LEVEL - p_corrected, 0) * reciprocal(1 - np.asarray(p_corrected))
    each = p ** (1 / n_members)
    return np.maximum(level ** (1 / n_members) - each, 0) * reciprocal(1 - each)


def describe_prevalence(score: str, worst: float, p: float, n_members: int) -> dict[str, object]:
    """The entry of `results.json`, from the results of `worst_member`."""
    return {
        "score": score,
        "worst_score": worst,
        "p_global": p,
        "p_majority": ((1 + p ** (1 / n_members)) / 2) ** n_members,
        "at_least": least_prevalence(np.array(p), n_members),
    }


def combine_pvalues(
    scores: dict[str, Floats], pvalues: dict[str, Floats], classes: Sequence[str]
) -> dict[str, object]:
    """As `combine_scores`, where each member has a p-value that no one set of shuffles stands for.

    Fisher's method combines them, and the largest gives the prevalence (Friston et al. 1999).
    """
    from scipy.special import chdtrc

    summary: dict[str, object] = {"scores": {name: float(own.mean()) for name, own in scores.items()}}
    tested, chance = tested_score(classes)
    if tested not in pvalues or np.isnan(pvalues[tested]).any():
        return summary | {"score_pvalues": {}, "prevalence": None}
    n, worst = len(pvalues[tested]), float(scores[tested].min())
    combined = {name: float(chdtrc(2 * n, -2 * np.log(own).sum())) for name, own in pvalues.items()}
    p = float(pvalues[tested].max()) ** n if worst > chance else 1.0
    return summary | {"score_pvalues": combined, "prevalence": describe_prevalence(tested, worst, p, n)}


def mean_interval(name: str, scores: Floats) -> tuple[float, float]:
    """Student's 95% interval for the population's mean of a score, within the values that it can take."""
    from scipy.special import stdtrit

    half = stdtrit(len(scores) - 1, 1 - LEVEL / 2) * scores.std(ddof=1) / len(scores) ** 0.5
    low, high = np.clip(scores.mean() + np.array([-half, half]), *SCORE_RANGES.get(name, (0, 1)))
    return float(low), float(high)


def combine_scores(
    members: Sequence[dict[str, Floats]], classes: Sequence[str], permutations: int, seed: int
) -> tuple[dict[str, object], dict[str, Floats]]:
    """Test the mean of each score, and the prevalence of the `tested_score`.

    Parameters
    ----------
    members : sequence of dict
        For each member, (K,) values of each score.
    classes : sequence of str
        Empty for a number.
    permutations, seed : int
        Of the group's labellings.

    Returns
    -------
    summary : dict
        `scores`, their `score_pvalues`, and `prevalence`.
    null : dict
        The mean of each score under each of the shuffles.
    """
    by_name = {name: [own[name] for own in members] for name in members[0]}
    tested, chance = tested_score(classes)
    shuffles = GroupShuffles.draw([len(own) for own in by_name[tested]], permutations, seed)
    means = {name: shuffles.means(own) for name, own in by_name.items()}
    scores, null = (
        {name: float(one[0]) for name, one in means.items()},
        {name: one[1:] for name, one in means.items()},
    )
    if not permutations:
        return {"scores": scores, "score_pvalues": {}, "prevalence": None}, {}
    # A correlation is undefined where a model predicts one value, which is no better than chance.
    draws = [np.nan_to_num(own, nan=chance) for own in by_name[tested]]
    worst, p = worst_member([raised(own, shortfall(own[1:], chance)) for own in draws], chance)
    prevalence = describe_prevalence(tested, float(worst), float(p), len(members))
    return {
        "scores": scores,
        "score_pvalues": guarded_pvalues(scores, null, classes),
        "prevalence": prevalence,
    }, null


def combine_regions(
    members: Sequence[Floats], chance: float, permutations: int, seed: int
) -> dict[str, Floats]:
    """(R,) `p`, `p_fwe` and `prevalence`, from each member's (K, R) values of the `tested_score`."""
    members = [
        raised(own, shortfall(own[1:], chance)) for own in (np.nan_to_num(one, nan=chance) for one in members)
    ]
    shuffles = GroupShuffles.draw([len(own) for own in members], permutations, seed)
    z, (worst, p) = shuffles.z(members), worst_member(members, chance)
    corrected = exceedance(shuffles.best_minima(members), worst - SCORE_TIE)
    return {
        "p": np.mean(z >= z[0] - TIE, axis=0),
        "p_fwe": exceedance(z.max(axis=1), z[0] - TIE),
        "prevalence": least_prevalence(p, len(members), corrected),
    }
