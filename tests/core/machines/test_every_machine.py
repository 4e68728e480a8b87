"""The rules that hold for every machine, with every operation."""

from dataclasses import replace

import numpy as np
import pytest
from analyses import (
    CLASSIFIERS,
    REGRESSORS,
    analysis_of,
    apply_predictor,
    categorical,
    infer,
    numeric,
    predict_folds,
    predictor_of,
    samples_of,
    smooth_images,
    validate,
    within_sampling_error,
)

from nipype_pronto.core.inference.permutations import Labellings
from nipype_pronto.core.machines import MACHINES
from nipype_pronto.core.model.fitting import fit_fold
from nipype_pronto.core.model.uncertainty import held_out_uncertainty

N, P = 36, 120
MODELS = {name: {"machine": name} for name in MACHINES}
MODELS |= {
    f"mkl-{name}": {"machine": name, "mkl": ratio} for name, ratio in [("svm", 1), ("krr", 0.5), ("svr", 1)]
}
MODELS |= {f"tuned-{name}": {"machine": name, "tune": True} for name in ("svm", "krr")}
every_model = pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)
every_operation = pytest.mark.parametrize(
    "operations", [{}, {"normalise": True, "scale": "sd"}], ids=["plain", "all"]
)
REGIONS = np.arange(P) // 25 - 1


def simulate(seed, model, effect=1.0, confounded=False, n_classes=2):
    rng = np.random.default_rng(seed)
    regression = model["machine"] in REGRESSORS
    target = rng.normal(size=N) if regression else rng.permutation(np.arange(N) % n_classes)
    X = [smooth_images(rng, N, P) + 5, rng.normal(size=(N, 40))]
    X[0][:, 30:45] += effect * target[:, None]
    confounds = (
        (numeric("age", rng.normal(50, 9, N)), categorical("site", np.arange(N) // 12)) if confounded else ()
    )
    return X, samples_of(target, regression, confounds=confounds)


def build(X, samples, model, **more):
    return analysis_of(X, samples, REGIONS if "mkl" in model else None, **model, **more)


def test_the_suite_knows_every_machine():
    assert set(MACHINES) == {*CLASSIFIERS, *REGRESSORS}


@every_model
@pytest.mark.parametrize("n_classes", [2, 3])
def test_weight_maps_and_intercept_give_the_decision_values(model, n_classes):
    X, samples = simulate(0, model, confounded=True, n_classes=n_classes)
    trained, found, predictor = predictor_of(build(X, samples, model))
    intercept, slopes = predictor.linear_form()
    values = intercept[:, None] + found.maps["weight"] @ np.hstack(X).T
    values += sum(slope @ one.values.T for slope, one in zip(slopes, samples.confounds, strict=True))
    np.testing.assert_allclose(values, trained.decisions, atol=1e-6)


@every_model
def test_with_normalising_the_map_applies_to_the_normalised_sample(model):
    X, samples = simulate(0, model)
    trained, found, predictor = predictor_of(build(X[0], samples, model, normalise=True))
    centred = (X[0] - X[0].mean(axis=0)) * (REGIONS >= 0 if "mkl" in model else 1)
    unit = centred / np.linalg.norm(centred, axis=1, keepdims=True)
    values = found.maps["weight"] @ unit.T + predictor.linear_form()[0]
    np.testing.assert_allclose(values, trained.decisions, atol=1e-6)


@every_model
@every_operation
def test_the_predictor_agrees_with_the_kernels_on_new_samples(model, operations):
    model = model | {"tune": False}
    X, samples = simulate(1, model, confounded=True)
    train, test = np.arange(0, 30), np.arange(30, N)
    analysis = build(X, samples, model, **operations)
    fitted = fit_fold(analysis, train, test, Labellings(samples.target[None]))

    def confounds(rows):
        return tuple(replace(one, values=one.values[rows]) for one in samples.confounds)

    first = replace(samples, ids=samples.ids[:30], target=samples.target[train], confounds=confounds(train))
    predictor = predictor_of(build([part[train] for part in X], first, model, **operations))[2]
    decisions, uncertainty = apply_predictor(predictor, [part[test] for part in X], confounds(test))
    np.testing.assert_allclose(decisions, fitted.decisions[0], atol=2e-3)
    alone = apply_predictor(predictor, [part[test[:1]] for part in X], confounds(test[:1]))[0]
    np.testing.assert_allclose(alone, decisions[:, :1], atol=1e-12)
    expected = held_out_uncertainty(analysis, fitted)
    assert (expected is not None) == (uncertainty is not None) == analysis.machine.probabilistic
    if expected is not None:
        np.testing.assert_allclose(uncertainty, expected, rtol=1e-3)


@every_model
@every_operation
def test_nothing_about_the_test_rows_reaches_a_folds_model(model, operations):
    X, samples = simulate(2, model, confounded=True)
    before = validate(build(X, samples, model, **operations), folds=4)
    test = before.folds.of_sample[0] == 0
    target, age = samples.target.copy(), samples.confounds[0].values.copy()
    target[test], age[test] = 1 - target[test], 200
    changed = [np.where(test[:, None], part[::-1] * 3 + 1, part) for part in X]
    samples = replace(samples, target=target, confounds=(numeric("age", age[:, 0]), samples.confounds[1]))
    after = predict_folds(build(changed, samples, model, **operations), before.folds)
    first, second = before.models[:1], after.models[:1]
    assert not first.coefficients[..., test].any()
    np.testing.assert_allclose(
        second.coefficients, first.coefficients, atol=1e-3 * np.abs(first.coefficients).max()
    )
    np.testing.assert_allclose(second.intercept, first.intercept, atol=1e-3)
    np.testing.assert_allclose(second.kernel_weights, first.kernel_weights, atol=1e-3)
    np.testing.assert_allclose(second.scales, first.scales, rtol=1e-9)


@every_model
@pytest.mark.parametrize("n_modalities", [1, 2])
def test_units_change_no_default_result(model, n_modalities):
    X, samples = simulate(3, model, effect=0.5)
    analyses = [build([X[0] * factor, X[1]][:n_modalities], samples, model) for factor in (1, 0.001)]
    first, second = (validate(analysis, permutations=9, folds=3) for analysis in analyses)
    np.testing.assert_allclose(second.decisions, first.decisions, atol=1e-3)
    assert second.pvalues == first.pvalues
    first, second = (infer(analysis, 19).maps for analysis in analyses)
    np.testing.assert_allclose(second["z"], first["z"], atol=5e-3)
    assert np.mean(second["p"] != first["p"]) < 0.02


@every_model
def test_null_data_give_nominal_rates(model):
    """At 0.2, so that a few studies have power to see an excess. The calibration benchmark goes further."""
    voxels, family, scores = [], [], []
    for seed in range(20):
        X, samples = simulate(100 + seed, model, effect=0)
        analysis = build(X[0], samples, model)
        maps = infer(analysis, 19, seed=seed).maps
        voxels.append(np.mean(maps["p"] <= 0.2))
        family.append(maps["p_fwe"].min() <= 0.2)
        scores.append(next(iter(validate(analysis, 9, seed, folds=2).pvalues.values())) <= 0.2)
    assert (0.08 if "mkl" in model else 0.17) < np.mean(voxels) < 0.23
    assert within_sampling_error(family, 0.2)
    assert within_sampling_error(scores, 0.2)
