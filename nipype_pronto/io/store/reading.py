"""Read sample files as flat vectors. Training and prediction both read through here."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path

import numpy as np

from nipype_pronto.core.arrays import Floats, Ints
from nipype_pronto.core.data.design_matrix import orthonormal_basis
from nipype_pronto.core.parallel import ordered_map, thread_count
from nipype_pronto.core.progress import counter
from nipype_pronto.errors import InputError, collecting, raise_problems
from nipype_pronto.io.spaces import open_space
from nipype_pronto.io.spaces.base import Reader, Space, Values, remark_notes
from nipype_pronto.io.spaces.columns import ColumnSpace
from nipype_pronto.io.spaces.connectome import open_connectome
from nipype_pronto.io.store.nuisance import residuals, weighted_sums
from nipype_pronto.io.study.sources import ModalitySource, SampleFile

PROGRESS = "Reading images"
STEP = 4
"""Chunks that a thread reads from one file before handing them over."""


def cleaned_samples(reader: Reader, positions: Ints | None, scratch: Path | None = None) -> Iterator[Values]:
    """Yield a file's samples in row order, as (k, positions), with drift and confounds removed."""
    source = reader.source
    if source.nuisance is None:
        return raw_samples(reader, positions)
    basis = orthonormal_basis(source.nuisance)
    chunks, chosen = _all_volumes(reader, positions), source.volumes or (0,)
    if source.beta_weights is None:
        return residuals(chunks, basis, chosen, scratch, source.zscore)
    # The weights give nothing to the nuisance regressors, so residuals have the betas of the run itself.
    cleaned = residuals(chunks, basis, range(len(basis)), scratch, source.zscore)
    return weighted_sums(cleaned, source.beta_weights[list(chosen)])


def raw_samples(reader: Reader, positions: Ints | None) -> Iterator[Values]:
    """Yield a file's samples as they are stored, as (k, positions)."""
    if reader.source.volumes is None:
        yield from _all_volumes(reader, positions)
        return
    volumes, start = np.array(reader.source.volumes), 0
    for chunk in _all_volumes(reader, positions):
        inside = volumes[slice(*volumes.searchsorted([start, start + len(chunk)]))] - start
        if len(inside):
            yield chunk if len(inside) == len(chunk) else chunk[inside]
        start += len(chunk)


def _all_volumes(reader: Reader, positions: Ints | None) -> Iterable[Values]:
    if reader.count is not None:
        return reader.read(positions)
    chunks = list(reader.read(positions))
    _check_count(reader.source, sum(map(len, chunks)))
    return chunks


def _check_count(source: SampleFile, count: int) -> None:
    holds = f"{source.paths[0]} holds {count} volumes"
    if source.volumes is None and count != 1:
        raise InputError(
            f"{holds}, but one is expected in each row: it is a time series or a stack of maps. "
            "Give task runs with --events, and a file with a volume per row as --image FILE. "
            "To choose one map, write it as FILE,2 for the second. "
            "For resting state, give parcel time series with --connectome, or each sample's connectivity "
            "matrix or summary map."
        )
    if source.volumes and source.volumes[-1] >= count:
        raise InputError(f"{holds}, but volume {source.volumes[-1] + 1} is needed. Check the table.")
    if source.nuisance is not None and len(source.nuisance) != count:
        raise InputError(f"{holds}, but its confounds have {len(source.nuisance)} rows. They must match.")


def open_sources(space: Space, sources: Sequence[SampleFile]) -> tuple[list[Reader], list[str]]:
    """Check all headers. Return the readers of the sound files, and the problems of the others."""
    readers, problems = [], list[str]()
    for source in sources:
        with collecting(problems):
            reader = open_connectome(space, source) if source.connectome else space.open(source)
            if reader.count is not None:
                _check_count(source, reader.count)
            readers.append(reader)
    return readers, problems


