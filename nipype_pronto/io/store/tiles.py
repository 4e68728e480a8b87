"""The two files that hold a shard's samples: written by rows, and read by columns.

They are never mapped into memory, where they would count as the process's own and a full disk
would be a crash.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from nipype_pronto.core.arrays import Floats, Ints
from nipype_pronto.errors import ProntoError

TILE_VALUES = 2**21
NARROWEST_TILE = 4096
ROW_BITS = 4
BATCH_ROWS = 2**ROW_BITS
Entries = NDArray[np.uint64]
"""Scattered values of one batch of rows. From the top: 28 bits of column, 4 of row, and a float32."""
Batch = tuple[int, int, int]
"""Where a batch's entries lie in their file: its first row, the offset in bytes, and their number."""


def read_into(file: BinaryIO, offset: int, array: NDArray[Any]) -> None:
    """Fill a contiguous array from a position in bytes."""
    file.seek(offset)
    if file.readinto(array.data) != array.nbytes:  # type: ignore[attr-defined]
        raise ProntoError(f"{file.name} is cut short. Delete the work folder and run again.")


@dataclass(frozen=True)
class Tiles:
    """A file that is one (count, rows, width) array. The last tile is padded."""

    path: str
    count: int
    rows: int
    width: int
    dtype: str

    @classmethod
    def plan(cls, path: Path, rows: int, columns: int, all_rows: int, dtype: str) -> "Tiles":
        """Equal tiles, each about one block when the `all_rows` of every shard are stacked."""
        count = -(-columns // block_width(all_rows))
        return cls(str(path), count, rows, -(-columns // max(count, 1)), dtype)

    def write(self, first_row: int, batch: Floats) -> None:
        """Write (count, k, width) values. Threads may write different rows at once."""
        with Path(self.path).open("r+b") as file:
            for tile, values in enumerate(batch):
                file.seek((tile * self.rows + first_row) * self.width * batch.itemsize)
                file.write(values.data)

    def read(self, tile: int, out: Floats) -> None:
        """Fill a (rows, width) array."""
        with Path(self.path).open("rb") as file:
            read_into(file, tile * out.nbytes, out)


def block_width(n_samples: int) -> int:
    """The most columns of a tile."""
    return max(NARROWEST_TILE, TILE_VALUES // n_samples)


def pack(columns: Ints, row: int, values: Floats) -> Entries:
    """Entries that sort by column."""
    entries = columns.astype(np.uint64)
    entries <<= np.uint64(32 + ROW_BITS)
    entries |= np.uint64(row << 32)
    entries |= values.astype(np.float32, copy=False).view(np.uint32)
    return entries


def unpack(entries: Entries) -> tuple[Ints, Ints, Floats]:
    """The columns, the rows within the batch, and the values."""
    keys = (entries >> np.uint64(32)).view(np.int64)
    return keys >> ROW_BITS, keys & (BATCH_ROWS - 1), entries.astype(np.uint32).view(np.float32)


def count_before(entries: Entries, columns: Ints) -> Ints:
    """How many of the sorted entries lie before each column."""
    return (entries >> np.uint64(32 + ROW_BITS)).view(np.int64).searchsorted(columns)
