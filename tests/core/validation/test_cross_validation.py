"""Out-of-fold predictions against explicit scikit-learn pipelines on the features."""

from dataclasses import replace

import numpy as np
import pytest
from analyses import analysis_of, categorical, numeric, predict_folds, samples_of, smooth_images, validate
from sklearn import metrics
from sklearn.base import clone
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, PredefinedSplit
from sklearn.multiclass import OneVsRestClassifier
from sklearn.preprocessing import StandardScaler, normalize
from sklearn.svm import SVC, SVR

from nipype_pronto.analysis import steps
from nipype_pronto.core.inference.permutations import Permutations
from nipype_pronto.core.preprocessing.propensity import inverse_probability_weights
from nipype_pronto.core.validation.folds import inner_folds

N = 48
PEERS = {
    "svm": ({"cost": 0.01}, SVC(kernel="linear", C=0.01, tol=1e-9)),
    "logistic": ({"cost": 0.5}, LogisticRegression(C=0.5, tol=1e-10, max_iter=5000)),
    "krr": ({"ridge": 3.0}, Ridge(3.0)),
    "svr": ({"cost": 0.05, "epsilon": 0.2}, SVR(kernel="linear", C=0.05, epsilon=0.2, tol=1e-9)),
}
OPERATIONS = [
    {},
    {"normalise": True},
    {"scale": "sd"},
    {"scale": "controls"},
    {"confounds": True},
    {"confounds": True, "scale": "sd", "normalise": True},
]


@pytest.fixture
def study():
    rng = np.random.default_rng(0)
    age, site, label = rng.uniform(20, 80, N), np.arange(N) % 3, (np.arange(N) % 5 < 2).astype(int)
    X = (
        smooth_images(rng, N, 150) * rng.uniform(0.5, 2, 150)
        + 7
        + np.outer(age / 40 + site, rng.normal(size=150))
    )
    X[:, :20] += label[:, None]
    return X, label, label * 2 + rng.normal(size=N), age, site


def explicit(X, train, covariates, controls, scale="none", normalise=False, confounds=False):
    if scale != "none":
        X = StandardScaler().fit(X[train & controls if scale == "controls" else train]).transform(X)
    X = X - (
        LinearRegression().fit(covariates[train], X[train]).predict(covariates)
        if confounds
        else X[train].mean(0)
    )
    return normalize(X) if normalise else X


def assert_close(found, expected, tolerance=1e-3):
    assert np.abs(found - expected).max() <= tolerance * np.abs(expected).max()


@pytest.mark.parametrize("operations", OPERATIONS, ids=lambda one: "+".join(one) or "plain")
@pytest.mark.parametrize("machine", PEERS)
def test_predictions_match_an_explicit_pipeline(study, machine, operations):
    X, label, score, age, site = study
    settings, peer = PEERS[machine]
    regression, controls = machine in ("krr", "svr"), np.arange(N) % 4 > 0
    confounds = (numeric("age", age), categorical("site", site)) if "confounds" in operations else ()
    samples = samples_of(score if regression else label, regression, confounds=confounds, controls=controls)
    model = {key: value for key, value in operations.items() if key != "confounds"}
    model |= {"controls": "x=y"} if operations.get("scale") == "controls" else {}
    result = validate(analysis_of(X, samples, machine=machine, **settings, **model), folds=4)

    expected, y = np.empty(N), score if regression else label == 0
    for fold in range(4):
        train = result.folds.of_sample[0] != fold
        values = explicit(X, train, np.column_stack([age, site == 1, site == 2]), controls, **operations)
        fitted = clone(peer).fit(values[train], y[train])
        expected[~train] = (fitted.predict if regression else fitted.decision_function)(values[~train])
    assert_close(result.decisions[0, 0], expected)


def test_controls_that_are_a_class_are_found_again_for_each_shuffle(study):
    X, label, *_ = study
    analysis = analysis_of(X, samples_of(label), control_class=1, scale="controls", controls="b", cost=0.01)
    result = validate(analysis, permutations=2, folds=3)
    shuffled = Permutations(analysis.samples, 0, result.folds.of_sample[0])[0:3].target
    for y, auc in zip(shuffled, [result.scores["auc"], *result.null_scores["auc"]], strict=True):
        expected = np.empty(N)
        for fold in range(3):
            train = result.folds.of_sample[0] != fold
            values = explicit(X, train, None, y == 1, scale="controls")
            expected[~train] = (
                clone(PEERS["svm"][1]).fit(values[train], y[train] == 0).decision_function(values[~train])
            )
        assert auc == pytest.approx(metrics.roc_auc_score(y == 0, expected), abs=0.004)


