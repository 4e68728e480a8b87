"""A trained model in terms of features, which predicts with no kernel and no training sample."""

from dataclasses import dataclass, replace

import numpy as np

from nipype_pronto.core.analysis import Analysis
from nipype_pronto.core.arrays import Floats, Ints
from nipype_pronto.core.data.blocks import BlockResults
from nipype_pronto.core.data.design_matrix import DesignCoding
from nipype_pronto.core.machines import Spread
from nipype_pronto.core.model.calibration import Calibration, favour_predicted
from nipype_pronto.core.model.training import TrainedModel
from nipype_pronto.core.preprocessing.operations import KERNEL_OPERATIONS
from nipype_pronto.core.preprocessing.site_scales import SiteMaps
from nipype_pronto.core.solvers.sigmoid import class_probabilities


@dataclass(frozen=True)
class Stage:
    """One modality's share of the model: (x - mean) * factors, then the steps, then the weights."""

    mean: Floats
    factors: Floats
    steps: dict[str, Floats]
    """Operation name to its (k, p) maps, in order."""
    weights: Floats
    """(C, p), in the images' units: the published map."""
    directions: Floats
    """(r, p), for the exact predictive variance."""
    scale: float
    offsets: Floats
    """(C, k): what each of the design's first k columns takes from the decision value, in place of steps."""
    sites: SiteMaps | None = None
    """If it is harmonised. That is done first, and all else applies to harmonised samples."""

    @property
    def inner_weights(self) -> Floats:
        """The weights on the features that come out of the steps."""
        return self.weights / np.where(self.factors > 0, self.factors, np.inf).astype(np.float64)

    def project(self, values: Floats, design: Floats, site: Ints | None = None) -> Floats:
        """(t, C + 1 + r) terms that add up over modalities: decision values, squared length, directions.

        `site`, (t,), indexes `sites`, which `SiteMaps.with_new_sites` must have completed.
        """
        values, subtracted = values - self.mean, design[:, : self.offsets.shape[1]] @ self.offsets.T
        if self.sites and site is not None:
            values = (values - self.sites.means[site]) * self.sites.factors[site]
            subtracted = subtracted + self.sites.offsets[site]
        values = values * self.factors
        for name, maps in self.steps.items():
            values = KERNEL_OPERATIONS[name].transform(values, maps, design)
        lengths = np.einsum("ij,ij->i", values, values)[:, None]
        along = values.astype(self.directions.dtype) @ self.directions.T
        decisions = values @ self.inner_weights.T - subtracted
        return np.hstack([decisions, self.scale * lengths, self.scale * along])

    def simplified(self, n_columns: int) -> "Stage":
        """The same decision values, with the last affine steps as `offsets` for a design of `n_columns`.

        Their maps are combinations of training samples, and can be a single one.
        """
        steps, offsets = (
            dict(self.steps),
            np.pad(self.offsets, ((0, 0), (0, n_columns - self.offsets.shape[1]))),
        )
        while steps and KERNEL_OPERATIONS[next(reversed(steps))].affine:
            maps = steps.popitem()[1]
            offsets[:, : len(maps)] += self.inner_weights @ maps.T
        sites = self.sites.without_means(self.weights) if self.sites and not steps else self.sites
        return replace(self, steps=steps, offsets=offsets, sites=sites)

    def subtracted(self, n_columns: int) -> Floats:
        """(C, n_columns): what the steps take from the decision value for each column of the design.

        What comes before a step that is not affine cannot be put into them. Whoever applies the map does it.
        """
        simple = self.simplified(n_columns)
        if not simple.steps:
            simple.offsets[:, 0] += self.weights @ self.mean
        return simple.offsets


@dataclass(frozen=True)
class Predictor:
    """The whole model."""

    stages: list[Stage]
    intercept: Floats
    """(C,), added after the stages."""
    coding: DesignCoding
    spreads: list[Spread]
    calibration: Calibration | None
    uncalibrated: bool = False
    """Whether it is a classifier saved in format 1, whose `spreads` are those of its logits."""

    def decide(self, terms: Floats) -> tuple[Floats, Floats | None]:
        """(C, t) decision values and their uncertainty, from the sum of the stages' projections.

        That is (classes, t) probabilities, (1, t) variances of a number, or None if the machine has neither.
        """
        decisions, lengths, along = np.split(terms, [len(self.intercept), len(self.intercept) + 1], axis=1)
        decisions = (decisions + self.intercept).T
        if self.calibration:
            return decisions, self.calibration.probabilities(decisions)
        pieces = np.split(along, np.cumsum([len(spread.signs) for spread in self.spreads], dtype=int), axis=1)
        variances = [
            one.variance(piece, lengths[:, 0]) for one, piece in zip(self.spreads, pieces, strict=False)
        ]
        if self.uncalibrated:
            return decisions, favour_predicted(class_probabilities(decisions, np.array(variances)), decisions)
        return decisions, np.array(variances) if variances else None

    def linear_form(self) -> tuple[Floats, list[Floats]]:
        """The (C,) intercept that goes with the weight maps, and (C, columns) coefficients per confound."""
        widths = [len(mean) for mean in self.coding.means]
        terms = -sum((stage.subtracted(1 + sum(widths)) for stage in self.stages), np.zeros(1))
        intercept = self.intercept + terms[:, 0]
        pieces = np.split(terms[:, 1:], np.cumsum(widths, dtype=int), axis=1)
        slopes = [piece * factors for piece, factors in zip(pieces, self.coding.factors, strict=False)]
        for slope, mean in zip(slopes, self.coding.means, strict=True):
            intercept = intercept - slope @ mean
        return intercept, slopes


def build_predictor(analysis: Analysis, model: TrainedModel, blocks: BlockResults) -> Predictor:
    """The predictor, from the maps of `scan_weights`.

    Without `exact_variances` it has no directions, and keeps only the maps of steps that are not affine.
    """
    exact = analysis.validation.exact_variances and bool(model.exact_spreads)
    n_columns, stages = 1 + sum(map(len, model.coding.means)), []
    for index, modality in enumerate(analysis.modalities):
        maps = {name: values[..., analysis.feature_slices[index]] for name, values in blocks.maps.items()}
        sites = None
        if analysis.samples.sites:
            no_offsets = np.zeros((len(maps["site_means"]), analysis.contrasts))
            sites = SiteMaps(maps["site_factors"], maps["site_pooled"], maps["site_means"], no_offsets)
        stage = Stage(
            modality.features.mean,
            maps["factors"],
            {name: maps[name] for name in model.combinations[index] if name in KERNEL_OPERATIONS},
            maps["weight"],
            maps["directions"] if exact else maps["weight"][:0],
            float(model.fits.scales[0, analysis.kernel_slices[index].start]),
            np.zeros((analysis.contrasts, 0))
            if index or model.site_effects is None
            else np.pad(-model.site_effects, ((0, 0), (1, 0))),
            sites,
        )
        stages.append(stage if exact else stage.simplified(n_columns))
    spreads = model.exact_spreads if exact else model.summary_spreads
    return Predictor(stages, model.fits.intercept[0], model.coding, spreads, model.calibration)
