"""Maps on disk, under BIDS-style names."""

import re
from collections.abc import Sequence
from itertools import product
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from nipype_pronto.core.arrays import Floats, Ints
from nipype_pronto.core.parallel import ordered_map
from nipype_pronto.io.spaces import Space
from nipype_pronto.io.study.reading import Study
from nipype_pronto.io.study.tables import write_table

MapRecord = dict[str, Any]
Contrasts = Sequence[tuple[str, str]]


class Layout(Protocol):
    """Where a modality's features are in their space. A feature store is one."""

    @property
    def name(self) -> str: ...

    @property
    def space(self) -> Space: ...

    @property
    def indices(self) -> Ints: ...


def entities(names: Sequence[str], fallback: str) -> list[tuple[str, str]]:
    """Each name with its label in file names: its letters and digits or, if those clash, a number."""
    labels = [_camel(name)[:40] for name in names]
    if not all(labels) or len({label.lower() for label in labels}) < len(labels):
        labels = [f"{fallback}{number + 1}" for number in range(len(names))]
    return list(zip(names, labels, strict=True))


def contrasts(study: Study) -> list[tuple[str, str]]:
    """The name and label of what each row of a map is about."""
    classes = entities(study.samples.classes, "class")
    if len(classes) == 2:
        (first, first_label), (second, second_label) = classes
        return [(f"{first} vs {second}", f"{first_label}Vs{_capital(second_label)}")]
    return [(f"{name} vs rest", f"{label}VsRest") for name, label in classes] or entities(
        [study.target_name], "target"
    )


def whole_contrast(study: Study) -> Contrasts:
    """The same for a map of scores, which is about all the classes at once."""
    return contrasts(study) if study.samples.contrasts == 1 else [("all classes", "allClasses")]


def modality_prefixes(stores: Sequence[Layout]) -> list[str]:
    """What tells each modality's files apart, if there are several."""
    return [
        f"mod-{label}_" * (len(stores) > 1) for _, label in entities([one.name for one in stores], "modality")
    ]


def write_vector(store: Layout, values: np.ndarray, stem: Path, outside: float = 0) -> MapRecord:
    """Write (p,) values in the store's space. The record has `path` and, if it takes several, `paths`."""
    whole = np.full(store.space.size, outside, values.dtype)
    whole[store.indices] = values
    paths = [path.name for path in store.space.write(whole, stem)]
    return {"path": paths[0], **({"paths": paths} if len(paths) > 1 else {})}


def write_region_names(atlas: MapRecord, names: Sequence[str], codes: Sequence[int], folder: Path) -> str:
    """Write the BIDS table that names the regions of a `dseg` map.

    Parameters
    ----------
    atlas
        The map's record. Its values count the regions from 1.
    names, codes
        Each region's name, and its value in the user's atlas.
    folder
        Where the map is.

    Returns
    -------
    str
        The table's file name: the map's, with `_labels` added if the map is a .tsv itself.
    """
    stem = re.sub("hemi-[LR]_", "", atlas["path"]).split(".")[0]
    name = f"{stem}_labels.tsv" if f"{stem}.tsv" in map_files(atlas) else f"{stem}.tsv"
    write_table(folder / name, {"index": range(1, len(names) + 1), "name": names, "atlas_code": codes})
    return name


def write_maps(
    about: Contrasts,
    stores: Sequence[Layout],
    maps: dict[str, Floats],
    folder: Path,
    folds: Sequence[str] = (),
) -> list[MapRecord]:
    """Write (C, P) maps by stat, a file per modality and contrast, and (folds, C, P) ones also per fold.

    A modality in which a stat is all NaN has no map of it.
    """
    jobs, end = [], 0
    for store, prefix in zip(stores, modality_prefixes(stores), strict=True):
        own = slice(end, end := end + len(store.indices))
        for stat, values in maps.items():
            by_fold = entities(folds, "") if values.ndim == 3 else [("", "")]
            rows = values[..., own].reshape(-1, len(store.indices))
            for ((fold, fold_label), (contrast, label)), row in zip(
                product(by_fold, about), rows, strict=True
            ):
                stem = f"contrast-{label}_{prefix}" + f"fold-{fold_label}_" * bool(fold_label)
                record = {"stat": stat, "contrast": contrast, "modality": store.name}
                record |= {"fold": fold} if fold_label else {}
                if not np.isnan(row).all():
                    jobs.append((store, row, folder / f"{stem}stat-{_camel(stat)}_statmap", record))

    def write(job: tuple[Layout, Floats, Path, MapRecord]) -> MapRecord:
        store, values, stem, record = job
        if "p" not in record["stat"].split("_"):
            return record | write_vector(store, values.astype(np.float32), stem)
        # A p-value too small for float32 would be written as 0.
        stored: Floats = values.astype(np.float32) if values.min() > np.finfo(np.float32).tiny else values
        # Rounded up, a p-value of exactly 0.05 would fail a threshold of 0.05.
        stored = np.nextafter(stored, np.where(stored > values, 0, stored))
        return record | write_vector(store, stored, stem, outside=1)

    return list(ordered_map(write, jobs))


def map_files(record: MapRecord) -> list[str]:
    """The names of the files that hold a map."""
    return record.get("paths", [record["path"]])


def files_by_stat(records: list[MapRecord], folder: Path) -> dict[str, list[str]]:
    """The paths of the maps of each stat."""
    files: dict[str, list[str]] = {}
    for record in records:
        files.setdefault(record["stat"], []).extend(str(folder / name) for name in map_files(record))
    return files


def _camel(name: str) -> str:
    words = re.findall("[A-Za-z0-9]+", re.sub(r"^-(?=\d)", "minus", name))
    return "".join(words[:1] + [_capital(word) for word in words[1:]])


def _capital(word: str) -> str:
    return word[:1].upper() + word[1:]
