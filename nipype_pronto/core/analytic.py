"""Analytic p-values for SVM weights (Gaonkar, Shinohara and Davatzikos 2015), and their check."""

from dataclasses import dataclass

import numpy as np

from nipype_pronto.core.arrays import Floats
from nipype_pronto.core.data.features import ArrayFeatures
from nipype_pronto.core.model.analysis import Analysis
from nipype_pronto.core.model.fitting import Fitted
from nipype_pronto.core.preprocessing.kernels import compute_kernels
from nipype_pronto.errors import InputError

CHECK_SHUFFLES = 300
CHECK_FEATURES = 4096
CHECK_LEVELS = np.array([0.05, 0.001])
CHECK_LIMITS = np.array([0.065, 0.003])
CRITICAL_Z = np.array([1.959963984540054, 3.290526731491895])
LEAST_RATE = 0.03
"""At 0.05. Below it the map would miss most effects."""
MOST_BIAS = 0.75
"""Of a feature's mean z over the shuffles, which chance takes to about 0.3."""
BULK_RANGE = (0.9, 1.05)
"""The SD of the observed map's bulk within which the formula stands as published."""
QUARTILE_Z = 0.6744897501960817
PANEL_ROWS = 128


def analytic_pvalues(X: Floats, y: Floats, w: Floats) -> tuple[Floats, Floats]:
    """Gaonkar's z and two-sided p for each weight of a hard-margin linear SVM.

    `X` is (samples, features), `y` holds two labels and `w` the weights; z has the sign of w. The formula
    is applied as published, unchecked. It needs nearly every sample to be a support vector on the margin,
    and otherwise gives far too many small p-values. Workflows and estimators check it on the data.
    """
    X, w = np.asarray(X, np.float64), np.asarray(w, np.float64).ravel()
    counts = np.unique(y, return_counts=True)[1]
    if len(counts) != 2 or X.shape != (len(y), len(w)):
        raise InputError(f"X is {X.shape}, but must be ({len(y)}, {len(w)}), with two classes in y.")
    if not (np.isfinite(X).all() and np.isfinite(w).all() and w.any()):
        raise InputError("X and w must be finite, and w not all zero.")
    features = ArrayFeatures(X)
    values, vectors = np.linalg.eigh(compute_kernels(features)[0])
    rows, trace = _inverse_rows(values, vectors, cutoff=1e-10 * values[-1])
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


def inflation(z: Floats, expected_sd: Floats) -> Floats:
    """(C,) factors to divide the observed (C, p) map by, or 1 where it needs none.

    Every z grows with the margin. A real effect widens it and leaves the other weights smaller to match, but
    unequal variances widen it too, and do not. So the bulk of the map, its median |z|, must be that of a
    standard normal, as in genomic control (Devlin and Roeder 1999). That median is noisy for smooth images,
    so it is acted on only where the margin, as `expected_sd`, points the same way.
    """
    bulk = np.array([np.median(np.abs(row[row != 0])) / QUARTILE_Z if row.any() else 1 for row in z])
    least, most = np.minimum(bulk, expected_sd), np.maximum(bulk, expected_sd)
    return np.select([least > BULK_RANGE[1], most < BULK_RANGE[0]], [bulk, most], 1.0)


@dataclass(frozen=True)
class Formula:
    """What the formula needs from the kernel."""

    triangles: list[Floats]
    """Per modality, an upper-triangular R with ‖R x‖ the length of C's row for a raw feature x."""
    trace: float
    shares: Floats
    """(C, 1): the share of the positive class."""
    likely_cause: str
    """Why it would fail on these data."""

    def expected_sd(self, lengths: Floats) -> Floats:
        """(C,) root mean squares of z, over features weighted by σ², for weight vectors of these lengths."""
        shares = self.shares[:, 0]
        return 2 * np.sqrt(shares * (1 - shares) * self.trace) / np.where(lengths > 0, lengths, np.inf)

    def lengths(self, view: int, values: Floats) -> Floats:
        """(width,) row lengths of C. Panels skip most of the triangle's zeros."""
        triangle, squares = self.triangles[view], np.zeros(values.shape[1])
        for start in range(0, len(triangle), PANEL_ROWS):
            panel = triangle[start : start + PANEL_ROWS, start:].astype(values.dtype) @ values[start:]
            squares += np.einsum("ij,ij->j", panel, panel)
        return np.sqrt(squares)


