"""The space contract: a file to a flat vector and back, and which features are neighbours."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from nipype_pronto.core.arrays import Ints
from nipype_pronto.core.local.spheres import Structure
from nipype_pronto.errors import InputError, listed, reading
from nipype_pronto.io.spaces.mesh import Mesh
from nipype_pronto.io.study.sources import SampleFile

FILES_NAMED = 5

Values = NDArray[Any]
"""Real numbers of any type. They are widened only after the wanted ones are picked."""


@dataclass(frozen=True)
class Reader:
    """A sample file whose header has been checked, and whose values are not yet read."""

    source: SampleFile
    read: Callable[[Ints | None], Iterable[Values]]
    """Given (p,) positions in the flat vector, or None for all: every volume, as (k, p) chunks."""
    count: int | None = None
    """The number of volumes, if the header tells."""
    remarks: tuple[str, ...] = ()
    """Warnings for the notes, worded to follow "3 file(s)"."""
    rounding: float = 0.0
    """How far from 0 a stored zero may come back."""


@dataclass(frozen=True)
class NamedArray:
    """What an array file holds."""

    values: Values
    labels: tuple[str, ...] = ()
    """The names of a sample's columns, if the file has them."""
    notes: tuple[str, ...] = ()
    """Any choice that was made in reading it."""
    stack_axis: int | None = None
    """The axis that counts its matrices, if the file tells, as a cell array does."""


@dataclass(frozen=True)
class Overlay:
    """The values of a mask or an atlas at each position of a space."""

    values: Values
    """(size,), 0 where the file does not reach."""
    names: tuple[dict[int, str], ...] = ({},)
    """The region names that each file holds: one file's, or the left and the right hemisphere's."""
    codes: Values | None = None
    """The file's distinct values, if resampling may have lost some."""
    notes: tuple[str, ...] = ()
    left_size: int | None = None
    """With a file for each hemisphere, how many of the positions are the left one's."""


