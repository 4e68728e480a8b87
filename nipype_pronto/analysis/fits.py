"""A trained model between nodes, with the way back to its data."""

from dataclasses import dataclass, replace

import numpy as np

from nipype_pronto.analysis.kernels import Kernels
from nipype_pronto.core.arrays import Ints
from nipype_pronto.core.data.dependence import Dependence, find_dependence
from nipype_pronto.core.model.analysis import Analysis, assemble
from nipype_pronto.core.model.training import Trained, needed_draws, train
from nipype_pronto.core.parallel import split_range
from nipype_pronto.errors import InputError
from nipype_pronto.io.store.records import load_record
from nipype_pronto.io.store.store import Store
from nipype_pronto.io.study.reading import Study, control_class
from nipype_pronto.settings import ModelSettings, TableSettings, TaskSettings, ValidationSettings


@dataclass(frozen=True)
class Cohort:
    """A study, and the settings that it was read with."""

    study: Study
    columns: TableSettings
    task: TaskSettings
    controls: str | None = None
    fold_column: str | None = None


@dataclass(frozen=True)
class Fit:
    """The fits to the observed labels and to their shuffles, or a shard of them."""

    cohort: Cohort
    kernel: str
    model: ModelSettings
    validation: ValidationSettings
    dependence: Dependence
    trained: Trained

    @property
    def duplicates(self) -> Ints:
        """(k, 2) rows that are identical."""
        return self.dependence.duplicates

    def open(self) -> tuple[list[Store], Analysis]:
        stores, views = load_record(self.kernel, Kernels).open()
        study = self.cohort.study
        controls = control_class(study, self.model.controls)
        return stores, assemble(study.samples, views, self.model, controls, self.dependence)


def fit_shard(
    samples: str, kernel: str, model: ModelSettings, validation: ValidationSettings, shard: tuple[int, int]
) -> Fit | None:
    """Fit shard i of n of the draws, unless it is empty."""
    cohort = load_record(samples, Cohort)
    study, (stores, views) = cohort.study, load_record(kernel, Kernels).open()
    _check_same_samples(study, stores)
    found = find_dependence(study.samples, views)
    analysis = assemble(study.samples, views, model, control_class(study, model.controls), found)
    draws = split_range(needed_draws(analysis, validation.permutations), shard[1])[shard[0]]
    return (
        Fit(cohort, kernel, model, validation, found, train(analysis, draws, validation.seed))
        if draws
        else None
    )


def join_fits(shards: list[Fit | None]) -> Fit:
    fits = [shard for shard in shards if shard]
    return replace(fits[0], trained=Trained.join([fit.trained for fit in fits]))


def _check_same_samples(study: Study, stores: list[Store]) -> None:
    wanted, stored = [one.labels() for one in study.modalities], [list(store.labels) for store in stores]
    if np.shape(wanted) != np.shape(stored):
        raise InputError(
            f"The kernel holds {len(stored[0])} samples in {len(stored)} modalities, but the labels are for "
            f"{len(wanted[0])} in {len(wanted)}. Make both from the same list."
        )
    for modality, row in np.argwhere(np.not_equal(wanted, stored))[:1]:
        raise InputError(
            f"Sample {row + 1} of the kernel is {stored[modality][row]}, but its label is for "
            f"{wanted[modality][row]}. Make both from the same list, in the same order."
        )
