"""A damaged results folder gives a message that names the file, and no report."""

import json
import shutil
from pathlib import Path

import pytest
from studies import command, run

RELEASED = Path(__file__).parents[2] / "data" / "format_1"
DAMAGE = {
    "missing": None,
    "empty": lambda content: b"",
    "cut": lambda content: content[: len(content) * 2 // 3],
    "binary": lambda content: b"\xff\x00" + content[::-1] + b"\n",
}
TABLE_DAMAGE = {
    "a row less": lambda content: b"".join(
        content.splitlines(keepends=True)[:1] + content.splitlines(keepends=True)[2:]
    ),
    "no header": lambda content: content.partition(b"\n")[2],
}


@pytest.fixture(scope="module")
def fresh(tiny, tmp_path_factory):
    return run(tiny.table, tmp_path_factory.mktemp("fresh"), "--atlas", tiny.atlas).folder


@pytest.fixture(params=["fresh", "mkl", "gpr", "no manifest"])
def folder(request, fresh, tmp_path):
    source = RELEASED / request.param if request.param in ("mkl", "gpr") else fresh
    ignored = shutil.ignore_patterns(".nipype_pronto") if request.param == "no manifest" else None
    return shutil.copytree(source, tmp_path / "results", ignore=ignored)


def refused(folder, path, change, capsys):
    original = path.read_bytes()
    path.write_bytes(change(original)) if change else path.unlink()
    status = command("report", folder)
    path.write_bytes(original)
    return status == 2 and path.name in capsys.readouterr().err and not (folder / "report.html").exists()


def test_every_damaged_file_is_named(folder, capsys):
    tables = [folder / name for name in ("predictions.tsv", "null_scores.tsv")]
    others = [folder / "results.json", folder / "model" / "model.json"]
    others += [next(folder.glob(pattern)) for pattern in ("*stat-weight*gz", "*mask.nii.gz")]
    for path in tables + others:
        for name, change in (DAMAGE | (TABLE_DAMAGE if path in tables else {})).items():
            assert refused(folder, path, change, capsys), (path.name, name)
    for path in folder.glob("regions.tsv"):
        assert refused(folder, path, TABLE_DAMAGE["a row less"], capsys)


def test_an_edited_prediction_or_a_lost_entry_is_refused(folder, capsys):
    def negate(content):
        header, first, *rest = (line.split("\t") for line in content.decode().splitlines())
        first[header.index("decision")] = str(-float(first[header.index("decision")]))
        return "".join("\t".join(row) + "\n" for row in (header, first, *rest)).encode()

    def without_maps(content):
        return json.dumps(
            {key: value for key, value in json.loads(content).items() if key != "maps"}
        ).encode()

    assert refused(folder, folder / "predictions.tsv", negate, capsys)
    assert refused(folder, folder / "results.json", without_maps, capsys)
    assert command("report", folder) == 0


def test_compare_refuses_an_edited_table(fresh, tmp_path, capsys):
    table = shutil.copytree(fresh, tmp_path / "other") / "predictions.tsv"
    table.write_text(table.read_text().replace("\t-0.", "\t0."))
    assert command("compare", fresh, table.parent, "--out", tmp_path / "out") == 2
    assert f"{table} was changed after the run" in capsys.readouterr().err
