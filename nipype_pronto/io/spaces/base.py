"""What every kind of feature space does: files to flat vectors, and flat vectors back to files."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Self

from numpy.typing import NDArray

from nipype_pronto.core.arrays import Ints
from nipype_pronto.errors import InputError
from nipype_pronto.io.spaces.nifti import reading
from nipype_pronto.io.study.sources import listed

FILES_NAMED = 5

Values = NDArray[Any]
"""Real numbers of any type. They are widened only after the wanted ones are picked."""


@dataclass(frozen=True)
class Opened:
    """A sample file that has passed the checks that are cheap."""

    read: Callable[[Ints | None], Iterable[Values]]
    """Given positions in the flat vector, or None for all: every volume, as (k, positions) chunks."""
    count: int | None = None
    """Its volumes, if the header tells."""
    remarks: tuple[str, ...] = ()
    """What the notes should say of it, in words that follow "3 file(s)"."""
    rounding: float = 0.0
    """How far from 0 its background may be."""


@dataclass(frozen=True)
class Overlay:
    """A mask or an atlas, laid on a space."""

    values: Values
    """(size,), 0 where the file does not reach."""
    names: tuple[dict[int, str], ...] = ({},)
    """The region names that each file holds: one file's, or the left and the right hemisphere's."""
    codes: Values | None = None
    """The file's distinct values, if resampling may have lost some."""
    notes: tuple[str, ...] = ()


class Space(ABC):
    """The meaning of each position in a sample's flat vector."""

    kind: ClassVar[str]
    unit: ClassVar[str] = "features"
    """What messages call the positions."""

    @property
    @abstractmethod
    def size(self) -> int:
        """The length of a whole flat vector."""

    @classmethod
    @abstractmethod
    def claims(cls, path: str) -> bool:
        """Whether a sample, mask or atlas file is of this kind."""

    @classmethod
    @abstractmethod
    def from_files(cls, paths: Sequence[str]) -> Self:
        """The space of one sample."""

    @classmethod
    @abstractmethod
    def from_json(cls, record: dict[str, Any]) -> Self:
        """The inverse of `to_json`."""

    @abstractmethod
    def to_json(self) -> dict[str, Any]:
        """All that defines the space, with its `kind`. Saved models hold this, so keys never change."""

    @abstractmethod
    def write(self, values: Values, stem: Path) -> list[Path]:
        """Write a (size,) vector to `stem` plus the format's extension. Thread-safe."""

    @abstractmethod
    def load(self, paths: Sequence[str]) -> Values:
        """(volumes, size): all of a sample file. It is an `InputError` if it lies in another space."""

    def open(self, paths: Sequence[str]) -> Opened:
        """Check what can be checked at once. Formats with a header of their own check more."""
        for path in paths:
            with reading(path):
                Path(path).stat()
        return Opened(lambda positions: [pick(self.load(paths), positions)])

    def check_samples(self, paths: Sequence[str]) -> None:
        """Refuse a study whose first few files do not hold features, if only their values can tell."""
        return

    def read_map(self, paths: Sequence[str | Path]) -> Values:
        """(size,): what `write` wrote."""
        return only_volume(self.load([str(path) for path in paths]), str(paths[0]))

    def overlay(self, path: str) -> Overlay:
        """Read a mask or an atlas."""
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
        raise InputError(f"{' and '.join(paths)} are given as hemispheres, but one whole file is expected.")
    return paths[0]


def with_extension(stem: Path, extension: str) -> Path:
    """Append, since a stem may have dots of its own."""
    return stem.with_name(stem.name + extension)
