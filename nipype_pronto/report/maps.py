"""The saved maps of a modality, as vectors over the p features in its mask.

Nothing here lists the stats. What a map is follows from its name: one with the word `p` holds p-values, and
the words before that name the map which they test, as `association_p_fwe` tests `association_t`.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from nipype_pronto.core.arrays import Bools, Floats, Ints
from nipype_pronto.core.inference.corrections import LEVEL
from nipype_pronto.core.validation.scores import tested_score
from nipype_pronto.io.saved import Results
from nipype_pronto.io.spaces import Space
from nipype_pronto.report.text.names import split_stat

P_THRESHOLD = LEVEL * (1 + 1e-6)
"""The significance level, allowing for p-values that were saved in single precision."""
SCORE_STATS = ("searchlight",)
"""Maps of the tested score. Their colours start at its chance level."""


def is_p_value(stat: str) -> bool:
    """Whether the map holds p-values."""
    return bool(split_stat(stat)[1])


def is_corrected(stat: str) -> bool:
    """Whether the map holds p-values that are corrected for the number of tests."""
    return split_stat(stat)[1].startswith("p_")


def contrast_title(entry: dict[str, Any]) -> str:
    """What a map is shown under. A searchlight's maps stand apart from those of the whole model."""
    return entry["contrast"] + ", searchlight" * entry["stat"].startswith(SCORE_STATS)


@dataclass(frozen=True)
class ContrastMaps:
    """The maps of one contrast."""

    name: str
    stats: dict[str, Floats]
    """(p,) by stat, in the order of `results.json`. The maps of single folds are left out."""
    p_stat: str = ""
    """The corrected p-value that the figures and tables lead with, if there is one."""
    association_stat: str = ""
    """The same for the test of each feature alone."""
    chance: float = 0.0
    """The chance level of the `SCORE_STATS`."""

    def tested_stat(self, p_stat: str) -> str:
        """The map that these p-values are about, or "" if it was not saved."""
        test = split_stat(p_stat)[0]
        names = (test, f"{test}_t", f"{test}_z") if test else ("z", "t", "weight")
        return next((name for name in names if name in self.stats), "")

    def centred(self, stat: str) -> Floats:
        """A map less the value that means no effect."""
        return self.stats[stat] - self.centre(stat)

    def centre(self, stat: str) -> float:
        """The value of a map that means no effect."""
        return self.chance if stat in SCORE_STATS else 0.0

    def signs(self, p_stat: str) -> Floats:
        """(p,) -1 where the effect that these p-values test is negative, and otherwise 1."""
        tested = self.tested_stat(p_stat)
        values = self.centred(tested) if tested else self.stats[p_stat]
        return np.where(values < 0, np.float32(-1), np.float32(1))

    @property
    def is_searchlight(self) -> bool:
        return "searchlight" in self.stats

    @property
    def main_stat(self) -> str:
        """What ranks the features: the statistic that `p_stat` tests, or else the first map."""
        return (self.p_stat and self.tested_stat(self.p_stat)) or next(iter(self.stats))

    @property
    def leading_stats(self) -> list[str]:
        """The stats that a table of features shows."""
        wanted = dict.fromkeys(["weight", "pattern", self.main_stat, self.p_stat])
        return [stat for stat in wanted if stat in self.stats]

    @cached_property
    def statistic(self) -> Floats:
        return self.centred(self.main_stat)

    @cached_property
    def significant(self) -> Bools:
        """By `p_stat`."""
        return self.stats[self.p_stat] <= P_THRESHOLD if self.p_stat else np.zeros(len(self.statistic), bool)

    def peak(self) -> int:
        """The significant feature with the largest |statistic|. If there is none, the largest |weight|."""
        if self.is_searchlight:
            return int(np.argmax(np.nan_to_num(self.statistic)))
        if self.significant.any():
            return int(np.argmax(np.where(self.significant, np.abs(self.statistic), -1)))
        return int(np.argmax(np.nan_to_num(np.abs(self.stats.get("weight", self.statistic)))))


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
    name, summary = record["name"], results.summary
    positions = np.flatnonzero(results.read(record["mask"], name))

    def read(entry: dict[str, Any]) -> Floats:
        return results.read(entry, name)[positions]

    by_contrast: dict[str, dict[str, Floats]] = {}
    # Whoever asked for a searchlight wants to see that first.
    for entry in sorted(summary["maps"], key=lambda one: not one["stat"].startswith(SCORE_STATS)):
        if entry["modality"] == name and "fold" not in entry:
            by_contrast.setdefault(contrast_title(entry), {})[entry["stat"]] = read(entry)
    chance = tested_score(summary["classes"])[1]
    return ModalityMaps(
        name,
        results.spaces[name],
        positions,
        read(record["mean"]),
        (read(record["atlas"]) if "atlas" in record else np.zeros(len(positions))).astype(np.intp),
        ["", *(record.get("regions") or [])],
        [
            ContrastMaps(title, stats, *_leading_corrections(summary.get("significant", {}), stats), chance)
            for title, stats in by_contrast.items()
        ],
        read(record["overlap"]) if "overlap" in record else None,
    )


def _leading_corrections(counts: dict[str, int], stats: dict[str, Floats]) -> tuple[str, str]:
    """The first correction that finds anything, for the main test and for the associations.

    The main test is that of the weights, or where they have none, the first other one.
    """
    by_test: dict[str, list[str]] = {}
    for stat in filter(stats.__contains__, counts):
        by_test.setdefault(split_stat(stat)[0], []).append(stat)
    associations = by_test.pop("association", [""])
    main = by_test.get("") or next(iter(by_test.values()), [""])
    return next(filter(counts.get, main), main[0]), next(filter(counts.get, associations), associations[0])
