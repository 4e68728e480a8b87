"""Read samples into the files of a feature store, decompressing each once.

Which features vary is known only at the end, so the first few samples serve as a pilot. They give
a reference value for each feature, and what is stored is the difference from it: float32 then loses
nothing to an offset, and a constant feature is exactly 0. Features that vary in the pilot and
are not 0 go into dense tiles. Of the others (background, or tissue that few lesions reach) only the non-zero
differences are kept, as scattered entries.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice
from pathlib import Path
from threading import Lock

import numpy as np

from nipype_pronto.core.arrays import Bools, Floats, Ints
from nipype_pronto.core.parallel import ordered_map
from nipype_pronto.core.progress import counter
from nipype_pronto.errors import collecting, raise_problems
from nipype_pronto.io.spaces import open_space
from nipype_pronto.io.spaces.base import Reader, Values
from nipype_pronto.io.store.masks import read_mask
from nipype_pronto.io.store.profiles import Profile, profile
from nipype_pronto.io.store.reading import (
    PROGRESS,
    cleaned_samples,
    header_notes,
    header_problems,
    open_sources,
    raw_samples,
)
from nipype_pronto.io.store.store import Shard
from nipype_pronto.io.store.tiles import BATCH_ROWS, Batch, Entries, Tiles, pack
from nipype_pronto.io.study.sources import ModalitySource, SampleFile

PILOT_SAMPLES = 3
MOSTLY = 0.7
BATCH_VALUES = 2**23


def measure(modality: ModalitySource, mask: str | None, threshold: float | None) -> tuple[int, int]:
    """Size a modality from its first header and its mask, without reading the samples.

    Parameters
    ----------
    modality, mask, threshold
        As for `mask_shard`.

    Returns
    -------
    tuple of int
        The number of samples, and the most features that there can be.
    """
    space = open_space(modality)
    positions, _ = read_mask(mask, threshold, space)
    return modality.n_samples, space.size if positions is None else len(positions)


def mask_shard(
    modality: ModalitySource,
    mask: str | None,
    threshold: float | None,
    folder: Path,
    shard: tuple[int, int] = (0, 1),
) -> Shard:
    """Read a share of a modality's samples, and write their values inside the mask to disk.

    Parameters
    ----------
    modality
        Its files or columns.
    mask, threshold
        The mask's path, and the value above which it is inside. None for no mask, or a binary one.
    folder
        Where to write.
    shard
        (i, n): read part i of n, counted from 0.

    Returns
    -------
    Shard
        For `gather_shards`.
    """
    space = open_space(modality)
    index, count = shard
    if (table := modality.values) is not None:
        everyone = tuple(range(len(table)))
        readers = [Reader(SampleFile((modality.name,), everyone, everyone), lambda _: [table], len(table))]
        positions, notes = read_mask(None, None, space)
    else:
        # Every shard checks every header, so that all fail at once and with the whole list.
        problems: list[str] = []
        with collecting(problems):
            positions, notes = read_mask(mask, threshold, space)
        readers, unreadable = open_sources(space, modality.sources)
        if unreadable:
            problems += header_problems(modality.sources) or unreadable
        raise_problems(problems)
        notes += space.reading_notes(modality.sources[0])
    mine = readers[len(readers) * index // count : len(readers) * (index + 1) // count]
    rows = tuple(row for reader in mine for row in reader.source.rows)
    folder.mkdir(parents=True, exist_ok=True)
    stem = folder.absolute() / f"shard{index}of{count}"
    writer = _ShardWriter(modality, readers, positions, stem, len(rows))
    totals = writer.write_all(mine)
    np.savez(
        stem.with_suffix(".npz"),
        positions=np.empty(0, np.intp) if positions is None else positions,
        reference=writer.reference,
        dense=writer.tiled,
        non_finite=writer.non_finite,
        sums=totals.sums.ravel()[: len(writer.tiled)],
        varies=totals.varies.ravel()[: len(writer.tiled)],
        background=totals.background,
        profiles=np.array(totals.profiles, float),
    )
    labels = modality.labels()
    return Shard(
        name=modality.name,
        space=space,
        rows=rows,
        labels=tuple(labels[row] for row in rows),
        tiles=writer.tiles,
        entries=str(writer.entries),
        batches=tuple(totals.batches),
        arrays=str(stem.with_suffix(".npz")),
        missing=tuple(totals.missing),
        notes=(*notes, *header_notes(readers)),
    )


def _rounding(reader: Reader) -> float:
    """How far from 0 the background of a file's samples may be. Residuals have exact zeros."""
    return reader.rounding if reader.source.nuisance is None else 0.0


