"""The steps from samples and kernels to scores, weights and p-values, in their order.

    assemble > train > cross_validate > recover_weights > map_pvalues

The long work of each can be split into shards. The step then takes their `parts`, in place of doing it.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain

import numpy as np

from nipype_pronto.analysis.checks import check_model, check_overlap
from nipype_pronto.analysis.tested import describe_tested
from nipype_pronto.core.analysis import Analysis
from nipype_pronto.core.analytic import why_no_formula
from nipype_pronto.core.data.blocks import Block, BlockResults, MapResults, map_blocks
from nipype_pronto.core.data.dependence import Dependence, allow_for, find_dependence
from nipype_pronto.core.data.lesions import count_overlap
from nipype_pronto.core.data.modalities import Modality
from nipype_pronto.core.data.samples import Samples
from nipype_pronto.core.inference.analytic_check import CHECK_PERMUTATIONS, AnalyticTest
from nipype_pronto.core.inference.association import AssociationTest
from nipype_pronto.core.inference.base import NullMaps, Test
from nipype_pronto.core.inference.clusters import ClusterTest, TFCETest
from nipype_pronto.core.inference.deviations import ReferenceMaps
from nipype_pronto.core.inference.regions import RegionTest
from nipype_pronto.core.inference.voxels import VoxelTest
from nipype_pronto.core.model.prediction import Predictor, build_predictor
from nipype_pronto.core.model.training import (
    TrainedModel,
    TrainingPart,
    fit_draws,
    join_draws,
)
from nipype_pronto.core.model.weights import scan_weights, summarise_weights
from nipype_pronto.core.parallel import WHOLE, Shard, share_of
from nipype_pronto.core.preprocessing.averaging import average_modality, average_samples, averaging_codes
from nipype_pronto.core.validation.cross_validation import (
    CrossValidation,
    FoldDecisions,
    decide_folds,
    pool_folds,
    score_permutations,
)
from nipype_pronto.core.validation.folds import make_folds
from nipype_pronto.errors import InputError
from nipype_pronto.settings import ModelSettings, ValidationSettings

TESTS: tuple[type[Test], ...] = (ClusterTest, TFCETest, VoxelTest, AssociationTest, RegionTest, AnalyticTest)
SAMPLES_PER_DRAW = 40
"""Factorising the kernel costs about one draw for so many samples. No shard of training takes fewer draws."""


def assemble(
    samples: Samples,
    modalities: Sequence[Modality],
    settings: ModelSettings,
    validation: ValidationSettings,
    control_class: int | None = None,
    dependence: Dependence | None = None,
) -> Analysis:
    """Check the settings, group the samples that depend on each other, and average.

    `dependence` saves the search for it, if that has been done.
    """
    machine = check_model(samples, settings)
    if any(one.regions and one.split != (settings.mkl is not None) for one in modalities):
        raise InputError(
            "Multiple kernel learning, and nothing else, takes a kernel that is split by region."
        )
    samples, notes = allow_for(samples, dependence or find_dependence(samples, modalities))
    counted = [(one, *count_overlap(one.features, samples.participants)) for one in modalities]
    modalities = [replace(one, overlap=having, spared=lacking) for one, having, lacking in counted]
    if (codes := averaging_codes(samples, settings.average)) is not None:
        samples, modalities = (
            average_samples(samples, codes),
            [average_modality(one, codes) for one in modalities],
        )
    return Analysis(samples, tuple(modalities), settings, validation, machine, control_class, notes)


def train_part(analysis: Analysis, shard: Shard = WHOLE, in_memory: bool = False) -> TrainingPart | None:
    """A shard's share of the labellings. An analytic map needs some for its check in any case."""
    permutations = analysis.validation.permutations
    if (permutations or not in_memory) and not why_no_formula(analysis):
        permutations = max(permutations, CHECK_PERMUTATIONS)
    useful = min(shard[1], max(1, SAMPLES_PER_DRAW * (permutations + 1) // len(analysis.samples)))
    draws = share_of(range(permutations + 1), (shard[0], useful)) if shard[0] < useful else None
    return fit_draws(analysis, draws, in_memory) if draws else None


def train(
    analysis: Analysis, parts: Sequence[TrainingPart | None] = (), in_memory: bool = False
) -> TrainedModel:
    """Fit all the samples, under the observed labels and under each permutation."""
    return join_draws([part for part in parts or [train_part(analysis, WHOLE, in_memory)] if part])


def cross_validate_part(analysis: Analysis, shard: Shard = WHOLE) -> list[FoldDecisions]:
    """A shard's share of the folds and labellings."""
    folds = make_folds(analysis.samples, analysis.validation)
    count = analysis.validation.permutations + 1
    return decide_folds(analysis, folds, score_permutations(analysis, folds), count, shard)


def cross_validate(analysis: Analysis, parts: Sequence[list[FoldDecisions]] = ()) -> CrossValidation:
    """Predict each fold from the others, under the observed labels and under each permutation."""
    folds = make_folds(analysis.samples, analysis.validation)
    result = pool_folds(analysis, folds, list(chain(*parts)) or cross_validate_part(analysis))
    return replace(result, permutations=score_permutations(analysis, folds).describe())


def recover_weights_part(
    analysis: Analysis, model: TrainedModel, validation: CrossValidation | None, shard: Shard = WHOLE
) -> BlockResults:
    """A shard's share of the features."""
    return scan_weights(analysis, model, validation.models if validation else None, shard)


def recover_weights(
    analysis: Analysis,
    model: TrainedModel,
    validation: CrossValidation | None = None,
    parts: Sequence[BlockResults] = (),
) -> tuple[MapResults, Predictor]:
    """The weight maps, patterns and region weights, and the model in the form that predicts."""
    blocks = BlockResults.join(parts) if parts else recover_weights_part(analysis, model, validation)
    weights = summarise_weights(analysis, model, validation.models if validation else None, blocks)
    return weights, build_predictor(analysis, model, blocks)


def map_pvalues_part(analysis: Analysis, model: TrainedModel, shard: Shard = WHOLE) -> BlockResults:
    """What the tests need of a shard's share of the features."""
    tests, fits = _tests(analysis, model), model.tested[: analysis.validation.permutations + 1]
    weigh, scales = fits.weights(analysis, "relative"), ReferenceMaps(analysis, fits).scales
    of_weights = [test for test in tests if type(test).from_null_maps is not Test.from_null_maps]

    def visit(block: Block) -> BlockResults:
        testable = analysis.testable[analysis.feature_slices[block.modality]]
        block = block.take(np.flatnonzero(testable[block.features]))
        found = [test.from_block(block) for test in tests if len(block.features)]
        for tile in block.tiles(fits.intercept.size) if of_weights else ():
            maps = NullMaps(tile, weigh(tile), scales)
            found += [
                BlockResults({"z": maps.observed_z}),
                *(test.from_null_maps(maps) for test in of_weights),
            ]
        return BlockResults.join(found)

    return map_blocks(analysis.modalities, visit, "Mapping p-values", shard)


def map_pvalues(analysis: Analysis, model: TrainedModel, parts: Sequence[BlockResults] = ()) -> MapResults:
    """The p-values of every test that applies."""
    blocks = BlockResults.join(parts) if parts else map_pvalues_part(analysis, model)
    results = describe_tested(analysis)
    if "z" in blocks.maps:
        results.maps["z"] = analysis.spread_over_features(blocks.maps["z"], 0)
    for test in _tests(analysis, model):
        results |= test.conclude(blocks)
    return results


def _tests(analysis: Analysis, model: TrainedModel) -> list[Test]:
    check_overlap(analysis)
    return [kind(analysis, model) for kind in TESTS if kind.applies(analysis) and analysis.testable.any()]
