"""The feature store: the shards' files, seen as one centred matrix of the features that are kept."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from nipype_pronto.core.arrays import Bools, Floats, Ints
from nipype_pronto.errors import InputError
from nipype_pronto.io.spaces import Space
from nipype_pronto.io.store.profiles import Profile
from nipype_pronto.io.store.tiles import Batch, Entries, Tiles, block_width, count_before, read_into, unpack
from nipype_pronto.io.store.units import (
    Ranges,
    check_columns,
    check_samples,
    column_ranges,
    feature_names,
    sample_ranges,
)

FILES_NAMED = 3


@dataclass(frozen=True)
class Shard:
    """Some samples, as differences from a reference that all shards share."""

    name: str
    space: Space
    rows: tuple[int, ...]
    labels: tuple[str, ...]
    tiles: Tiles
    entries: str
    batches: tuple[Batch, ...]
    arrays: str
    """The file with the mask, the reference, and sums over these rows."""
    missing: tuple[int, ...]
    """For each row, its values in the mask that are not finite."""
    notes: tuple[str, ...]

    def read_entries(self, offsets: Sequence[int], lengths: Sequence[int]) -> Entries:
        """Join the runs of entries that start at some byte offsets."""
        entries, start = np.empty(sum(lengths), np.uint64), 0
        with Path(self.entries).open("rb") as file:
            for offset, length in zip(offsets, lengths, strict=True):
                read_into(file, offset, entries[start : (start := start + length)])
        return entries


@dataclass(frozen=True)
class Store:
    """A modality's (N, p) centred features on disk, read a block of columns at a time.

    It has the interface of core's `Features`, and pickles without its arrays.
    """

    shards: tuple[Shard, ...]
    blocks: tuple[slice, ...]
    arrays: str
    notes: tuple[str, ...]
    ranges: Ranges = field(default_factory=dict)
    """What new samples in the same units stay within."""

    def __getstate__(self) -> dict[str, Any]:
        return {declared.name: getattr(self, declared.name) for declared in fields(self)}

    @property
    def name(self) -> str:
        return self.shards[0].name

    @property
    def space(self) -> Space:
        return self.shards[0].space

    @property
    def n_samples(self) -> int:
        return sum(len(shard.rows) for shard in self.shards)

    @property
    def labels(self) -> list[str]:
        """Where each sample came from."""
        pairs = sorted(pair for shard in self.shards for pair in zip(shard.rows, shard.labels, strict=True))
        return [label for _, label in pairs]

    @property
    def files(self) -> list[str]:
        """All that must stay on disk, the shards' files among them."""
        files = [path for one in self.shards for path in (one.tiles.path, one.entries, one.arrays)]
        return [self.arrays, *files]

    @property
    def mean(self) -> Floats:
        return self._loaded["mean"]

    @property
    def indices(self) -> Ints:
        """(p,) ascending: each feature's position in the space's flat vector."""
        return self._loaded["indices"]

    @cached_property
    def _loaded(self) -> dict[str, Any]:
        with np.load(self.arrays) as arrays:
            return dict(arrays)

    @cached_property
    def _rows(self) -> list[Ints]:
        return [np.array(shard.rows) for shard in self.shards]

    def read(self, block: int) -> Floats:
        """A new (N, width) array of centred features: float32, or float64 for columns of the table."""
        features = self.blocks[block]
        shift, slots = self._loaded["shift"][features], self._loaded["slots"][features]
        if (slots < 0).all():
            values = np.tile(-shift, (self.n_samples, 1))
        else:
            values = self._read_dense(slots)
            values -= shift
        if (slots < 0).any():
            self._add_entries(block, values, shift)
        return values

    def _read_dense(self, slots: Ints) -> Floats:
        """The tiles' columns at `slots`, and 0 where a slot is negative."""
        width, dense = self.shards[0].tiles.width, slots >= 0
        first, last = slots[dense][[0, -1]]
        tiles = [self._read_tile(tile) for tile in range(first // width, last // width + 1)]
        values = tiles[0] if len(tiles) == 1 else np.hstack(tiles)
        if dense.all() and len(slots) == values.shape[1]:
            return values
        values = values.take(np.where(dense, slots, first) - first // width * width, axis=1, mode="wrap")
        if not dense.all():
            values *= dense.astype(values.dtype)
        return values

    def _read_tile(self, tile: int) -> Floats:
        values = np.empty((self.n_samples, self.shards[0].tiles.width), self.shards[0].tiles.dtype)
        for shard, rows in zip(self.shards, self._rows, strict=True):
            if (np.diff(rows) == 1).all():
                shard.tiles.read(tile, values[rows[0] : rows[-1] + 1])
            else:
                shard.tiles.read(tile, unordered := np.empty_like(values[: len(rows)]))
                values[rows] = unordered
        return values

    def _add_entries(self, block: int, values: Floats, shift: Floats) -> None:
        kept = self._loaded["kept"][self.blocks[block]]
        column_of = np.full(kept[-1] - kept[0] + 2, -1)  # The last stands for any dropped feature beyond.
        column_of[kept - kept[0]] = np.arange(len(kept))
        for number, (shard, rows) in enumerate(zip(self.shards, self._rows, strict=True)):
            starts, stops = self._loaded[f"cuts{number}"][block : block + 2]
            if not len(used := np.flatnonzero(stops > starts)):
                continue
            first_rows, offsets, _ = np.transpose([shard.batches[batch] for batch in used])
            lengths = (stops - starts)[used]
            entries = shard.read_entries((offsets + 8 * starts[used]).tolist(), lengths.tolist())
            features, within, differences = unpack(entries)
            columns = column_of.take(features - kept[0], mode="clip")
            targets = rows[within + first_rows.repeat(lengths)] * len(kept) + columns
            centred = differences - shift[columns]
            values.ravel()[targets[columns >= 0]] = centred[columns >= 0]


def gather_shards(shards: Sequence[Shard], folder: Path) -> Store:
    """Join shards into a store of the features that are finite in all samples and vary.

    It is an `InputError` if no feature is left, or if some samples are in other units than the rest.

    Parameters
    ----------
    shards
        All shards of one modality, from `mask_shard`. Their files are not copied, and must stay.
    folder
        Where to write the features' positions and means.

    Returns
    -------
    Store
    """
    shards = [shard for shard in shards if shard.rows]
    first, n_samples = shards[0], sum(len(shard.rows) for shard in shards)
    with np.load(first.arrays) as arrays:
        positions, reference = arrays["positions"], arrays["reference"]
        dense, non_finite = arrays["dense"], arrays["non_finite"]
    with np.errstate(all="ignore"):
        sums, varies, background = _add_up(shards, dense, len(reference))
    non_finite |= ~np.isfinite(sums)
    background &= varies & ~non_finite
    kept = np.flatnonzero(varies & ~non_finite & ~background)
    lost = positions[non_finite] if len(positions) else np.flatnonzero(non_finite)
    notes = _notes(shards, len(non_finite), lost, int(background.sum()), len(kept))
    slots = np.full(len(reference), -1, np.int32)
    slots[dense] = np.arange(len(dense))
    slots = slots[kept]
    bounds = _block_bounds(slots, first.tiles.width, block_width(n_samples))
    shift = (sums[kept] / n_samples).astype(first.tiles.dtype)
    edges = np.append(kept[bounds[:-1]], kept[-1] + 1)
    cuts: dict[str, Any] = {f"cuts{number}": _cuts(shard, edges) for number, shard in enumerate(shards)}
    folder.mkdir(parents=True, exist_ok=True)
    path = folder.absolute() / "store.npz"
    np.savez(
        path,
        indices=positions[kept] if len(positions) else kept,
        mean=np.add(reference[kept], shift, dtype=np.float64),
        shift=shift,
        kept=kept.astype(np.int32),
        slots=slots,
        **cuts,
    )
    store = Store(tuple(shards), tuple(slice(*pair) for pair in pairwise(bounds)), str(path), notes)
    return replace(store, ranges=_checked_ranges(store))


def _checked_ranges(store: Store) -> Ranges:
    """Check that the samples share their units, and return the limits for new samples."""
    if names := feature_names(store.name, store.space, store.indices):
        values = np.hstack([store.read(block) for block in range(len(store.blocks))]) + store.mean
        check_columns(names, values)
        sd = values.std(axis=0)
        return column_ranges(store.mean, sd, values.min(axis=0) > -1e-6 * sd)
    profiles = np.empty((store.n_samples, len(Profile._fields)))
    for shard in store.shards:
        with np.load(shard.arrays) as arrays:
            profiles[list(shard.rows)] = arrays["profiles"]
    check_samples(store.name, profiles, store.labels)
    return sample_ranges(profiles)


def _add_up(shards: Sequence[Shard], dense: Ints, size: int) -> tuple[Floats, Bools, Bools]:
    """Each feature's sum of differences, whether any is not 0, and whether it is only a rounded zero."""
    sums, varies, background = np.zeros(size), np.zeros(size, bool), np.ones(size, bool)
    for shard in shards:
        with np.load(shard.arrays) as arrays:
            sums[dense] += arrays["sums"]
            varies[dense] |= arrays["varies"]
            background &= zeros if len(zeros := arrays["background"]) else False
        for _, offset, length in shard.batches:
            features, _, differences = unpack(shard.read_entries([offset], [length]))
            np.add.at(sums, features, differences.astype(np.float64))
            varies[features[differences != 0]] = True
    return sums, varies, background


def _block_bounds(slots: Ints, tile_width: int, width: int) -> list[int]:
    """Cut where tiles end, so that most blocks are one tile; join thin ones and split wide ones."""
    tile_of = np.maximum.accumulate(slots).clip(0) // max(tile_width, 1)
    bounds = [0]
    for stop in [*(np.flatnonzero(np.diff(tile_of)) + 1).tolist(), len(slots)]:
        span = stop - bounds[-1]
        if span >= width / 2 or stop == len(slots):
            cuts = np.linspace(bounds[-1], stop, max(1, round(span / width)) + 1)
            bounds += cuts[1:].round().astype(int).tolist()
    return bounds


def _cuts(shard: Shard, edges: Ints) -> Ints:
    """(blocks + 1, batches): how many of each batch's entries come before each block."""
    cuts = np.empty((len(edges), len(shard.batches)), np.int64)
    for number, (_, offset, length) in enumerate(shard.batches):
        cuts[:, number] = count_before(shard.read_entries([offset], [length]), edges)
    return cuts


def _notes(shards: Sequence[Shard], size: int, lost: Ints, background: int, kept: int) -> tuple[str, ...]:
    """Say what was left out, such as the `lost` positions that are not finite; raise if that is all."""
    name, unit, notes = shards[0].name, shards[0].space.unit, list(shards[0].notes)
    counts = [pair for shard in shards for pair in zip(shard.missing, shard.labels, strict=True)]
    least = min(count for count, _ in counts)
    worst = sorted((pair for pair in counts if pair[0] > least), key=lambda pair: -pair[0])[:FILES_NAMED]
    named = ", ".join(f"{label} ({count:,})" for count, label in worst)
    culprits = f" The most are in {named}." if worst else ""
    if (non_finite := len(lost)) and (cause := shards[0].space.explain_missing(lost)):
        culprits += f" {cause}"
    if non_finite == size:
        raise InputError(
            f"No feature of {name} is left: each of the {size:,} {unit} is NaN or infinite in some sample."
            f"{culprits} Leave out or repair such samples."
        )
    if non_finite:
        notes.append(
            f"{non_finite:,} {unit} are NaN or infinite in at least one sample, and were left out.{culprits}"
        )
    if not kept:
        raise InputError(
            f"No feature of {name} is left: all {size - non_finite:,} finite {unit} are the same in every "
            f"sample.{culprits} Check the mask, and that the samples differ."
        )
    if background:
        notes.append(
            f"{background:,} {unit} are background, and were left out: they are 0 in every sample, "
            "but for the rounding of integers with scale factors."
        )
    if constant := size - non_finite - background - kept:
        notes.append(f"{constant:,} {unit} are the same in every sample, and were left out.")
    return tuple(notes)
