"""Whether averaging has made the samples of one label more skewed than those of another.

A mean of few skewed values is below its expectation more often than a mean of many. If the number that were
averaged goes with the label, a t statistic leans to one side, and shuffles of the means do not.
"""

import numpy as np

from nipype_pronto.core.analysis import Analysis
from nipype_pronto.core.arrays import Ints, reciprocal
from nipype_pronto.core.data.features import Features
from nipype_pronto.core.data.groups import group_means
from nipype_pronto.core.inference.exchangeability import ExchangeabilityBlocks
from nipype_pronto.core.preprocessing.averaging import AveragedFeatures

MOST_SKEWNESS = 0.04
"""Of the statistic. Simulated studies just under it keep a family-wise rate of about 0.05."""
SKEWNESS_CAP = 3.0
"""Features beyond it are set in so few samples that they reach no large t."""
BLOCKS_READ = 3


def averaging_skews(analysis: Analysis) -> bool:
    """Whether the sum of features times labels is too skewed for the association test."""
    for features in (one.features for one in analysis.modalities):
        if isinstance(features, AveragedFeatures):
            share = _share_of_skewness(analysis, np.bincount(features.codes))
            if share * SKEWNESS_CAP > MOST_SKEWNESS and share * _skewness(features.source) > MOST_SKEWNESS:
                return True
    return False


def _share_of_skewness(analysis: Analysis, counts: Ints) -> float:
    """The share of a feature's skewness that Σxy has and its shuffles lack, for means x of `counts`."""
    blocks = ExchangeabilityBlocks(analysis.samples)
    targets = analysis.machine_targets(analysis.samples.target[None])
    labels = blocks.within_pools(targets.T[blocks.row_of_unit])
    variances = group_means(blocks.unit_of_row, 1 / counts[:, None])
    third_moments = blocks.within_pools(variances**2).T @ labels**3
    return float(np.max(np.abs(third_moments) * reciprocal(variances.T @ labels**2) ** 1.5))


def _skewness(features: Features) -> float:
    """The root mean square over some features, less what normal noise would give."""
    squares = []
    for block in range(0, len(features.blocks), -(-len(features.blocks) // BLOCKS_READ)):
        values = features.read(block)
        values = values * reciprocal(values.std(axis=0))
        squares.append(np.minimum(np.mean(values * values * values, axis=0) ** 2, SKEWNESS_CAP**2))
    return max(float(np.concatenate(squares).mean()) - 6 / features.n_samples, 0) ** 0.5
