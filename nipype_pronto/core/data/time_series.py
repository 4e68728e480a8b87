"""Telling consecutive fMRI volumes from independent images that are merely stored in a row."""

import numpy as np

from nipype_pronto.core.arrays import Floats, Ints
from nipype_pronto.core.data.distances import SquaredDistances
from nipype_pronto.core.data.groups import first_rows
from nipype_pronto.core.data.samples import RowOrder, Samples

SHORTEST_SERIES = 10
"""Rows of a run. Fewer may be a person's visits."""
FEWEST_STEPS = 8
EVIDENT, LIKELY = 4.0, 2.5
"""The z that shows a time series, and the z that confirms one where the design suggests it."""
NEGLIGIBLE, HARMFUL = 0.03, 0.4
"""Correlations between neighbouring volumes."""
ORDERS = 200


def is_time_series(distances: SquaredDistances, samples: Samples, order: RowOrder, copies: Ints) -> bool:
    """Whether neighbouring rows of a run are serially correlated.

    No test here responds to a mean that changes in steps, as it does from one class, run or site to the
    next. Where a time series is expected, it takes evidence to say that the rows are none.

    Parameters
    ----------
    distances : (N, N) squared distances.
    samples : Their classes say only which steps between rows may hold a class's effect.
    order : The run and the position of each row.
    copies : (N,) a code that near-copies share, as their likeness is explained already.
    """
    limit = LIKELY if order.expected or is_block_design(samples, order) else EVIDENT

    def cosine(quartets: Ints) -> tuple[float, float]:
        quartets = quartets[copies[quartets[:, 1]] != copies[quartets[:, 2]]]
        if samples.classes:
            labels = samples.target[quartets]
            quartets = quartets[(labels[:, 0] == labels[:, 1]) | (labels[:, 2] == labels[:, 3])]
        return _step_cosine(distances, quartets)

    # A weak correlation r between neighbours turns one step against the next but one, by about -r / 2.
    mean, error = cosine(_windows(order, 3)[:, None] + np.arange(4))
    if -mean > max(limit * error, NEGLIGIBLE / 2) or _betweenness(distances, order) > limit:
        return True
    # Classes that change with every row are shuffled one by one either way.
    matters = not samples.classes or order.blocks.max() + 1 < len(samples)
    if order.expected and matters and 2 * error - mean > HARMFUL / 2:
        return True
    # Subjects sorted by age or site change slowly too, so that counts only if the design suggests a series.
    if limit == EVIDENT:
        return False
    mean, error = cosine(_long_steps(order))
    return mean > max(limit * error, NEGLIGIBLE / 2) or _closeness(distances, order, copies) > limit


def is_block_design(samples: Samples, order: RowOrder) -> bool:
    """Whether the classes take turns in stretches of several rows."""
    sizes = np.bincount(order.blocks)
    return bool(len(sizes) >= 2 * len(samples.classes) > 0 and np.median(sizes) >= 3)


def _closeness(distances: SquaredDistances, order: RowOrder, copies: Ints) -> float:
    """The z of how much closer a block's neighbouring rows are than in random orders of the same rows."""
    rows = np.sort(first_rows(copies))
    blocks = np.cumsum(np.r_[0, np.diff(order.blocks[rows]) != 0])
    keys = np.random.default_rng(0).random((ORDERS, len(rows)))
    keys[0] = np.arange(len(rows)) / len(rows)
    orders = rows[np.argsort(keys + blocks)]
    sums, count = np.zeros(ORDERS), 0
    for lag in (1, 1, 2):
        first = np.flatnonzero(blocks[lag:] == blocks[:-lag])
        sums += np.log(distances[orders[:, first], orders[:, first + lag]] + 1e-300).sum(axis=1)
        count += len(first)
    gain = sums[1:].mean() - sums[0]
    return float(gain / sums[1:].std()) if gain > max(count, 1) * NEGLIGIBLE / 5 else 0.0


def _long_steps(order: RowOrder) -> Ints:
    """(k, 4) rows that make two steps, each over a third of their run. A drift makes them agree."""
    quartets = [np.empty((0, 4), np.intp)]
    sizes = np.bincount(order.runs)
    for rows in np.split(np.argsort(order.runs, kind="stable"), np.cumsum(sizes)[:-1]):
        if len(rows) >= SHORTEST_SERIES:
            lag = len(rows) // 3
            starts = range(len(rows) - 2 * lag - 1)
            quartets.append(rows[np.add.outer(starts, [0, lag, lag + 1, 2 * lag + 1])])
    return np.concatenate(quartets)


def _windows(order: RowOrder, span: int) -> Ints:
    """The rows that the next `span` rows follow with no break, in one run."""
    rows = np.arange(max(len(order.runs) - span, 0))
    breaks = np.cumsum(np.r_[0, (np.diff(order.runs) != 0) | (np.diff(order.positions) != 1)])
    long = order.expected | (np.bincount(order.runs)[order.runs[rows]] >= SHORTEST_SERIES)
    return rows[(breaks[rows] == breaks[rows + span]) & long]


def _betweenness(distances: SquaredDistances, order: RowOrder) -> float:
    """The z of how often the middle of three rows lies between the others, which finds a smooth series.

    That is so in a third of independent rows, and in half of those around a step.
    """
    first = _windows(order, 2)
    middle, last = first + 1, first + 2
    between = distances[first, last] > np.maximum(distances[first, middle], distances[middle, last])
    return float((2 * between.sum() - len(first)) / np.sqrt(max(len(first), 1)))


def _step_cosine(distances: SquaredDistances, quartets: Ints) -> tuple[float, float]:
    """The mean cosine between the steps from row 0 to 1 and from 2 to 3 of each quartet, and its error.

    The steps share no row, so among independent rows the mean is 0.
    """
    if len(quartets) < FEWEST_STEPS:
        return 0.0, np.inf

    def between(first: int, second: int) -> Floats:
        return distances[quartets[:, first], quartets[:, second]]

    products = (between(1, 2) + between(0, 3) - between(1, 3) - between(0, 2)) / 2
    cosines = np.clip(products / np.maximum(np.sqrt(between(0, 1) * between(2, 3)), 1e-150), -1, 1)
    # Overlapping quartets correlate by a quarter.
    return float(cosines.mean()), float(cosines.std(ddof=1) * np.sqrt(1.5 / len(cosines)))


def target_is_smooth(target: Floats, order: RowOrder) -> bool:
    """Whether a numeric target is correlated from each block to the next one that touches it."""
    rows = first_rows(order.blocks)
    rows = rows[rows > 0]
    rows = rows[(order.runs[rows] == order.runs[rows - 1]) & (np.diff(order.positions)[rows - 1] <= 2)]
    if len(rows) < FEWEST_STEPS:
        return False
    values = target - (np.bincount(order.runs, target) / np.bincount(order.runs))[order.runs]
    before, after = values[rows - 1], values[rows]
    return bool(before @ after > LIKELY * np.sqrt((before @ before) * (after @ after) / len(rows)) > 0)
