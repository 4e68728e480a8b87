"""A scikit-learn estimator as a machine."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, clone, is_classifier, is_regressor
from sklearn.utils.validation import has_fit_parameter

from nipype_pronto.core.arrays import Floats
from nipype_pronto.core.machines.base import Gram, Machine, Solution
from nipype_pronto.core.solvers.spectrum import spectrum
from nipype_pronto.errors import InputError

AGREEMENT = 1e-6


def from_estimator(estimator: Any) -> Machine:
    """Wrap an estimator that takes a precomputed kernel and exposes `dual_coef_`."""
    if not (isinstance(estimator, BaseEstimator) and (is_classifier(estimator) or is_regressor(estimator))):
        raise InputError(
            f"The machine is {estimator!r}, but must be a name, a Machine, or a scikit-learn classifier or "
            'regressor, such as SVC(kernel="precomputed").'
        )
    name, kernel = type(estimator).__name__, estimator.get_params().get("kernel")
    if kernel not in ("precomputed", "linear"):
        found = "takes no kernel" if kernel is None else f"has kernel={kernel!r}"
        raise InputError(
            f'{name} {found}, but a weight map needs a linear one. Use one with kernel="precomputed".'
        )
    return Estimator(clone(estimator).set_params(kernel="precomputed"))


@dataclass(frozen=True, repr=False)
class Estimator(Machine):
    """Fits a clone of the estimator to each target.

    A regressor gets the target less its mean, which goes into the intercept. On a centred kernel, one with
    no intercept of its own would otherwise predict around 0.
    """

    estimator: Any

    name = "scikit-learn"

    @property
    def title(self) -> str:  # type: ignore[override]
        return f"{type(self.estimator).__name__} estimator"

    @property
    def task(self) -> str:  # type: ignore[override]
        return "classification" if is_classifier(self.estimator) else "regression"

    @property
    def takes_weights(self) -> bool:  # type: ignore[override]
        return has_fit_parameter(self.estimator, "sample_weight")

    def __repr__(self) -> str:
        # In full: scikit-learn's own is abridged, and would let two estimators pass for one.
        return f"Estimator({type(self.estimator).__name__}, {self.estimator.get_params()})"

    def fit(self, gram: Gram, targets: Floats, weights: Floats | None = None) -> Solution:
        if weights is not None and not self.takes_weights:
            raise InputError(f"The {self.title} takes no sample weights. Leave them out.")
        dual, intercept = np.empty(targets.shape), np.empty(len(targets))
        for row, target in enumerate(targets):
            weight = None if weights is None else weights[row]
            dual[row], intercept[row] = self._fit_one(gram.matrix, target, weight)
        vectors = spectrum(gram).vectors
        # The same models, less what lies in the kernel's null space.
        return Solution(dual @ vectors @ vectors.T, intercept)

    def _fit_one(self, kernel: Floats, target: Floats, weight: Floats | None) -> tuple[Floats, float]:
        classifies = self.task == "classification"
        offset = 0.0 if classifies else float(np.average(target, weights=weight))
        model = clone(self.estimator)
        model.fit(kernel.copy(), target - offset, **({} if weight is None else {"sample_weight": weight}))
        method = "decision_function" if classifies else "predict"
        if missing := [name for name in ("dual_coef_", method) if not hasattr(model, name)]:
            raise InputError(
                f"The {self.title} has no {missing[0]}, so it gives no weight map. "
                "Use one that has, such as SVC, SVR or KernelRidge."
            )
        dual, intercept = np.zeros(len(target)), float(np.ravel(getattr(model, "intercept_", 0.0))[0])
        support, coefficients = getattr(model, "support_", np.arange(len(target))), np.ravel(model.dual_coef_)
        if len(support) == len(coefficients):
            dual[support] = coefficients
        own = np.ravel(getattr(model, method)(kernel))
        if not np.abs(kernel @ dual + intercept - own).max() <= AGREEMENT * np.abs(own).max():
            raise InputError(
                f"The dual_coef_ and intercept_ of the {self.title} do not reproduce its {method}, so its "
                "weight map would be wrong. Use one that is linear in the kernel, or write a Machine."
            )
        return dual, intercept + offset
