"""What all the estimators share: from arrays to an analysis, and from its results to attributes."""

from dataclasses import replace
from itertools import compress
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, clone
from sklearn.utils import Bunch
from sklearn.utils.validation import check_is_fitted, validate_data

from nipype_pronto.analysis import steps
from nipype_pronto.core.analysis import Analysis
from nipype_pronto.core.analytic import why_no_formula
from nipype_pronto.core.arrays import Floats, Ints
from nipype_pronto.core.data.features import ArrayFeatures
from nipype_pronto.core.data.modalities import Modality, Regions
from nipype_pronto.core.data.samples import Samples
from nipype_pronto.core.preprocessing.kernels import linear_kernels
from nipype_pronto.core.preprocessing.operations import KERNEL_OPERATIONS
from nipype_pronto.core.validation.scores import predictions
from nipype_pronto.errors import InputError
from nipype_pronto.estimators.inputs import (
    chosen_columns,
    coded,
    confound_values,
    contacts_of,
    covariates,
    row_names,
    sample_weights,
    stop_scoring,
)
from nipype_pronto.settings import ModelSettings, ValidationSettings, pick

FLOAT_TYPES = (np.float64, np.float32)
NOT_CHECKED = "The analytic p-values are checked against shuffled labels. Set permutations to get them."


