"""Cross-validation on some features of a modality, as if a mask had left no others."""

from dataclasses import replace

import numpy as np

from nipype_pronto.core.analysis import Analysis
from nipype_pronto.core.arrays import Floats
from nipype_pronto.core.data.features import Features
from nipype_pronto.core.data.modalities import Modality
from nipype_pronto.core.inference.permutations import Labellings
from nipype_pronto.core.machines import build_machine
from nipype_pronto.core.preprocessing.fold import ConstantFeaturesError
from nipype_pronto.core.preprocessing.kernels import linear_kernels
from nipype_pronto.core.progress import listening
from nipype_pronto.core.validation.cross_validation import decide_folds, pool_folds
from nipype_pronto.core.validation.folds import Folds
from nipype_pronto.core.validation.scores import score_names


def local_analysis(analysis: Analysis) -> Analysis:
    """The analysis without the options that choose among regions, since a region alone leaves no choice."""
    settings = replace(analysis.settings, mkl=None, adapt=False)
    return replace(analysis, settings=settings, machine=build_machine(settings))


def score_alone(
    analysis: Analysis, modality: Modality, features: Features, folds: Folds, labels: Labellings
) -> dict[str, Floats]:
    """Each score, (B,), of some of a modality's features. It is NaN if they are constant in a training set.

    The first of the B labellings is the observed one.
    """
    with listening(None):
        own = Modality(modality.name, features, linear_kernels(features), mixed_units=modality.mixed_units)
        analysis = replace(analysis, modalities=(own,))
        try:
            decided = decide_folds(analysis, folds, labels, len(labels), observed=False)
        except ConstantFeaturesError:
            return {name: np.full(len(labels), np.nan) for name in score_names(analysis.samples.classes)}
    return pool_folds(analysis, folds, decided, observed=False).null_scores
