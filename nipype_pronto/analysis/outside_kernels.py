"""From the files of kernels that were computed elsewhere to the kernels that training takes."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from nipype_pronto.analysis.features import FeatureStores, Kernels
from nipype_pronto.analysis.sizing import check_limits
from nipype_pronto.core.data.kernel_only import KernelOnlyModality, UnknownFeatures
from nipype_pronto.core.data.modalities import Modality, Regions
from nipype_pronto.core.preprocessing.kernels import stack_dtype
from nipype_pronto.core.preprocessing.outside_kernels import (
    MOST_ERROR,
    checked_kernel,
    guess_n_features,
    row_errors,
)
from nipype_pronto.errors import InputError
from nipype_pronto.io.store.kernel_file import KernelFile, open_kernels
from nipype_pronto.io.store.sample_tables import KERNEL_IDS, check_order, identity_columns
from nipype_pronto.io.study.reading import Study


@dataclass(frozen=True)
class KernelsAlone(Kernels):
    """Kernels with no feature store. They can be trained on and cross-validated, but give no map."""

    files: Sequence[KernelFile]
    n_features: list[int]

    def modalities(self) -> list[Modality]:
        found: list[Modality] = []
        for number, (file, count) in enumerate(zip(self.files, self.n_features, strict=True), 1):
            # The kernels of one file are taken as those of regions, which `ComputeKernel` stacks so.
            names = tuple(f"part{part + 1}" for part in range(len(file)))
            regions = Regions(names, np.arange(count) % len(file)) if len(file) > 1 else None
            features = UnknownFeatures(file.shape[1], count)
            found.append(KernelOnlyModality(f"kernel{number}", features, file, regions, split=bool(regions)))
        return found


def ids_beside(paths: Sequence[str]) -> list[str]:
    """The tables of samples that lie beside some kernels, as `ComputeKernel` leaves them."""
    tables = dict.fromkeys(Path(path).with_name(KERNEL_IDS) for path in paths)
    return [str(table) for table in tables if table.exists()]


def read_outside_kernels(
    paths: Sequence[str],
    study: Study,
    folder: Path,
    stored: FeatureStores | None = None,
    ids_file: str | None = None,
    n_features: int | None = None,
) -> Kernels:
    """Check and centre kernels from elsewhere, and keep a copy of them.

    Parameters
    ----------
    paths
        A .npy file per modality, each (N, N) or a stack of regions, (M, N, N).
    study
        Their N samples.
    folder
        Where to write the copies.
    stored
        Their features, which maps need. Each kernel must then be their X Xᵀ.
    ids_file
        A table of the kernels' samples, to check their order. By default, any that lies beside them.
    n_features
        How many features they come from, if those are not `stored`. By default it is guessed.

    Returns
    -------
    Kernels
        `KernelsAlone`, unless the features are `stored`.
    """
    files = [
        _centred_copy(path, study, folder / f"kernel-{number}.npy") for number, path in enumerate(paths, 1)
    ]
    # Samples that have neither ids nor files are known only by their order.
    for table in [ids_file] if ids_file else ids_beside(paths) * (study.id_name != "row"):
        check_order(Path(table), identity_columns(study.samples.ids, study.modalities))
    no_atlas: dict[str, Any] = {"regions": [None] * len(files), "codes": [[]] * len(files), "split": False}
    if stored:
        _check_against_features(paths, files, stored)
        notes = [f"The kernel was read from {', '.join(paths)}, and agrees with the features."]
        settings = stored.settings | {"atlas": None, "atlas_labels": None}
        return Kernels(stored, files, notes=notes, settings=settings, **no_atlas)
    counts = [
        max(len(file), n_features // len(files) if n_features else guess_n_features(sum(file, np.zeros(1))))
        for file in files
    ]
    return KernelsAlone(
        FeatureStores([], {}, {}), files, notes=[], settings={}, n_features=counts, **no_atlas
    )


def check_has_features(kernels: Kernels, wanted: str) -> None:
    """Refuse a step that needs the features, if the model was trained on a kernel alone."""
    if isinstance(kernels, KernelsAlone):
        raise InputError(
            f"{wanted} need the features, but the model was trained on `kernel_file` alone. Give the "
            "training Interface `store` too, from MaskImages. Without it, use `dual_file` and CrossValidate."
        )


def _centred_copy(path: str, study: Study, copy: Path) -> KernelFile:
    given, n_samples = open_kernels(path), len(study.samples)
    if given.shape[1] != n_samples:
        left_out = f" ({len(study.left_out)} more are left out)" * bool(study.left_out)
        raise InputError(
            f"{path} is a kernel of {given.shape[1]} samples, but there are {n_samples}{left_out}. "
            "Give it a row and a column for each sample in `samples_file`, in that order."
        )
    check_limits(n_kernels=len(given))
    kernels = np.empty(given.shape, stack_dtype(len(given), n_samples))
    for index, kernel in enumerate(given):
        kernels[index] = checked_kernel(kernel, f"Kernel {index + 1} of {path}" if len(given) > 1 else path)
    return KernelFile(copy, kernels)


def _check_against_features(paths: Sequence[str], files: Sequence[KernelFile], stored: FeatureStores) -> None:
    if (counts := [len(file) for file in files]) != [1] * len(stored.stores):
        raise InputError(
            f"`kernel_file` holds {sum(counts)} kernel(s), but `store` needs {len(stored.stores)}, in a file "
            "for each modality. For maps by region, use ComputeKernel with an `atlas`."
        )
    for path, file, store in zip(paths, files, stored.stores, strict=True):
        if store.n_samples != file.shape[1]:
            raise InputError(
                f"{path} is a kernel of {file.shape[1]} samples, but `store` holds {store.n_samples}."
            )
        if (errors := row_errors(file[0], store)).max() > MOST_ERROR:
            raise InputError(
                f"{path} is not X @ X.T of the features in `store`: row {errors.argmax() + 1} differs by "
                f"{errors.max():.1%}, so its maps would be wrong. Compute it from the same images in the "
                "same order, inside `mask_file` and with no scaling. For any other kernel, leave `store` out."
            )
