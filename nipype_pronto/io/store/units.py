"""Find samples in other units: training samples among each other, and new ones against a model's limits.

People and sites differ by degrees. Units split the samples into two groups with a gap between them,
much farther apart than either is wide.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from nipype_pronto.core.arrays import Bools, Floats, Ints
from nipype_pronto.errors import InputError, listed, raise_problems
from nipype_pronto.io.spaces import Space
from nipype_pronto.io.spaces.columns import ColumnSpace
from nipype_pronto.io.store.profiles import Profile, profile

FEWEST_FEATURES = 4
"""With fewer, a sample has no profile to speak of, and each feature is checked alone."""
SDS = 8
"""How far other units lie from the rest, at least."""
COLUMN_SDS = 13
"""The same for one column, since a table has many and some have long tails."""
LEAST_RATIO, SURE_RATIO = 8.0, 50.0
BINARY_RATIO = 1.5
GAP_RATIO = 3.0
FRACTION = 1.01
"""The largest value of a probability map or a smoothed mask."""
FEWEST_DISTINCT = 8
"""A column with fewer different values may hold doses or codes."""
EMPTY = 1e-12
"""Of the usual peak. Regressors that explain a volume wholly leave rounding errors this small."""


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


def feature_names(name: str, space: Space, indices: Ints) -> list[str]:
    """What messages call a modality's features, if they are checked one by one; otherwise nothing."""
    if isinstance(space, ColumnSpace):
        return [f"The column {space.names[index]!r}" for index in indices]
    return [f"Feature {index + 1} of {name}" for index in indices] if len(indices) < FEWEST_FEATURES else []


def robust_sd(*groups: Floats) -> float:
    """The SD within groups, from the median absolute deviation."""
    return 1.4826 * float(np.median(np.abs(np.concatenate([one - np.median(one) for one in groups]))))


def tolerated_ratio(*groups: Floats) -> float:
    """The largest ratio that samples in one unit may show, from groups of magnitudes in one unit each."""
    sd = robust_sd(*map(np.log, groups))
    return float(np.exp(np.clip(SDS * sd, np.log(LEAST_RATIO), np.log(SURE_RATIO))))


def non_empty(profiles: Floats) -> Ints:
    """The rows of (N, 6) profiles whose samples are not empty."""
    peaks = profiles[:, 0]
    return np.flatnonzero(peaks > EMPTY * np.median(peaks))


def are_masks(profiles: Floats) -> bool:
    """Whether each sample has one value besides 0, other than by having only a few voxels."""
    return bool(profiles[:, 5].all() and profiles[:, 2].max(initial=0) > FEWEST_FEATURES)


def check_samples(name: str, profiles: Floats, labels: Sequence[str]) -> None:
    """Refuse a modality whose samples are not all in the same units.

    Parameters
    ----------
    name
        The modality's.
    profiles
        (N, 6): each sample's `Profile`, against one reference.
    labels
        Each sample's file.
    """
    rows = usual = non_empty(profiles)
    while (upper := _split_by_units(profiles[usual])) is not None:  # There may be more than two units.
        usual = usual[upper if upper.mean() > 0.5 else ~upper]
    if not len(outliers := np.setdiff1d(rows, usual)):
        return
    odd_values, other_values = (
        f"are typically {np.median(profiles[side, 1]):.4g} and reach {np.median(profiles[side, 0]):.4g}"
        for side in (outliers, usual)
    )
    raise InputError(
        f"{len(outliers):,} of the {len(labels):,} samples of {name} seem to be in other units than the "
        f"rest: {listed([labels[row] for row in outliers.tolist()])}. Their non-zero values {odd_values} in "
        f"size, where the others' {other_values}. Convert all files to the same units "
        "(masks to 0 and 1, as with `fslmaths -bin`), or leave these rows out."
    )


def check_columns(names: Sequence[str], values: Floats) -> None:
    """Refuse columns, of (N, p) values, in which some samples are in other units than the rest."""
    problems = []
    magnitudes = np.abs(values)
    magnitudes[magnitudes <= 1e-6 * magnitudes.mean(axis=0)] = np.nan
    ordered = np.sort(magnitudes, axis=0)
    for column in np.flatnonzero((ordered[1:] > GAP_RATIO * ordered[:-1]).any(axis=0)).tolist():
        rows = np.flatnonzero(~np.isnan(magnitudes[:, column]))
        nonzero, logs = values[rows, column], np.log(magnitudes[rows, column])
        for upper in _splits(logs, np.log(GAP_RATIO)) if nonzero.min() * nonzero.max() > 0 else ():
            outliers = upper if upper.mean() <= 0.5 else ~upper
            sd = max(robust_sd(logs[outliers], logs[~outliers]), float(logs[~outliers].std()))
            apart = abs(np.median(logs[outliers]) - np.median(logs[~outliers]))
            # A value or two may come near 0 by chance, which is far only on a log scale.
            chance = (
                outliers.sum() < 3
                and np.abs(nonzero[outliers] - nonzero[~outliers].mean()).max()
                < SDS * nonzero[~outliers].std()
            )
            codes = len(set(logs[~outliers])) < FEWEST_DISTINCT
            if apart > max(np.log(LEAST_RATIO), COLUMN_SDS * sd) and not (chance or codes):
                samples = listed([f"{values[row, column]:.6g} (sample {row + 1})" for row in rows[outliers]])
                problems.append(
                    f"{names[column]} seems to be in two units: most values are near "
                    f"{np.median(nonzero[~outliers]):.4g}, but it also has {samples}. "
                    "Convert them to one unit, or leave these rows out."
                )
                break
    raise_problems(problems)


