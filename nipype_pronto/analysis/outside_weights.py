"""Analytic p-values for the weight map of a support vector machine that was trained elsewhere."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from nipype_pronto.analysis import steps
from nipype_pronto.analysis.features import compute_kernels_part, join_stores, mask_images_part
from nipype_pronto.analysis.tested import describe_tested
from nipype_pronto.core.analysis import Analysis
from nipype_pronto.core.arrays import Floats
from nipype_pronto.core.data.blocks import Block, BlockResults, MapResults, map_blocks
from nipype_pronto.core.inference.analytic_check import OutsideWeightsTest
from nipype_pronto.core.machines.svm import HARD_MARGIN, SVM
from nipype_pronto.core.model.training import TrainedModel
from nipype_pronto.core.parallel import WHOLE
from nipype_pronto.errors import InputError
from nipype_pronto.io.results.maps import contrasts, write_maps
from nipype_pronto.io.store.store import Store
from nipype_pronto.io.study.hemispheres import hemisphere_paths
from nipype_pronto.io.study.reading import Study
from nipype_pronto.settings import ModelSettings, ValidationSettings

MOST_DIFFERENCE = 0.02
"""From our own fit, as a share of its length. LIBSVM's default tolerance gives about 0.001."""


def write_analytic_maps(
    study: Study,
    weight_map: Sequence[str],
    masks: Sequence[str],
    threshold: float | None,
    settings: ModelSettings,
    seed: int,
    folder: Path,
) -> MapResults:
    """Apply Gaonkar's formula to a weight map, and write its maps if it passes the check.

    The check refits an SVM to permuted labels. That says something about the given map only if the same SVM
    gives that map under the observed labels, so any other map is an `InputError`.

    Parameters
    ----------
    study
        The samples that it was trained on, of two classes and one modality.
    weight_map
        Its file, or the left and the right hemisphere's.
    masks, threshold
        The mask that it was trained in, as for `mask_images_part`.
    settings
        Its `cost` and `class_weight`. With no cost, the margin is hard.
    seed
        Seeds the permutations.
    folder
        Where to write.

    Returns
    -------
    MapResults
        Its summary has the check as `analytic`, and lists the files as `maps`.
    """
    if len(study.samples.classes) != 2 or len(study.modalities) != 1:
        raise InputError(
            f"The formula is for two classes and one modality, but `labels` has {len(study.samples.classes)} "
            f"classes and `images` {len(study.modalities)} modalities. Choose two with `classes`."
        )
    if settings.cost is None:
        settings = replace(settings, machine=SVM(relative_cost=HARD_MARGIN))
    with TemporaryDirectory(dir=folder) as name:
        scratch = Path(name)
        stored = join_stores([mask_images_part(study.modalities, masks, threshold, scratch, WHOLE)], scratch)
        weights = _read_weights(weight_map, stored.stores[0])
        modalities = compute_kernels_part(stored, None, None, False, scratch, WHOLE).modalities()
        validation = ValidationSettings(permutations=0, seed=seed)
        analysis = steps.assemble(study.samples, modalities, settings, validation)
        model = steps.train(analysis)
        own = steps.recover_weights(analysis, model)[0].maps["weight"][0]
        _check_same_machine(weight_map[0], weights, own)
        results = _test(analysis, model, weights)
        if weights @ own < 0:  # The files are named for the class that the given weights favour.
            study = replace(study, samples=replace(study.samples, classes=study.samples.classes[::-1]))
        summary = results.summary | {
            "maps": write_maps(contrasts(study), stored.stores, results.maps, folder)
        }
    return replace(results, maps={}, summary=summary)


def _read_weights(paths: Sequence[str], store: Store) -> Floats:
    """(p,) the map's values at the store's features."""
    files = [file for path in paths for file in hemisphere_paths(path)]
    weights = store.space.read_map(files)[store.indices].astype(np.float64)
    if missing := np.count_nonzero(~np.isfinite(weights)):
        raise InputError(
            f"{paths[0]} is NaN or infinite at {missing:,} of the {len(weights):,} {store.space.unit}. "
            "Give the `mask` that the SVM was trained in."
        )
    return weights


def _check_same_machine(path: str, weights: Floats, own: Floats) -> None:
    """Either class may be the positive one."""
    length, own_length = np.linalg.norm(weights), np.linalg.norm(own)
    difference = min(np.linalg.norm(weights - own), np.linalg.norm(weights + own))
    if difference <= MOST_DIFFERENCE * own_length:
        return
    if length and abs(weights @ own) > (1 - MOST_DIFFERENCE**2) * length * own_length:
        fix = f"It is {length / own_length:.3g} times as long. Give the weights with no scaling."
    else:
        fix = (
            "Give the images, labels and `mask` that it was trained on, and its `cost` and `class_weight` if "
            "its margin is soft. It must have the hinge loss and a free intercept, as SVC has and LinearSVC "
            "has not."
        )
    raise InputError(
        f"{path} is not the weight map of an SVM of these samples: it differs from ours by "
        f"{difference / own_length:.0%}, so its p-values would be wrong. {fix}"
    )


def _test(analysis: Analysis, model: TrainedModel, weights: Floats) -> MapResults:
    results, test = describe_tested(analysis), OutsideWeightsTest(analysis, model, weights)
    if not analysis.testable.any():
        return results

    def visit(block: Block) -> BlockResults:
        block = block.take(np.flatnonzero(analysis.testable[block.features]))
        return test.from_block(block) if len(block.features) else BlockResults()

    return results | test.conclude(map_blocks(analysis.modalities, visit, "Mapping p-values", WHOLE))
