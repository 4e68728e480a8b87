"""Kernels on disk, with the samples and regions that they belong to."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from nipype_pronto.analysis.sizing import check_limits
from nipype_pronto.core.arrays import Floats
from nipype_pronto.core.data.modalities import Modality, Regions
from nipype_pronto.core.parallel import split_range
from nipype_pronto.core.preprocessing.kernels import compute_kernels
from nipype_pronto.errors import InputError
from nipype_pronto.io.store.atlas import atlas_fits, read_atlas
from nipype_pronto.io.store.records import digest, load_record
from nipype_pronto.io.store.store import Store
from nipype_pronto.io.study.sources import ModalitySource


@dataclass(frozen=True)
class Stores:
    """The feature store of each modality."""

    stores: list[Store]
    settings: dict[str, Any]
    cleaning: dict[str, str]
    """From `describe_cleaning`."""


def describe_cleaning(modalities: Sequence[ModalitySource]) -> dict[str, str]:
    """For each file, a digest of what is done to it as it is read, such as the drift that is removed."""
    sources = (source for modality in modalities for source in modality.sources)
    return {one.paths[0]: digest(replace(one, rows=(), volumes=None)) for one in sources}


def check_same_cleaning(kernel: str, modalities: Sequence[ModalitySource]) -> None:
    """Refuse a kernel whose files were read under other settings than those that the samples state."""
    stored = load_record(load_record(kernel, Kernels).store, Stores).cleaning
    for path, cleaning in describe_cleaning(modalities).items():
        if stored.get(path, cleaning) != cleaning:
            raise InputError(
                f"The kernel {kernel} and the samples come from different readings of {path}: `detrend`, "
                "`run_confounds` or the run's own files differ. "
                "Take `sources` and `samples` from one ReadTable."
            )


class KernelFile(Sequence[Floats]):
    """An (M, N, N) .npy file, read one kernel at a time: a mapped stack would count as memory in use."""

    def __init__(self, path: Path, kernels: Floats) -> None:
        np.save(path, kernels)
        self.path, self.shape, self.dtype = path.absolute(), kernels.shape, kernels.dtype
        self.offset = path.stat().st_size - kernels.nbytes

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: Any) -> Any:
        size = self.shape[1] ** 2
        offset = self.offset + range(len(self))[index] * size * self.dtype.itemsize
        return np.fromfile(self.path, self.dtype, size, offset=offset).reshape(self.shape[1:])


@dataclass(frozen=True)
class Kernels:
    """The kernels of each modality, over all features or over a shard of them."""

    store: str
    files: list[KernelFile]
    regions: list[Regions | None]
    codes: list[list[int]]
    """The atlas's own number for each region."""
    split: bool
    notes: list[str]
    settings: dict[str, Any]
    """The masks and the atlas, for the record."""

    def open(self) -> tuple[list[Store], list[Modality]]:
        stores = load_record(self.store, Stores).stores
        return stores, [
            Modality(store.name, store, file, regions, self.split, mixed_units=store.space.kind == "columns")
            for store, file, regions in zip(stores, self.files, self.regions, strict=True)
        ]


def write_kernels(
    store: str, atlas: str | None, labels: str | None, by_region: bool, folder: Path, shard: tuple[int, int]
) -> Kernels:
    """Sum the kernels over shard i of n of each modality's blocks."""
    stored: Stores = load_record(store, Stores)
    stores, settings = stored.stores, stored.settings | {"atlas": atlas, "atlas_labels": labels}
    atlases = [
        read_atlas(atlas, labels, one.space, one.indices) if atlas and atlas_fits(atlas, one.space) else None
        for one in stores
    ]
    if atlas and not any(atlases):
        raise InputError(f"{atlas} is not an atlas for this kind of data ({stores[0].space.kind}).")
    regions = [Regions(tuple(one.names), one.region_of) if one else None for one in atlases]
    check_limits(n_kernels=sum(len(one.names) if one and by_region else 1 for one in regions))
    files, notes = [], list[str]()
    for index, (one, found) in enumerate(zip(stores, atlases, strict=True)):
        blocks = split_range(range(len(one.blocks)), shard[1])[shard[0]]
        part_of = found.region_of if found and by_region else None
        files.append(
            KernelFile(folder / f"kernel-{index + 1}.npy", compute_kernels(one, part_of, blocks=blocks))
        )
        notes += found.notes if found else []
        if part_of is not None and (outside := int(np.sum(part_of < 0))):
            notes.append(f"{outside:,} features of {one.name} are in no region, and so are not in the model.")
    codes = [[int(code) for code in one.codes] if one else [] for one in atlases]
    return Kernels(store, files, regions, codes, by_region, list(dict.fromkeys(notes)), settings)


def sum_kernels(shards: Sequence[Kernels], folder: Path) -> Kernels:
    """Add up the shards."""
    if len(shards) == 1:
        return shards[0]
    files = []
    for parts in zip(*(shard.files for shard in shards), strict=True):
        total = np.empty(parts[0].shape, parts[0].dtype)
        for index in range(len(total)):
            total[index] = sum(part[index] for part in parts)
        files.append(KernelFile(folder / parts[0].path.name, total))
    return replace(shards[0], files=files)
