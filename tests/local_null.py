"""Whether the tests of regions, spheres and groups reject, for the null sweep and for real fMRI noise."""

from dataclasses import dataclass

import numpy as np

from nipype_pronto.analysis import steps
from nipype_pronto.core.group.maps import GroupMaps
from nipype_pronto.core.group.shuffles import combine_regions, combine_scores
from nipype_pronto.core.inference.neighbours import Neighbours
from nipype_pronto.core.local.regions import RegionScores, score_regions
from nipype_pronto.core.local.searchlight import Searchlight
from nipype_pronto.core.validation.cross_validation import CrossValidation
from nipype_pronto.core.validation.scores import tested_score

LEVEL = 0.05


@dataclass
class Person:
    """What one analysis gives to the tests. What was not asked for is None."""

    validation: CrossValidation
    regions: RegionScores | None = None
    spheres: tuple | None = None
    z: np.ndarray | None = None

    @classmethod
    def analyse(cls, analysis, per_region=False, structure=None, radius=None, weights=False):
        person = cls(steps.cross_validate(analysis))
        if per_region:
            person.regions = score_regions(analysis, person.validation.folds)
        if radius:
            light = Searchlight(analysis, [[structure]], radius)
            person.spheres = light.conclude(light.scan(person.validation.folds))
        if weights:
            person.z = steps.map_pvalues(
                one := analysis.with_options(tests=("voxel",)), steps.train(one)
            ).maps.get("z")
        return person

    def rejections(self):
        found = {}
        if self.regions:
            p = self.regions.pvalues()
            found |= {
                "regions alone": np.mean(p["p"] <= LEVEL),
                "regions alone, family-wise": any(p["p_fwe"] <= LEVEL),
            }
        if self.spheres:
            found["searchlight_p_fwe"] = np.any(self.spheres[0].maps["searchlight_p_fwe"] <= LEVEL)
        return found


def group_rejections(people, analysis):
    """`analysis` is that of any one of them."""
    settings, classes = analysis.validation, analysis.samples.classes
    shuffles, chance = (settings.permutations, settings.seed), tested_score(classes)[1]
    draws = [
        {
            name: np.r_[score, one.validation.null_scores[name]]
            for name, score in one.validation.scores.items()
        }
        for one in people
    ]
    summary, _ = combine_scores(draws, classes, *shuffles)
    found = {name: p <= LEVEL for name, p in summary["score_pvalues"].items()}
    found["prevalence"] = summary["prevalence"]["at_least"] > 0
    if people[0].regions:
        regions = combine_regions([one.regions.tested for one in people], chance, *shuffles)
        found["regions, family-wise"] = regions["p_fwe"].min() <= LEVEL
        found["regions, prevalence"] = regions["prevalence"].any()
    neighbours = Neighbours([one.contacts for one in analysis.modalities], analysis.feature_slices)
    tests, maps = GroupMaps(neighbours, settings), {}
    if all(one.z is not None for one in people):
        maps |= tests.of_weights(np.array([one.z for one in people])).maps
    if people[0].spheres:
        columns = [np.arange(analysis.feature_slices[-1].stop)] * len(people)
        own = tests.of_searchlights([one.spheres[1] for one in people], columns, chance).maps
        found["searchlight_prevalence"] = np.any(own["prevalence"] > 0)
        maps |= {f"searchlight_{stat}": one for stat, one in own.items()}
    found |= {stat: np.any(p <= LEVEL) for stat, p in maps.items() if "p" in stat.split("_")}
    return {f"group: {name}": value for name, value in found.items()}
