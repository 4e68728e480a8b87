"""Maps on disk, under BIDS-style names."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from nipype_pronto.core.arrays import Floats
from nipype_pronto.core.data.blocks import Maps
from nipype_pronto.core.parallel import ordered_map
from nipype_pronto.io.store.store import Store
from nipype_pronto.io.study.reading import Study

P_STATS = ("p", "p_fdr", "p_fwe", "analytic_p", "analytic_p_fdr")
MapRecord = dict[str, Any]


@dataclass(frozen=True)
class Entity:
    """A name as users wrote it, and as it appears in file names."""

    name: str
    label: str


def entities(names: Sequence[str], fallback: str) -> list[Entity]:
    """Labels of letters and digits. Where those would not tell the names apart, they are numbered."""
    labels = [_camel(name)[:40] for name in names]
    if not all(labels) or len({label.lower() for label in labels}) < len(labels):
        labels = [f"{fallback}{number + 1}" for number in range(len(names))]
    return [Entity(name, label) for name, label in zip(names, labels, strict=True)]


def contrasts(study: Study) -> list[Entity]:
    """What each row of a map is about."""
    classes = entities(study.samples.classes, "class")
    if not classes:
        return entities([study.target_name], "target")
    if len(classes) > 2:
        return [Entity(f"{one.name} vs rest", f"{one.label}VsRest") for one in classes]
    first, second = classes
    return [Entity(f"{first.name} vs {second.name}", f"{first.label}Vs{_capital(second.label)}")]


def modality_prefixes(stores: Sequence[Store]) -> list[str]:
    """What tells each modality's files apart, if there are several."""
    found = entities([store.name for store in stores], "modality")
    return [f"mod-{one.label}_" if len(stores) > 1 else "" for one in found]


def write_vector(store: Store, values: np.ndarray, stem: Path, outside: float = 0) -> MapRecord:
    """Write (p,) values in the store's space. The record has `path` and, if it takes several, `paths`."""
    whole = np.full(store.space.size, outside, values.dtype)
    whole[store.indices] = values
    paths = [path.name for path in store.space.write(whole, stem)]
    return {"path": paths[0], **({"paths": paths} if len(paths) > 1 else {})}


def write_maps(
    study: Study, stores: Sequence[Store], maps: Sequence[Maps], folder: Path, folds: Sequence[str] = ()
) -> list[MapRecord]:
    """Write each modality's (C, p) maps by stat, and (folds, C, p) ones a file per fold."""
    jobs = []
    for store, prefix, by_stat in zip(stores, modality_prefixes(stores), maps, strict=True):
        for stat, values in by_stat.items():
            by_fold: Iterable[Entity | None] = entities(folds, "") if values.ndim == 3 else [None]
            for fold, rows in zip(by_fold, values.reshape(-1, *values.shape[-2:]), strict=True):
                for contrast, row in zip(contrasts(study), rows, strict=True):
                    stem = f"contrast-{contrast.label}_{prefix}" + (f"fold-{fold.label}_" if fold else "")
                    record = {"stat": stat, "contrast": contrast.name, "modality": store.name}
                    record |= {"fold": fold.name} if fold else {}
                    jobs.append((store, row, folder / f"{stem}stat-{_camel(stat)}_statmap", record))

    def write(job: tuple[Store, Floats, Path, MapRecord]) -> MapRecord:
        store, values, stem, record = job
        if record["stat"] not in P_STATS:
            return record | write_vector(store, values.astype(np.float32), stem)
        # A p-value too small for float32 would be written as 0.
        dtype = np.float32 if values.min() > np.finfo(np.float32).tiny else np.float64
        return record | write_vector(store, values.astype(dtype), stem, outside=1)

    return list(ordered_map(write, jobs))


def map_files(record: MapRecord) -> list[str]:
    """The names of the files that hold a map."""
    return record.get("paths", [record["path"]])


def _camel(name: str) -> str:
    words = re.findall("[A-Za-z0-9]+", re.sub(r"^-(?=\d)", "minus", name))
    return "".join(words[:1] + [_capital(word) for word in words[1:]])


def _capital(word: str) -> str:
    return word[:1].upper() + word[1:]
