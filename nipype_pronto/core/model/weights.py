"""Weight maps and patterns, and the maps that a saved model needs, from one pass over the features."""

import numpy as np

from nipype_pronto.core.arrays import Floats
from nipype_pronto.core.data.blocks import BlockResults, scan, tiles
from nipype_pronto.core.inference.regions import region_sums, tabulates_regions
from nipype_pronto.core.model.analysis import Analysis
from nipype_pronto.core.model.linear_model import SAFE_CANCELLATION, DualModels, Projector
from nipype_pronto.core.model.training import Trained
from nipype_pronto.core.preprocessing.kernels import inverse_sd


def recover_weights(
    analysis: Analysis,
    trained: Trained,
    folds: DualModels | None = None,
    keep_folds: bool = False,
    shard: tuple[int, int] = (0, 1),
    exact_variances: bool = True,
) -> BlockResults:
    """Maps `weight` and `pattern`, (C, p), and those that `build_predictor` reads.

    With the models of the folds it adds `sign_stability`, the share of folds whose weight has the sign of
    the final one, and on request `fold_weight`, (folds, C, p). `exact_variances` adds `directions`,
    which for a Gaussian process are as large as the features.
    """
    observed, model = trained.observed, trained.duals[:1]
    fits = model if folds is None else DualModels.join([model, folds])
    views = range(len(analysis.views))
    final = [Projector(analysis, model, view, raw=True) for view in views]
    unitless = [Projector(analysis, fits, view, raw=False) for view in views]
    by_fold = [Projector(analysis, fits, view, raw=True) for view in views] if keep_folds else []
    precise = model.cancellation.max() > SAFE_CANCELLATION

    def visit(view: int, values: Floats, features: slice) -> BlockResults:
        # Rounded here as it will be on disk, so that the intercept fits the saved map.
        weight = final[view](values, features)[0].astype(values.dtype)
        factors = np.ones((1, values.shape[1]), values.dtype)
        if analysis.is_scaled(analysis.views[view]):
            factors = inverse_sd(values, model.scaling_rows)
        if (part_of := analysis.views[view].part_of) is not None:
            factors *= part_of[features] >= 0

        def product(rows: Floats) -> Floats:
            return (rows if precise else rows.astype(values.dtype)) @ values

        maps = {"weight": weight, "pattern": product(observed.pattern_rows[view]), "factors": factors}
        if exact_variances:
            maps["directions"] = product(observed.direction_rows[view]) * factors
        maps.update(
            {f"step {name}": product(rows) * factors for name, rows in observed.step_rows[view].items()}
        )
        if folds is None and not tabulates_regions(analysis):
            return BlockResults({view: maps})
        found = BlockResults.join(
            compare(view, *tile) for tile in tiles(values, features, fits.intercept.size)
        )
        found.maps[view].update(maps)
        return found

    def compare(view: int, values: Floats, features: slice) -> BlockResults:
        weights, found = unitless[view](values, features), BlockResults({view: {}})
        if folds is not None:
            found.maps[view]["sign_stability"] = np.mean(
                weights[1:] * weights[0] > 0, axis=0, dtype=np.float32
            )
        if folds is not None and keep_folds:
            found.maps[view]["fold_weight"] = by_fold[view](values, features)[1:]
        if tabulates_regions(analysis):
            found.sums["regions"] = region_sums(analysis, view, np.abs(weights), features)
        return found

    return scan(analysis, visit, "Recovering weights", shard)
