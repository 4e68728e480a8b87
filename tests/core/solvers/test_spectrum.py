"""What the machines that work in the kernel's eigenbasis have in common."""

import numpy as np
import pytest
from kernel_cases import SHAPES, Case, shuffles, simulate
from scipy.linalg import null_space

from nipype_pronto.core.machines import Gram
from nipype_pronto.core.machines.gpc import GPC
from nipype_pronto.core.machines.gpr import GPR
from nipype_pronto.core.machines.krr import KRR
from nipype_pronto.core.machines.logistic import Logistic
from nipype_pronto.core.machines.rvr import RVR
from nipype_pronto.core.solvers.spectrum import spectrum

each_machine = pytest.mark.parametrize(
    "machine", [KRR(), GPR(), RVR(), Logistic(), GPC()], ids=lambda machine: machine.name
)


def problem(machine, n, p, count=6, **options):
    case, target, labels = simulate(n, p, **options)
    return case, shuffles((target if machine.task == "regression" else labels)[:n], count)


@pytest.mark.parametrize(("n", "p", "rank"), [(300, 1, 1), (300, 40, 40), (50, 2000, 49)])
def test_rounding_is_not_taken_for_signal(n, p, rank):
    assert np.count_nonzero(spectrum(simulate(n, p, dtype="f4")[0].gram).values) == rank


@each_machine
@pytest.mark.parametrize(("n", "p"), SHAPES)
def test_rows_are_solved_alike_alone_and_together(machine, n, p):
    case, rows = problem(machine, n, p, 140)
    together = case.decisions(machine.fit(case.gram, rows))
    for row in (0, 1, 139):
        alone = case.decisions(machine.fit(case.gram, rows[[row]]))[0]
        np.testing.assert_allclose(together[row], alone, atol=1e-7)


@each_machine
@pytest.mark.parametrize(("n", "p"), SHAPES)
@pytest.mark.parametrize("unit", [1e-6, 1e6])
def test_units_do_not_matter(machine, n, p, unit):
    case, rows = problem(machine, n, p)
    scaled = Case(np.vstack([case.train, case.test]) * unit, n)
    gain, shift = (1 / unit, -7 / unit) if machine.task == "regression" else (1, 0)
    decisions = scaled.decisions(machine.fit(scaled.gram, rows * gain + shift))
    np.testing.assert_allclose(
        (decisions - shift) / gain, case.decisions(machine.fit(case.gram, rows)), atol=1e-6
    )
    if spread := machine.spread(case.gram, rows[0]):
        variances = scaled.variances(machine.spread(scaled.gram, rows[0] * gain + shift))
        np.testing.assert_allclose(variances / gain**2, case.variances(spread), rtol=1e-5)


@each_machine
@pytest.mark.parametrize(("n", "p"), SHAPES)
def test_float32_kernels_with_duplicates_give_clean_duals(machine, n, p):
    case, rows = problem(machine, n, p)
    features = np.vstack([case.train, case.test])
    features[:4] = features[4:8]
    exact, rounded = Case(features, n), Case(features, n, dtype="f4")
    solution = machine.fit(rounded.gram, rows)
    leak = np.linalg.norm(solution.dual @ null_space(exact.train.T, 1e-9), axis=1)
    assert np.all(leak < 1e-4 * np.linalg.norm(solution.dual, axis=1))
    mapped = solution.dual.astype("f4") @ rounded.train.astype("f4") @ rounded.test.T
    expected = exact.decisions(machine.fit(exact.gram, rows))
    np.testing.assert_allclose(mapped + solution.intercept[:, None], expected, atol=1e-3)


@each_machine
@pytest.mark.parametrize("n", [2, 3, 5])
def test_tiny_training_sets_give_finite_models(machine, n):
    case, _, _ = simulate(n, 20)
    solution = machine.fit(case.gram, np.resize([1.0, -1.0], (1, n)))
    assert np.isfinite(case.decisions(solution)).all()
    assert all(np.isfinite(values).all() for values in solution.chosen.values())


@pytest.mark.parametrize("machine", [KRR(), GPR(), RVR()], ids=lambda machine: machine.name)
def test_a_constant_target_is_predicted(machine):
    case, _, _ = simulate(20, 8)
    np.testing.assert_allclose(case.decisions(machine.fit(case.gram, np.full((1, 20), 3.0))), 3)


@each_machine
def test_the_inputs_are_left_alone(machine):
    case, rows = problem(machine, 30, 8)
    rows.flags.writeable = case.gram.matrix.flags.writeable = False
    first, again = (machine.fit(gram, rows) for gram in (case.gram, Gram(case.gram.matrix, 8)))
    np.testing.assert_array_equal(first.dual, again.dual)
