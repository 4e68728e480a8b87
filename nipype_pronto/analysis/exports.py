"""What the steps write for other programs, beside their private records."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from nipype_pronto.analysis.features import FeatureStores, Kernels, kernel_name
from nipype_pronto.analysis.maps import write_weights
from nipype_pronto.analysis.outside_kernels import check_has_features
from nipype_pronto.analysis.sizing import MOST_SAMPLES_WRITTEN
from nipype_pronto.analysis.training import TrainingRecord
from nipype_pronto.core.analysis import Analysis
from nipype_pronto.core.model.training import TrainedModel
from nipype_pronto.io.results.maps import map_files, modality_prefixes, write_vector
from nipype_pronto.io.results.model import SavedModel, load_model
from nipype_pronto.io.store.kernel_file import KernelFile, StoredFactor, write_kernel
from nipype_pronto.io.store.sample_tables import Columns, label_column, number_columns

SPARSE_MACHINES = ("svm", "svr")


def write_masks(stored: FeatureStores, folder: Path) -> list[str]:
    """Write each modality's features as a mask in the samples' own format, and list the files."""
    written = [
        write_vector(store, np.ones(len(store.indices), np.uint8), folder / f"{prefix}desc-analysis_mask")
        for store, prefix in zip(stored.stores, modality_prefixes(stored.stores), strict=True)
    ]
    return [str(folder / name) for record in written for name in map_files(record)]


def write_kernels(kernels: Kernels, folder: Path, always: bool) -> dict[str, Any]:
    """Write `kernel_files`, one per modality, and the (N, N) `kernel_file` if there is just one kernel.

    Where the analysis forms no N x N matrix and that would be large, none is written, unless `always`.
    """
    factors = [one for one in kernels.files if isinstance(one, StoredFactor)]
    if factors and factors[0].features.n_samples > MOST_SAMPLES_WRITTEN and not always:
        return {}
    stacks = [
        str(one.path)
        if isinstance(one, KernelFile)
        else write_kernel(folder / kernel_name(index), one[0], True)
        for index, one in enumerate(kernels.files)
    ]
    alone = sum(map(len, kernels.files)) == 1
    square = write_kernel(folder / "kernel.npy", kernels.files[0][0]) if alone else None
    return {"kernel_file": square, "kernel_files": stacks}


def tabulate_duals(analysis: Analysis, model: TrainedModel) -> Columns:
    """A row for each training sample, after any averaging.

    Returns
    -------
    dict
        `id`, `label`, `dual` and `decision`. `support_vector` is there for the machines that have them, and
        `coefficient` where the weight map is a sum of the raw images, each times that number.
    """
    samples = analysis.samples
    columns = {"id": list(samples.ids)} | label_column(samples)
    if analysis.settings.adapt:  # An average of models on different kernels has no duals of its own.
        return columns | number_columns("decision", samples.classes, model.decisions)
    columns |= number_columns("dual", samples.classes, model.dual)
    # MKL's interior-point solver leaves no dual at exactly 0.
    if analysis.machine.name in SPARSE_MACHINES and not analysis.learns_kernels:
        columns |= number_columns("support_vector", samples.classes, (model.dual != 0).astype(int))
    if analysis.kernel_slices[-1].stop == 1 and not model.fits.operations[0, 0].key:
        coefficients = model.fits.coefficients[0, :, 0] * model.fits.kernel_weights[0]
        columns |= number_columns("coefficient", samples.classes, coefficients)
    return columns | number_columns("decision", samples.classes, model.decisions)


def as_saved_model(record: TrainingRecord, folder: Path) -> SavedModel:
    """A trained model as it would be saved, by way of passing files in the folder."""
    check_has_features(record.kernels, "Predictions for new samples")
    with TemporaryDirectory(dir=folder) as scratch:
        write_weights(record, record.analysis(), None, (), Path(scratch))
        return load_model(scratch)