def _splits(values: Floats, gap: float) -> Iterator[Bools]:
    """For each gap between sorted values that is wider than `gap`, which values lie above it."""
    ordered = np.sort(values)
    for edge in ordered[:-1][np.diff(ordered) > gap]:
        yield values > edge


def _split_by_units(profiles: Floats) -> Bools | None:
    """Which samples lie above the clearest split between units, if there is one."""
    if len(profiles) < 2:
        return None
    peaks, medians, _, shifts, _, _ = profiles.T
    for values, splits in (
        (np.log(peaks), _splits_by_scale(profiles, peaks, medians)),
        (shifts, _splits_by_offset(profiles)),
        (np.log(medians), _splits_by_scale(profiles, medians, peaks)),
    ):
        if candidates := list(splits):
            scatter = [
                sum(values[side].var() * side.sum() for side in (upper, ~upper)) for upper in candidates
            ]
            return candidates[int(np.argmin(scatter))]
    return None


def _splits_by_scale(profiles: Floats, sizes: Floats, others: Floats) -> Iterator[Bools]:
    """Splits in `sizes` that `others` confirm: a change of unit moves both peak and median."""
    if are_masks(profiles):
        yield from _splits(np.log(sizes), np.log(BINARY_RATIO))
        return
    extents = profiles[:, 2]
    for upper in _splits(np.log(sizes), np.log(GAP_RATIO)):
        ratio, other_ratio, extent_ratio = (
            np.median(one[upper]) / np.median(one[~upper]) for one in (sizes, others, extents)
        )
        if not (are_masks(profiles[upper]) or are_masks(profiles[~upper])):
            # Smoothing or summing over regions makes a small lesion faint too.
            smallest = extents[~upper].max() < np.median(extents[upper]) / 2
            if smallest or (extent_ratio > 1.2 and profiles[:, 0].max() <= FRACTION):
                continue
            ratio /= np.maximum(extent_ratio, 1) ** 2
        if ratio > tolerated_ratio(sizes[upper], sizes[~upper]) and other_ratio > LEAST_RATIO / 2:
            yield upper


def _splits_by_offset(profiles: Floats) -> Iterator[Bools]:
    """Splits into higher and lower values, by far more than samples otherwise differ at a feature."""
    _, _, extents, shifts, spreads, binary = profiles.T
    if binary.mean() > 0.1 or np.median(extents) < FEWEST_FEATURES:
        return
    for upper in _splits(shifts, SDS * float(np.median(spreads)) / 2):
        spread = max(np.median(spreads[upper]), np.median(spreads[~upper]))
        spread = max(spread, robust_sd(shifts[upper], shifts[~upper]))
        if np.median(shifts[upper]) - np.median(shifts[~upper]) > SDS * spread:
            yield upper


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
        if measured.binary and ranges.get("binary") and measured.extent > 1:
            return not 1 / BINARY_RATIO < measured.peak / usual < BINARY_RATIO
        larger = measured.peak > high and measured.median > median_high
        smaller = measured.peak < low and measured.median < median_low and measured.extent >= ranges["extent"]
        # An offset leaves no zeros, which tells it from a large lesion.
        whole = measured.extent > 0.9 * len(self.mean) and not measured.binary
        shifted = abs(measured.shift) > ranges["shift"] + SDS * max(measured.spread, ranges.get("spread", 0))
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
        return {"peak": peak, "median": median, "extent": extent, "shift": shift}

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
        problems = []
        for column in np.flatnonzero(outliers.any(axis=0)).tolist():
            far_rows = np.flatnonzero(outliers[:, column])
            odd = [f"{values[at, column]:.6g} ({labels[rows[at]]})" for at in far_rows]
            problems.append(
                f"{self.names[column]} seems to be in other units than the model was trained on. Its "
                f"training mean is {self.mean[column]:.4g}, but it has {listed(odd)}. "
                "Convert these values to the training units."
            )
        return problems
