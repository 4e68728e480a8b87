"""From images to feature stores, and from those to kernels."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from nipype_pronto.analysis.sizing import check_disk, check_limits, masks_for, measure_study
from nipype_pronto.core.data.modalities import Modality, Regions
from nipype_pronto.core.parallel import Shard, share_of
from nipype_pronto.core.preprocessing.kernels import compute_kernels, has_factor
from nipype_pronto.errors import InputError
from nipype_pronto.io.store.atlas import atlas_fits, read_atlas
from nipype_pronto.io.store.kernel_file import KernelFile, StoredFactor
from nipype_pronto.io.store.masking import mask_shard
from nipype_pronto.io.store.records import digest
from nipype_pronto.io.store.store import Store, gather_shards
from nipype_pronto.io.study.sources import ModalitySource


@dataclass(frozen=True)
class FeatureStores:
    """The feature store of each modality."""

    stores: list[Any]
    """A `Store` for each, or in a shard's record its piece of one."""
    settings: dict[str, Any]
    cleaning: dict[str, str]
    """From `describe_cleaning`."""


def describe_cleaning(modalities: Sequence[ModalitySource]) -> dict[str, str]:
    """For each file, a digest of what is done to it as it is read, such as the drift that is removed."""
    sources = (source for modality in modalities for source in modality.sources)
    return {one.paths[0]: digest(replace(one, rows=(), volumes=None)) for one in sources}


def mask_images_part(
    modalities: Sequence[ModalitySource],
    masks: Sequence[str],
    threshold: float | None,
    folder: Path,
    shard: Shard,
) -> FeatureStores:
    """Read a shard of the images. Its `stores` are the pieces that `join_stores` puts together."""
    chosen = masks_for(modalities, masks)
    check_disk(measure_study(modalities, chosen, threshold), folder, share=1 / shard[1])
    pieces = [
        mask_shard(modality, mask, threshold, folder / f"modality-{number}", shard)
        for number, (modality, mask) in enumerate(zip(modalities, chosen, strict=True), 1)
    ]
    return FeatureStores(
        pieces, {"mask": list(masks), "mask_threshold": threshold}, describe_cleaning(modalities)
    )


def join_stores(parts: Sequence[FeatureStores], folder: Path) -> FeatureStores:
    by_modality = enumerate(zip(*(part.stores for part in parts), strict=True), 1)
    return replace(
        parts[0],
        stores=[gather_shards(pieces, folder / f"modality-{number}") for number, pieces in by_modality],
    )


@dataclass(frozen=True)
class Kernels:
    """The kernels of each modality, over all features or over a shard of them."""

    feature_stores: FeatureStores
    files: Sequence[KernelFile | StoredFactor]
    regions: list[Regions | None]
    codes: list[list[int]]
    """The atlas's own number for each region."""
    split: bool
    notes: list[str]
    settings: dict[str, Any]
    """The masks and the atlas, for the record."""

    @property
    def stores(self) -> list[Store]:
        return self.feature_stores.stores

    def modalities(self) -> list[Modality]:
        return [
            Modality(store.name, store, file, regions, self.split, mixed_units=store.space.mixed_units)
            for store, file, regions in zip(self.stores, self.files, self.regions, strict=True)
        ]


def kernel_name(modality: int) -> str:
    """The name of the file that holds a modality's kernels."""
    return f"kernel-{modality + 1}.npy"


def compute_kernels_part(
    stored: FeatureStores, atlas: str | None, labels: str | None, by_region: bool, folder: Path, shard: Shard
) -> Kernels:
    """Sum the kernels over shard i of n of each modality's blocks."""
    stores, settings = stored.stores, stored.settings | {"atlas": atlas, "atlas_labels": labels}
    atlases = [
        read_atlas(atlas, labels, one.space, one.indices) if atlas and atlas_fits(atlas, one.space) else None
        for one in stores
    ]
    if atlas and not any(atlases):
        raise InputError(f"{atlas} is not an atlas for this kind of data ({stores[0].space.kind}).")
    regions = [Regions(tuple(one.names), one.region_of) if one else None for one in atlases]
    check_limits(n_kernels=sum(len(one.names) if one and by_region else 1 for one in regions))
    files, notes = list[KernelFile | StoredFactor](), list[str]()
    for index, (one, found) in enumerate(zip(stores, atlases, strict=True)):
        blocks = share_of(range(len(one.blocks)), shard)
        part_of = found.region_of if found and by_region else None
        if has_factor(one, part_of):
            files.append(StoredFactor(one))
        else:
            files.append(
                KernelFile(folder / kernel_name(index), compute_kernels(one, part_of, blocks=blocks))
            )
        notes += found.notes if found else []
        if part_of is not None and (outside := int(np.sum(part_of < 0))):
            notes.append(f"{outside:,} features of {one.name} are in no region, and so are not in the model.")
    codes = [[int(code) for code in one.codes] if one else [] for one in atlases]
    return Kernels(stored, files, regions, codes, by_region, list(dict.fromkeys(notes)), settings)


def join_kernels(shards: Sequence[Kernels], folder: Path) -> Kernels:
    """Add up the shards."""
    if len(shards) == 1:
        return shards[0]
    files = list(shards[0].files)
    for modality, parts in enumerate(zip(*(shard.files for shard in shards), strict=True)):
        if isinstance(parts[0], StoredFactor):
            continue
        total = np.empty(parts[0].shape, parts[0].dtype)
        for index in range(len(total)):
            total[index] = sum(part[index] for part in parts)
        files[modality] = KernelFile(folder / kernel_name(modality), total)
    return replace(shards[0], files=files)
