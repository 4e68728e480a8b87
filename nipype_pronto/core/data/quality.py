"""Checks on the data that a reader should see before trusting a result."""

import numpy as np

from nipype_pronto.core.arrays import Bools, Floats, Ints
from nipype_pronto.core.data.design_matrix import DesignCoding, orthonormal_basis
from nipype_pronto.core.data.distances import SquaredDistances
from nipype_pronto.core.data.duplicates import MOST_COPIES
from nipype_pronto.core.data.groups import group_means
from nipype_pronto.core.data.low_rank import Kernel, map_samples
from nipype_pronto.core.data.samples import Covariate, Samples

NEAR = 0.1
"""Of the typical distance between two samples."""
OUTLYING = 5
"""Robust SDs above the median, of the log distance from the mean."""
EXTREME = 8
"""SDs of a column's other values."""
EXTREME_LOG = 6
"""The same on a log scale, on which a long upper tail, as of lesion volumes, is ordinary."""
EXTREME_IN_ANY_TAIL = 20
"""SDs of all the other values. Beyond this, one value is most of a small study's variance."""
FEWEST_DISTINCT = 8
"""A column with fewer different values may hold codes or ratings."""
RARE_ZEROS = 0.2
MOST_LISTED = 20
PICTURE_SIDE = 400


def distances_from_mean(kernel: Kernel) -> Floats:
    """(N,): each row's distance from the mean sample, as a multiple of the median."""
    with_mean = np.full(len(kernel), 1 / len(kernel)) @ kernel
    centred = kernel.diagonal() - 2 * with_mean + with_mean.mean()
    logs = np.log(np.maximum(centred, 1e-12 * centred.max())) / 2
    return np.exp(logs - np.median(logs))


def failed_values(column: Floats) -> Bools:
    """Find the values of one measure that look like a failure to measure it.

    One such value among a hundred sound ones hardly moves a sample, so `outliers` does not see it.

    Parameters
    ----------
    column
        (N,) values.

    Returns
    -------
    ndarray
        (N,): True at a 0 where all others are well above 0, and at a value far outside the others.
    """
    # Centring and restoring a column leaves its zeros inexact.
    zero = np.abs(column) <= 1e-9 * np.abs(column).max()
    rest = column[~zero]
    if len(np.unique(rest)) < FEWEST_DISTINCT:
        return np.zeros(len(column), bool)
    positive = rest.min() > 0
    # Counts and loads come down to 0 by degrees. A thickness or a volume stops well short of it.
    stops_short = positive and rest.min() > 2 * _robust_sd(rest)
    failed = zero & (stops_short and zero.mean() <= RARE_ZEROS)
    judged = ~(zero & positive)
    values = column[judged]
    far = _far_from_others(values, EXTREME)
    if positive:
        far &= _far_from_others(np.log(values), EXTREME_LOG)
    failed[judged] = far
    farthest = np.abs(column - column.mean()).argmax()
    others = np.delete(column, farthest)
    failed[farthest] |= abs(column[farthest] - others.mean()) > EXTREME_IN_ANY_TAIL * others.std()
    return failed


def _robust_sd(values: Floats) -> float:
    return 1.4826 * float(np.median(np.abs(values - np.median(values))))


def _far_from_others(values: Floats, limit: float) -> Bools:
    """Beyond `limit` SDs of the rest. The robust SD finds the suspects, lest they hide each other."""
    distances = np.abs(values - np.median(values))
    suspect = distances > limit * _robust_sd(values)
    others = values[~suspect]
    # The robust SD of a few values is often far too small, and it is 0 if most are equal.
    return suspect & (distances > limit * others.std()) & (np.ptp(others) > 0)


def outliers(kernel: Kernel) -> list[tuple[int, float]]:
    """The rows far from the mean sample, farthest first, with their distance as a multiple of the median."""
    logs = np.log(distances_from_mean(kernel))
    limit = max(OUTLYING * 1.4826 * np.median(np.abs(logs)), np.log(1.5))
    return [
        (int(row), float(np.exp(logs[row]))) for row in np.argsort(-logs)[:MOST_LISTED] if logs[row] > limit
    ]


def near_duplicates(distances: SquaredDistances) -> list[tuple[int, int, float]]:
    """The pairs of rows that are nearly alike, closest first, with their distance over the typical one."""
    typical, (neighbours, nearest) = distances.typical or distances.mean, distances.nearest
    # Small lesions are all close together. Copies are also far closer than either is to its other neighbours.
    around = np.minimum(nearest[:, min(MOST_COPIES, len(distances) - 1)], typical)
    near = nearest < NEAR**2 * np.minimum(around[:, None], around[neighbours])
    near &= neighbours > np.arange(len(near))[:, None]
    first, second, ratios = np.nonzero(near)[0], neighbours[near], np.sqrt(nearest[near] / typical)
    closest = np.argsort(ratios, kind="stable")[:MOST_LISTED]
    return [(int(first[i]), int(second[i]), float(ratios[i])) for i in closest]


def kernel_picture(kernel: Kernel, order: Ints) -> Floats:
    """The cosine between centred samples in that order, averaged down to a picture's size."""
    lengths = np.sqrt(np.maximum(kernel.diagonal(), 1e-12 * kernel.diagonal().max()))
    bins = np.argsort(order) * min(len(order), PICTURE_SIDE) // len(order)
    return np.asarray(
        map_samples(kernel, lambda rows: group_means(bins, rows / lengths[:, None])), np.float32
    )


def association(samples: Samples, covariate: Covariate) -> tuple[float, float]:
    """How closely a covariate tracks the target: their canonical correlation, and a chi-squared p-value.

    The correlation has a sign only between two numbers. The p-value counts each participant once, since
    repeated scans add little evidence.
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
    if not (samples.classes or covariate.levels):
        correlations *= np.sign(covariate.values[:, 0] @ (samples.target - samples.target.mean()))
    return float(correlations[0]), float(chdtrc(first.shape[1] * second.shape[1], statistic))
