"""Analytic p-values for SVM weights (Gaonkar, Shinohara and Davatzikos 2015)."""

from dataclasses import dataclass

import numpy as np

from nipype_pronto.core.analysis import Analysis
from nipype_pronto.core.arrays import Bools, Floats
from nipype_pronto.core.data.features import ArrayFeatures
from nipype_pronto.core.data.low_rank import eigenpairs
from nipype_pronto.core.model.fitting import FoldFit
from nipype_pronto.core.preprocessing.kernels import linear_kernels
from nipype_pronto.core.preprocessing.operations import reads_labels
from nipype_pronto.errors import InputError

PANEL_ROWS = 128


def analytic_pvalues(X: Floats, y: Floats, w: Floats) -> tuple[Floats, Floats]:
    """Gaonkar's z and two-sided p for each weight of a hard-margin linear SVM.

    The formula is applied as published, unchecked. It needs nearly every sample to be a support vector on the
    margin, and otherwise gives far too many small p-values. Workflows and estimators check it on the data.

    Parameters
    ----------
    X : array of shape (samples, features)
    y : array of shape (samples,)
        Labels of two classes.
    w : array of shape (features,)
        The SVM's weights.

    Returns
    -------
    z, p : arrays of shape (features,)
        z has the sign of w.

    References
    ----------
    Gaonkar, Shinohara and Davatzikos (2015), doi:10.1016/j.media.2015.06.008.
    """
    X, w = np.asarray(X, np.float64), np.asarray(w, np.float64).ravel()
    counts = np.unique(y, return_counts=True)[1]
    if len(counts) != 2 or X.shape != (len(y), len(w)):
        raise InputError(f"X is {X.shape}, but must be ({len(y)}, {len(w)}), with two classes in y.")
    if not (np.isfinite(X).all() and np.isfinite(w).all() and w.any()):
        raise InputError("X and w must be finite, and w not all zero.")
    features = ArrayFeatures(X)
    values, vectors = eigenpairs(linear_kernels(features)[0], above=0)
    kept = values > 1e-10 * values.max(initial=0)
    rows, trace = _inverse_rows(values[kept], vectors[:, kept])
    lengths = np.hstack(
        [np.linalg.norm(rows @ features.read(b), axis=0) for b in range(len(features.blocks))]
    )
    z = z_scores(w / (w @ w), lengths * (np.ptp(X, axis=0) > 0), trace, counts[0] / len(y))
    return z, two_sided(z)


def z_scores(statistic: Floats, lengths: Floats, trace: float, share: Floats | float) -> Floats:
    """Equation 15, from w / wᵀw, the row lengths of C = pinv(X centred), and their total square.

    With σ² = 4ρ(1 - ρ) lengths², it is statistic · Σσ² / σ. A constant feature gets 0.
    """
    return statistic * (2 * np.sqrt(share * (1 - share)) * trace) / np.where(lengths > 0, lengths, np.inf)


def two_sided(z: Floats) -> Floats:
    """2Φ(-|z|) in float64, never 0."""
    from scipy.special import erfc

    return np.maximum(erfc(np.abs(z, dtype=np.float64) / np.sqrt(2)), np.finfo(np.float64).tiny)


@dataclass(frozen=True)
class Formula:
    """What the formula needs from the kernel."""

    triangles: list[Floats]
    """Per modality, an upper-triangular R with ‖R x‖ the length of C's row for a raw feature x."""
    trace: float
    shares: Floats
    """(C, 1): the share of the positive class."""
    unequal: Bools
    """(C,): whether the two classes differ in variance."""
    likely_cause: str
    """Why it would fail on these data."""

    def expected_sd(self, lengths: Floats) -> Floats:
        """(C,) root mean squares of z, over features weighted by σ², for weight vectors of these lengths."""
        shares = self.shares[:, 0]
        return 2 * np.sqrt(shares * (1 - shares) * self.trace) / np.where(lengths > 0, lengths, np.inf)

    def lengths(self, modality: int, values: Floats) -> Floats:
        """(width,) row lengths of C. Panels skip most of the triangle's zeros."""
        triangle, squares = self.triangles[modality], np.zeros(values.shape[1])
        for start in range(0, len(triangle), PANEL_ROWS):
            panel = triangle[start : start + PANEL_ROWS, start:].astype(values.dtype) @ values[start:]
            squares += np.einsum("ij,ij->j", panel, panel)
        return np.sqrt(squares)


def why_no_formula(analysis: Analysis) -> str | None:
    """Why the formula is not even tried, if it is not."""
    if analysis.learns_kernels or analysis.settings.adapt or analysis.machine.name != "svm":
        return "Analytic p-values exist only for the plain support vector machine."
    if analysis.settings.tune:
        return (
            "Analytic p-values need a hard margin, as the default C gives, and tuning can choose a soft one."
        )
    if reads_labels(analysis) or analysis.samples.sites:
        return (
            "Analytic p-values assume features that do not depend on the labels, as scaling by a class and "
            "harmonising do."
        )
    return None


def prepare_formula(analysis: Analysis, fit: FoldFit) -> Formula:
    """The formula for the observed fit."""
    fold = fit.problem.fold
    fold.gram.cache.clear()  # The eigenvectors are the peak of a large study's memory.
    # Below this, an eigenvalue is the rounding of float32 products.
    rows, trace = _inverse_rows(*eigenpairs(fold.gram.kernel, above=1e-5 * fold.gram.scale))
    triangles = [
        np.asarray(np.linalg.qr(fold.adjoint(modality, rows) * np.sqrt(scale), mode="r"), np.float32)
        for modality, scale in enumerate(fold.scales)
    ]
    positive = fit.problem.targets[: analysis.contrasts] > 0
    # The diagonal of pinv(K) is 1 over the squared length of what the other samples leave of each.
    precisions = np.log(np.maximum(np.sum(rows**2, axis=0), 1e-6 * trace / rows.shape[1]))
    unequal = np.array([_differ(precisions[members], precisions[~members]) for members in positive])
    cause = _likely_cause(analysis, fit, np.linalg.norm(rows, axis=1))
    return Formula(triangles, trace, positive.mean(axis=1, keepdims=True), unequal, cause)


def _differ(first: Floats, second: Floats) -> bool:
    """Whether two means are over two standard errors apart."""
    return bool(
        (first.mean() - second.mean()) ** 2 > 4 * (first.var() / len(first) + second.var() / len(second))
    )


def _inverse_rows(values: Floats, vectors: Floats) -> tuple[Floats, float]:
    """Rows with the lengths of pinv(K), and its trace."""
    return (vectors / values).T, float(np.sum(1 / values))


def _likely_cause(analysis: Analysis, fit: FoldFit, inverse_eigenvalues: Floats) -> str:
    samples, sizes = analysis.samples, np.abs(fit.solution.dual)
    cost = fit.solution.chosen.get("cost", np.full(len(sizes), np.inf))
    if fit.problem.fold.gram.n_features < 2 * len(samples):
        return "the features do not far outnumber the samples"
    if np.mean(sizes >= 0.999 * cost[:, None]) > 0.05:
        return "the margin is soft at this C, and the formula needs a hard one, as the default C gives"
    if len(np.unique(samples.group_codes)) < len(samples):
        return "some samples are repeated scans, copies or volumes of one run, and so are not independent"
    if inverse_eigenvalues.max() > 0.2 * inverse_eigenvalues.sum():
        return "some samples are nearly copies of each other"
    return "too few samples are support vectors, as with sparse or very smooth images"
