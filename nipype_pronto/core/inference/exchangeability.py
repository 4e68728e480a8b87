"""Which samples may exchange their labels."""

from itertools import groupby
from math import exp, lgamma

import numpy as np

from nipype_pronto.core.arrays import Floats, Ints
from nipype_pronto.core.data.groups import combine, constant_within, first_rows, group_means, same_partition
from nipype_pronto.core.data.samples import Samples

Swaps = Ints
"""(S, 2, length): pairs of stretches of units. No unit is in two of them."""
LENGTH_RATIO = 1.3
"""Blocks of 4 and of 5 volumes differ only by how the scans fell."""


def id_order(samples: Samples) -> Ints:
    """Rows sorted by id. Random draws follow it, so that the table's order changes nothing."""
    return np.argsort(np.array(samples.ids), kind="stable")


def block_lengths(samples: Samples) -> Ints | None:
    """(N,) codes that blocks of about one length share. None if there are no blocks, or all share one."""
    if samples.blocks is None:
        return None
    sizes, shortest = np.bincount(samples.blocks)[samples.blocks], [0]
    for size in np.unique(sizes).tolist():
        shortest += [size] * (size > LENGTH_RATIO * shortest[-1])
    return np.searchsorted(shortest, sizes, "right") if len(shortest) > 2 else None


class ExchangeabilityBlocks:
    """Units that change places within cells, and cells that change places within families.

    A group, participant or block with one label is a unit. One with several is a cell of smaller units.
    Strata and, if given, folds and the `lengths` of blocks divide the cells further. Units are numbered cell
    by cell.
    """

    def __init__(self, samples: Samples, folds: Ints | None = None, lengths: Ints | None = None) -> None:
        order = id_order(samples)
        units, cells = _units_and_cells(samples, order)
        limits = [
            spans(units, limit[order]) for limit in (samples.strata, folds, lengths) if limit is not None
        ]
        cells = combine(cells, *limits)
        first = first_rows(units)
        by_cell = np.argsort(cells[first], kind="stable")
        self.unit_of_row = np.argsort(by_cell)[units][np.argsort(order)]
        self.row_of_unit = order[first[by_cell]]
        self.cell_of_unit = cells[first[by_cell]]
        self.cell_sizes = sizes = np.bincount(self.cell_of_unit)
        self.cell_starts = np.cumsum(sizes) - sizes
        self.family_of_cell = _families(samples, order, cells, sizes, limits)

    def donors(self, keys: Floats) -> Ints:
        """(B, units): whose label each unit gets, from (B, `n_keys`) uniform random numbers."""
        n_units, cells = len(self.row_of_unit), self.cell_of_unit
        donors = np.argsort(keys[:, :n_units] + cells)
        if self.family_of_cell is None:
            return donors
        by_family = np.argsort(self.family_of_cell, kind="stable")
        donor_cells = np.argsort(keys[:, n_units:] + self.family_of_cell)[:, np.argsort(by_family)]
        moves = self.cell_starts[donor_cells] - self.cell_starts
        return np.take_along_axis(donors, np.arange(n_units) + moves[:, cells], axis=1)

    def swaps(self, keys: Floats, rng: np.random.Generator) -> list[Swaps]:
        """Pairs of units in each cell, and of cells in each family, with neighbouring (units,) keys."""
        swaps = [_pairs(self.cell_of_unit, keys, rng)[..., None]]
        if self.family_of_cell is not None:
            pairs = _pairs(self.family_of_cell, keys[self.cell_starts], rng)
            for size, run in groupby(pairs, lambda pair: int(self.cell_sizes[pair[0]])):
                swaps.append(self.cell_starts[np.array(list(run))][..., None] + np.arange(size))
        return swaps

    @property
    def n_keys(self) -> int:
        return len(self.row_of_unit) + (0 if self.family_of_cell is None else len(self.family_of_cell))

    def distinct(self, labels: Floats) -> float:
        """In how many different ways these labels of the units can be arranged, up to 1e18."""
        log_count = _log_orders(self.cell_of_unit) - _log_orders(combine(self.cell_of_unit, labels))
        if self.family_of_cell is not None:
            contents = _codes([tuple(sorted(part)) for part in np.split(labels, self.cell_starts[1:])])
            log_count += _log_orders(self.family_of_cell) - _log_orders(
                combine(self.family_of_cell, contents)
            )
        return min(round(exp(min(log_count, 50))), 1e18)

    @property
    def pool_of_unit(self) -> Ints:
        """A code shared by the units that can get each other's labels."""
        return self.cell_of_unit if self.family_of_cell is None else self.family_of_cell[self.cell_of_unit]

    def within_pools(self, values: Floats) -> Floats:
        """(units, k) values less their pool's mean: the part of them that shuffles can move."""
        pools = combine(self.pool_of_unit)
        return values - group_means(pools, values)[pools]


def _pairs(codes: Ints, keys: Floats, rng: np.random.Generator) -> Ints:
    """(S, 2) disjoint pairs of positions with one code and neighbouring keys, in random order."""
    order = np.lexsort((rng.random(len(codes)), keys, codes))
    ordered = codes[order]
    firsts = np.flatnonzero((np.arange(len(codes)) - ordered.searchsorted(ordered))[:-1] % 2 == 0)
    firsts = rng.permutation(firsts[ordered[firsts] == ordered[firsts + 1]])
    return np.column_stack([order[firsts], order[firsts + 1]])


def _units_and_cells(samples: Samples, order: Ints) -> tuple[Ints, Ints]:
    """The unit and the cell of each row of `order`."""
    target = samples.target[order]
    nested: Ints = np.zeros(len(order), np.int64)
    cells = nested
    for level in (samples.groups, samples.participants, samples.blocks, np.arange(len(order))):
        if level is not None:
            settled = constant_within(nested, target) & (len(np.unique(nested)) > 1)
            cells = np.where(settled, cells, cells.max() + 1 + nested)
            nested = combine(nested, np.where(settled, -1, level[order]))
    return nested, cells


def spans(units: Ints, values: Ints) -> Ints:
    """For each row, a code for the set of values in its unit: one in two strata changes with its like."""
    held: list[set[int]] = [set() for _ in range(units.max() + 1)]
    for unit, value in zip(units.tolist(), values.tolist(), strict=True):
        held[unit].add(value)
    return _codes([frozenset(span) for span in held])[units]


def _families(samples: Samples, order: Ints, cells: Ints, sizes: Ints, limits: list[Ints]) -> Ints | None:
    """In regression, participants with equally many scans also exchange their whole sets of labels.

    A number such as age differs far more between people than between visits, and would else go untested.
    """
    if samples.classes or samples.blocks is not None or samples.participants is None:
        return None
    if not same_partition(samples.participants, samples.group_codes):
        return None
    people, first = samples.participants[order], first_rows(cells)
    varies = ~constant_within(people, samples.target[order])
    whole = (varies & constant_within(people, cells))[first]
    if not whole.any():
        return None
    return combine(np.where(whole, -sizes, np.arange(len(sizes))), *(limit[first] for limit in limits))


def _codes(items: list) -> Ints:
    known: dict[object, int] = {}
    return np.array([known.setdefault(item, len(known)) for item in items])


def _log_orders(codes: Ints) -> float:
    return sum(lgamma(size + 1) for size in np.bincount(codes))
