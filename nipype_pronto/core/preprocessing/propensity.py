"""Inverse probability weights, under which the target is independent of the covariates."""

import numpy as np

from nipype_pronto.core.arrays import Floats
from nipype_pronto.core.data.design_matrix import whiten
from nipype_pronto.errors import ConvergenceError

WEIGHT_LIMIT = 10.0
# A prior SD of 10 logits per SD of a covariate: of no effect, except to keep separated classes finite.
PENALTY = 0.01
TOLERANCE = 1e-9
MOST_NEWTON_STEPS = 200
BATCH_ENTRIES = 2_000_000


def inverse_probability_weights(covariates: Floats, targets: Floats, n_classes: int) -> Floats:
    """(B, n) stabilised weights P(y) / P(y | covariates), as in Linn et al. 2016.

    `covariates` is (n, k), and may be collinear. `targets` is (B, n): class indices, modelled by multinomial
    logistic regression, or numbers if `n_classes` is 0, modelled as normal around a linear fit. The ratios
    are truncated to between 1 / WEIGHT_LIMIT and WEIGHT_LIMIT, then scaled to a mean of 1 in each row.
    """
    varying = covariates[:, np.ptp(covariates, axis=0) > 0].astype(float)
    axes = whiten((varying - varying.mean(axis=0)) / varying.std(axis=0))
    if n_classes:
        step = BATCH_ENTRIES // (targets.shape[1] * n_classes * (axes.shape[1] + 1)) + 1
        batches = np.split(targets.astype(int), range(step, len(targets), step))
        log_ratios = np.concatenate([_class_log_ratios(axes, batch, n_classes) for batch in batches])
    else:
        log_ratios = _normal_log_ratios(axes, targets)
    weights = np.exp(np.clip(log_ratios, -np.log(WEIGHT_LIMIT), np.log(WEIGHT_LIMIT)))
    return weights / weights.mean(axis=1, keepdims=True)


def _normal_log_ratios(axes: Floats, targets: Floats) -> Floats:
    n, rank = axes.shape
    centred = targets - targets.mean(axis=1, keepdims=True)
    sds = centred.std(axis=1, ddof=1, keepdims=True)
    scores = centred / np.where(sds > 0, sds, 1)
    residuals = scores - scores @ axes @ axes.T / n
    variance = np.maximum((residuals**2).sum(axis=1, keepdims=True) / max(n - 1 - rank, 1), 1e-12)
    return (residuals**2 / variance + np.log(variance) - scores**2) / 2


def _class_log_ratios(axes: Floats, classes: np.ndarray, n_classes: int) -> Floats:
    members = (classes[:, None, :] == np.arange(n_classes)[:, None]).astype(float)
    shares = members.mean(axis=2, keepdims=True)
    return (members * (np.log(np.where(shares > 0, shares, 1)) - _multinomial(axes, members))).sum(axis=1)


def _multinomial(axes: Floats, members: Floats) -> Floats:
    """(B, classes, n) fitted log probabilities for (B, classes, n) indicators, by Newton's method."""
    count, n_classes, n = members.shape
    design = np.column_stack([axes, np.ones(n)])
    # Orthonormal contrasts drop the one redundant direction, and treat all classes alike.
    contrasts = np.linalg.eigh(np.eye(n_classes) - 1 / n_classes)[1][:, 1:]
    free, width = n_classes - 1, design.shape[1]
    # The trace of a penalty on the intercepts is for a class that a fold lacks.
    penalty = np.append(np.full(width - 1, PENALTY), 1e-6)
    pairs = (design[:, :, None] * design[:, None, :]).reshape(n, -1)
    contrast_pairs = (contrasts[:, :, None] * contrasts[:, None, :]).reshape(n_classes, -1).T

    def evaluate(coefficients: Floats, rows: np.ndarray) -> tuple[Floats, Floats]:
        logits = contrasts @ coefficients @ design.T
        logits -= logits.max(axis=1, keepdims=True)
        logits -= np.log(np.exp(logits).sum(axis=1, keepdims=True))
        return logits, (coefficients**2 @ penalty).sum(axis=1) / 2 - (members[rows] * logits).sum(axis=(1, 2))

    rows, point = np.arange(count), np.zeros((count, free, width))
    fitted, objective = evaluate(point, rows)
    for _ in range(MOST_NEWTON_STEPS):
        chances = np.exp(fitted[rows])
        descent = contrasts.T @ (members[rows] - chances) @ design - penalty * point[rows]
        means = contrasts.T @ chances
        covariance = (contrast_pairs @ chances).reshape(-1, free, free, n) - means[:, None] * means[
            :, :, None
        ]
        hessian = (covariance.reshape(-1, n) @ pairs).reshape(-1, free, free, width, width).swapaxes(2, 3)
        hessian = hessian.reshape(len(rows), free * width, -1) + np.diag(np.tile(penalty, free))
        step = np.linalg.solve(hessian, descent.reshape(len(rows), -1, 1)).reshape(descent.shape)
        unfinished = (step * descent).sum(axis=(1, 2)) > TOLERANCE
        trying = rows
        while len(trying):
            logs, value = evaluate(point[trying] + step, trying)
            worse = value > objective[trying] + TOLERANCE
            moved = trying[~worse]
            point[moved] += step[~worse]
            fitted[moved], objective[moved] = logs[~worse], value[~worse]
            trying, step = trying[worse], step[worse] / 2
        if not len(rows := rows[unfinished]):
            return fitted
    raise ConvergenceError("The model behind --ipw did not converge. Give it fewer columns.")
