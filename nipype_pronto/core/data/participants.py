"""Finding the scans of one person where no id says so: by a column that repeats, or by likeness alone."""

from collections.abc import Mapping, Sequence

import numpy as np

from nipype_pronto.core.arrays import Bools, Floats, Ints
from nipype_pronto.core.data.distances import SquaredDistances
from nipype_pronto.core.data.duplicates import MOST_COPIES
from nipype_pronto.core.data.groups import constant_within, first_rows

NEAR = 0.6
"""Near-copies lie within this share of their squared distance to any other sample."""
NEIGHBOURS = 20
"""The strangers whose spacing shows how wide a gap can arise by chance."""
FEWEST_NEIGHBOURS = 8
FALSE_ALARMS = 1e-3
FALSE_DISCOVERIES = 0.2
ALIKE, MUCH_ALIKE = 0.95, 0.25
"""The same share for rows with one value in a column, and for so many that they could be a site."""
FEWEST_LARGE_GROUPS = 8


def find_near_copies(distances: SquaredDistances) -> Ints:
    """The pairs of samples in small clusters that a gap, too wide for chance, parts from all others.

    Among points of local dimension m, k log(d[k + 1] / d[k]) of the distances to the nearest neighbours is
    exponential with mean 1 / m. So the gaps that follow give each gap an F test, whatever m is.

    Parameters
    ----------
    distances : (N, N) squared distances.

    Returns
    -------
    (k, 2) rows, which link each cluster's first to its others.
    """
    order, nearest = distances.nearest
    count = order.shape[1]
    gaps = np.diff(np.log(nearest + 1e-9 * nearest.max() + 1e-300))
    clusters: list[tuple[float, Ints]] = []
    for size in range(2, min(MOST_COPIES, count - 1 - FEWEST_NEIGHBOURS) + 1):
        gap, later = gaps[:, size - 1], gaps[:, size : size + NEIGHBOURS]
        # A second wide gap, such as that to the next site, is not the spacing of strangers.
        later = np.sort(later * np.arange(1, later.shape[1] + 1))[:, :-1]
        chance = (1 + gap / (later.sum(axis=1) + 1e-12)) ** -later.shape[1]
        members, apart = np.sort(order[:, :size]), gap > -np.log(NEAR)
        for row in np.flatnonzero(apart & (members[:, 0] == np.arange(len(members)))):
            rows = members[row]
            if apart[rows].all() and (members[rows] == rows).all():
                clusters.append((chance[rows].max(), rows))
    # Benjamini and Hochberg's rule: where many people have a rescan, the less clear ones count too.
    clusters.sort(key=lambda cluster: cluster[0])
    expected = np.array([p for p, _ in clusters]) * len(distances)
    passed = [
        n
        for n, mean in enumerate(expected, 1)
        if mean <= FALSE_DISCOVERIES * n and _chance(n, mean) < FALSE_ALARMS
    ]
    pairs = [(rows[0], other) for _, rows in clusters[: max(passed, default=0)] for other in rows[1:]]
    return np.array(pairs, np.intp).reshape(-1, 2)


def find_participant_column(
    columns: Mapping[str, Ints], distances: Sequence[SquaredDistances], copies: Ints, *, strict: bool
) -> str | None:
    """The column whose rows with one value are most clearly nearer to each other than to any other row.

    Parameters
    ----------
    columns : (N,) codes from 0, by name.
    distances : (N, N) squared distances in each modality.
    copies : (N,) a code that near-copies share.
    strict : Whether the rows must be much alike, as when other ids say that they are different people.

    Returns
    -------
    The column's name, or None if none marks people.
    """
    best, most, rows = None, 0, np.arange(len(copies))
    nearest = [one.nearest_stranger(rows, rows) for one in distances if columns]
    for name, codes in columns.items():
        sizes = np.bincount(codes)
        if len(sizes) < FEWEST_LARGE_GROUPS and sizes.max() > MOST_COPIES:
            continue
        limits = np.where(strict | (sizes > MOST_COPIES), MUCH_ALIKE, ALIKE)
        copied = constant_within(codes, copies)[first_rows(codes)]
        for one, neighbours in zip(distances, nearest, strict=True):
            # A quick look first, since a table may have thousands of columns.
            if np.mean((codes[neighbours] == codes)[sizes[codes] > 1]) < 1 / 6:
                continue
            alike = _alike(one, codes, limits) | (copied & (sizes > 1))
            unlike = ~alike & (sizes > 1)
            # Where rescans are near-copies, a column such as age also joins strangers, who are not.
            fits = sizes[unlike].sum() <= max(0.1 * sizes[alike].sum(), 2 * sizes[alike & ~copied].sum())
            score = 3 * sizes[alike].sum() - sizes[unlike].sum()
            by_chance = _chance(alike.sum(), 2 * np.sum(sizes > 1) / (len(codes) - 1))
            if fits and score > most and by_chance < FALSE_ALARMS / len(columns):
                best, most = name, score
    return best


def _alike(distances: SquaredDistances, codes: Ints, limits: Floats) -> Bools:
    """For each code, whether its rows are typically within `limits` of their distance to a stranger."""
    alike, sizes = np.zeros(len(limits), bool), np.bincount(codes)
    members = np.split(np.argsort(codes, kind="stable"), np.cumsum(sizes)[:-1])
    probes = {
        code: rows[:: len(rows) // MOST_COPIES or 1] for code, rows in enumerate(members) if len(rows) > 1
    }
    probed, to_stranger = (
        np.concatenate([np.empty(0, np.intp), *probes.values()]),
        np.full(len(codes), np.inf),
    )
    if len(sizes) > 1:
        to_stranger[probed] = distances[probed, distances.nearest_stranger(probed, codes)]
    for code, some in probes.items():
        mates = np.sort(distances[some[:, None], members[code]])[:, sizes[code] // 2]
        alike[code] = 2 * np.sum(mates < limits[code] * to_stranger[some]) >= len(some)
    return alike


def _chance(count: int, expected: float) -> float:
    """A bound on the chance of so many rare events."""
    return float(np.exp(min(np.log((expected + 1e-300) / np.arange(1, count + 1)).sum(), 0)))