@np.errstate(all="ignore")
def _plan_storage(
    readers: Sequence[Reader], positions: Ints | None, all_dense: bool
) -> tuple[Values, Bools, Ints]:
    """Decide from the first samples how to store the m features in the mask. Every shard decides alike.

    Returns the (m,) reference values (0 for residuals), which (m,) features are not finite, and the
    indices of those that go into tiles.
    """

    samples, problems = list[Values](), list[str]()
    enough = 1 if len(readers[0].source.rows) >= PILOT_SAMPLES else PILOT_SAMPLES
    for reader in readers[:enough]:
        with collecting(problems):
            samples += list(islice(chain.from_iterable(raw_samples(reader, positions)), PILOT_SAMPLES))
    if not samples:
        raise_problems(problems)  # Otherwise they come up again, beside those of later files.
    reference, non_finite = samples[0], ~np.isfinite(samples[0])
    varies = np.zeros(len(reference), bool)
    for sample in samples[1:]:
        non_finite |= ~np.isfinite(sample)
        varies |= sample != reference
        reference = np.minimum(reference, sample)  # Of lesion maps, this is nearly all 0.
    dense = ~non_finite
    if not all_dense and np.count_nonzero(varies & dense) < MOSTLY * np.count_nonzero(dense):
        dense &= varies & (reference != 0)
    if any(reader.source.nuisance is not None for reader in readers):
        reference = np.zeros(len(reference), np.float32)
    return reference, non_finite, np.flatnonzero(dense)


@dataclass
class _Totals:
    """Statistics of some consecutive rows. They are added in order, so threads change no digit."""

    sums: Floats
    """(tiles, width) sums of the differences from the reference."""
    varies: Bools
    """(tiles, width) whether any difference is not 0."""
    background: Bools
    """(m,) within rounding of 0 in every row. Empty if all files have exact zeros."""
    profiles: list[Profile] = field(default_factory=list)
    batches: list[Batch] = field(default_factory=list)
    missing: list[int] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)

    def add(self, other: "_Totals") -> None:
        self.sums += other.sums
        self.varies |= other.varies
        self.background &= other.background
        self.profiles += other.profiles
        self.batches += other.batches
        self.missing += other.missing
        self.problems += other.problems


