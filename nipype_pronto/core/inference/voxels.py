"""P-value maps: every feature's weight against its weights under shuffled labels."""

from dataclasses import dataclass, replace

import numpy as np

from nipype_pronto.core.analytic import (
    CHECK_FEATURES,
    CHECK_SHUFFLES,
    CRITICAL_Z,
    Check,
    Formula,
    inflation,
    two_sided,
    z_scores,
)
from nipype_pronto.core.arrays import Bools, Floats
from nipype_pronto.core.data.blocks import BlockResults, Maps, Visitor, scan, tiles
from nipype_pronto.core.inference.corrections import TIE, exceedance, false_discovery
from nipype_pronto.core.inference.regions import region_pvalues, region_sums, tabulates_regions
from nipype_pronto.core.inference.sequential import count_at_least, refine
from nipype_pronto.core.model.analysis import Analysis
from nipype_pronto.core.model.linear_model import DualModels, Projector, tested_weights
from nipype_pronto.core.model.training import Trained, map_permutations
from nipype_pronto.core.preprocessing.kernels import inverse_sd
from nipype_pronto.settings import ValidationSettings


@dataclass(frozen=True)
class Inference:
    """The p-values of a model."""

    maps: list[Maps]
    """Per modality, (C, p) maps by stat."""
    check: Check | None
    regions: dict[str, Floats]


def compare_with_shuffles(
    analysis: Analysis, trained: Trained, validation: ValidationSettings, shard: tuple[int, int] = (0, 1)
) -> BlockResults:
    """The pass over the features. `conclude` turns what it finds into p-values."""
    drawn, formula = trained.duals[: validation.permutations + 1], trained.observed.formula
    null = [tested_weights(analysis, drawn, view) for view in range(len(analysis.views))]
    apply_formula = _formula_pass(analysis, trained.duals[: CHECK_SHUFFLES + 1], formula) if formula else None
    lopsided = map_permutations(analysis, validation.seed).lopsided

    def permute(view: int, values: Floats, features: slice) -> BlockResults:
        weights, found = null[view](values, features), BlockResults()
        if tabulates_regions(analysis):
            found.sums["regions"] = region_sums(analysis, view, np.abs(weights), features)
        # The observed fit is among the draws that give the centre and the SD, which keeps the test exact.
        centre = np.zeros_like(weights[0])
        if lopsided:
            centre = weights.mean(axis=0)
            weights -= centre
        observed = weights[0].copy()
        np.abs(weights, out=weights)
        spread = np.sqrt(np.einsum("bcj,bcj->cj", weights, weights) / len(weights))
        spread[spread < 1e-4 * np.abs(centre)] = 0  # No shuffle moves it: the rest is rounding.
        threshold = np.where(spread > 0, weights[0] - TIE * spread, -1)
        count = count_at_least(weights, threshold)
        inverse = 1 / np.where(spread > 0, spread, np.inf)
        weights *= inverse
        found.maxima["z"] = weights.max(axis=(1, 2))
        found.maps[view] = {"z": observed * inverse, "count": count, "threshold": threshold, "centre": centre}
        found.maps[view]["spread"] = spread
        return found

    def visit(view: int, values: Floats, features: slice) -> BlockResults:
        found = BlockResults({view: {}})
        if validation.permutations:
            found = BlockResults.join(
                permute(view, *tile) for tile in tiles(values, features, drawn.intercept.size)
            )
        if apply_formula:
            analytic = apply_formula(view, values, features)
            found.maps[view].update(analytic.maps[view])
            found.absorb(analytic)
        return found

    return scan(analysis, visit, "Mapping p-values", shard)


