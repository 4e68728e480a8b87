"""The four estimators. Their parameters are the settings of the same names."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import check_array, compute_sample_weight
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets

from nipype_pronto.core.arrays import Floats, Ints
from nipype_pronto.core.data.modalities import Regions
from nipype_pronto.core.machines import build_machine
from nipype_pronto.core.validation.scores import predictions
from nipype_pronto.errors import InputError
from nipype_pronto.estimators.base import KernelEstimator
from nipype_pronto.estimators.inputs import coded
from nipype_pronto.settings import ModelSettings


def _is_probabilistic(estimator: "KernelClassifier | KernelRegressor") -> bool:
    return build_machine(ModelSettings(machine=estimator.machine)).probabilistic


@dataclass(eq=False, repr=False)
class _Parameters(KernelEstimator):
    """Dataclasses write the plain `__init__` that scikit-learn asks for."""

    machine: Any
    _: KW_ONLY
    confound_columns: Any = None
    cost: float | None = None
    tune: bool = False
    normalise: bool = False
    scale: str = "none"
    permutations: int = 0
    min_p: float | None = None
    seed: int = 0


@dataclass(eq=False, repr=False)
class KernelClassifier(ClassifierMixin, _Parameters):
    """A linear-kernel classifier: `machine` is "svm", "logistic", "gpc" or a machine of your own.

    Of two classes, a positive decision means `classes_[1]`. More are each fitted against the rest.
    `coef_`, `pattern_` and, with `permutations`, `z_`, `p_`, `p_fdr_` and `p_fwe_` are (contrasts, features).
    """

    machine: Any = "svm"
    _: KW_ONLY
    class_weight: str | dict[Any, float] | None = "none"
    controls: Any = None

    __metadata_request__decision_function: ClassVar = {"confounds": True}
    __metadata_request__predict_proba: ClassVar = {"confounds": True}

    def decision_function(self, X: ArrayLike, confounds: ArrayLike | None = None) -> Floats:
        """(samples,) decision values for two classes, and otherwise (samples, classes)."""
        decisions = self._decide(X, confounds)[0]
        return decisions[0] if len(decisions) == 1 else decisions.T

    def predict(self, X: ArrayLike, confounds: ArrayLike | None = None) -> np.ndarray:
        """The class of each sample."""
        return self._decode(predictions(self._decide(X, confounds)[0], len(self.classes_)))

    @available_if(_is_probabilistic)
    def predict_proba(self, X: ArrayLike, confounds: ArrayLike | None = None) -> Floats:
        """(samples, classes) calibrated probabilities, in the order of `classes_`."""
        shares = np.asarray(self._decide(X, confounds, uncertain=True)[1])
        return (shares[::-1] if len(shares) == 2 else shares).T

    def score(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        confounds: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> float:
        """The accuracy of the predictions. With `groups`, it stops if a group was split from training."""
        self._check_held_out(X, groups)
        return float(accuracy_score(y, self.predict(X, confounds=confounds), sample_weight=sample_weight))

    @property
    def _core_classes(self) -> np.ndarray:
        """The core's positive class is its first, and scikit-learn's its second."""
        return self.classes_[::-1] if len(self.classes_) == 2 else self.classes_

    def _encode(self, y: np.ndarray) -> tuple[Floats, tuple[str, ...]]:
        check_classification_targets(y)
        self.classes_, codes = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise InputError(f"y has only one class, {y[0]}, among the samples with weight. It takes two.")
        return (1.0 - codes if len(self.classes_) == 2 else 1.0 * codes), tuple(map(str, self._core_classes))

    def _decode(self, predicted: Floats | Ints) -> np.ndarray:
        return self._core_classes[predicted.astype(int)]

    def _weigh(self, y: np.ndarray, weights: Floats) -> Floats:
        by_class = isinstance(self.class_weight, dict)
        return weights * compute_sample_weight(self.class_weight, y) if by_class else weights

    def _settings(self) -> dict[str, Any]:
        return super()._settings() | ({"class_weight": None} if isinstance(self.class_weight, dict) else {})

    def _control_class(self) -> int | None:
        if self.controls is None:
            return None
        if self.controls not in (classes := self._core_classes.tolist()):
            raise InputError(f"controls is {self.controls!r}, but must be one of {self.classes_.tolist()}.")
        return classes.index(self.controls)


@dataclass(eq=False, repr=False)
class KernelRegressor(RegressorMixin, _Parameters):
    """A linear-kernel regressor: `machine` is "krr", "svr", "gpr", "rvr" or a machine of your own.

    `coef_`, `pattern_` and, with `permutations`, `z_`, `p_`, `p_fdr_` and `p_fwe_` are (features,).
    """

    machine: Any = "krr"
    _: KW_ONLY
    ridge: float | None = None
    epsilon: float | None = None

    def predict(
        self, X: ArrayLike, return_std: bool = False, confounds: ArrayLike | None = None
    ) -> Floats | tuple[Floats, Floats]:
        """(samples,) predictions and, with `return_std`, the SD of a new observation around each."""
        decisions, variances = self._decide(X, confounds, uncertain=return_std)
        if not return_std:
            return decisions[0]
        if variances is None:
            raise InputError('return_std needs a probabilistic machine, such as "gpr".')
        return decisions[0], np.sqrt(variances[0])

    def score(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        confounds: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> float:
        """The R² of the predictions. With `groups`, it stops if a group was split from training."""
        self._check_held_out(X, groups)
        return float(r2_score(y, self.predict(X, confounds=confounds), sample_weight=sample_weight))

    def _encode(self, y: np.ndarray) -> tuple[Floats, tuple[str, ...]]:
        return check_array(y, dtype=np.float64, ensure_2d=False, input_name="y"), ()


@dataclass(eq=False, repr=False, kw_only=True)
class _MultipleKernels(KernelEstimator):
    regions: ArrayLike | None = None
    mkl: float = 1.0

    def _regions(self, n_features: int) -> Regions:
        labels = np.zeros(n_features, int) if self.regions is None else self.regions
        self.regions_, codes = coded("regions", labels, n_features, each="feature")
        return Regions(tuple(map(str, self.regions_)), codes)


@dataclass(eq=False, repr=False)
class MKLClassifier(_MultipleKernels, KernelClassifier):
    """An SVM that learns a weight for each kernel. `regions` labels each feature with its kernel.

    `mkl` is the L1 ratio. `kernel_weights_` and, with `permutations`, `region_p_` and `region_p_fwe_` are
    (contrasts, kernels), in the order of `regions_`.
    """


@dataclass(eq=False, repr=False)
class MKLRegressor(_MultipleKernels, KernelRegressor):
    """KRR or SVR that learns a weight for each kernel. `regions` labels each feature with its kernel.

    `mkl` is the L1 ratio. `kernel_weights_` and, with `permutations`, `region_p_` and `region_p_fwe_` are
    (kernels,), in the order of `regions_`.
    """
