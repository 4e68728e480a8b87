"""Checks on the data that a reader should see before trusting a result."""

import numpy as np

from nipype_pronto.core.arrays import Floats, Ints
from nipype_pronto.core.data.design_matrix import DesignCoding, orthonormal_basis
from nipype_pronto.core.data.duplicates import MOST_COPIES, squared_distances, typical_distance
from nipype_pronto.core.data.groups import group_means
from nipype_pronto.core.data.samples import Covariate, Samples

NEAR = 0.1
"""Of the typical distance between two samples."""
OUTLYING = 5
"""Robust SDs above the median, of the log distance from the mean."""
MOST_LISTED = 20
PICTURE_SIDE = 400


def outliers(kernel: Floats) -> list[tuple[int, float]]:
    """The rows far from the mean sample, farthest first, with their distance as a multiple of the median."""
    centred = np.diag(kernel) - 2 * kernel.mean(axis=0) + kernel.mean()
    logs = np.log(np.maximum(centred, 1e-12 * centred.max())) / 2
    logs -= np.median(logs)
    limit = max(OUTLYING * 1.4826 * np.median(np.abs(logs)), np.log(1.5))
    return [
        (int(row), float(np.exp(logs[row]))) for row in np.argsort(-logs)[:MOST_LISTED] if logs[row] > limit
    ]


def near_duplicates(kernel: Floats) -> list[tuple[int, int, float]]:
    """The pairs of rows that are nearly alike, closest first, with their distance over the typical one."""
    distances = squared_distances(kernel)
    typical = typical_distance(distances) or distances.mean()
    # Small lesions are all close together. Copies are also far closer than either is to its other neighbours.
    crowd = min(MOST_COPIES, len(kernel) - 1)
    around = np.minimum(np.partition(distances, crowd, axis=1)[:, crowd], typical)
    first, second = np.nonzero(np.triu(distances < NEAR**2 * np.minimum.outer(around, around), 1))
    ratios = np.sqrt(distances[first, second] / typical)
    return [(int(first[i]), int(second[i]), float(ratios[i])) for i in np.argsort(ratios)[:MOST_LISTED]]


def kernel_picture(kernel: Floats, order: Ints) -> Floats:
    """The cosine between centred samples in that order, averaged down to a picture's size."""
    lengths = np.sqrt(np.maximum(np.diag(kernel), 1e-12 * np.diag(kernel).max()))
    bins = np.argsort(order) * min(len(order), PICTURE_SIDE) // len(order)
    rows = group_means(bins, kernel / lengths[:, None]) / lengths
    return group_means(bins, rows.T).astype(np.float32)


def association(samples: Samples, covariate: Covariate) -> tuple[float, float]:
    """How closely a covariate tracks the target: their canonical correlation, and a chi-squared p-value.

    The p-value counts each participant once, since repeated scans add little evidence.
    """
    from scipy.special import chdtrc

    rows = np.arange(len(samples))
    target = samples.target[:, None]
    if samples.classes:
        target = (target == np.arange(len(samples.classes))).astype(float)
    first = orthonormal_basis(DesignCoding.fit([covariate], rows).design([covariate], rows)[:, 1:])
    second = orthonormal_basis(target - target.mean(axis=0))
    if not first.size:
        return 0.0, 1.0
    correlations = np.linalg.svd(first.T @ second, compute_uv=False)
    independent = len(samples) if samples.participants is None else len(np.unique(samples.participants))
    statistic = independent * np.sum(correlations**2)
    return float(correlations[0]), float(chdtrc(first.shape[1] * second.shape[1], statistic))