@dataclass(frozen=True)
class Space(ABC):
    """The layout that all samples of a modality share, such as a voxel grid or a mesh's vertices.

    A space maps a file to a flat vector of `size` values (`load`) and back (`write`), and knows which
    positions are neighbours (`contacts`). Masks, kernels, machines and tests see only the vectors.

    To add a format, subclass this as a frozen dataclass and list it in `io.spaces.SPACES`. Set `kind`,
    `formats` and `endings`, and define `size`, `from_files`, `load` and `write`; the rest has defaults.
    The fields are all that defines the space. Saved models hold them by name, so names never change.

    A file that is unreadable or lies in another space is an `InputError` that names it. Methods are
    called from several threads at once.
    """

    kind: ClassVar[str]
    """Its name in saved models and in messages."""
    unit: ClassVar[str] = "features"
    """What messages call the positions, such as "voxels"."""
    formats: ClassVar[str] = ""
    """Its file formats in a sentence, for a user whose file is of none that is known."""
    endings: ClassVar[tuple[str, ...]] = ()
    """How the names of its files end, in lower case."""

    @property
    @abstractmethod
    def size(self) -> int:
        """The length of a whole flat vector."""

    @classmethod
    @abstractmethod
    def from_files(cls, paths: Sequence[str]) -> Self:
        """The space of one sample, given as one path or as the left and the right hemisphere's."""

    @abstractmethod
    def load(self, paths: Sequence[str]) -> Values:
        """Read all of a sample file.

        Parameters
        ----------
        paths
            One path, or the left and the right hemisphere's.

        Returns
        -------
        ndarray
            (volumes, size), of any real type.
        """

    @abstractmethod
    def write(self, values: Values, stem: Path) -> list[Path]:
        """Write a map in the samples' own format.

        Parameters
        ----------
        values
            (size,).
        stem
            The path without its extension.

        Returns
        -------
        list of Path
            The files written, such as one per hemisphere.
        """

    def contacts(self, indices: Ints, meshes: Mapping[str, Mesh] | None = None) -> Ints | None:
        """Say which features are neighbours, by the places at which they touch.

        A voxel touches others at its 6 faces, a vertex at the triangles around it, and a connectome's
        edge at its 2 nodes. This takes a few numbers per feature, where a list of neighbouring pairs
        would take hundreds for each edge.

        Parameters
        ----------
        indices
            (p,) positions in the flat vector.
        meshes
            Cortical meshes by side, from `read_meshes`. One with other vertices is an `InputError`.

        Returns
        -------
        ndarray or None
            (p, m) int32: small non-negative ids, padded with -1. Two features are neighbours exactly
            when they share an id. None if features have no neighbours, or some lack their mesh.
        """
        return None

    def places_of(self, indices: Ints, meshes: Mapping[str, Mesh]) -> list[Structure]:
        """Say where the features are in mm, for a searchlight. The parameters are those of `contacts`.

        The list is empty if features have no places, or some lack their mesh.
        """
        return []

    def matches(self, other: "Space") -> bool:
        """Whether each position of a flat vector means the same in both."""
        return self == other

    @property
    def mixed_units(self) -> bool:
        """Whether the features are in several units, of which the largest swamps the rest unless scaled."""
        return False

    @classmethod
    def from_source(cls, source: SampleFile) -> Self:
        """The space of a file's samples. Override it where a stack cannot be told from one sample."""
        return cls.from_files(source.addresses)

    @classmethod
    def claims(cls, path: str) -> bool:
        """Whether a sample, mask or atlas file is of this kind."""
        return path.lower().endswith(cls.endings)

    @classmethod
    def recognises(cls, path: str) -> bool:
        """Whether a file that no space claims by its name is of this kind, by its content."""
        return False

    @classmethod
    def count_volumes(cls, path: str) -> int:
        """How many volumes or maps a file holds. Override it where a header tells."""
        return len(cls.from_files([path]).load([path]))

    @classmethod
    def count_rows(cls, path: str) -> int:
        """How many samples a file holds, given that it is a stack with one for each row of a table."""
        return cls.count_volumes(path)

    @classmethod
    def repetition_time(cls, path: str) -> float | None:
        """The seconds between the volumes of a time series, if its header states them."""
        return None

    def to_json(self) -> dict[str, Any]:
        """The `kind` and the fields, with lists for tuples."""
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        return {"kind": self.kind} | {k: list(v) if isinstance(v, tuple) else v for k, v in values.items()}

    @classmethod
    def from_json(cls, record: dict[str, Any]) -> Self:
        """The inverse of `to_json`."""
        values = (record[field.name] for field in fields(cls))
        return cls(*(tuple(value) if isinstance(value, list) else value for value in values))

    def open(self, source: SampleFile) -> Reader:
        """Check that a sample's files exist. Override it to check a header, or to read in chunks."""
        for path in source.paths:
            with reading(path):
                Path(path).stat()
        return Reader(source, lambda positions: [pick(self.load(source.addresses), positions)])

    def check_samples(self, paths: Sequence[str]) -> None:
        """Raise if the values in a study's first few files cannot be features, as in a time series."""
        return

    def reading_notes(self, source: SampleFile) -> tuple[str, ...]:
        """Sentences on how the samples are understood, given a study's first file."""
        return ()

    def explain_missing(self, positions: Ints) -> str:
        """A sentence on why samples may have no value at some positions, if the space knows a cause."""
        return ""

    def read_map(self, paths: Sequence[str | Path]) -> Values:
        """(size,) values, from the files that `write` returned."""
        return only_volume(self.load([str(path) for path in paths]), str(paths[0]))

    def overlay(self, path: str) -> Overlay:
        """Read a mask or an atlas. Override it to resample, or to read region names."""
        return Overlay(only_volume(self.load([path]), path))


def remark_notes(remarks: Iterable[tuple[str, Sequence[str]]]) -> tuple[str, ...]:
    """A note for each remark that names its files, from (path, remarks) pairs."""
    files: dict[str, list[str]] = {}
    for path, own in remarks:
        for remark in own:
            files.setdefault(remark, []).append(path)
    return tuple(
        f"{len(paths):,} file(s) {remark}: {listed(paths, FILES_NAMED)}." for remark, paths in files.items()
    )


def pick(volumes: Values, positions: Ints | None) -> Values:
    """(k, positions) from (k, size). Positions are trusted, since checking them doubles the time."""
    return volumes if positions is None else volumes.take(positions, axis=1, mode="wrap")


def single_precision(values: Values) -> Values:
    """Values for a format that has no float64. A tiny p-value must not become 0 on the way."""
    tiny = np.finfo(np.float32).tiny
    return np.where(np.abs(values) < tiny, np.sign(values) * tiny, values).astype(np.float32)


def expect_one_volume(count: int, path: str) -> None:
    """Refuse a mask or an atlas that holds several volumes."""
    if count != 1:
        raise InputError(
            f"{path} holds {count} volumes, but a mask or an atlas must hold one. "
            "For a probabilistic atlas, give its maximum-probability version."
        )


def only_volume(volumes: Values, path: str) -> Values:
    """(size,) from (1, size)."""
    expect_one_volume(len(volumes), path)
    return volumes[0]


def single_path(paths: Sequence[str]) -> str:
    """The file of a format that has no hemispheres."""
    if len(paths) != 1:
        raise InputError(
            f"{' and '.join(paths)} are given as hemispheres, but one whole file is expected. If they hold "
            "values on a surface, save them as GIFTI, or as .mgh with mri_surf2surf --noreshape."
        )
    return paths[0]
