"""Generated and damaged text files give the right result or an InputError, in little memory."""

import csv
import os
import random
import tracemalloc
from dataclasses import replace

import nibabel as nib
import numpy as np
import openpyxl
import pytest
from workbook_files import save_workbook

from nipype_pronto.errors import InputError
from nipype_pronto.io.study.reading import read_study
from nipype_pronto.io.study.region_names import read_region_names
from nipype_pronto.io.study.tables import read_table, read_written_table, write_table
from nipype_pronto.settings import TableSettings, TaskSettings

ROUNDS = int(os.environ.get("NIPYPE_PRONTO_FUZZ_ROUNDS", "100"))
PIECES = [
    *"\t\n\r,;\"' |*{}=-.0é\0#<\\/~",
    "n/a",
    "NA",
    "1e308",
    "1e999",
    "9" * 400,
    "{hemi}",
    "{9}",
    "²",
    "٣",
]
FILES = {
    "t.csv": "id,group,age,site,x,image\n"
    + "".join(f"s{n},{n % 2},{n}.5,{'ab'[n // 3]},{n},{n}.nii\n" for n in range(6)),
    "t.txt": '"id" "group" "age" "site" "x" "image"\n'
    + "".join(f'"{n}" "s{n}" {n % 2} {n}.5 "{"ab"[n // 3]}" {n} "{n}.nii,1"\n' for n in range(6)),
    "lh.tsv": "lh.aparc.area\tx1\tage\n" + "".join(f"s{n}_a.long.s{n}\t{n}0\t{n}.5\n" for n in range(6)),
    "runs.tsv": "image\tevents\tconfounds\nrun.nii\te.tsv\tc.tsv\n",
    "e.tsv": "onset\tduration\tkind\tok\n0\t4\ta\t1\n6\t4.5\tb\t1\n12\t0\ta\t1\nn/a\t0\ta\t0\n",
    "c.tsv": "csf\tfd\n1\tn/a\n" + "".join(f"{n % 3}\t{n}\n" for n in range(9)),
    "run.json": '{"RepetitionTime": 2, "StartTime": 0.5}',
    "n.txt": "1 Pole_L 2001\n2 Pole_R 2002\n",
    "bars.txt": "1|A|Artery left|1\n2|B|Artery right|2\n",
    "n.tsv": "index\tname\n1\tPole\n2\tInsula\n",
    "n.xml": '<?xml version="1.0" encoding="UTF-8"?>'
    '<a><header><type>Label</type></header><label index="1">P</label></a>',
}


def damage(rng, content):
    for _ in range(rng.randint(1, 3)):
        at = rng.randrange(len(content) + 1)
        piece = rng.choice(
            [rng.choice(PIECES).encode(), content[rng.randrange(len(content) + 1) :][:20], b""]
        )
        content = content[:at] + piece + content[at + rng.choice([0, 0, 1, 3, 30]) :]
    return content


def read_and_check(path):
    if path.stem in ("n", "bars"):
        assert all(type(code) is int and name for code, name in read_region_names(path).items())
        return
    if path.stem in ("t", "lh"):
        columns = TableSettings(target="group", image="image", features="x*", confounds=("age", "site"))
        if path.stem == "lh":
            path, columns = (
                path.with_name("t.csv"),
                replace(columns, join=(path,), classes=("1=ill", "0=well")),
            )
        study = read_study(path, columns, TaskSettings(), regression=False)
        assert np.isfinite(study.modalities[1].values).all()
    else:
        task = TaskSettings(events="events", hrf_delay=0, run_confounds=("csf", "f*"))
        columns = TableSettings(target="kind", where=("ok=1",))
        study = read_study(path.with_name("runs.tsv"), columns, task, regression=False)
        assert np.isfinite(study.modalities[0].sources[0].nuisance).all()
    assert set(study.samples.target) == set(range(len(study.samples.classes)))
    assert all(np.isfinite(confound.values).all() for confound in study.samples.confounds)
    assert all(modality.n_samples == len(study.samples) for modality in study.modalities)


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("name", [*FILES, "t.xlsx", "t.xls", "t.ods", "t.utf16"])
def test_damaged_files(tmp_path, name):
    for file, text in (FILES | {f"{n}.nii": "" for n in range(6)}).items():
        (tmp_path / file).write_text(text)
    image = nib.Nifti1Image(np.zeros((1, 1, 1, 10), "f4"), np.eye(4))
    image.to_filename(tmp_path / "run.nii")
    book = openpyxl.Workbook()
    for line in FILES["t.csv"].split():
        book.active.append(line.split(","))
    book.save(tmp_path / "t.xlsx")
    (tmp_path / "t.utf16").write_text(FILES["t.csv"], "utf-16")
    if name in ("t.xls", "t.ods"):
        save_workbook(tmp_path / name, [line.split(",") for line in FILES["t.csv"].split()])
    path, rng = tmp_path / name, random.Random(name)
    read_and_check(path)
    clean, refused = path.read_bytes(), 0
    tracemalloc.start()
    try:
        for _ in range(ROUNDS):
            path.write_bytes(damage(rng, clean))
            try:
                read_and_check(path)
            except InputError:
                refused += 1
        assert tracemalloc.get_traced_memory()[1] < 50e6
    finally:
        tracemalloc.stop()
    assert refused


def test_generated_tables_read_back(tmp_path):
    rng, path = random.Random(0), tmp_path / "t.csv"
    for _ in range(ROUNDS):
        header = ["group", *(f"column {n}" for n in range(rng.randint(1, 5)))]
        words = ["a", "é b", 'say "x"', "1,5", "x;y", "001", "-2.5", "NA", "#"]
        rows = [rng.choices(words, k=len(header)) for _ in range(rng.randint(1, 8))]
        title = rng.choice([[], [["Title"]], [["A, b; c"], []]])
        with path.open(
            "w", newline="", encoding=rng.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252"])
        ) as file:
            writer = csv.writer(file, delimiter=rng.choice("\t;, "), quoting=rng.choice([0, 1]))
            writer.writerows([*title, header, *rows])
        table = read_table(path, ["group"])
        assert (list(table.header), list(map(list, zip(*table.cells, strict=True)))) == (header, rows)


def test_generated_text_survives_writing(tmp_path):
    rng = random.Random(0)
    columns = {
        name: ["".join(rng.choices(PIECES, k=rng.randint(0, 4))) for _ in range(ROUNDS)] for name in "=a"
    }
    write_table(tmp_path / "t.tsv", columns)
    assert read_written_table(tmp_path / "t.tsv") == columns
