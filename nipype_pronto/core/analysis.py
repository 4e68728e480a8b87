"""What every step needs: the samples, their modalities, and the settings."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate, pairwise
from threading import Lock
from typing import Any, TypeVar

import numpy as np

from nipype_pronto.core.arrays import Bools, Floats
from nipype_pronto.core.data.lesions import DEFAULT_MIN_OVERLAP
from nipype_pronto.core.data.low_rank import LowRank, is_tall
from nipype_pronto.core.data.modalities import Modality
from nipype_pronto.core.data.samples import Samples
from nipype_pronto.core.machines import Machine
from nipype_pronto.settings import ModelSettings, ValidationSettings, names

Value = TypeVar("Value")
_COMPUTING = Lock()


@dataclass(frozen=True)
class Analysis:
    """All that is needed to fit a model to any rows under any labels. `analysis.steps.assemble` makes it."""

    samples: Samples
    modalities: tuple[Modality, ...]
    settings: ModelSettings
    validation: ValidationSettings
    machine: Machine
    control_class: int | None = None
    """The control group, where it is a class of the target."""
    notes: tuple[str, ...] = ()
    """What the data showed about the design, as sentences for the log and the report."""
    n_analysed: int | None = None
    """If further samples follow that are only predicted: how many come before them."""
    protects_target: bool = True
    """Whether harmonising reads the labels, to keep their effect out of the sites' scales."""
    _cache: dict[object, Any] = field(default_factory=dict, init=False, repr=False, compare=False)

    def cached(self, key: object, compute: Callable[[], Value]) -> Value:
        """Compute something once for all the folds, whichever thread asks first."""
        with _COMPUTING:
            if key not in self._cache:
                self._cache[key] = compute()
            return self._cache[key]

    @property
    def contrasts(self) -> int:
        return self.samples.contrasts

    @property
    def learns_kernels(self) -> bool:
        return self.settings.mkl is not None

    @property
    def kernel_slices(self) -> list[slice]:
        """Where each modality's kernels are among all M."""
        return consecutive_slices([len(one.kernels) for one in self.modalities])

    @property
    def feature_slices(self) -> list[slice]:
        """Where each modality's features are among all P."""
        return consecutive_slices([len(one.features.mean) for one in self.modalities])

    @property
    def min_overlap(self) -> int:
        return self.validation.min_overlap or DEFAULT_MIN_OVERLAP

    @cached_property
    def testable(self) -> Bools:
        """(P,): the features that get p-values."""
        return np.concatenate([one.testable(self.min_overlap) for one in self.modalities])

    @cached_property
    def factored(self) -> bool:
        """Whether the folds keep their kernels as factors. MKL needs each one as a matrix."""
        tall = is_tall(len(self.samples), self.feature_slices[-1].stop) and not self.learns_kernels
        return tall and all(isinstance(one.kernels[0], LowRank) for one in self.modalities)

    @property
    def fits_in_parallel(self) -> bool:
        narrow = self.factored and not self.machine.needs_matrix
        rank = self.feature_slices[-1].stop if narrow else None
        return affords_parallel_fits(self.kernel_slices[-1].stop, len(self.samples), rank)

    def with_options(self, /, **options: Any) -> "Analysis":
        """The same analysis, with those of the options that are validation settings."""
        own = {name: options[name] for name in names(ValidationSettings) if name in options}
        return replace(self, validation=replace(self.validation, **own))

    def spread_over_features(self, values: Floats, otherwise: float) -> Floats:
        """(C, P) maps from those of the testable features."""
        whole = np.full((len(values), len(self.testable)), otherwise, values.dtype)
        whole[:, self.testable] = values
        return whole

    def machine_targets(self, target: Floats) -> Floats:
        """(B, n) labels as the (B * C, n) targets of the machine."""
        if not self.samples.classes:
            return target
        is_class = target[:, None] == np.arange(self.contrasts)[:, None]
        return 2.0 * is_class.reshape(-1, target.shape[1]) - 1


def affords_parallel_fits(n_kernels: int, n_samples: int, rank: int | None = None) -> bool:
    """Whether each thread can afford a fold's kernels, or factors of that rank, and factorisations."""
    return ((n_kernels + 8) * n_samples if rank is None else 6 * rank) * n_samples < 5e7


def consecutive_slices(sizes: list[int]) -> list[slice]:
    """Where parts of these sizes lie when they are put side by side."""
    return [slice(*ends) for ends in pairwise([0, *accumulate(sizes)])]