def _formula_pass(analysis: Analysis, fits: DualModels, formula: Formula) -> Visitor:
    """The analytic z of the observed fit, and on a sample of the features that of each shuffle."""
    inverse_length = 1 / np.where(fits.length > 0, fits.length, np.inf)
    scaled = fits.coefficients * inverse_length[..., None, None] ** 2  # Their weights are w / wᵀw.
    fits = replace(fits, coefficients=scaled, length=np.ones_like(inverse_length))
    # Weights are linear in the coefficients, so one more row gives their mean over the shuffles.
    ends = replace(fits[:2], coefficients=np.stack([scaled[0], scaled[1:].mean(axis=0)]))
    whole, shuffled = (
        [Projector(analysis, some, view, raw=False) for view in range(len(analysis.views))]
        for some in (ends, fits[1:])
    )
    stride = max(1, sum(view.n_features for view in analysis.views) // CHECK_FEATURES)

    def visit(view: int, values: Floats, features: slice) -> BlockResults:
        lengths = formula.lengths(view, values)
        if analysis.is_scaled(analysis.views[view]):
            lengths *= inverse_sd(values, fits.scaling_rows[:1])[0]
        observed, mean = z_scores(whole[view](values, features), lengths, formula.trace, formula.shares)
        some = np.arange(-features.start % stride, len(lengths), stride)
        some = some[lengths[some] > 0]
        statistic = shuffled[view](values.take(some, axis=1), features.start + some)
        z = np.abs(z_scores(statistic, lengths[some], formula.trace, formula.shares))
        marked = np.array([np.count_nonzero(z > level, axis=(0, 2)) for level in CRITICAL_Z], float)
        sums = {"marked": marked, "checked": np.array([z[:, 0].size], float)}
        return BlockResults({view: {"analytic_z": observed}}, sums, {"bias": np.abs(mean).max(axis=1)})

    return visit


def conclude(
    analysis: Analysis, trained: Trained, validation: ValidationSettings, found: BlockResults
) -> Inference:
    """P-values, corrected over the features of all modalities and contrasts together."""
    views = [found.maps[view] for view in range(len(analysis.views))]

    def whole(name: str) -> Floats:
        return np.hstack([maps[name] for maps in views])

    stats: Maps = {}
    regions: dict[str, Floats] = {}
    if validation.permutations:
        z, p = whole("z"), np.hstack(refine(analysis, validation, views))
        if analysis.learns_kernels:
            unused = np.hstack([_without_weight(analysis, trained, view) for view in range(len(views))])
            z[unused], p[unused] = 0, 1
        p_fwe = exceedance(found.maxima["z"], np.abs(z) - TIE)
        stats.update(z=z, p=p, p_fdr=false_discovery(p, whole("spread") > 0), p_fwe=p_fwe)
        if analysis.learns_kernels or tabulates_regions(analysis):
            drawn = trained.duals[: validation.permutations + 1]
            regions = region_pvalues(analysis, drawn, found.sums.get("regions"))
    check = None
    if formula := trained.observed.formula:
        z, rates = whole("analytic_z"), found.sums["marked"] / found.sums["checked"]
        factors = inflation(z, formula.expected_sd(trained.duals.length[0]))
        check = Check(rates, float(found.maxima["bias"].max()), factors, formula.likely_cause)
        if check.passed:
            z = z / factors[:, None]
            p = two_sided(z)
            stats.update(
                analytic_z=z, analytic_p=p, analytic_p_fdr=false_discovery(p, np.ones(p.shape, bool))
            )
    ends = np.cumsum([len(view.features.mean) for view in analysis.views])[:-1]
    pieces = {name: np.split(values, ends, axis=1) for name, values in stats.items()}
    return Inference(
        [{name: pieces[name][view] for name in stats} for view in range(len(views))], check, regions
    )


def _without_weight(analysis: Analysis, trained: Trained, view: int) -> Bools:
    """(C, p): the features whose kernel the model leaves out."""
    unused, part_of = (
        trained.duals.kernel_weights[0, :, analysis.kernel_slices[view]] == 0,
        analysis.views[view].part_of,
    )
    return unused[:, np.zeros(len(analysis.views[view].features.mean), int) if part_of is None else part_of]
