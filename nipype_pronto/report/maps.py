"""The saved maps of a modality, as vectors over the p features in its mask."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from nipype_pronto.core.arrays import Bools, Floats, Ints
from nipype_pronto.core.inference.corrections import LEVEL
from nipype_pronto.io.saved import Results
from nipype_pronto.io.spaces import Space

P_THRESHOLD = LEVEL * (1 + 1e-6)
"""The significance level, allowing for p-values that were saved in single precision."""


@dataclass(frozen=True)
class ContrastMaps:
    """The (p,) maps of one contrast. `z` and `p` are None if the weights were not tested."""

    name: str
    weight: Floats
    pattern: Floats
    z: Floats | None
    p: Floats | None
    p_stat: str
    """Which corrected p-value `p` is, such as "p_fwe"."""
    association: Floats | None = None
    """The association test's t where it is significant, and otherwise 0."""
    association_stat: str = ""

    @property
    def significant(self) -> Bools:
        return np.zeros(len(self.weight), bool) if self.p is None else self.p <= P_THRESHOLD

    @property
    def statistic(self) -> Floats:
        """The z of each weight, or the weight itself if there is none."""
        return self.weight if self.z is None else self.z

    def peak(self, among: Ints | slice = slice(None)) -> int:
        """The index, within `among`, of the largest significant |z|, or else of the largest |weight|."""
        values = self.statistic * self.significant if self.significant.any() else self.weight
        return int(np.argmax(np.abs(values[among])))


@dataclass(frozen=True)
class ModalityMaps:
    """A modality's mask, mean, atlas and contrasts."""

    name: str
    space: Space
    positions: Ints
    """(p,): where the features of the mask are in the space."""
    mean: Floats
    region_codes: Ints
    region_names: list[str]
    """By code. Code 0 is outside the atlas, and the only one if there is no atlas."""
    contrasts: list[ContrastMaps]
    overlap: Floats | None = None
    """For lesions, how many participants have each feature."""

    def feature_indices(self) -> Ints:
        """(space.size,): the index of the feature at each place in the space, or -1 outside the mask."""
        indices = np.full(self.space.size, -1, np.int32)
        indices[self.positions] = np.arange(len(self.positions))
        return indices


def read_modality(results: Results, record: dict[str, Any]) -> ModalityMaps:
    """Read the maps of one entry of `modalities` in `results.json`."""
    name, counts = record["name"], results.summary["significant"]
    positions = np.flatnonzero(results.read(record["mask"], name))
    counts = {stat: count for stat, count in counts.items() if results.records(stat, modality=name)}
    of_weights = {stat: count for stat, count in counts.items() if not stat.startswith("association")}
    # The first correction that finds anything, but an analytic one only where there is no other.
    stat = _first_with_findings(
        {one: count for one, count in of_weights.items() if one.startswith("p_")} or of_weights
    )
    univariate = _first_with_findings({one: count for one, count in counts.items() if one not in of_weights})
    stats = (
        "weight",
        "pattern",
        "analytic_z" if stat.startswith("analytic") else "z",
        stat,
        "association_t",
        univariate,
    )

    def contrast(title: str) -> ContrastMaps:
        weight, pattern, z, p, t, t_p = (
            results.map(one, modality=name, contrast=title)[positions]
            if results.records(one, modality=name)
            else None
            for one in stats
        )
        association = None if t is None or t_p is None else t * (t_p <= P_THRESHOLD)
        return ContrastMaps(
            title, np.asarray(weight), np.asarray(pattern), z, p, stat, association, univariate
        )

    codes = results.read(record["atlas"], name)[positions] if "atlas" in record else np.zeros(len(positions))
    return ModalityMaps(
        name,
        results.spaces[name],
        positions,
        results.read(record["mean"], name)[positions],
        codes.astype(np.intp),
        ["", *(record["regions"] or [])],
        [contrast(one["contrast"]) for one in results.records("weight", modality=name)],
        results.read(record["overlap"], name)[positions] if "overlap" in record else None,
    )


def _first_with_findings(counts: dict[str, int]) -> str:
    return next((stat for stat, count in counts.items() if count), next(iter(counts), ""))
