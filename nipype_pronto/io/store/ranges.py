"""Check that new samples are in the training samples' units, against limits that the model saves."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from nipype_pronto.core.arrays import Floats
from nipype_pronto.errors import listed
from nipype_pronto.io.store.profiles import Profile, profile
from nipype_pronto.io.store.units import (
    BINARY_RATIO,
    FEWEST_FEATURES,
    FRACTION,
    GAP_RATIO,
    LEAST_RATIO,
    SDS,
    SURE_RATIO,
    are_masks,
    non_empty,
    tolerated_ratio,
)

Ranges = dict[str, Any]
"""`sd` by feature, or the limits of a `Profile`. Saved models hold this, so keys never change."""

SURE_SDS = 50
COLUMN_RATIO = 6
FEWEST_IN_COHORT = 5
MEAN_RATIO = 20.0
"""How much larger than the size that the training mean implies a sample may be."""
ALIKE = 0.7
"""The cosine from which a sample resembles the training mean, and so must be of its size."""
CENTRED = 500
"""A mean this many times smaller than chance allows belongs to centred data, and says nothing."""


def sample_ranges(profiles: Floats) -> Ranges:
    """The limits for new samples, from the training samples' (N, 6) profiles."""
    if not len(rows := non_empty(profiles)):
        return {}
    peaks, medians, extents, shifts, spreads, _ = profiles[rows].T
    masks = are_masks(profiles[rows])

    def limits(sizes: Floats) -> list[float]:
        middle, ratio = np.median(sizes), SURE_RATIO if masks else tolerated_ratio(sizes)
        low, high = min(middle / ratio, sizes.min() / GAP_RATIO), max(middle * ratio, sizes.max() * GAP_RATIO)
        return [float(low), float(middle), float(high)]

    peak, median = limits(peaks), limits(medians)
    if not masks and peaks.max() <= FRACTION and extents.min() < extents.max() / 2:
        # Smoothed lesions grow brighter with their size, but only up to 1.
        peak[2], median[2] = GAP_RATIO, 0
    return {
        "peak": peak,
        "median": median,
        "extent": 0.0 if masks else float(np.median(extents)) / 2,
        "shift": float(np.ptp(shifts)),
        "spread": float(np.median(spreads)),
        "binary": masks,
    }


def column_ranges(mean: Floats, sd: Floats, positive: Any) -> Ranges:
    """The (p,) SDs that new values are measured by.

    A `positive` column with a long tail, such as a region's lesion load, may be nearly empty in training
    and full in a new sample. All such columns get the largest of their SDs.
    """
    tailed = positive & (sd > mean)
    return {"sd": np.where(tailed, sd[tailed].max(initial=0), sd).tolist()}


