"""`nipype-pronto compare`, on the results of real runs."""

import json
import shutil

import numpy as np
import pytest

from nipype_pronto.analysis.comparison import compare_runs
from nipype_pronto.cli.main import main
from nipype_pronto.io.study.tables import read_written_table, write_table
from nipype_pronto.report.figures.comparison import draw_comparison

ODD_NAME = r"=$\weak_$"


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """Three classes, two scans each and two repeats. The weak run's table is in another order."""
    root, rng = tmp_path_factory.mktemp("runs"), np.random.default_rng(0)
    people = np.arange(72) // 2
    table = {"participant_id": [f"sub-{one}" for one in people], "group": np.array(list("abc"))[people % 3]}
    for column in range(6):
        table[f"strong{column}"] = rng.standard_normal(72) + 4 * (people % 3 == column % 3)
        table[f"weak{column}"] = rng.standard_normal(72)
    for name, features, rows in (("strong", "strong*", range(72)), (ODD_NAME, "weak*", rng.permutation(72))):
        write_table(root / "table.tsv", {key: np.array(cells)[rows] for key, cells in table.items()})
        options = ["--target", "group", "--features", features, "--folds", 4, "--repeats", 2]
        options += ["--permutations", 9, "--no-report", "--out", root / name]
        assert main(["run", root / "table.tsv", *options]) == 0
    return root / "strong", root / ODD_NAME


def edited(source, folder, summary=None, change=lambda table: table):
    shutil.copytree(source, folder)
    content = json.loads((folder / "results.json").read_text()) | (summary or {})
    (folder / "results.json").write_text(json.dumps(content))
    table = {
        key: np.array(cells, object) for key, cells in read_written_table(source / "predictions.tsv").items()
    }
    write_table(folder / "predictions.tsv", change(table))
    return folder


def test_table_and_figure(runs, tmp_path, capsys):
    for _ in range(2):
        assert main(["compare", *runs, "--out", tmp_path]) == 0
    assert f"strong - {ODD_NAME}" in capsys.readouterr().out
    table = read_written_table(tmp_path / "comparison.tsv")
    for run, column in zip(runs, ("first_score", "second_score"), strict=True):
        scores = json.loads((run / "results.json").read_text())["scores"]
        assert dict(zip(table["score"], map(float, table[column]), strict=True)) == pytest.approx(scores)
    assert float(table["lower"][0]) > 0
    assert float(table["p_holm"][0]) < 0.001
    assert f"\t'{ODD_NAME}\t" in (tmp_path / "comparison.tsv").read_text()
    assert (tmp_path / "comparison.png").read_bytes().startswith(b"\x89PNG")


def test_names_stay_text_in_the_figure(runs, tmp_path):
    label = draw_comparison(compare_runs(runs), tmp_path / "figure.png").axes[0].get_yticklabels()[1]
    assert (label.get_text(), label.get_parse_math()) == (ODD_NAME, False)


def test_row_order_and_fold_names_change_nothing(runs, tmp_path):
    def reorder(table):
        table["fold"] = np.array([f"fold {9 - int(name)}" for name in table["fold"]])
        return {key: cells.reshape(2, -1)[:, ::-1].ravel() for key, cells in table.items()}

    other = edited(runs[1], tmp_path / "other", change=reorder)
    expected = [one.p for one in compare_runs(runs).differences]
    assert [one.p for one in compare_runs([runs[0], other]).differences] == pytest.approx(expected)
    assert {one.p for one in compare_runs([runs[1], other]).differences} == {1}


def test_given_folds_count_as_units(runs, tmp_path):
    given = edited(runs[1], tmp_path / "given", {"folds": {"scheme": "given"}})
    assert compare_runs([runs[0], given]).differences[0].p > 10 * compare_runs(runs).differences[0].p


def replacing(column, old, new):
    return lambda table: table | {column: np.where(table[column] == old, new, table[column])}


@pytest.mark.parametrize(
    ("summary", "change", "message"),
    [
        ({"target": "sex"}, dict, "the target is 'group' in one and 'sex' in the other"),
        ({"task": "regression"}, dict, "the task is"),
        ({"kind": "prediction"}, dict, "holds no cross-validation"),
        ({}, replacing("participant_id", "sub-3", "new"), "only strong has sub-3; only other has new"),
        ({}, replacing("observed", "a", "b"), "the labels differ for sub-0, "),
        ({}, lambda table: table | {"fold": np.roll(table["fold"], 1)}, "their folds differ"),
        ({}, lambda table: {key: cells[:72] for key, cells in table.items()}, "their folds differ"),
        ({}, lambda table: {key: cells[1:] for key, cells in table.items()}, "was changed after the run"),
    ],
)
def test_unpaired_runs_are_refused(runs, tmp_path, capsys, summary, change, message):
    other = edited(runs[1], tmp_path / "other", summary, change)
    assert main(["compare", runs[0], other, "--out", tmp_path / "out"]) == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_it_takes_two_different_runs(runs, tmp_path):
    for folders in (runs[:1], runs[:1] * 2, [runs[0], tmp_path / "absent"]):
        assert main(["compare", *folders, "--out", tmp_path]) == 2


def test_an_analysis_is_never_replaced(runs, capsys):
    before = sorted(runs[0].rglob("*"))
    assert main(["compare", *runs, "--out", runs[0]]) == 2
    assert "Choose another --out" in capsys.readouterr().err
    assert sorted(runs[0].rglob("*")) == before
