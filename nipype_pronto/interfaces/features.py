"""Interfaces from images to kernels."""

from pathlib import Path
from typing import Any

from nipype.interfaces.base import Directory, File, InputMultiObject, traits

from nipype_pronto.analysis.features import (
    FeatureStores,
    Kernels,
    compute_kernels_part,
    join_kernels,
    join_stores,
    mask_images_part,
)
from nipype_pronto.core.parallel import Shard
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
from nipype_pronto.io.store.records import load_record
from nipype_pronto.io.store.stamps import file_stamps, sample_files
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
    """Read each image once, in parallel, into a feature store on disk. Shards split the images.

    Parameters
    ----------
    sources : folder
        From `ReadTable` or `CollectSamples`. Or give `images`.
    mask : list of paths
        One, or one per modality. By default, the features that are finite and vary.

    Returns
    -------
    store : folder
        The feature store.
    """

    input_spec = MaskImagesInputSpec
    output_spec = MaskImagesOutputSpec
    product = "store"
    reads_again = ("parts",)

    def run_shard(self, given: dict[str, Any], folder: Path, shard: Shard) -> FeatureStores:
        if "sources" in given:
            modalities = load_record(given["sources"], Sources).modalities
        elif "images" in given:
            unlabelled = ModelNeeds((), {}, {})
            modalities = study_from_lists(
                given["images"], None, regression=True, trained=unlabelled
            ).modalities
        else:
            raise InputError("MaskImages needs `sources` or `images`.")
        return mask_images_part(modalities, given.get("mask", []), given.get("mask_threshold"), folder, shard)

    def join_shards(self, given: dict[str, Any], folder: Path, parts: list[FeatureStores]) -> FeatureStores:
        return join_stores(parts, folder)

    def more_outputs(self, record: FeatureStores, folder: Path) -> dict[str, Any]:
        return {"n_features": sum(len(store.mean) for store in record.stores)}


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
    """Compute linear kernels in one blocked pass over the store. Shards split the features.

    Parameters
    ----------
    store : folder
        From `MaskImages`.
    atlas : path
        For region tables.
    by_region : bool
        Make a kernel per region, for MKL.

    Returns
    -------
    kernel : folder
        The kernels, with their samples and regions.
    kernel_files : list of paths
        Per modality, a (kernels, N, N) .npy file.
    """

    input_spec = ComputeKernelInputSpec
    output_spec = ComputeKernelOutputSpec
    product = "kernel"
    reads_again = ("store", "parts")

    def run_shard(self, given: dict[str, Any], folder: Path, shard: Shard) -> Kernels:
        stores, atlas = (
            load_record(given["store"], FeatureStores),
            (given.get("atlas"), given.get("atlas_labels")),
        )
        return compute_kernels_part(stores, *atlas, given.get("by_region", False), folder, shard)

    def join_shards(self, given: dict[str, Any], folder: Path, parts: list[Kernels]) -> Kernels:
        return join_kernels(parts, folder)

    def more_outputs(self, record: Kernels, folder: Path) -> dict[str, Any]:
        return {"kernel_files": [str(file.path) for file in record.files]}