class UnitCheck:
    """Compares new samples of one modality with the training ones, as they are read.

    Parameters
    ----------
    ranges
        What the model saved. Without any, wider limits are inferred from the other arguments.
    mean, factors
        (p,): the training mean, and the inverse SDs if the features were scaled.
    n_trained
        The number of training samples, or more.
    names
        What to call each feature, if they are to be checked one by one.
    """

    def __init__(
        self, ranges: Ranges, mean: Floats, factors: Floats, n_trained: int, names: Sequence[str]
    ) -> None:
        self.ranges, self.mean, self.names, self.n_trained = ranges, mean, names, n_trained
        self.scaled = not np.isin(factors, (0, 1)).all()
        self.outliers: dict[int, Profile] = {}
        self.rows: dict[int, Floats] = {}
        if not ranges:
            sd = 1 / np.where(self.scaled & (factors > 0), factors, np.inf)
            sizes = np.hypot(mean, sd)
            self.typical = profile(sizes, sizes)
            if self.scaled and names:
                self.ranges = column_ranges(mean, sd, mean > 0)

    def add(self, rows: Sequence[int], values: Floats) -> None:
        """Look at the (k, p) values of some samples."""
        if "sd" in self.ranges:
            self.rows |= zip(rows, values, strict=True)
        elif len(self.mean) >= FEWEST_FEATURES:
            for row, sample in zip(rows, values, strict=True):
                measured = profile(sample, sample - self.mean)
                if measured.peak and self._in_other_units(
                    measured, self.ranges or self._inferred(sample, measured)
                ):
                    self.outliers[row] = measured

    def problems(self, name: str, labels: Sequence[str]) -> list[str]:
        """The samples or columns in other units, given the modality's name and what to call each sample."""
        if self.rows:
            return self._column_problems(labels)
        if not self.outliers:
            return []
        peak, median = np.median(list(self.outliers.values()), axis=0)[:2]
        if self.ranges:
            usual = "the training samples'", self.ranges["median"][1], self.ranges["peak"][1]
        else:
            usual = "those of the training mean", self.typical.median, self.typical.peak
        return [
            f"{len(self.outliers):,} sample(s) of {name} seem to be in other units than the model was "
            f"trained on: {listed([labels[row] for row in sorted(self.outliers)])}. Their non-zero values "
            f"are typically {median:.4g} and reach {peak:.4g} in size, where {usual[0]} are typically "
            f"{usual[1]:.4g} and reach {usual[2]:.4g}. "
            "Convert them to the training units, or prepare them as those were."
        ]

    def _in_other_units(self, measured: Profile, ranges: Ranges) -> bool:
        (low, usual, high), (median_low, _, median_high) = ranges["peak"], ranges["median"]
        if measured.binary and ranges["binary"] and measured.extent > 1:
            return not 1 / BINARY_RATIO < measured.peak / usual < BINARY_RATIO
        larger = measured.peak > high and measured.median > median_high
        smaller = measured.peak < low and measured.median < median_low and measured.extent >= ranges["extent"]
        # An offset leaves no zeros, which tells it from a large lesion.
        whole = measured.extent > 0.9 * len(self.mean) and not measured.binary
        shifted = abs(measured.shift) > ranges["shift"] + SDS * max(measured.spread, ranges["spread"])
        return larger or smaller or (whole and shifted)

    def _inferred(self, sample: Floats, measured: Profile) -> Ranges:
        """Limits for a model that saved none, from its training mean.

        Where samples differ in sign, the mean is smaller than they are by up to the root of N.
        """
        alike = sample @ self.mean > ALIKE * np.linalg.norm(sample) * np.linalg.norm(self.mean)
        dense = measured.extent > 0.75 * len(self.mean)
        if alike and dense and (measured.extent > 10 * FEWEST_FEATURES or self.mean.min() > 0):
            ratio = MEAN_RATIO
        else:
            ratio = SURE_RATIO if self.scaled else MEAN_RATIO * np.sqrt(self.n_trained)
        if self.mean.min() < 0:
            ratio = np.inf if measured.peak > CENTRED * ratio * self.typical.peak and not alike else ratio
        elif 0 < self.typical.peak <= FRACTION and not dense:  # Lesions.
            ratio = max(MEAN_RATIO, GAP_RATIO / self.typical.peak)
        peak, median = (
            [size / (2 * LEAST_RATIO), size, size * ratio if size else np.inf] for size in self.typical[:2]
        )
        if measured.binary:  # No mean of masks exceeds their value, however small they are.
            median[0] = np.inf
        extent = 0 if measured.binary else len(self.mean) / 2
        # Few features give no measure of their own spread.
        shift = 0 if len(self.mean) > 2 * FEWEST_FEATURES else SURE_SDS * measured.spread
        return {
            "peak": peak,
            "median": median,
            "extent": extent,
            "shift": shift,
            "spread": 0,
            "binary": False,
        }

    def _column_problems(self, labels: Sequence[str]) -> list[str]:
        rows = sorted(self.rows)
        values, sd = np.array([self.rows[row] for row in rows]), np.array(self.ranges["sd"])
        sd = np.where(sd > 0, sd, np.inf)
        narrow = sd / np.maximum(np.abs(self.mean), 1e-9 * np.minimum(sd, 1))

        def far(values: Floats, sds: float, widest: float, near_sds: float) -> Any:
            """Beyond `sds`, or a multiple or a fraction of the mean of a column that varies little."""
            distances, sizes, usual = np.abs(values - self.mean) / sd, np.abs(values), np.abs(self.mean)
            multiple = (sizes > COLUMN_RATIO * usual) | (sizes < usual / COLUMN_RATIO)
            return (values != 0) & (
                (distances > sds) | (multiple & (narrow < widest) & (distances > near_sds))
            )

        outliers = far(values, SURE_SDS, 0.3, 5)
        if len(rows) >= FEWEST_IN_COHORT:  # A cohort's median strays far less than one value.
            outliers |= far(np.median(values, axis=0), 2 * SDS, 0.5, 0)
        return [
            f"{self.names[column]} seems to be in other units than the model was trained on. Its training "
            f"mean is {self.mean[column]:.4g}, but it has "
            + listed(
                [
                    f"{values[at, column]:.6g} ({labels[rows[at]]})"
                    for at in np.flatnonzero(outliers[:, column])
                ]
            )
            + ". Convert these values to the training units."
            for column in np.flatnonzero(outliers.any(axis=0)).tolist()
        ]
