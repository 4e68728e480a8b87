"""Samples, their modalities and a model, checked against each other."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from nipype_pronto.core.arrays import Bools, Floats, Ints
from nipype_pronto.core.data.dependence import Dependence, allow_for, find_dependence
from nipype_pronto.core.data.modalities import Modality
from nipype_pronto.core.data.samples import Samples
from nipype_pronto.core.machines import Machine, build_machine
from nipype_pronto.core.preprocessing.averaging import average_samples, average_view, averaging_codes
from nipype_pronto.errors import InputError
from nipype_pronto.settings import ModelSettings


@dataclass(frozen=True)
class Analysis:
    """All that is needed to fit a model to any rows under any labels."""

    samples: Samples
    views: tuple[Modality, ...]
    model: ModelSettings
    machine: Machine
    control_class: int | None = None
    """The control group, where it is a class of the target."""
    notes: tuple[str, ...] = ()
    """What the data showed about the design, as sentences for the log and the report."""

    @property
    def contrasts(self) -> int:
        return self.samples.contrasts

    @property
    def learns_kernels(self) -> bool:
        return self.model.mkl is not None

    @property
    def corrects_region_sizes(self) -> bool:
        """Whether regions' kernels are scaled against the default hard margin's liking for large ones."""
        hard = self.machine.name in ("svm", "svr") and self.model.cost is None and not self.model.tune
        return hard and bool(self.model.mkl) and any(view.regions for view in self.views)

    @property
    def kernel_follows_labels(self) -> bool:
        """Whether each shuffle has other controls, and so a kernel of its own."""
        return self.model.scale == "controls" and self.samples.controls is None

    @property
    def kernel_slices(self) -> list[slice]:
        """Where each view's kernels are among all M."""
        ends = np.cumsum([len(view.kernels) for view in self.views]).tolist()
        return [slice(end - len(view.kernels), end) for view, end in zip(self.views, ends, strict=True)]

    @property
    def fits_in_parallel(self) -> bool:
        return affords_parallel_fits(self.kernel_slices[-1].stop, len(self.samples))

    def is_scaled(self, view: Modality) -> bool:
        return view.mixed_units if self.model.scale == "auto" else self.model.scale != "none"

    def scaling_rows(self, train: Ints, target: Floats) -> Bools:
        """(N,): the training rows whose SD scales the features."""
        rows = np.zeros(len(self.samples), bool)
        rows[train] = True
        if self.model.scale == "controls":
            rows &= target == self.control_class if self.samples.controls is None else self.samples.controls
            if rows.sum() < 2:
                raise InputError("--scale controls needs at least two controls in every training set.")
        return rows

    def machine_targets(self, target: Floats) -> Floats:
        """(B, n) labels as the (B * contrasts, n) targets of the machine."""
        if not self.samples.classes:
            return target
        is_class = target[:, None] == np.arange(self.contrasts)[:, None]
        return 2.0 * is_class.reshape(-1, target.shape[1]) - 1


def affords_parallel_fits(n_kernels: int, n_samples: int) -> bool:
    """Whether each thread can afford a fold's kernels and factorisations of its own."""
    return (n_kernels + 8) * n_samples**2 < 5e7


def check_model(samples: Samples, model: ModelSettings) -> Machine:
    """The machine, once the settings are known to suit the samples."""
    machine = build_machine(model)
    if machine.task == "regression" and samples.classes:
        raise InputError(f"The {machine.title} predicts numbers, but the samples were read as classes.")
    if machine.task == "classification" and not samples.classes:
        raise InputError(f"The {machine.title} predicts classes, but the samples were read as numbers.")
    if model.class_weight != "none" and not samples.classes:
        raise InputError("--class-weight applies to classes, not to regression.")
    if not machine.takes_weights and (
        model.class_weight != "none" or samples.ipw or samples.weights is not None
    ):
        raise InputError(f"The {machine.title} takes no weights (--class-weight, --sample-weights, --ipw).")
    if (model.scale == "controls") != (model.controls is not None):
        raise InputError("--scale controls and --controls GROUP go together.")
    return machine


def assemble(
    samples: Samples,
    views: Sequence[Modality],
    model: ModelSettings,
    control_class: int | None = None,
    found: Dependence | None = None,
) -> Analysis:
    """Bind dependent samples together and average, which come before any fold. `found` saves the search."""
    machine = check_model(samples, model)
    if any(view.regions and view.split != (model.mkl is not None) for view in views):
        raise InputError(
            "Multiple kernel learning, and nothing else, takes a kernel that is split by region."
        )
    samples, notes = allow_for(samples, found or find_dependence(samples, views))
    codes = averaging_codes(samples, model.average)
    if codes is not None:
        samples, views = average_samples(samples, codes), [average_view(view, codes) for view in views]
    return Analysis(samples, tuple(views), model, machine, control_class, notes)
