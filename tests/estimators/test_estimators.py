"""The estimators, against scikit-learn's rules and its own models."""

import re
import subprocess
import sys
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_classifier
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.metrics import balanced_accuracy_score, r2_score
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    KFold,
    PredefinedSplit,
    cross_val_predict,
    cross_val_score,
    cross_validate,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, SVR
from sklearn.utils.estimator_checks import parametrize_with_checks

from nipype_pronto.errors import InputError
from nipype_pronto.estimators import (
    KernelClassifier,
    KernelRegressor,
    MKLClassifier,
    MKLRegressor,
    analytic_pvalues,
)

EQUIVALENCE = "check_sample_weight_equivalence_on_dense_data"
WEIGHT_CHECKS = (
    EQUIVALENCE,
    "check_sample_weights_list",
    "check_sample_weights_not_overwritten",
    "check_class_weight_classifiers",
)


def expected_failures(estimator):
    if estimator.machine in ("gpc", "gpr", "rvr"):
        return dict.fromkeys(WEIGHT_CHECKS, "The likelihood has no weights, so they are refused.")
    if estimator.get_params().get("ridge"):
        return {}
    return {EQUIVALENCE: "The default penalty is set from the rows, which repeating them changes."}


@parametrize_with_checks(
    [
        *map(KernelClassifier, ("svm", "logistic", "gpc")),
        *map(KernelRegressor, ("krr", "svr", "gpr", "rvr")),
        KernelRegressor(ridge=1.0),
        MKLClassifier(),
        MKLRegressor(),
    ],
    expected_failed_checks=expected_failures,
)
def test_scikit_learn_rules(estimator, check):
    check(estimator)


def study(n=40, p=300, effect=1.5, classes=("control", "patient")):
    """Features, classes and numbers. The first ten features rise with both."""
    rng = np.random.default_rng(0)
    codes = np.arange(n) % len(classes)
    X = rng.standard_normal((n, p)) + 5
    X[:, :10] += effect * codes[:, None]
    return X, np.array(classes)[codes], codes + 0.2 * rng.standard_normal(n)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (KernelClassifier(cost=0.002), SVC(kernel="linear", C=0.002, tol=1e-9)),
        (KernelClassifier("logistic", cost=0.1), LogisticRegression(C=0.1, tol=1e-9, solver="newton-cg")),
        (KernelRegressor(ridge=30), Ridge(30)),
        (KernelRegressor("svr", cost=0.01, epsilon=0.1), SVR(kernel="linear", C=0.01, tol=1e-9)),
    ],
)
def test_weighted_fit_matches_scikit_learn(ours, theirs):
    X, labels, numbers = study()
    y, weights = labels if is_classifier(ours) else numbers, np.arange(40) % 3
    ours.fit(X, y, weights)
    theirs.fit(X.repeat(weights, axis=0), y.repeat(weights))
    assert_allclose(ours.coef_.ravel(), theirs.coef_.ravel(), atol=2e-5)
    assert_allclose(ours.intercept_, theirs.intercept_, atol=2e-3)
    assert_allclose(ours.dual_coef_ @ X, ours.coef_, atol=1e-8)


def test_pattern_is_the_regression_of_features_on_decisions():
    X, y, _ = study()
    model = KernelClassifier().fit(X, y)
    assert_allclose(model.pattern_, LinearRegression().fit(model.decision_function(X)[:, None], X).coef_.T)


def test_confounds_are_removed_as_fitted_on_training_rows():
    X, _, y = study()
    confounds = np.random.default_rng(1).standard_normal((40, 2)) + y[:, None]
    model = KernelRegressor(ridge=30).fit(X[:30], y[:30], confounds=confounds[:30])
    clean = X - LinearRegression().fit(confounds[:30], X[:30]).predict(confounds)
    expected = Ridge(30).fit(clean[:30], y[:30]).predict(clean[30:])
    assert_allclose(model.predict(X[30:], confounds=confounds[30:]), expected)
    with pytest.raises(InputError, match="fitted with 2 confounds"):
        model.predict(X)


@pytest.fixture
def routing():
    with sklearn.config_context(enable_metadata_routing=True):
        yield


def confounded():
    X, labels, y = study(p=30)
    confounds = np.random.default_rng(1).standard_normal((40, 2))
    return X + 3 * confounds[:, :1], labels, y, confounds


def ridge_scores(X, y, confounds, ridge, splits):
    scores = []
    for train, test in splits:
        clean = X - LinearRegression().fit(confounds[train], X[train]).predict(confounds)
        scores.append(r2_score(y[test], Ridge(ridge).fit(clean[train], y[train]).predict(clean[test])))
    return scores


