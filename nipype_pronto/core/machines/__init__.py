"""The machines: learners that take a kernel and a batch of targets, and return dual coefficients.

A new one is a file in this folder and a line in `MACHINES`. The optimisers are in `core.solvers`.

base
    The contract: `Machine`, its input `Gram`, and its outputs `Solution` and `Spread`.
svm, logistic, gpc, ridge
    Classifiers: support vector machine, logistic regression, Gaussian process and ridge.
krr, svr, gpr, rvr
    Regressors: kernel ridge, support vector, Gaussian process and relevance vector.
mkl
    Multiple kernel learning around `svm`, `ridge`, `krr` or `svr`.
scikit
    A scikit-learn estimator as a machine.
"""

from dataclasses import fields
from importlib import import_module

from nipype_pronto.core.machines.base import Gram, Machine, Solution, Spread
from nipype_pronto.errors import InputError
from nipype_pronto.settings import ModelSettings, flag

__all__ = ["MACHINES", "Gram", "Machine", "Solution", "Spread", "build_machine"]

# Named, not imported: a run pays only for the libraries of its own machine.
MACHINES = {
    "svm": "svm.SVM",
    "logistic": "logistic.Logistic",
    "gpc": "gpc.GPC",
    "ridge": "ridge.RidgeClassifier",
    "krr": "krr.KRR",
    "svr": "svr.SVR",
    "gpr": "gpr.GPR",
    "rvr": "rvr.RVR",
}
HYPERPARAMETERS = ("cost", "ridge", "epsilon")


def build_machine(model: ModelSettings) -> Machine:
    """The machine that the settings describe."""
    given = {name: getattr(model, name) for name in HYPERPARAMETERS if getattr(model, name) is not None}
    choice = "svm" if model.machine is None else model.machine
    if isinstance(choice, str):
        machine = _named(choice, given)
    elif given:
        raise InputError(f"Set {', '.join(given)} on your own machine, not beside it.")
    elif isinstance(choice, Machine):
        machine = choice
    else:
        machine = import_module(f"{__name__}.scikit").from_estimator(choice)
    if model.mkl is not None:
        machine = import_module(f"{__name__}.mkl").MKL(machine, model.mkl)
    if model.tune and (fixed := given.keys() & {"cost", "ridge"}):
        raise InputError(f"--tune chooses {flag(fixed.pop())} itself. Give one or the other.")
    if model.tune and not machine.candidates():
        raise InputError(f"The {machine.title} has nothing for --tune to choose. Leave --tune out.")
    return machine


def _named(name: str, given: dict[str, float]) -> Machine:
    if name.lower() not in MACHINES:
        raise InputError(f"There is no machine {name!r}. Choose from {', '.join(MACHINES)}.")
    module, title = MACHINES[name.lower()].split(".")
    kind = getattr(import_module(f"{__name__}.{module}"), title)
    if foreign := given.keys() - {declared.name for declared in fields(kind)}:
        raise InputError(f"{flag(foreign.pop())} does not apply to --machine {name}.")
    return kind(**given)