@dataclass(frozen=True)
class Check:
    """How the formula behaves on the user's data."""

    contrast_rates: Floats
    """(2, C): the share of features that it marks at 0.05 and at 0.001 when the labels are shuffled."""
    bias: float
    """The largest mean z of any feature over the shuffles."""
    inflation: Floats
    """(C,): what the observed map is divided by."""
    likely_cause: str

    @property
    def rates(self) -> Floats:
        return self.contrast_rates.max(axis=1)

    @property
    def passed(self) -> bool:
        return not self._fault

    @property
    def reason(self) -> str:
        return (
            "The analytic p-values are withheld, because the formula does not hold for these data: with "
            f"shuffled labels {self._fault}. Permutation p-values (--permutations 1000) hold for any data."
        )

    @property
    def correction(self) -> str | None:
        """How a map that is written departs from the published formula, if it does."""
        if not self.passed or np.all(self.inflation == 1):
            return None
        return (
            f"The analytic z is divided by {', '.join(f'{one:.2f}' for one in self.inflation)}, so that the "
            "bulk of the map is standard normal. The published formula does not give that here, as when the "
            "groups differ in variance."
        )

    @property
    def _fault(self) -> str:
        if np.any(self.rates > CHECK_LIMITS):
            return (
                f"it marks {self.rates[0]:.1%} of features at p < 0.05 and {self.rates[1]:.2%} at p < 0.001 "
                f"(limits {CHECK_LIMITS[0]:.1%} and {CHECK_LIMITS[1]:.1%}). "
                f"The likely cause: {self.likely_cause}"
            )
        if (least := self.contrast_rates[0].min()) < LEAST_RATE:
            return (
                f"it marks only {least:.2%} of features at p < 0.05, so it would miss real effects. "
                "The likely cause: the labels track a confound or stratum, or few samples are support vectors"
            )
        if self.bias > MOST_BIAS:
            return (
                f"some features have a mean z of {self.bias:.1f}, where it assumes 0. The likely cause: both "
                "the labels and the images depend on a stratum or covariate"
            )
        return ""


def why_no_formula(analysis: Analysis) -> str | None:
    """Why the formula is not even tried, if it is not."""
    if analysis.learns_kernels or analysis.machine.name != "svm":
        return "Analytic p-values exist only for the plain support vector machine."
    if analysis.kernel_follows_labels:
        return (
            "Analytic p-values assume features that do not depend on the labels, as scaling by a class does."
        )
    return None


def prepare_formula(analysis: Analysis, fitted: Fitted) -> Formula:
    """The formula for the observed fit."""
    prepared = fitted.problem.prepared
    # Below this, an eigenvalue is the rounding of float32 products.
    rows, trace = _inverse_rows(*prepared.gram.eigen, cutoff=1e-5 * prepared.gram.scale)
    triangles = [
        np.asarray(np.linalg.qr(pipeline.back(rows) * np.sqrt(scale), mode="r"), np.float32)
        for pipeline, scale in zip(prepared.pipelines, prepared.scales, strict=True)
    ]
    shares = np.mean(fitted.problem.targets[: analysis.contrasts] > 0, axis=1, keepdims=True)
    return Formula(triangles, trace, shares, _likely_cause(analysis, fitted, np.linalg.norm(rows, axis=1)))


def _inverse_rows(values: Floats, vectors: Floats, cutoff: float) -> tuple[Floats, float]:
    """Rows with the lengths of pinv(K), and its trace."""
    kept = values > cutoff
    return (vectors[:, kept] / values[kept]).T, float(np.sum(1 / values[kept]))


def _likely_cause(analysis: Analysis, fitted: Fitted, inverse_eigenvalues: Floats) -> str:
    samples, sizes = analysis.samples, np.abs(fitted.solution.dual)
    cost = fitted.solution.chosen.get("cost", np.full(len(sizes), np.inf))
    if fitted.problem.prepared.gram.n_features < 2 * len(samples):
        return "the features do not far outnumber the samples"
    if analysis.model.tune:
        return "tuning can choose a soft margin, and the formula needs a hard one, as the default C gives"
    if np.mean(sizes >= 0.999 * cost[:, None]) > 0.05:
        return "the margin is soft at this C, and the formula needs a hard one, as the default C gives"
    if len(np.unique(samples.group_codes)) < len(samples):
        return "some samples are repeated scans, copies or volumes of one run, and so are not independent"
    if inverse_eigenvalues.max() > 0.2 * inverse_eigenvalues.sum():
        return "some samples are nearly copies of each other"
    return "too few samples are support vectors, as with sparse or very smooth images"
