"""One pass over the features of every modality, block by block, and the maps that come of it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from nipype_pronto.core.arrays import Floats, Ints
from nipype_pronto.core.data.modalities import Modality
from nipype_pronto.core.parallel import Shard, ordered_map, share_of
from nipype_pronto.core.progress import tracked


class Block(NamedTuple):
    """Some features of one modality, for all the samples."""

    modality: int
    features: Ints
    """(width,) ascending, among the modality's p."""
    values: Floats
    """(N, width), centred."""

    def take(self, columns: Ints) -> "Block":
        """The block of some ascending columns."""
        if len(columns) == len(self.features):
            return self
        return Block(self.modality, self.features[columns], self.values.take(columns, axis=1))

    def tiles(self, n_maps: int) -> Iterator["Block"]:
        """Narrower blocks, of which `n_maps` maps fit in the processor's cache."""
        # With many samples the product costs far more than what follows it, and is quicker in wider tiles.
        width = max(64, 2**19 * max(1, len(self.values) // 250) // n_maps // 64 * 64)
        for start in range(0, len(self.features), width):
            columns = slice(start, start + width)
            yield Block(self.modality, self.features[columns], self.values[:, columns])


@dataclass
class BlockResults:
    """Named arrays from some blocks, kept by how they combine with those of other blocks."""

    maps: dict[str, np.ndarray] = field(default_factory=dict)
    """Put side by side, along the last axis."""
    sums: dict[str, Floats] = field(default_factory=dict)
    maxima: dict[str, Floats] = field(default_factory=dict)

    @staticmethod
    def join(pieces: Iterable["BlockResults"]) -> "BlockResults":
        """Put together tiles, blocks or shards, in the order of their features."""
        whole, strips = BlockResults(), dict[str, list[np.ndarray]]()
        for piece in pieces:
            for name, values in piece.maps.items():
                strips.setdefault(name, []).append(values)
            whole.sums |= {name: whole.sums.get(name, 0) + values for name, values in piece.sums.items()}
            whole.maxima |= {
                name: np.maximum(whole.maxima.get(name, 0), top) for name, top in piece.maxima.items()
            }
        whole.maps = {name: np.concatenate(strips.pop(name), axis=-1) for name in list(strips)}
        return whole


@dataclass
class MapResults:
    """What a step or a test adds to the results."""

    maps: dict[str, Floats] = field(default_factory=dict)
    """(C, P) maps by stat."""
    regions: dict[str, Floats] = field(default_factory=dict)
    """(C, regions) columns of the region table."""
    summary: dict[str, Any] = field(default_factory=dict)
    """Entries of `results.json`."""
    notes: list[str] = field(default_factory=list)

    def __or__(self, other: "MapResults") -> "MapResults":
        return MapResults(
            self.maps | other.maps,
            self.regions | other.regions,
            self.summary | other.summary,
            self.notes + other.notes,
        )


def read_block(modalities: Sequence[Modality], modality: int, index: int) -> Block:
    features = modalities[modality].features
    where = features.blocks[index]
    return Block(modality, np.arange(where.start, where.stop), features.read(index))


def list_blocks(modalities: Sequence[Modality]) -> list[tuple[int, int]]:
    """The modality and index of every block, in the order of their features."""
    return [(m, index) for m, one in enumerate(modalities) for index in range(len(one.features.blocks))]


def map_blocks(
    modalities: Sequence[Modality], visit: Callable[[Block], BlockResults], label: str, shard: Shard
) -> BlockResults:
    """Visit each block of a shard, in parallel. `label` names the work in the progress display."""
    mine = share_of(list_blocks(modalities), shard)
    results = ordered_map(lambda where: visit(read_block(modalities, *where)), mine)
    return BlockResults.join(tracked(results, label, len(mine)))
