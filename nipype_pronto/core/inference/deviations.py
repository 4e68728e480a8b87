"""Making the maps of all the labellings alike, also where some samples vary more than others."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from nipype_pronto.core.analysis import Analysis
from nipype_pronto.core.arrays import Floats, reciprocal
from nipype_pronto.core.data.low_rank import Kernel, paired_forms
from nipype_pronto.core.data.modalities import Modality
from nipype_pronto.core.model.linear_model import DualModels
from nipype_pronto.core.model.training import map_permutations, tested_analysis
from nipype_pronto.core.preprocessing.kernels import linear_kernels
from nipype_pronto.core.preprocessing.operations import Scale

LARGEST_GAIN = 10.0
LEAST_DIVISOR = 0.5
NEGLIGIBLE_OVERLAP = 3e-4
"""A difference that changes a z of 5 by under 0.4%."""


@dataclass(frozen=True)
class MapScales:
    """What turns the weights of B labellings into z. Arrays end in the axes (B, C, 1).

    Attributes
    ----------
    centred : bool
        Whether the maps' mean is subtracted.
    gains : array or None
        Factors that give the maps one length again. None if they have it.
    tails : list of array or None
        For each modality, the two terms of z² / (first + second z²), which gives the maps the same tails.
        None if they have those already.
    """

    centred: bool
    gains: Floats | None
    tails: list[Floats | None]

    def deviations(self, weights: Floats, centre: Floats) -> Floats:
        """(B, C, width) weights less their (C, width) mean."""
        return weights if self.gains is None else (weights - centre) * self.gains

    def magnitudes(self, deviations: Floats, spread: Floats, modality: int) -> Floats:
        """(B, C, width) |z|, from the deviations and their root mean square."""
        magnitudes = np.abs(deviations)
        magnitudes *= reciprocal(spread)
        if (terms := self.tails[modality]) is not None:
            divisors = np.square(magnitudes)
            divisors *= terms[1]
            divisors += terms[0]
            magnitudes /= np.sqrt(divisors.clip(LEAST_DIVISOR, np.inf, out=divisors), out=divisors)
        return magnitudes


class ReferenceMaps:
    """The maps that give each feature its mean and spread, as the kernels show them.

    Where one group varies more, the observed map is unlike the others in two ways. It lies further from their
    mean. And it overlaps less with them, so a large weight of its own raises the spread less, which gives its
    z heavier tails. Both are measured alike for every labelling, which keeps the tests exact.
    """

    def __init__(self, analysis: Analysis, fits: DualModels) -> None:
        scaled = [Scale.wanted(analysis, one) for one in analysis.modalities]
        pairs = zip(analysis.modalities, scaled, strict=True)
        self.kernels = [_evenly_scaled_kernel(one) if own else one.total_kernel() for one, own in pairs]
        self.count = len(fits)
        self.uneven = map_permutations(tested_analysis(analysis)).uneven
        self.has_gains = self.uneven or any(scaled)
        self.centre = _unit_coefficients(fits).mean(axis=2, keepdims=True) * self.uneven
        deviations, products, lengths = self._project(fits)
        self.usual_length = self._total(lengths).mean(axis=1, keepdims=True)
        squared_gains = self._gains(lengths) ** 2
        shares = squared_gains * reciprocal(np.sum(lengths * squared_gains, axis=2))[..., None]
        self.covariances = [
            (one * share[..., None]).mT @ one for one, share in zip(deviations, shares, strict=True)
        ]
        overlaps = self._overlaps(products, lengths)
        self.usual_overlap = overlaps.mean(axis=2, keepdims=True)
        self.differ = np.abs(overlaps - self.usual_overlap).max(axis=(1, 2)) > NEGLIGIBLE_OVERLAP
        self.scales = self._scales(lengths, overlaps)

    def scales_of(self, fits: DualModels) -> MapScales:
        """As `scales`, for further labellings, each as if it took the place of one of the reference maps."""
        _, products, lengths = self._project(fits)
        overlaps = self._overlaps(products, lengths)
        return self._scales(lengths, overlaps + (1 - overlaps) / self.count)

    def _project(self, fits: DualModels) -> tuple[Sequence[Floats], Sequence[Floats], Floats]:
        """For each modality, the (C, B, k) `paired_forms` of the deviations a. And (V, C, B) aᵀK a."""
        coefficients = _unit_coefficients(fits)
        coefficients -= self.centre
        deviations, products = zip(*map(paired_forms, self.kernels, coefficients), strict=True)
        return deviations, products, np.array(list(map(np.vecdot, products, deviations)))

    def _total(self, lengths: Floats) -> Floats:
        return np.tensordot(reciprocal(np.array([kernel.trace() for kernel in self.kernels])), lengths, 1)

    def _gains(self, lengths: Floats) -> Floats:
        """(C, B); all 1 unless the permutations are uneven or the features scaled."""
        shares = np.maximum(self._total(lengths) * reciprocal(self.usual_length), LARGEST_GAIN**-2)
        return shares ** (-0.5 * self.has_gains)

    def _overlaps(self, products: Sequence[Floats], lengths: Floats) -> Floats:
        """(V, C, B): each map's mean squared correlation with the reference maps."""
        pairs = zip(products, self.covariances, strict=True)
        squares = np.array([np.vecdot(one @ covariance, one) for one, covariance in pairs])
        return np.clip(squares * reciprocal(lengths), 0, 0.5)

    def _scales(self, lengths: Floats, overlaps: Floats) -> MapScales:
        # With an overlap o, 1 / z² = o + (1 - o) / t², and t has the same distribution in every map.
        first = (1 - self.usual_overlap) / (1 - overlaps)
        terms = np.stack([first, self.usual_overlap - first * overlaps], axis=1).mT[..., None]
        return MapScales(
            self.uneven,
            self._gains(lengths).T[..., None].astype(np.float32) if self.has_gains else None,
            [
                one.astype(np.float32) if differ else None
                for one, differ in zip(terms, self.differ, strict=True)
            ],
        )


def _evenly_scaled_kernel(modality: Modality) -> Kernel:
    """The kernel of features whose scales every sample has an equal say in, however much it varies."""
    sizes = modality.standardised_kernel().diagonal()
    shares = 1 / (sizes + 0.05 * sizes.mean())

    def scale(values: Floats) -> Floats:
        return values * reciprocal(np.sqrt(shares.astype(values.dtype) @ np.square(values)))

    return linear_kernels(modality.features, transform=scale)[0]


def _unit_coefficients(models: DualModels) -> Floats:
    """(V, C, B, N)."""
    return (models.coefficients * reciprocal(models.length)[..., None, None]).transpose(2, 1, 0, 3)