def header_notes(readers: Iterable[Reader]) -> tuple[str, ...]:
    """Name the files that were reoriented, or whose orientation is in doubt."""
    return remark_notes((reader.source.paths[0], reader.remarks) for reader in readers)


def header_problems(sources: Sequence[SampleFile]) -> list[str]:
    """The problems with the files' headers.

    The first file may be the odd one out, so the middle and the last are also tried as the reference,
    and the shortest list is returned.
    """
    candidates = []
    for start in sorted({0, len(sources) // 2, len(sources) - 1}) if sources else ():
        try:
            space = open_space(ModalitySource("", (*sources[start:], *sources[:start])))
        except InputError as error:
            return [str(error)]
        candidates.append(open_sources(space, sources)[1])
    return min(candidates, key=len, default=[])


def read_samples(
    modality: ModalitySource, space: Space, indices: Ints, notes: list[str] | None = None
) -> Iterator[tuple[Ints, Floats]]:
    """Read new samples for a saved model, a few at a time.

    Parameters
    ----------
    modality
        Their files or columns.
    space, indices
        The model's space, and the (p,) positions of its features there.
    notes
        A list to which warnings about the files' orientation are added.

    Yields
    ------
    rows, values
        (k,) sample numbers and their (k, p) float64 features. Problems in the files' contents are
        raised together, after the last batch.
    """
    if modality.values is not None:
        yield np.arange(modality.n_samples), _columns(modality, modality.values, space, indices)
        return
    if len(indices) and not 0 <= indices.min() <= indices.max() < space.size:
        raise InputError(f"The model's features lie outside its {space.size:,} {space.unit}. Train it again.")
    positions = indices.astype(np.intp)
    readers, problems = open_sources(space, modality.sources)
    raise_problems(problems)

    failures: list[list[str]] = [[] for _ in readers]  # By file, so that threads do not change their order.

    def start(reader: Reader, own_problems: list[str]) -> Iterator[tuple[Ints, Floats]]:
        rows, done = np.array(reader.source.rows), 0
        with collecting(own_problems):
            for chunk in cleaned_samples(reader, positions):
                if len(missing := positions[~np.isfinite(chunk).all(axis=0)]):
                    raise InputError(
                        f"{reader.source.paths[0]} has NaN or infinity at {len(missing):,} of the "
                        f"{space.unit} that the model uses. Repair the file, or train with a mask that "
                        f"leaves them out. {space.explain_missing(missing)}".strip()
                    )
                yield rows[done : (done := done + len(chunk))], chunk.astype(np.float64)

    def step(batches: Iterator[tuple[Ints, Floats]]) -> list[tuple[Ints, Floats]]:
        with np.errstate(all="ignore"):
            return list(islice(batches, STEP))

    advance = counter(PROGRESS, modality.n_samples)
    if notes is not None:
        notes += header_notes(readers)
    # One step finishes a file of one volume. Runs are never held whole: a few advance in turns.
    width = len(readers) if modality.n_samples == len(readers) else thread_count()
    for first in range(0, len(readers), max(width, 1)):
        active = list(map(start, readers[first : first + width], failures[first : first + width]))
        while active:
            stepped, active = active, []
            for batches, taken in zip(stepped, ordered_map(step, stepped), strict=True):
                if len(taken) == STEP:
                    active.append(batches)
                advance(sum(len(rows) for rows, _ in taken))
                yield from taken
    raise_problems(chain.from_iterable(failures))


def _columns(modality: ModalitySource, values: Floats, space: Space, indices: Ints) -> Floats:
    if not isinstance(space, ColumnSpace):
        raise InputError(f"The model needs {space.kind} files for {modality.name}, not columns. Use --image.")
    given = {name: position for position, name in enumerate(modality.columns)}
    needed = [space.names[index] for index in indices]
    raise_problems(
        [f"The table has no column {name!r}, which the model needs." for name in needed if name not in given]
    )
    return values[:, [given[name] for name in needed]].astype(np.float64)
