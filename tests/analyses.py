"""Analyses of arrays, and the same work done explicitly in feature space with scikit-learn."""

from dataclasses import replace

import numpy as np
from scipy.ndimage import gaussian_filter1d

from nipype_pronto.analysis import steps
from nipype_pronto.core.data.features import ArrayFeatures
from nipype_pronto.core.data.modalities import Modality, Regions
from nipype_pronto.core.data.samples import Covariate, Samples
from nipype_pronto.core.preprocessing.kernels import linear_kernels
from nipype_pronto.core.validation.cross_validation import decide_folds, pool_folds, score_permutations
from nipype_pronto.settings import ModelSettings, ValidationSettings

CLASSIFIERS = ("svm", "logistic", "gpc", "ridge")
REGRESSORS = ("krr", "svr", "gpr", "rvr")


def smooth_images(rng, n, p, width=1.5):
    """Spatially smooth noise with a few shared modes, like anatomy."""
    noise = gaussian_filter1d(rng.standard_normal((n, p)), width, axis=1)
    return noise / noise.std() + rng.standard_normal((n, 4)) @ rng.standard_normal((4, p)) * 0.2


def chain(p):
    """The contacts of features in a row."""
    return (np.arange(p)[:, None] + np.arange(2)).astype(np.int32)


def numeric(name, values):
    return Covariate(name, np.asarray(values, float)[:, None])


def categorical(name, codes):
    return Covariate(name, np.eye(max(codes) + 1)[codes], tuple(map(str, range(max(codes) + 1))))


def samples_of(target, regression=False, **more):
    classes = () if regression else tuple("abcdefgh"[: int(max(target)) + 1])
    ids = tuple(f"s{row:04d}" for row in range(len(target)))
    return Samples(ids, np.asarray(target, float), classes, **more)


def analysis_of(X, samples, regions=None, control_class=None, contacts=None, **settings):
    """`X` is an array or a list of modalities, and `regions` the first one's region of each feature."""
    model, modalities = ModelSettings(**settings), []
    for index, values in enumerate(X if isinstance(X, list) else [X]):
        named = None
        if regions is not None and index == 0:
            named = Regions(tuple(f"r{code}" for code in range(regions.max() + 1)), regions)
        modality = Modality(
            f"m{index}",
            ArrayFeatures(values),
            [],
            named,
            split=model.mkl is not None,
            contacts=None if index else contacts,
        )
        modalities.append(replace(modality, kernels=linear_kernels(modality.features, modality.part_of)))
    return steps.assemble(samples, modalities, model, ValidationSettings(), control_class)


def validate(analysis, permutations=0, seed=0, **settings):
    return steps.cross_validate(analysis.with_options(permutations=permutations, seed=seed, **settings))


def predict_folds(analysis, folds, permutations=0):
    """Cross-validation on folds that may come from other labels."""
    decided = decide_folds(analysis, folds, score_permutations(analysis, folds), permutations + 1)
    return pool_folds(analysis, folds, decided)


def infer(analysis, permutations=99, **settings):
    analysis = analysis.with_options(permutations=permutations, **settings)
    return steps.map_pvalues(analysis, steps.train(analysis))


def predictor_of(analysis, exact_variances=True):
    """The trained model, its maps, and its form in feature space."""
    analysis = analysis.with_options(permutations=0, exact_variances=exact_variances)
    model = steps.train(analysis, in_memory=exact_variances)
    return model, *steps.recover_weights(analysis, model)


def apply_predictor(predictor, X, confounds=()):
    modalities = X if isinstance(X, list) else [X]
    design = predictor.coding.design(confounds, np.arange(len(modalities[0])))
    stages = zip(predictor.stages, modalities, strict=True)
    return predictor.decide(sum(stage.project(values, design) for stage, values in stages))


def z_scores(weights):
    """(B, p) weights as z, by the manual's formulas in feature space."""
    weights = weights / np.linalg.norm(weights, axis=1, keepdims=True)
    z = weights / np.sqrt(np.mean(weights**2, axis=0))
    overlap = np.mean((weights @ weights.T) ** 2, axis=1, keepdims=True)
    t_squared = (1 - overlap) / (1 / z**2 - overlap)
    return np.sign(z) / np.sqrt(overlap.mean() + (1 - overlap.mean()) / t_squared)


def within_sampling_error(rejections, level=0.05):
    """Whether a test that rejects at `level` would do so this often more than once in 500 tries."""
    from scipy.stats import binom

    return binom.sf(np.sum(rejections) - 1, len(rejections), level) > 0.002
