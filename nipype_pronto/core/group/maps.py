"""Group tests of maps that the members have in one space."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from nipype_pronto.core.arrays import Floats, Ints, reciprocal
from nipype_pronto.core.data.blocks import BlockResults, MapResults
from nipype_pronto.core.group.shuffles import GroupShuffles, least_prevalence, raised, worst_member
from nipype_pronto.core.inference.clusters import ClusterTest, NeighbourhoodTest, TFCETest
from nipype_pronto.core.inference.corrections import SCORE_TIE, TIE, exceedance
from nipype_pronto.core.inference.neighbours import Neighbours, list_above
from nipype_pronto.core.parallel import ordered_map
from nipype_pronto.core.progress import tracked
from nipype_pronto.core.validation.scores import shortfall
from nipype_pronto.settings import ValidationSettings

VALUES_PER_TILE = 2**20
NullTile = Callable[[Ints], tuple[Floats, BlockResults]]
"""For some features: their (B, C, width) z under every labelling, and whatever else is kept of them."""


@dataclass(frozen=True)
class GroupMaps:
    """The tests of the P features that all the members have."""

    neighbours: Neighbours
    settings: ValidationSettings
    """Its `permutations`, `seed` and `tests` apply."""

    def of_weights(self, z: Floats) -> MapResults:
        """Test whether the members' (members, C, P) z maps share a sign: a t test, by sign flipping."""
        n, rng = len(z), np.random.default_rng([self.settings.seed, 8])
        signs = rng.choice(np.array([-1, 1], np.float32), (self.settings.permutations + 1, n))
        signs[0] = 1

        def flipped(features: Ints) -> tuple[Floats, BlockResults]:
            own = z[..., features].astype(np.float32)
            cosines = np.tensordot(signs, own * reciprocal(np.linalg.norm(own, axis=0) * n**0.5), 1)
            # Wallace's (1959) normal deviate of t, whose tails suit the tests' thresholds at any n.
            squares = -(n - 1.5) * np.log1p(-np.minimum(cosines**2, 1 - 1e-6))
            return np.copysign(np.sqrt(squares), cosines), BlockResults()

        return self._test(flipped, np.arange(z.shape[2]), z.shape[1], two_sided=True)[0]

    def of_searchlights(self, maps: Sequence[Floats], columns: Sequence[Ints], chance: float) -> MapResults:
        """Test the mean score and the prevalence.

        Each member has (K, any) `maps`, which may be on disk, and the (P,) `columns` of the shared features.
        """
        members = list(zip(maps, columns, [shortfall(own[1:], chance) for own in maps], strict=True))
        centres, counts = np.flatnonzero(~np.isnan(maps[0][0, columns[0]])), [len(own) for own in maps]
        shuffles = GroupShuffles.draw(counts, self.settings.permutations, self.settings.seed)

        def combined(features: Ints) -> tuple[Floats, BlockResults]:
            draws = [raised(own.take(at[features], axis=1), amount) for own, at, amount in members]
            kept = dict(zip(("worst", "p of worst"), worst_member(draws, chance), strict=True))
            return shuffles.z(draws)[:, None], BlockResults(
                kept, maxima={"worst": shuffles.best_minima(draws)}
            )

        results, blocks = self._test(combined, centres, 1, two_sided=False)
        corrected = exceedance(blocks.maxima["worst"], blocks.maps["worst"] - SCORE_TIE)
        prevalence = least_prevalence(blocks.maps["p of worst"], len(members), corrected)
        results.maps["prevalence"] = self._spread(prevalence[None], centres)
        return results

    def _test(
        self, null: NullTile, features: Ints, n_contrasts: int, two_sided: bool
    ) -> tuple[MapResults, BlockResults]:
        """`z`, `p_fwe`, and the maps and clusters of the tests of neighbours, from one pass."""
        n_draws, tests = self.settings.permutations + 1, self._neighbourhood_tests()
        touching = (self.neighbours.contacts[:, 0] >= 0) if tests else np.zeros(0, bool)

        def visit(some: Ints) -> BlockResults:
            z, kept = null(some)
            magnitudes = np.abs(z) if two_sided else np.maximum(z, 0)
            found = [kept, BlockResults({"z": z[0].copy()}, maxima={"z": magnitudes.max(axis=(1, 2))})]
            found += [
                list_above(one.name, one.threshold, np.where(touching[some], magnitudes, 0.0), z, some)
                for one in tests
            ]
            return BlockResults.join(found)

        tiles = np.array_split(
            features, -(-len(features) // max(1, VALUES_PER_TILE // (n_draws * n_contrasts)))
        )
        blocks = BlockResults.join(tracked(ordered_map(visit, tiles), "Testing the group's maps", len(tiles)))
        z = blocks.maps["z"]
        p = exceedance(blocks.maxima["z"], (np.abs(z) if two_sided else z) - TIE)
        results = MapResults({"z": self._spread(z, features), "p_fwe": self._spread(p, features)})
        for test in tests:
            p = self.neighbours.pvalues(test.name, test.score, blocks, n_draws, n_contrasts)
            results.maps[f"p_{test.name}"] = np.where(np.isnan(results.maps["z"]), np.nan, p)
        if ClusterTest in tests:
            found = self.neighbours.clusters(results.maps["z"], results.maps["p_cluster"])
            results.summary["clusters"] = [cluster for cluster, _ in found]
        return results, blocks

    def _neighbourhood_tests(self) -> list[type[NeighbourhoodTest]]:
        known = any(own is not None for own in self.neighbours.by_modality)
        return [test for test in (ClusterTest, TFCETest) if known and test.name in self.settings.tests]

    def _spread(self, values: Floats, features: Ints) -> Floats:
        whole = np.full((len(values), self.neighbours.slices[-1].stop), np.nan)
        whole[:, features] = values
        return whole
