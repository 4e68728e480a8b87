"""Parcel time series, read as connectomes. Each file gives its own, so nothing passes between people."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from nipype_pronto.core.arrays import Floats
from nipype_pronto.errors import InputError
from nipype_pronto.io.spaces.array import ArraySpace, check_labels, read_array
from nipype_pronto.io.spaces.base import Reader, Space, pick, single_path
from nipype_pronto.io.spaces.cifti import CiftiSpace
from nipype_pronto.io.spaces.matrices import is_symmetric
from nipype_pronto.io.spaces.series import time_runs_down
from nipype_pronto.io.study.sources import SampleFile

FEWEST_TIMES = 10
PARCEL_SERIES = ".ptseries.nii"


def may_be_series(path: str) -> bool:
    """Whether a file is of a format that holds parcel time series."""
    return ArraySpace.claims(path) or path.lower().endswith(PARCEL_SERIES)


def connectome_space(source: SampleFile) -> ArraySpace:
    """The symmetric matrices of a file's parcels."""
    series, names = _read_series(source)
    return ArraySpace((series.shape[1],) * 2, True, names)


def check_time_axis(sources: Sequence[SampleFile]) -> None:
    """Refuse arrays that may have a row for each parcel, unless --time-axis or their header settles it."""
    unnamed = {}
    for source in sources:
        with suppress(InputError):  # It is listed later, with all other problems.
            series, names = _read_series(source)
            if source.time_axis is None and all(name.isdecimal() for name in names):
                unnamed[source.paths[0]] = series
    if unnamed and not time_runs_down(list(unnamed.values())):
        path, series = next(iter(unnamed.items()))
        raise InputError(
            f"{path} has {len(series)} rows and {series.shape[1]} columns, and its values do not show that "
            "the rows are time points. Say which are, with --time-axis rows or --time-axis columns."
        )


def open_connectome(space: Space, source: SampleFile) -> Reader:
    """A reader that gives the edges of a file's connectome, in the order of the space."""
    return Reader(source, lambda positions: [pick(_edges(space, source)[None], positions)], count=1)


def _edges(space: Space, source: SampleFile) -> Floats:
    """Fisher's z of each pair of parcels. It is NaN where one has no signal."""
    from nilearn.connectome import ConnectivityMeasure
    from sklearn.covariance import EmpiricalCovariance, LedoitWolf

    (series, names), path = _read_series(source), source.paths[0]
    if not isinstance(space, ArraySpace) or space.shape != (series.shape[1],) * 2:
        expected = space.shape[0] if isinstance(space, ArraySpace) else "none"
        raise InputError(
            f"{path} has {series.shape[1]} parcels, where the first sample has {expected}. Use one atlas, "
            "keep a column for every parcel, and put time along the same axis in all files."
        )
    check_labels(path, names, space.labels)
    signal, partial = np.ptp(series, axis=0) > 0, source.connectome == "partial"
    if signal.sum() < 2 or (partial and not signal.all()):
        raise InputError(
            f"{path} has no signal in {np.sum(~signal)} of its {len(signal)} parcels, such as number "
            f"{np.argmin(signal) + 1}. Leave the sample out, or remove those parcels from all files."
        )
    series = (series[:, signal] - series[:, signal].mean(axis=0)) / series[:, signal].std(axis=0)
    # Shrinkage depends on a scan's length, so it is used only where an inverse needs it.
    measure = ConnectivityMeasure(
        LedoitWolf(store_precision=False) if partial else EmpiricalCovariance(store_precision=False),
        kind="partial correlation" if partial else "correlation",
    )
    matrix = np.full(space.shape, np.nan)
    matrix[np.ix_(signal, signal)] = measure.fit_transform([series])[0]
    edges = matrix[np.triu_indices(len(matrix), 1)]
    # Two copies of one parcel would have a z that only rounding keeps finite.
    return np.arctanh(np.where(np.isclose(np.abs(edges), 1, rtol=1e-12, atol=0), np.nan, edges))


def _read_series(source: SampleFile) -> tuple[Floats, tuple[str, ...]]:
    """(time points, parcels) without the censored time points, and any names of the parcels."""
    series: Floats
    path = single_path(source.addresses)
    if path.lower().endswith(PARCEL_SERIES):
        cifti = CiftiSpace.from_files([path])
        series, names = cifti.load([path]).astype(np.float64), tuple(map(str, cifti.axis.name))
    else:
        series, names = read_array(path)
        if series.ndim != 2 or is_symmetric(series):
            held = "a symmetric matrix" if series.ndim == 2 else f"an array of shape {series.shape}"
            raise InputError(
                f"{path} holds {held}, but --connectome needs time series, with a row for each time point "
                "and a column for each parcel."
            )
        if source.time_axis == "columns":
            series, names = series.T, ()
        series, names = _without_margins(series, names)
    series = series[np.isfinite(series).any(axis=1)]
    finite = np.isfinite(series)
    if len(gaps := np.flatnonzero(finite.any(axis=0) & ~finite.all(axis=0))):
        raise InputError(
            f"{path} lacks some values of parcel {gaps[0] + 1}. Only whole time points or whole parcels may "
            "be missing: fill in the values, or blank those time points in every parcel."
        )
    if len(series) < FEWEST_TIMES:
        raise InputError(
            f"{path} has {len(series)} time points, and a connectome takes at least {FEWEST_TIMES}. "
            "Check --time-axis, or leave the sample out."
        )
    return series, names


def _without_margins(series: Floats, names: tuple[str, ...]) -> tuple[Floats, tuple[str, ...]]:
    """Remove a top row of region codes and a first column of times, which would pass for signal."""
    top = series[0]
    whole = np.all(series[:2] == np.round(series[:2]), axis=1)
    if not names and whole[0] and len(set(top)) == len(top) and (not whole[1] or np.all(np.diff(top) == 1)):
        series, names = series[1:], tuple(f"{code:.0f}" for code in top)
    steps = np.diff(series[:, 0])
    if len(steps) >= FEWEST_TIMES - 1 and np.all(steps > 0):
        series, names = series[:, 1:], names[1:]
    return series, names
