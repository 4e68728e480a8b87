import json
import os
from pathlib import Path

import pytest

os.environ["NIPYPE_NO_ET"] = "1"
if "PYTEST_XDIST_WORKER" in os.environ:  # Idle BLAS threads spin, and take the other workers' cores.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


@pytest.fixture(scope="session")
def real_data():
    """The folder of public data sets that the project does not ship."""
    folder = os.environ.get("NIPYPE_PRONTO_TEST_DATA")
    if not folder:
        pytest.skip("set NIPYPE_PRONTO_TEST_DATA to the folder of real data")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def reference():
    """A simulated study, with what PRoNTo 2.1b and the published Gaonkar formula computed from it."""
    return json.loads((Path(__file__).parent / "data" / "small_study.json").read_text())


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """A study of 30 small images. Tests may add files to it, but change none."""
    from studies import make_study

    return make_study(tmp_path_factory.mktemp("tiny"))


@pytest.fixture(scope="session")
def task_group(tmp_path_factory):
    """The results of six simulated people, from fMRIPrep's folder in two commands."""
    from studies import command, run

    from nipype_pronto.io.simulation.task import simulate_task_study

    folder = tmp_path_factory.mktemp("task_group")
    fmriprep = simulate_task_study(folder / "bids", n_people=6, n_runs=3, voxel_mm=12, effect=0.9)
    assert command("table", fmriprep, "--out", folder / "runs.tsv") == 0
    options = ["--events", "events", "--by", "participant_id", "--searchlight", 12, "--per-region"]
    options += ["--atlas", folder / "bids/atlas.nii.gz"]
    return run(folder / "runs.tsv", folder / "results", *options, target="trial_type", permutations=99)