@pytest.mark.parametrize(
    ("entry", "settings"),
    [
        ("svm_centre", {"cost": 1}),
        ("svm_centre_normalise", {"cost": 1, "normalise": True}),
        ("svm_confounds", {"cost": 1}),
        ("krr_centre", {"machine": "krr", "ridge": 1}),
        ("krr_confounds", {"machine": "krr", "ridge": 1}),
    ],
)
def test_predictions_match_pronto(reference, entry, settings):
    regression = "krr" in entry
    confounds = [numeric(str(i), column) for i, column in enumerate(np.transpose(reference["confounds"]))]
    samples = samples_of(
        reference["target"] if regression else np.less(reference["label"], 0),
        regression,
        folds=(np.arange(48) >= 36).astype(int),
        fold_names=("train", "test"),
        confounds=tuple(confounds) if "confounds" in entry else (),
    )
    decisions = validate(analysis_of(np.array(reference["X"]), samples, **settings)).decisions[0, 0, 36:]
    np.testing.assert_allclose(
        decisions, reference["pronto"][entry], atol=1e-6 if regression else 2e-3, rtol=0
    )


def test_several_classes_are_one_against_the_rest_with_weights(study):
    X, *_, site = study
    result = validate(analysis_of(X, samples_of(site), cost=3e-3, class_weight="balanced"), folds=4)
    expected = np.empty((N, 3))
    for fold in range(4):
        train = result.folds.of_sample[0] != fold
        peer = OneVsRestClassifier(SVC(kernel="linear", C=3e-3, tol=1e-9, class_weight="balanced"))
        expected[~train] = peer.fit(X[train], site[train]).decision_function(X[~train])
    assert_close(result.decisions[0].T, expected)
    assert result.scores["balanced_accuracy"] == pytest.approx(
        metrics.balanced_accuracy_score(site, expected.argmax(1))
    )


def test_sample_weights_and_inverse_probability_weights(study):
    X, label, score, age, _ = study
    weights, risk = age / 50, score + age / 20
    samples = samples_of(label, weights=weights, ipw=(numeric("risk", risk),))
    result = validate(analysis_of(X, samples, machine="logistic", cost=0.01), folds=3)
    for fold in range(3):
        train = result.folds.of_sample[0] != fold
        coded = StandardScaler().fit_transform(risk[train, None])
        both = weights[train] * inverse_probability_weights(coded, label[None, train].astype(float), 2)[0]
        peer = LogisticRegression(C=0.01, tol=1e-10, max_iter=5000).fit(X[train], label[train] == 0, both)
        assert_close(result.decisions[0, 0, ~train], peer.decision_function(X[~train]))


def test_averaging_is_the_analysis_of_averaged_images(study):
    X, *_ = study
    person = np.random.default_rng(1).permutation(np.arange(N) % 20)
    person = np.argsort(np.argsort(np.unique(person, return_index=True)[1]))[person]
    label, age = np.arange(20) % 2, np.random.default_rng(2).normal(size=N)
    repeated = samples_of(label[person], participants=person, groups=person, confounds=(numeric("age", age),))
    means, ages = (np.array([values[person == one].mean(0) for one in range(20)]) for values in (X, age))
    found = validate(analysis_of(X, repeated, average="participant", scale="sd"), folds="loo")
    expected = validate(
        analysis_of(means, samples_of(label, confounds=(numeric("age", ages),)), scale="sd"), folds="loo"
    )
    assert_close(found.decisions, expected.decisions)


def test_a_site_that_training_never_saw_is_taken_as_the_training_average(study):
    X, _, score, _, site = study
    samples = samples_of(
        score, True, confounds=(categorical("site", site),), folds=site, fold_names=tuple("xyz")
    )
    result = validate(analysis_of(X, samples, machine="krr", ridge=3))
    train = site != 2
    residuals = X[train] - np.array([X[site == one].mean(0) for one in site[train]])
    expected = Ridge(3).fit(residuals, score[train]).predict(X[~train] - X[train].mean(0))
    assert_close(result.decisions[0, 0, ~train], expected, 1e-8)


def test_modalities_are_summed_on_one_scale(study):
    X, _, score, *_ = study
    result = validate(
        analysis_of([X[:, :30] * 1000, X[:, 30:]], samples_of(score, True), machine="krr", ridge=1), folds=3
    )
    train = result.folds.of_sample[0] != 0
    values = np.hstack([part / np.sqrt(part[train].var(0).sum()) for part in (X[:, :30], X[:, 30:])])
    assert_close(
        result.decisions[0, 0, ~train],
        Ridge(1).fit(values[train], score[train]).predict(values[~train]),
        1e-8,
    )


