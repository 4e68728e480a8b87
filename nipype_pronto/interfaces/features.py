"""Interfaces from images to kernels."""

from pathlib import Path
from typing import Any

from nipype.interfaces.base import Directory, File, InputMultiObject, traits

from nipype_pronto.analysis.kernels import Kernels, Stores, describe_cleaning, sum_kernels, write_kernels
from nipype_pronto.analysis.sizing import check_disk, masks_for, measure_study
from nipype_pronto.errors import InputError
from nipype_pronto.interfaces.base import (
    Location,
    ShardedInputSpec,
    ShardedInterface,
    ShardedOutputSpec,
    leaves,
    record_input,
)
from nipype_pronto.interfaces.samples import ImagesTrait, Sources
from nipype_pronto.io.store.masking import mask_shard
from nipype_pronto.io.store.records import load_record
from nipype_pronto.io.store.stamps import file_stamps, sample_files
from nipype_pronto.io.store.store import gather_shards
from nipype_pronto.io.study.lists import study_from_lists
from nipype_pronto.io.study.reading import ModelNeeds
from nipype_pronto.io.study.region_names import find_region_names


class MaskImagesInputSpec(ShardedInputSpec):
    sources = record_input("from ReadTable or CollectSamples", mandatory=False, xor=["images"])
    images = ImagesTrait(files=True, xor=["sources"], desc="an image per sample, or a list per modality")
    mask = InputMultiObject(
        Location(),
        files=True,
        desc="one mask, or one per modality (default: features that are finite and vary)",
    )
    mask_threshold = traits.Float(desc="keep the voxels of a probability map that are above this")

    def also_read(self) -> object:
        records = [load_record(folder, Sources) for folder in leaves(self.given().get("sources", []))]
        return [file_stamps(path) for record in records for path in sample_files(record.modalities)]


class MaskImagesOutputSpec(ShardedOutputSpec):
    store = Directory(exists=True, desc="the feature store")
    n_features = traits.Int(desc="features kept, in all modalities")


class MaskImages(ShardedInterface):
    """Read each image once, in parallel, into a feature store on disk. Shards split the images."""

    input_spec = MaskImagesInputSpec
    output_spec = MaskImagesOutputSpec
    product = "store"
    reads_again = ("parts",)

    def compute_part(
        self, given: dict[str, Any], folder: Path, shard: tuple[int, int]
    ) -> tuple[list[Any], dict[str, str]]:
        if "sources" in given:
            modalities = load_record(given["sources"], Sources).modalities
        elif "images" in given:
            unlabelled = ModelNeeds((), {}, {})
            modalities = study_from_lists(
                given["images"], None, regression=True, trained=unlabelled
            ).modalities
        else:
            raise InputError("MaskImages needs `sources` or `images`.")
        masks, threshold = masks_for(modalities, given.get("mask", [])), given.get("mask_threshold")
        check_disk(measure_study(modalities, masks, threshold), folder, share=1 / shard[1])
        shards = [
            mask_shard(modality, mask, threshold, _subfolder(folder, index), shard)
            for index, (modality, mask) in enumerate(zip(modalities, masks, strict=True))
        ]
        return shards, describe_cleaning(modalities)

    def gather(self, given: dict[str, Any], folder: Path, parts: list[Any]) -> Stores:
        by_modality = enumerate(zip(*(shards for shards, _ in parts), strict=True))
        stores = [gather_shards(shards, _subfolder(folder, index)) for index, shards in by_modality]
        settings = {"mask": list(given.get("mask", [])), "mask_threshold": given.get("mask_threshold")}
        return Stores(stores, settings, cleaning=parts[0][1])

    def more_outputs(self, record: Stores, folder: Path) -> dict[str, Any]:
        return {"n_features": sum(len(store.mean) for store in record.stores)}


def _subfolder(folder: Path, index: int) -> Path:
    (subfolder := folder / f"modality-{index + 1}").mkdir(exist_ok=True)
    return subfolder


class ComputeKernelInputSpec(ShardedInputSpec):
    store = record_input("from MaskImages")
    atlas = Location(files=True, desc="an atlas, for region tables and for a kernel per region")
    atlas_labels = Location(files=True, desc="region names (default: the atlas's own)")
    by_region = traits.Bool(desc="make a kernel per region, for MKL")

    def also_read(self) -> object:
        found = map(find_region_names, leaves(self.given().get("atlas", [])))
        return [file_stamps(str(names)) for names in found if names]


class ComputeKernelOutputSpec(ShardedOutputSpec):
    kernel = Directory(exists=True, desc="the kernels, with their samples and regions")
    kernel_files = traits.List(File, desc="per modality, a (kernels, N, N) .npy file of the centred features")


class ComputeKernel(ShardedInterface):
    """Compute linear kernels in one blocked pass over the store. Shards split the features."""

    input_spec = ComputeKernelInputSpec
    output_spec = ComputeKernelOutputSpec
    product = "kernel"
    reads_again = ("store", "parts")

    def compute_part(self, given: dict[str, Any], folder: Path, shard: tuple[int, int]) -> Kernels:
        atlas, labels, by_region = (
            given.get("atlas"),
            given.get("atlas_labels"),
            given.get("by_region", False),
        )
        return write_kernels(given["store"], atlas, labels, by_region, folder, shard)

    def gather(self, given: dict[str, Any], folder: Path, parts: list[Kernels]) -> Kernels:
        return sum_kernels(parts, folder)

    def more_outputs(self, record: Kernels, folder: Path) -> dict[str, Any]:
        return {"kernel_files": [str(file.path) for file in record.files]}
