"""The ridge classifier."""

from dataclasses import dataclass

from nipype_pronto.core.machines.krr import KRR


@dataclass(frozen=True)
class RidgeClassifier(KRR):
    """Kernel ridge regression of the classes' codes, +1 and -1. It is a regularised linear discriminant."""

    name = "ridge"
    title = "ridge classifier"
    task = "classification"
