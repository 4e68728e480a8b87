"""One pass over the features of every modality, block by block."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np

from nipype_pronto.core.arrays import Floats
from nipype_pronto.core.model.analysis import Analysis
from nipype_pronto.core.parallel import ordered_map, split_range
from nipype_pronto.core.progress import tracked

Maps = dict[str, Floats]
"""Name to (rows, features)."""


@dataclass
class BlockResults:
    """What a pass over some blocks found: maps for each modality, and totals and maxima over all."""

    maps: dict[int, Maps] = field(default_factory=dict)
    sums: dict[str, Floats] = field(default_factory=dict)
    maxima: dict[str, Floats] = field(default_factory=dict)

    def absorb(self, other: "BlockResults") -> None:
        """Take in the totals and maxima of another piece."""
        self.sums.update({name: self.sums.get(name, 0) + values for name, values in other.sums.items()})
        self.maxima.update(
            {name: np.maximum(self.maxima.get(name, 0), top) for name, top in other.maxima.items()}
        )

    @staticmethod
    def join(pieces: Iterable["BlockResults"]) -> "BlockResults":
        """Put together consecutive pieces: tiles, blocks or shards."""
        whole, strips = BlockResults(), dict[int, list[Maps]]()
        for piece in pieces:
            whole.absorb(piece)
            for view, maps in piece.maps.items():
                strips.setdefault(view, []).append(maps)
        for view, parts in strips.items():
            whole.maps[view] = {
                name: np.concatenate([one[name] for one in parts], axis=-1) for name in parts[0]
            }
        return whole


Visitor = Callable[[int, Floats, slice], BlockResults]


def scan(analysis: Analysis, visit: Visitor, label: str, shard: tuple[int, int]) -> BlockResults:
    """Call `visit(view, values, features)` on each block of shard i of n, in parallel."""
    blocks = [(v, b) for v, view in enumerate(analysis.views) for b in range(len(view.features.blocks))]
    mine = split_range(range(len(blocks)), shard[1])[shard[0]]

    def run(index: int) -> BlockResults:
        view, block = blocks[index]
        features = analysis.views[view].features
        return visit(view, features.read(block), features.blocks[block])

    return BlockResults.join(tracked(ordered_map(run, mine), label, len(mine)))


def tiles(values: Floats, features: slice, n_rows: int) -> Iterator[tuple[Floats, slice]]:
    """Cut a block into tiles whose product with `n_rows` rows stays in the processor's cache."""
    # With many samples the product costs far more than what follows it, and is quicker in wider tiles.
    width = max(64, 2**19 * max(1, len(values) // 250) // n_rows // 64 * 64)
    for start in range(0, values.shape[1], width):
        tile = values[:, start : start + width]
        yield tile, slice(features.start + start, features.start + start + tile.shape[1])
