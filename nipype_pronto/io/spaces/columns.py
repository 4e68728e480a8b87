"""Columns of the table as features."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from nipype_pronto.errors import InputError, reading
from nipype_pronto.io.spaces.base import Space, Values
from nipype_pronto.io.study.tables import read_written_table, write_table


def write_named(names: Sequence[str], values: Values, stem: Path) -> Path:
    """Write a table with a row for each feature."""
    path = Path(f"{stem}.tsv")
    all_digits = [str(value) if value == value else None for value in values]
    write_table(path, {"feature": list(names), "value": all_digits})
    return path


def read_named(path: str | Path) -> Values:
    """The values that `write_named` wrote."""
    with reading(path, "a map"):
        cells = read_written_table(path)["value"]
        return np.array([np.nan if cell == "n/a" else float(cell) for cell in cells])


@dataclass(frozen=True)
class ColumnSpace(Space):
    """Named columns. Their values come with the table, not from files."""

    names: tuple[str, ...]

    kind = "columns"
    unit = "columns"

    @property
    def size(self) -> int:
        return len(self.names)

    @property
    def mixed_units(self) -> bool:
        return True

    @classmethod
    def from_files(cls, paths: Sequence[str]) -> Self:
        raise TypeError("Columns have no files.")

    def load(self, paths: Sequence[str]) -> Values:
        raise InputError(f"{paths[0]} is a file, but columns of the table are expected. Use --features.")

    def write(self, values: Values, stem: Path) -> list[Path]:
        return [write_named(self.names, values, stem)]

    def read_map(self, paths: Sequence[str | Path]) -> Values:
        return read_named(paths[0])