def test_tuning_is_a_grid_search_inside_each_fold(study):
    X, _, score, *_ = study
    person = np.arange(N) // 2
    analysis = analysis_of(X, samples_of(score, True, groups=person), machine="krr", tune=True)
    result = validate(analysis, folds=6)
    outer = result.folds.of_sample[0]

    class RelativeRidge(Ridge):
        def fit(self, X, y):
            fitted = Ridge(self.alpha * X.var(0).sum()).fit(X, y)
            self.coef_, self.intercept_ = fitted.coef_, fitted.intercept_
            return self

    for fold in range(6):
        train = np.flatnonzero(outer != fold)
        inner = inner_folds(analysis.samples, outer, train, 0)
        assert np.array_equal(inner[::2], inner[1::2])
        grid = {"alpha": [one.relative_ridge for one in analysis.machine.candidates()]}
        search = GridSearchCV(
            RelativeRidge(), grid, cv=PredefinedSplit(inner), scoring="neg_mean_squared_error"
        )
        search.fit(X[train], score[train])
        assert_close(result.curves[fold], search.cv_results_["mean_test_score"], 1e-6)
        assert_close(result.decisions[0, 0, outer == fold], search.predict(X[outer == fold]), 1e-6)


def test_scores_match_scikit_learn_and_repeats_are_averaged(study):
    X, label, score, *_ = study
    result = validate(analysis_of(X, samples_of(label)), folds=4, repeats=3)
    assert len({tuple(one) for one in result.folds.of_sample}) == 3
    by_repeat = [
        [
            metrics.balanced_accuracy_score(label == 0, values > 0),
            metrics.accuracy_score(label == 0, values > 0),
            metrics.roc_auc_score(label == 0, values),
        ]
        for values in result.decisions[:, 0]
    ]
    np.testing.assert_allclose(list(result.scores.values()), np.mean(by_repeat, axis=0))

    result = validate(analysis_of(X, samples_of(score, True), machine="krr"))
    found = result.decisions[0, 0]
    expected = {
        "r2": metrics.r2_score(score, found),
        "r": np.corrcoef(score, found)[0, 1],
        "mae": metrics.mean_absolute_error(score, found),
        "rmse": metrics.root_mean_squared_error(score, found),
    }
    assert result.scores == pytest.approx(expected)


@pytest.mark.parametrize("settings", [{}, {"tune": True}], ids=["plain", "tuned"])
def test_a_shuffle_is_scored_as_if_it_were_the_observed_labels(study, settings):
    X, label, *_ = study
    analysis = analysis_of(X, samples_of(label), **settings)
    result = validate(analysis, permutations=4, folds=4)
    for draw, target in enumerate(Permutations(analysis.samples, 0, result.folds.of_sample[0])[1:5].target):
        relabelled = replace(analysis, samples=replace(analysis.samples, target=target))
        alone = predict_folds(relabelled, result.folds)
        assert alone.scores["auc"] == pytest.approx(result.null_scores["auc"][draw], abs=0.004)


@pytest.mark.parametrize("count", [3, 6, 7, 25, 200])
def test_shards_join_into_the_whole_and_share_a_fold_only_where_they_meet(study, count):
    X, _, score, age, _ = study
    samples = samples_of(score, True, confounds=(numeric("age", age),))
    analysis = analysis_of(X, samples, machine="gpr").with_options(permutations=20, folds=3, repeats=2)
    parts = [steps.cross_validate_part(analysis, (index, count)) for index in range(count)]
    whole, joined = steps.cross_validate(analysis), steps.cross_validate(analysis, parts)
    assert sum(map(len, parts)) <= (6 if 6 % count == 0 else 6 + count - 1)
    np.testing.assert_allclose(joined.null_scores["r"], whole.null_scores["r"], atol=1e-9)
    np.testing.assert_allclose(joined.uncertainty, whole.uncertainty)
    np.testing.assert_allclose(joined.models.coefficients, whole.models.coefficients, atol=1e-9)
    assert joined.pvalues == whole.pvalues


def test_training_leaves_shards_idle_rather_than_factorise_for_a_few_draws():
    rng = np.random.default_rng(0)
    analysis = analysis_of(rng.normal(size=(200, 300)), samples_of(rng.normal(size=200), True), machine="krr")
    analysis = analysis.with_options(permutations=9)
    parts = [steps.train_part(analysis, (index, 8)) for index in range(8)]
    assert [part is not None for part in parts] == [True] * 2 + [False] * 6
    whole, joined = steps.train(analysis).tested, steps.train(analysis, parts).tested
    np.testing.assert_allclose(joined.coefficients, whole.coefficients, atol=1e-9)
