"""A table with many more rows than columns gives the files that its kernel would."""

import numpy as np
import pytest
from studies import command, decisions, run

from nipype_pronto.analysis.sizing import Size
from nipype_pronto.analysis.study import check_study
from nipype_pronto.io.saved import Results
from nipype_pronto.io.study.tables import write_table


def table_of(path, seed):
    rng = np.random.default_rng(seed)
    X, age = rng.normal(size=(120, 6)) * np.arange(1, 7), rng.uniform(20, 80, 120)
    score = X[:, 0] + age / 30 + rng.normal(size=120)
    columns = {"participant_id": [f"s{seed}-{row}" for row in range(120)], "age": age, "score": score}
    columns |= {"group": np.where(score > np.median(score), "high", "low")}
    write_table(path, columns | {f"x{index}": one for index, one in enumerate(X.T)})
    return path


@pytest.mark.parametrize(("target", "machine"), [("group", "svm"), ("score", "gpr")])
def test_a_run_and_its_predictions_are_those_of_the_kernel(target, machine, tmp_path, monkeypatch):
    table, new = table_of(tmp_path / "a.tsv", 0), table_of(tmp_path / "b.tsv", 1)
    options = ["--features", "x*", "--machine", machine, "--confounds", "age", "--plugin", "Linear"]

    def analyse(out, *more):
        results = run(table, out, *options, *more, target=target)
        assert command("predict", out, new, "--out", out / "new", "--no-report") == 0
        return results, Results(out / "new")

    factored = analyse(tmp_path / "factor", "--shards", 2)
    monkeypatch.setattr("nipype_pronto.core.preprocessing.kernels.is_tall", lambda *shape: False)
    column = "decision" if machine == "svm" else "predicted"
    for found, expected in zip(factored, analyse(tmp_path / "kernel"), strict=True):
        np.testing.assert_allclose(decisions(found, column), decisions(expected, column), atol=1e-3)
        assert found.summary["score_pvalues"] == expected.summary["score_pvalues"]


@pytest.mark.parametrize(
    ("options", "factored"),
    [({}, True), ({"machine": "rvr"}, True), ({"adapt": True}, True), ({"mkl": 1.0}, False)],
)
def test_memory_is_estimated_for_the_route_that_is_taken(options, factored, tmp_path):
    given = {
        "table": table_of(tmp_path / "a.tsv", 0),
        "target": "score",
        "features": ["x*"],
        "machine": "krr",
    }
    assert check_study(given | options)[1].factored == factored
    assert (max(Size(30_000, 200, factored=factored).memory_gb(2, 1000).values()) < 4) == factored