@pytest.mark.parametrize("wrap", [clone, make_pipeline])
def test_routing_brings_confounds_groups_and_strata(routing, wrap):
    X, _, y, confounds = confounded()
    params = {"confounds": confounds, "groups": np.arange(40) // 2, "strata": np.arange(40) // 20}
    model, cv = wrap(KernelRegressor(ridge=30)), GroupKFold(4)
    found = cross_validate(model, X, y, cv=cv, params=params, return_train_score=True)
    splits = list(cv.split(X, y, params["groups"]))
    assert_allclose(found["test_score"], ridge_scores(X, y, confounds, 30, splits))
    assert_allclose(found["train_score"], ridge_scores(X, y, confounds, 30, [(a, a) for a, _ in splits]))


def test_a_routed_search_chooses_and_refits_with_everything(routing):
    X, _, y, confounds = confounded()
    params = {"confounds": confounds, "groups": np.arange(40) // 2, "strata": np.arange(40) // 20}
    search = GridSearchCV(KernelRegressor(permutations=19), {"ridge": [1e6, 30]}, cv=GroupKFold(4))
    assert search.fit(X, y, **params).best_params_ == {"ridge": 30}
    assert_array_equal(
        search.best_estimator_.p_, KernelRegressor(ridge=30, permutations=19).fit(X, y, **params).p_
    )


def test_a_splitter_that_splits_routed_groups_is_stopped(routing):
    X, y, _ = study()
    with pytest.raises(UserWarning, match="GroupKFold"):
        cross_val_score(KernelClassifier(), X, y, cv=KFold(2), params={"groups": np.arange(40) % 20})


def test_confound_columns_need_no_routing():
    X, labels, y, confounds = confounded()
    both, model = np.column_stack([X, confounds]), KernelRegressor(ridge=30, confound_columns=[-2, 31])
    expected = ridge_scores(X, y, confounds, 30, KFold(4).split(X))
    assert_allclose(cross_val_score(model, both, y, cv=4, scoring="r2"), expected)
    pipeline = make_pipeline(StandardScaler(), KernelClassifier("logistic", confound_columns=[30, 31]))
    assert cross_val_score(pipeline, both, labels, scoring="neg_log_loss").mean() > -0.3


def test_confound_columns_by_name():
    X, labels, _, confounds = confounded()
    frame = pytest.importorskip("pandas").DataFrame(X).add_prefix("x").assign(age=confounds[:, 0])
    model = MKLClassifier(regions=np.arange(30) // 10)
    expected = clone(model).fit(X, labels, confounds=confounds[:, 0])
    model.set_params(confound_columns="age").fit(frame, labels)
    assert_allclose(model.coef_, expected.coef_, atol=1e-6)
    assert_allclose(model.decision_function(frame), expected.decision_function(X, confounds[:, 0]), atol=1e-5)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("routed", "options"),
    [(False, {}), (False, {"n_jobs": 2}), (True, {"scoring": "roc_auc"}), (True, {"scoring": ["accuracy"]})],
)
def test_scoring_that_cannot_get_the_confounds_stops(routed, options):
    X, y, _, confounds = confounded()
    with sklearn.config_context(enable_metadata_routing=routed):
        with pytest.raises(UserWarning, match="name them in confound_columns"):
            cross_validate(KernelClassifier(), X, y, params={"confounds": confounds}, **options)
        search = GridSearchCV(KernelClassifier(), {"cost": [1, 2]}, refit=False, **options)
        with pytest.raises(UserWarning, match="name them in confound_columns"):
            search.fit(X, y, confounds=confounds)


def test_normalised_and_scaled_samples_match_an_explicit_pipeline():
    X, y, _ = study()
    model = KernelClassifier(cost=1, normalise=True, scale="controls", controls="control").fit(X[:30], y[:30])
    Z = (X - X[:30].mean(axis=0)) / X[:30:2].std(axis=0)
    Z /= np.linalg.norm(Z, axis=1, keepdims=True)
    expected = SVC(kernel="linear", tol=1e-9).fit(Z[:30], y[:30]).decision_function(Z[30:])
    assert_allclose(model.decision_function(X[30:]), expected, atol=1e-3)


def test_predictive_intervals_cover():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((700, 5))
    y = X.sum(axis=1) + 2 * rng.standard_normal(700)
    mean, sd = KernelRegressor("gpr").fit(X[:200], y[:200]).predict(X[200:], return_std=True)
    assert 0.9 < np.mean(np.abs(y[200:] - mean) < 1.96 * sd) < 0.98


def test_pvalues_find_planted_features_with_the_sign_of_the_second_class():
    X, y, _ = study(p=1500, effect=2.5)
    model = KernelClassifier(permutations=199).fit(X, y)
    assert_array_equal(np.flatnonzero(model.p_fwe_ <= 0.05), range(10))
    assert model.z_[0, :10].min() > 3
    assert model.analytic_withheld_ is None
    assert_allclose(model.analytic_z_[0], analytic_pvalues(X, y, model.coef_)[0], atol=1e-3)
    assert not hasattr(model.set_params(permutations=0).fit(X, y), "p_")


def test_analytic_maps_that_fail_their_check_are_absent():
    X, y, _ = study()
    model = KernelClassifier(cost=1e-5, permutations=19).fit(X, y)
    assert "withheld" in model.analytic_withheld_
    assert not hasattr(model, "analytic_p_")
    assert model.p_.shape == (1, 300)


def test_strata_bind_the_shuffles():
    X, y, _ = study()
    assert KernelClassifier(permutations=19).fit(X, y, strata=y).p_.min() == 1


@pytest.mark.parametrize("kind", [MKLClassifier, MKLRegressor])
def test_mkl_ranks_the_planted_region_first(kind):
    X, labels, numbers = study(p=40, effect=3)
    model = kind(regions=np.repeat(["planted", "a", "z", "b"], 10), permutations=39)
    model.fit(X, labels if is_classifier(model) else numbers)
    assert model.regions_[model.kernel_weights_.argmax()] == "planted"
    assert model.kernel_weights_.sum() == pytest.approx(1)
    assert model.regions_[model.region_p_.argmin()] == "planted"
    assert np.all(model.region_p_fwe_ >= model.region_p_)


@pytest.mark.parametrize("classes", [("b", "a"), ("b", "c", "a")])
def test_cross_validation_matches_refitting(classes):
    X, y, _ = study(n=48, effect=2, classes=classes)
    model, groups = KernelClassifier(), np.arange(48) % 24
    found = model.cross_validate(X, y, folds=4, permutations=19, groups=groups)
    assert not hasattr(model, "classes_")
    assert_array_equal(found.folds[0, :24], found.folds[0, 24:])
    split = PredefinedSplit(found.folds[0])
    assert_allclose(
        found.decisions[0], cross_val_predict(model, X, y, cv=split, method="decision_function"), atol=1e-3
    )
    assert found.scores["balanced_accuracy"] == pytest.approx(
        balanced_accuracy_score(y, found.predictions[0])
    )
    assert found.pvalues["balanced_accuracy"] == 0.05
    assert model.cross_validate(X, y, folds=found.folds[0], permutations=0).scores == found.scores


@pytest.mark.parametrize(
    ("model", "extras", "message"),
    [
        (KernelClassifier("krr"), {}, "predicts numbers"),
        (KernelClassifier(cost=-1), {}, "cost is -1"),
        (KernelClassifier(scale="controls", controls="x"), {}, "one of"),
        (KernelClassifier(), {"groups": [1, 2]}, "a label per sample"),
        (KernelClassifier(), {"strata": [np.nan] * 40}, "missing values"),
        (KernelClassifier(), {"sample_weight": [-1] * 40}, "negative"),
        (KernelClassifier(confound_columns=[300]), {}, "among the 300 columns"),
        (KernelClassifier(confound_columns="age"), {}, "data frame"),
        (KernelClassifier(confound_columns=[True, False]), {}, "positions"),
        (KernelClassifier(confound_columns=range(300)), {}, "no feature"),
        (MKLClassifier(regions=[1, 2]), {}, "a label per feature"),
    ],
)
def test_bad_input_is_named(model, extras, message):
    with pytest.raises(InputError, match=message):
        clone(model).fit(*study()[:2], **extras)


def test_pipeline_after_a_nilearn_masker():
    maskers = pytest.importorskip("nilearn.maskers")
    X, y, _ = study(p=216, effect=3)
    images = nib.Nifti1Image(X.T.reshape(6, 6, 6, 40).astype(np.float32), np.eye(4))
    masker = maskers.NiftiMasker(nib.Nifti1Image(np.ones((6, 6, 6), np.uint8), np.eye(4)), standardize=None)
    pipeline = make_pipeline(masker, KernelClassifier()).fit(images, y)
    assert_array_equal(pipeline.predict(images), y)
    weights = masker.inverse_transform(pipeline[-1].coef_).get_fdata()
    assert set(np.argsort(weights, axis=None)[-10:]) == set(range(10))


def test_the_manual_runs_and_nipype_is_not_imported():
    pytest.importorskip("nilearn")
    page = (Path(__file__).parents[2] / "docs" / "estimators.md").read_text(encoding="utf-8")
    blocks = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    script = "\n".join([*blocks, "import sys; sys.exit('nipype' in sys.modules)"])
    assert blocks
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0
