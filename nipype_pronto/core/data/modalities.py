"""One modality as the analysis sees it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from nipype_pronto.core.arrays import Bools, Floats, Ints
from nipype_pronto.core.data.features import Features
from nipype_pronto.core.data.low_rank import Kernel, add_kernels
from nipype_pronto.core.preprocessing.kernels import linear_kernels, standardise


@dataclass(frozen=True)
class Regions:
    """A division of p features into named regions."""

    names: tuple[str, ...]
    of_feature: Ints
    """(p,) indices into `names`; -1 outside every region."""

    @property
    def sizes(self) -> Ints:
        return np.bincount(self.of_feature[self.of_feature >= 0], minlength=len(self.names))


@dataclass(frozen=True)
class Modality:
    """A modality's features, and their kernels before any operation."""

    name: str
    features: Features
    kernels: Sequence[Kernel] | Floats
    """M kernels, (N, N): one, or with `split` one per region. `linear_kernels` makes them."""
    regions: Regions | None = None
    split: bool = False
    mixed_units: bool = False
    contacts: Ints | None = None
    """(p, m) ids, padded with -1, that neighbouring features share. None if they have no neighbours."""
    overlap: Ints | None = None
    """(p,): for binary maps such as lesions, how many participants have each feature."""
    spared: Ints | None = None
    """(p,): how many lack it."""

    @property
    def part_of(self) -> Ints | None:
        """(p,): each feature's kernel, where there is one per region."""
        return self.regions.of_feature if self.regions and self.split else None

    @property
    def n_features(self) -> int:
        """The features that reach a kernel."""
        return len(self.features.mean) if self.part_of is None else int(np.sum(self.part_of >= 0))

    def testable(self, min_overlap: int) -> Bools:
        """(p,): the features in the model that, if binary, `min_overlap` people have and as many lack."""
        kept = np.ones(len(self.features.mean), bool) if self.part_of is None else self.part_of >= 0
        if self.overlap is not None and self.spared is not None:
            kept &= np.minimum(self.overlap, self.spared) >= min_overlap
        return kept

    def standardised_kernel(self) -> Kernel:
        """The (N, N) kernel in which every feature counts alike, from a pass over them."""
        everyone = np.ones(self.features.n_samples, bool)
        return linear_kernels(self.features, transform=lambda values: standardise(values, everyone))[0]

    def likeness(self) -> Kernel:
        """The kernel to compare samples by. Among mixed units, the largest would otherwise be all."""
        return self.standardised_kernel() if self.mixed_units else self.total_kernel()

    def total_kernel(self) -> Kernel:
        """The (N, N) kernel of the whole modality."""
        return add_kernels(self.kernels)
