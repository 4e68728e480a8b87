import numpy as np
import pytest
from kernel_cases import SHAPES, Case, pronto_case, shuffles, simulate
from scipy.special import logit
from sklearn.gaussian_process import GaussianProcessClassifier
from sklearn.gaussian_process.kernels import DotProduct

from nipype_pronto.core.machines.gpc import BIAS_VARIANCE, GPC, RELATIVE_SCALES


def scikit_learn_fit(case, labels, scale):
    return GaussianProcessClassifier(scale * DotProduct(0, "fixed") + BIAS_VARIANCE, optimizer=None).fit(
        case.train, labels
    )


@pytest.mark.parametrize(("n", "p"), SHAPES)
@pytest.mark.parametrize("scale", [0.05, 20])
def test_matches_scikit_learn_on_a_fixed_scale(n, p, scale):
    case, _, labels = simulate(n, p)
    machine, model = GPC(kernel_scale=scale), scikit_learn_fit(case, labels[:n], scale)
    mean = model.latent_mean_and_variance(case.test)[0]
    np.testing.assert_allclose(case.decisions(machine.fit(case.gram, labels[None, :n]))[0], mean, atol=1e-4)


def assert_most_evidence(case, rows):
    for labels, scale in zip(rows, GPC().fit(case.gram, rows).chosen["kernel_scale"], strict=True):
        evidence = [
            scikit_learn_fit(case, labels, one).log_marginal_likelihood_value_
            for one in [scale, *np.geomspace(*RELATIVE_SCALES[[0, -1]], 20) / case.gram.scale]
        ]
        assert evidence[0] > max(evidence) - 0.03


@pytest.mark.parametrize(("n", "p"), SHAPES)
def test_each_row_gets_the_scale_with_the_most_evidence(n, p):
    case, _, labels = simulate(n, p)
    assert_most_evidence(case, shuffles(labels[:n], 4))


def test_finds_a_signal_beneath_large_irrelevant_modes():
    rng = np.random.default_rng(0)
    labels, features = np.tile([1.0, -1.0], 40), rng.normal(size=(80, 60))
    features[:, :4] *= 30
    features[:, 4:12] += labels[:, None]
    assert_most_evidence(Case(features, 80), labels[None])


def test_is_close_to_pronto(reference):
    case, _, labels = pronto_case(reference)
    decisions = case.decisions(GPC().fit(case.gram, labels[None]))[0]
    assert np.corrcoef(decisions, logit(reference["pronto"]["gpc_centre"]))[0, 1] > 0.99
