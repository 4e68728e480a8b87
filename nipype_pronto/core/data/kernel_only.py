"""A modality of which only the kernel is known."""

from dataclasses import dataclass

import numpy as np

from nipype_pronto.core.arrays import Floats
from nipype_pronto.core.data.low_rank import Kernel
from nipype_pronto.core.data.modalities import Modality
from nipype_pronto.errors import InputError


class UnknownFeatures:
    """Stands for the features behind a kernel from elsewhere, and stops any step that would read them."""

    def __init__(self, n_samples: int, n_features: int) -> None:
        self.n_samples, self.mean = n_samples, np.full(n_features, np.nan)
        self.blocks = [slice(0, n_features)]

    def read(self, block: int) -> Floats:
        raise InputError(
            "Scaling and harmonising work on the features themselves, and `kernel_file` holds only their "
            "products. Leave the setting out, or give `store` too."
        )


@dataclass(frozen=True)
class KernelOnlyModality(Modality):
    """A modality with `UnknownFeatures`."""

    def standardised_kernel(self) -> Kernel:
        """The kernel as it is, so that copies of a sample are still found."""
        return self.total_kernel()
