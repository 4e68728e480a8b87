"""Interfaces from images to kernels."""

import shutil
from pathlib import Path
from typing import Any

from nipype.interfaces.base import Directory, File, OutputMultiObject, traits

from nipype_pronto.analysis.exports import write_kernels, write_masks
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
from nipype_pronto.interfaces.base import ShardedInputSpec, ShardedInterface, ShardedOutputSpec
from nipype_pronto.interfaces.inputs import Location, Locations, existing_files, leaves, record_input
from nipype_pronto.interfaces.samples import Sources
from nipype_pronto.io.store.records import load_record
from nipype_pronto.io.store.sample_tables import KERNEL_IDS, identity_columns
from nipype_pronto.io.store.stamps import file_stamps, sample_files
from nipype_pronto.io.study.lists import study_from_lists
from nipype_pronto.io.study.reading import ModelNeeds
from nipype_pronto.io.study.region_names import find_region_names
from nipype_pronto.io.study.tables import write_table

STORE_IDS = "ids.tsv"


class MaskImagesInputSpec(ShardedInputSpec):
    sources = record_input("from ReadTable or CollectSamples", mandatory=False, xor=["images"])
    images = Locations(exists=True, files=True, xor=["sources"], desc="an image per sample, or one 4-D file")
    mask = existing_files("one, or one per modality (default: features that are finite and vary)", "none")
    mask_threshold = traits.Float(desc="keep the voxels of a probability map that are above this")

    def also_read(self) -> object:
        records = [load_record(folder, Sources) for folder in leaves(self.given().get("sources", []))]
        return [file_stamps(path) for record in records for path in sample_files(record.modalities)]


class MaskImagesOutputSpec(ShardedOutputSpec):
    store = Directory(exists=True, desc="the feature store")
    mask_file = OutputMultiObject(
        File(exists=True), desc="the features kept, as a mask; a list for several modalities or hemispheres"
    )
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
    mask_file : path
        The features that are kept, as a mask in the images' format.

    Examples
    --------
    >>> outputs = MaskImages(sources="sources", mask="mask.nii.gz").run().outputs
    >>> Path(outputs.mask_file).name
    'desc-analysis_mask.nii.gz'
    """

    input_spec = MaskImagesInputSpec
    output_spec = MaskImagesOutputSpec
    product = "store"
    reads_again = ("parts",)

    def run_shard(self, given: dict[str, Any], folder: Path, shard: Shard) -> FeatureStores:
        modalities = self._sources(given).modalities
        return mask_images_part(modalities, given.get("mask", []), given.get("mask_threshold"), folder, shard)

    def join_shards(self, given: dict[str, Any], folder: Path, parts: list[FeatureStores]) -> FeatureStores:
        return join_stores(parts, folder)

    def more_outputs(self, given: dict[str, Any], record: FeatureStores, folder: Path) -> dict[str, Any]:
        sources = self._sources(given)
        write_table(folder / STORE_IDS, identity_columns(sources.ids, sources.modalities))
        n_features = sum(len(store.mean) for store in record.stores)
        return {"mask_file": write_masks(record, folder), "n_features": n_features}

    @staticmethod
    def _sources(given: dict[str, Any]) -> Sources:
        if "sources" in given:
            return load_record(given["sources"], Sources)
        if "images" not in given:
            raise InputError("MaskImages needs `sources` or `images`.")
        return Sources.of(study_from_lists(given["images"], None, regression=True, trained=ModelNeeds()))


class ComputeKernelInputSpec(ShardedInputSpec):
    store = record_input("from MaskImages")
    atlas = Location(exists=True, files=True, desc="an atlas, for region tables and for a kernel per region")
    atlas_labels = Location(exists=True, files=True, desc="region names (default: the atlas's own)")
    by_region = traits.Bool(False, usedefault=True, desc="make a kernel per region, for MKL")
    always_write = traits.Bool(desc="write the .npy kernels even of many samples with few features")

    def also_read(self) -> object:
        found = map(find_region_names, leaves(self.given().get("atlas", [])))
        return [file_stamps(str(names)) for names in found if names]


class ComputeKernelOutputSpec(ShardedOutputSpec):
    kernel = Directory(exists=True, desc="the kernels, with their samples and regions")
    kernel_file = File(
        exists=True, desc="the (N, N) .npy kernel of the centred features, if there is just one"
    )
    kernel_files = traits.List(File(exists=True), desc="per modality, a (kernels, N, N) .npy file")
    ids_file = File(exists=True, desc="a table of the kernel's rows: id, image, volume")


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
    always_write : bool
        With over 5,000 samples and at most half as many features, the analysis needs no (N, N) kernel, and
        `kernel_file` and `kernel_files` are written only if this is set.

    Returns
    -------
    kernel : folder
        The kernels, with their samples and regions.
    kernel_file : path
        The (N, N) kernel as a .npy file, if there is just one.
    kernel_files : list of paths
        Per modality, a (kernels, N, N) .npy file.
    ids_file : path
        A table of their samples.

    Examples
    --------
    >>> import numpy as np
    >>> np.load(ComputeKernel(store="store").run().outputs.kernel_file).shape
    (80, 80)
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

    def more_outputs(self, given: dict[str, Any], record: Kernels, folder: Path) -> dict[str, Any]:
        return write_kernels(record, folder, given.get("always_write", False)) | {
            "ids_file": str(shutil.copyfile(Path(given["store"], STORE_IDS), folder / KERNEL_IDS)),
        }