class _ShardWriter:
    """Turns samples into tiles and entries, on several threads."""

    def __init__(
        self, modality: ModalitySource, readers: list[Reader], positions: Ints | None, stem: Path, rows: int
    ) -> None:
        """Plan the files for `rows` of the modality's samples, given the readers of all of them."""
        is_table = modality.values is not None
        self.reference, self.non_finite, self.tiled = _plan_storage(readers, positions, all_dense=is_table)
        dtype = "float64" if is_table else "float32"
        self.tiles = Tiles.plan(stem.with_suffix(".tiles"), rows, len(self.tiled), modality.n_samples, dtype)
        self.positions, self.entries = positions, stem.with_suffix(".entries")
        self.shape = (self.tiles.count, self.tiles.width)
        self.dense = np.resize(self.tiled, self.shape)
        self.dense_reference = self.reference[self.dense]
        self.size, self.rounded = len(self.reference), any(map(_rounding, readers))
        self.all_dense = len(self.tiled) == self.size
        if self.all_dense and positions is not None:  # Pick straight into the padded tiles.
            self.positions = positions[self.dense.ravel()]
        self.scattered = ~self.non_finite
        self.scattered[self.tiled] = False
        self.any_scattered = bool(self.scattered.any())
        # Small studies get small batches, so that the threads finish together.
        self.batch_rows = int(np.clip(BATCH_VALUES // max(self.dense.size, 1), 1, BATCH_ROWS))
        self.batch_rows = min(self.batch_rows, max(4, rows // 20))
        self.advance = counter(PROGRESS, rows)
        self.lock = Lock()

    def write_all(self, readers: Sequence[Reader]) -> _Totals:
        Path(self.tiles.path).write_bytes(b"")
        self.entries.write_bytes(b"")
        jobs: list[tuple[int, list[Reader]]] = []
        row = 0
        for reader in readers:
            if not jobs or row - jobs[-1][0] >= self.batch_rows:
                jobs.append((row, []))
            jobs[-1][1].append(reader)
            row += len(reader.source.rows)
        overall = self._new_totals()
        for totals in ordered_map(self._write_job, jobs):
            with np.errstate(all="ignore"):
                overall.add(totals)
        raise_problems(overall.problems)
        return overall

    def _new_totals(self) -> _Totals:
        return _Totals(
            np.zeros(self.shape), np.zeros(self.shape, bool), np.ones(self.size * self.rounded, bool)
        )

    def _samples(self, readers: Iterable[Reader], totals: _Totals) -> Iterator[Values]:
        for reader in readers:
            with collecting(totals.problems):
                for chunk in cleaned_samples(reader, self.positions, self.entries.parent):
                    if self.rounded:
                        values, limit = chunk[:, : self.size], _rounding(reader)
                        totals.background &= ((values <= limit) & (values >= -limit)).all(axis=0)
                    yield from chunk

    def _write_job(self, job: tuple[int, list[Reader]]) -> _Totals:
        (first_row, readers), totals = job, self._new_totals()
        samples = self._samples(readers, totals)
        buffer = np.empty((self.tiles.count, self.batch_rows, self.tiles.width), self.tiles.dtype)
        with np.errstate(all="ignore"):
            while entries := [
                self._encode(sample, row, buffer[:, row], totals)
                for row, sample in enumerate(islice(samples, self.batch_rows))
            ]:
                self._flush(first_row, buffer[:, : len(entries)], np.concatenate(entries), totals)
                first_row += len(entries)
        return totals

    def _encode(self, sample: Values, row: int, out: Floats, totals: _Totals) -> Entries:
        """Put a sample's dense differences in `out`, and return its others."""
        precision = np.result_type(sample, self.reference, self.tiles.dtype)
        if self.all_dense and len(sample) == self.dense.size:
            dense, sample = sample.reshape(self.shape), sample[: self.size]
        else:
            dense = sample.take(self.dense, mode="wrap")
        np.subtract(dense, self.dense_reference, out=out, dtype=precision)
        finite = np.count_nonzero(np.isfinite(sample)) if sample.dtype.kind == "f" else len(sample)
        totals.missing.append(len(sample) - int(finite))
        columns = np.empty(0, np.intp)
        if self.any_scattered:
            differs = sample != self.reference
            columns = np.flatnonzero(np.logical_and(differs, self.scattered, out=differs))
        others = sample[columns]
        differences = np.subtract(others, self.reference[columns], dtype=precision)
        # The rest of the sample is background, so its profile need not look there.
        totals.profiles.append(profile(np.append(dense, others), np.append(out, differences)))
        return pack(columns, row, differences)

    def _flush(self, first_row: int, batch: Floats, entries: Entries, totals: _Totals) -> None:
        totals.sums += batch.sum(axis=1, dtype=np.float64)
        totals.varies |= (batch != 0).any(axis=1)
        self.tiles.write(first_row, batch)
        entries.sort(kind="stable")  # This kind merges the rows, each of which is in order.
        if len(entries):
            with self.lock, self.entries.open("ab") as file:
                totals.batches.append((first_row, file.tell(), len(entries)))
                file.write(entries.data)
        self.advance(batch.shape[1])
