"""Write the guard of the present format: `python tests/write_format.py`.

Run it only until that format is released. The study is format 1's.
"""

import shutil
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

from nipype_pronto.cli.main import main
from nipype_pronto.io.results.documents import FORMAT_VERSION

DATA = Path(__file__).resolve().parent / "data"
STUDY = ("samples.tsv", "--image", "images.nii.gz")
ANALYSES = {
    "gpr": "--target score --machine gpr --features volume --confounds age site --normalise",
    "exact": "--target score --machine gpr --exact-variances",
    "gpc": "--target stage --machine gpc --confounds age",
    "adapted": "--target score --machine krr --harmonise site --adapt",
}
GROUP = "--target score --machine krr --by site --searchlight 4"
QUICK = "--folds 3 --permutations 19 --no-report"


def write_format(folder):
    """Write each analysis, and its predictions for the training table, into a new folder."""
    folder.mkdir()
    with TemporaryDirectory() as scratch, chdir(scratch):
        for name in STUDY[::2]:
            shutil.copy(DATA / "format_1" / name, name)
        for name, options in (ANALYSES | {"group": GROUP}).items():
            assert main(["run", *STUDY, *f"{QUICK} {options} --out {name}".split()]) == 0
            if name in ANALYSES:
                assert main(["predict", name, *STUDY, "--no-report", "--out", f"{name}_new"]) == 0
                shutil.copy(f"{name}_new/predictions.tsv", folder / f"{name}_predicted.tsv")
            # The checksums are of the tables with this machine's paths.
            shutil.copytree(name, folder / name, ignore=shutil.ignore_patterns(".nipype_pronto"))
        for table in folder.rglob("*predict*.tsv"):
            table.write_text(table.read_text("utf-8").replace(f"{Path.cwd()}/", ""), "utf-8")


if __name__ == "__main__":
    guard = DATA / f"format_{FORMAT_VERSION}"
    shutil.rmtree(guard, ignore_errors=True)
    write_format(guard)