class KernelEstimator(BaseEstimator):
    """A linear-kernel model. Subclasses declare the parameters, and say how labels are coded."""

    # Whoever passes these means them to be used, so scikit-learn's routing needs no `set_fit_request`.
    __metadata_request__fit: ClassVar = {"confounds": True, "groups": True, "strata": True}
    __metadata_request__score: ClassVar = {"confounds": True, "groups": True}
    __metadata_request__predict: ClassVar = {"confounds": True}

    confound_columns: Any
    connectivity: Any

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        confounds: ArrayLike | None = None,
        strata: ArrayLike | None = None,
    ) -> Self:
        """Fit the model and, with `permutations`, fit it to that many shuffles of `y`.

        Parameters
        ----------
        X : array of shape (samples, features)
        y : array of shape (samples,)
        sample_weight : array of shape (samples,), optional
            What each sample's loss is multiplied by.
        groups : array of shape (samples,), optional
            Samples of one group, such as a person's scans, stay together in folds and in shuffles.
        confounds : array of shape (samples, k), optional
            Numbers whose linear effect is removed from the features.
        strata : array of shape (samples,), optional
            Labels are shuffled only within these.

        Returns
        -------
        self
        """
        for name in [name for name in vars(self) if name.endswith("_") and not name.startswith("_")]:
            delattr(self, name)
        analysis, kept = self._analyse(
            X, y, sample_weight, groups, confounds, strata, {"exact_variances": True}
        )
        model = steps.train(analysis, in_memory=True)
        weights, self._predictor = steps.recover_weights(analysis, model)

        intercept, slopes = self._predictor.linear_form()
        dual = np.zeros((analysis.contrasts, len(kept)))
        dual[:, kept] = model.fits.coefficients[0, :, 0]
        self._publish(
            coef=weights.maps["weight"],
            pattern=weights.maps["pattern"],
            intercept=intercept,
            confound_coef=np.hstack([np.empty((analysis.contrasts, 0)), *slopes]),
        )
        if not analysis.settings.adapt:  # An average of models on different kernels has no duals.
            self._publish(dual_coef=dual)
        self.chosen_, self.notes_ = model.chosen, analysis.notes
        if analysis.learns_kernels:
            self._publish(kernel_weights=weights.regions["weight"])
        self.analytic_withheld_: str | None = why_no_formula(analysis) or NOT_CHECKED
        if analysis.validation.permutations:
            pvalues = steps.map_pvalues(analysis, model)
            self._publish(**pvalues.maps, **{f"region_{name}": p for name, p in pvalues.regions.items()})
            self.notes_ += tuple(pvalues.notes)
            self.analytic_withheld_ = pvalues.summary["analytic"]["reason"]
            self.analytic_inflation_ = pvalues.summary["analytic"].get("inflation")
        return self

    def cross_validate(
        self,
        X: ArrayLike,
        y: ArrayLike,
        *,
        folds: int | str | ArrayLike | None = None,
        repeats: int = ValidationSettings.repeats,
        permutations: int = ValidationSettings.permutations,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        confounds: ArrayLike | None = None,
        strata: ArrayLike | None = None,
    ) -> Bunch:
        """Cross-validated scores and their permutation p-values. The estimator is left as it is.

        Parameters
        ----------
        X : array of shape (samples, features)
        y : array of shape (samples,)
        folds : int, "loo" or array of shape (samples,), optional
            Their number, which is 10 by default, or each sample's fold.
        repeats : int, default=1
            Times to repeat it with new folds.
        permutations : int, default=1000
            Label shuffles.
        sample_weight : array of shape (samples,), optional
            What each sample's loss is multiplied by.
        groups : array of shape (samples,), optional
            Samples of one group, such as a person's scans, stay together in folds and in shuffles.
        confounds : array of shape (samples, k), optional
            Numbers whose linear effect is removed from the features.
        strata : array of shape (samples,), optional
            Labels are shuffled only within these.

        Returns
        -------
        Bunch
            `scores`, `pvalues` and `null_scores` by name; `predictions`, `decisions`, `offsets` and `folds`
            with a row per repeat; and `notes`.
        """
        own, given = clone(self), np.ndim(folds) > 0  # type: ignore[arg-type]
        asked = {"folds": None if given else folds, "repeats": repeats, "permutations": permutations}
        analysis, kept = own._analyse(
            X, y, sample_weight, groups, confounds, strata, asked | {"min_p": None}, folds if given else None
        )
        if not kept.all():
            raise InputError("Cross-validation scores every sample. Leave out those whose weight is zero.")
        validation = steps.cross_validate(analysis)
        decisions, offsets = validation.decisions, validation.offsets
        return Bunch(
            scores=validation.scores,
            pvalues=validation.pvalues,
            null_scores=validation.null_scores,
            predictions=own._decode(predictions(decisions, len(analysis.samples.classes))),
            decisions=decisions[:, 0] if analysis.contrasts == 1 else decisions.transpose(0, 2, 1),
            offsets=offsets[:, 0] if analysis.contrasts == 1 else offsets.transpose(0, 2, 1),
            folds=validation.folds.of_sample,
            notes=analysis.notes,
        )

    def _analyse(
        self,
        X: Any,
        y: Any,
        sample_weight: Any,
        groups: Any,
        confounds: Any,
        strata: Any,
        options: dict[str, Any],
        folds: Any = None,
    ) -> tuple[Analysis, np.ndarray]:
        """The analysis of the samples that have any weight, and which those are."""
        # The features' means show a value that is not finite, which saves a pass over them.
        X, y = validate_data(self, X, y, dtype=FLOAT_TYPES, ensure_min_samples=2, ensure_all_finite=False)
        names = getattr(self, "feature_names_in_", None)
        self._confound_columns = chosen_columns(self.confound_columns, X.shape[1], names)
        # The sums let `score` tell the training samples from other scans of the same groups.
        self._seen = None if groups is None else (np.asarray(groups), X.sum(axis=1))
        X, confounds = self._split(X, confounds)
        count, weights = len(y), self._weigh(y, sample_weights(sample_weight, len(y)))
        kept = weights > 0
        features = ArrayFeatures(X if kept.all() else X[kept])
        if not np.isfinite(features.mean).all():
            raise InputError("X contains NaN or infinity. Mask those features out, or fill them in.")
        target, classes = self._encode(y[kept])
        labels = {"groups": groups, "strata": strata, "folds": folds}
        codes: dict[str, Any] = {
            name: coded(name, coded(name, values, count)[1][kept], len(target))[1]
            for name, values in labels.items()
            if values is not None
        }
        samples = Samples(
            row_names(count) if kept.all() else tuple(compress(row_names(count), kept)),
            target,
            classes,
            fold_names=() if folds is None else tuple(map(str, np.unique(folds))),
            weights=None if np.all(weights[kept] == 1) else weights[kept],
            confounds=covariates(confounds[kept]),
            **codes,
        )
        options = self._settings() | options
        modality = Modality(
            "X",
            features,
            [],
            self._regions(X.shape[1]),
            split=True,
            mixed_units=options["scale"] in ("sd", "controls"),
            contacts=contacts_of(self.connectivity, X.shape[1]),
        )
        modality = replace(modality, kernels=linear_kernels(features, modality.part_of))
        settings, validation = pick(ModelSettings, options), pick(ValidationSettings, options)
        return steps.assemble(samples, [modality], settings, validation, self._control_class()), kept

    def _split(self, X: Floats, confounds: Any) -> tuple[Floats, Floats]:
        """The features, and the confounds: those among the columns of X, then those given beside it."""
        given, columns = confound_values(confounds, len(X)), self._confound_columns
        if not len(columns):
            return X, given
        return np.delete(X, columns, axis=1), np.hstack([confound_values(X[:, columns], len(X)), given])

    def _check_held_out(self, X: Any, groups: Any) -> None:
        """Stop if a splitter put a group on both sides. The training samples themselves may be scored."""
        check_is_fitted(self, "coef_")
        if groups is None or self._seen is None or not np.isin(groups, self._seen[0]).any():
            return
        (seen, sums), own = self._seen, np.asarray(X, float).sum(axis=1)
        if not (np.array_equal(groups, seen) and np.allclose(own, sums, atol=1e-3 * sums.std())):
            stop_scoring(
                "Samples of one group are in both the training and the test set, so the score would be too "
                "good. Use a splitter that keeps groups whole, such as cv=GroupKFold()."
            )

    def _publish(self, **arrays: Floats) -> None:
        """Make attributes of arrays with a row per contrast. A regressor's have no such axis."""
        for name, values in arrays.items():
            setattr(self, f"{name}_", values if hasattr(self, "classes_") else values[0])

    def _decide(self, X: Any, confounds: Any, uncertain: bool = False) -> tuple[Floats, Floats | None]:
        """(C, t) decision values and, if asked for and the machine has them, probabilities or variances."""
        check_is_fitted(self, "coef_")
        X = validate_data(self, X, dtype=FLOAT_TYPES, reset=False, ensure_all_finite=False)
        predictor, (X, columns) = self._predictor, self._split(X, confounds)
        if columns.shape[1] != len(predictor.coding.means):
            stop_scoring(
                f"The model was fitted with {len(predictor.coding.means)} confounds, but got "
                f"{columns.shape[1]}. Pass the same columns as confounds. In scikit-learn's cross-validation "
                "and searches, put them in X and name them in confound_columns, or else use the default "
                "scoring with sklearn.set_config(enable_metadata_routing=True)."
            )
        stage, uncertainty = predictor.stages[0], None
        with np.errstate(invalid="ignore"):
            if uncertain or not all(KERNEL_OPERATIONS[name].affine for name in stage.steps):
                design = predictor.coding.design(covariates(columns), np.arange(len(X)))
                decisions, uncertainty = predictor.decide(stage.project(X, design))
            else:
                offsets = columns @ np.atleast_2d(self.confound_coef_).T + self.intercept_
                decisions = (X @ stage.weights.T + offsets).T
        if not np.isfinite(decisions).all():
            raise InputError("X contains NaN or infinity. Fill those values in.")
        return decisions, uncertainty

    def _settings(self) -> dict[str, Any]:
        return self.get_params(deep=False)

    def _weigh(self, y: np.ndarray, weights: Floats) -> Floats:
        return weights

    def _regions(self, n_features: int) -> Regions | None:
        return None

    def _control_class(self) -> int | None:
        return None

    def _encode(self, y: np.ndarray) -> tuple[Floats, tuple[str, ...]]:
        """The core's target and classes."""
        raise NotImplementedError

    def _decode(self, predicted: Floats | Ints) -> np.ndarray:
        """The core's predictions as values of `y`."""
        return predicted
