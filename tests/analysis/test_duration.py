import numpy as np
import pytest
from analyses import numeric, samples_of
from studies import run

from nipype_pronto.analysis import duration
from nipype_pronto.analysis.duration import warn_of_long_run
from nipype_pronto.analysis.sizing import Size

PATIENTS = samples_of(np.arange(200) % 2 == 0)
AGES = samples_of(np.arange(5000.0), True, ipw=(numeric("motion", np.arange(5000.0) % 7),))


@pytest.mark.parametrize(
    ("samples", "size", "slow", "named", "quick"),
    [
        (PATIENTS, Size(200), {"scale": "controls", "controls": "a"}, "--scale sd", {"scale": "sd"}),
        (PATIENTS, Size(200, n_kernels=400), {"mkl": 1, "atlas": "a.nii"}, "400 kernels", {}),
        (PATIENTS, Size(200), {"searchlight": 6, "machine": "svm"}, "--machine ridge", {"searchlight": 6}),
        (samples_of(np.arange(10_000) % 2 == 0), Size(10_000), {}, "--machine ridge", {"machine": "ridge"}),
        (AGES, Size(5000), {"machine": "krr"}, "--ridge", {"machine": "krr", "ridge": 5}),
    ],
)
def test_a_long_run_is_announced_and_its_remedy_is_not(samples, size, slow, named, quick):
    assert named in warn_of_long_run(samples, size, slow, cores=1)
    assert warn_of_long_run(samples, size, quick, cores=1) is None


def test_the_estimate_follows_the_cores_the_permutations_and_the_analyses():
    def estimate(permutations=999, **counts):
        options = {"scale": "controls", "controls": "a", "permutations": permutations}
        return warn_of_long_run(PATIENTS, Size(200), options, **counts)

    assert "2 hours on 1 core," in estimate(cores=1)
    assert "2 hours on 4 cores," in estimate(cores=4, n_analyses=4)
    assert "50 minutes on 2 cores," in estimate(cores=2)
    assert estimate(permutations=49, cores=1) is None


def test_the_command_says_so_first(tiny, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(duration, "LONG_SECONDS", 0)
    run(tiny.table, tmp_path / "out", "--scale", "controls", "--controls", "control", permutations=1)
    assert capsys.readouterr().err.startswith("This run may take roughly")
