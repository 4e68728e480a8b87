"""Whether the maps of a model would give away a training sample."""

import numpy as np

from nipype_pronto.core.arrays import Floats, Ints
from nipype_pronto.core.data.design_matrix import DesignCoding, orthonormal_basis
from nipype_pronto.core.data.groups import combine
from nipype_pronto.core.data.samples import Samples

# The share of a sample's own variance that may be rebuilt. The mean of two samples holds half of each.
MOST_LEVERAGE = 2 / 3


def exposed_samples(samples: Samples, counts: Floats | Ints) -> list[str]:
    """The samples and participants whose image follows from the confounds' maps and the mean.

    Least-squares maps give back the fitted part of each image, and its leverage is the share of it that is
    the sample's own. That is 1 for the only member of a level, and near 1 for an outlier or many confounds.

    Parameters
    ----------
    samples : Samples
        The N training samples, after any averaging.
    counts : (N,) array
        How many scans were averaged into each. The published mean is of the scans, and the model's is of the
        averages, so their difference is one more map.

    Returns
    -------
    list of str
        Their ids, sorted.
    """
    rows = np.arange(len(samples))
    design = DesignCoding.fit(samples.confounds, rows).design(samples.confounds, rows)
    design = np.column_stack([design, counts])
    basis, exposed = orthonormal_basis(design - design.mean(axis=0)), np.zeros(len(rows), bool)
    for codes in (rows, rows if samples.participants is None else combine(samples.participants)):
        members, sums = np.bincount(codes), np.zeros((codes.max() + 1, basis.shape[1]))
        np.add.at(sums, codes, basis)
        variances = members * (1 - members / len(rows))
        exposed |= ((np.sum(sums**2, axis=1) > MOST_LEVERAGE * variances) & (variances > 0))[codes]
    return sorted({samples.ids[row] for row in rows[exposed]})


def dominant_samples(samples: Samples, coefficients: Floats) -> list[str]:
    """The ids of samples that make up most of a weight map, from the maps' (..., N) dual coefficients."""
    squares = coefficients.reshape(-1, len(samples)) ** 2
    dominant = np.any(squares > MOST_LEVERAGE * squares.sum(axis=1, keepdims=True), axis=0)
    return sorted({samples.ids[row] for row in np.flatnonzero(dominant)})
