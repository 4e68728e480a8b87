"""Find training samples that are in other units than the rest.

People and sites differ by degrees. Units split the samples into two groups with a gap between them,
much farther apart than either is wide.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from nipype_pronto.core.arrays import Bools, Floats, Ints
from nipype_pronto.errors import InputError, listed, raise_problems
from nipype_pronto.io.spaces import Space
from nipype_pronto.io.spaces.columns import ColumnSpace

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
