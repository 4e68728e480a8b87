"""Small studies with their reports, each made once, and a browser to open them in."""

import json
import os
import shutil
from functools import cache

import nibabel as nb
import numpy as np
import pytest
from nilearn.datasets import load_fsaverage

from nipype_pronto.cli.main import main
from nipype_pronto.io.results.manifest import load_manifest
from nipype_pronto.io.results.publish import publishing
from nipype_pronto.io.saved import Results
from nipype_pronto.report import viewer, write_report

N = 36
SHAPE = (14, 16, 12)
# x runs to the left and the axes are swapped, so that a report which ignored the affine would show it.
AFFINE = np.array([[0, -10, 0, 75], [12, 0, 0, -96], [0, 0, 10, -45], [0, 0, 0, 1]], float)
EFFECT = np.s_[5:7, 10:12, 5:7]
"""x from -35 to -25, y from -36 to -24 and z from 5 to 15 mm."""
FINE_SHAPE = (31, 35, 27)
FINE_CORNERS = ((4, 5, 6), (21, 8, 13), (11, 26, 20), (24, 23, 3))
"""Of cubes of effect at 1 mm, whose peaks no lattice of every second voxel holds."""
FINE_ROOM = 400_000
"""Its viewer gets as little room for each voxel as that of a whole brain."""
LONG_NAME = "posterior choroidal and thalamoperforating branches of the right posterior cerebral artery"
ILL, WELL = "<b>ill</b>", "$x^$ 健康 </script>"
BROWSER_FLAGS = (
    "--use-angle=swiftshader --enable-unsafe-swiftshader --disable-quic --no-first-run "
    "--disable-background-networking --disable-component-update --disable-sync"
)
RUNS = {
    "classes": ["--target", "group", "--image", "brain.nii", "--classes", ILL, WELL, "--atlas", "atlas.nii"],
    "several": [
        "--target",
        "kind",
        "--image",
        "brain.nii",
        "--machine",
        "logistic",
        "--tune",
        "--folds",
        "3",
    ],
    "regression": [
        *("--target", "age", "--image", "brain.nii", "--machine", "gpr", "--confounds", "group"),
        *("--repeats", "2", "--folds", "4"),
    ],
    "mkl": [
        *("--target", "group", "--image", "brain.nii", "--features", "score*", "--mkl", "--folds", "3"),
        *("--atlas", "atlas.nii"),
    ],
    "local": [
        *("--target", "group", "--image", "brain.nii", "--folds", "3", "--permutations", "39"),
        *("--atlas", "atlas.nii", "--per-region", "--searchlight", "12"),
    ],
    "fine": ["--target", "group", "--image", "fine.nii", "--folds", "site", "--permutations", "39"],
    "nothing": ["--target", "coin", "--image", "slice.nii", "--folds", "loo"],
    "untested": ["--target", "age", "--features", "score*", "--machine", "krr", "--permutations", "0"],
    "surface": [
        *("--target", "group", "--image", "cortex={participant_id}_hemi-{hemi}.func.gii"),
        *("--image", "edges={participant_id}.npy", "--mesh", "pial_right.gii", "pial_left.gii"),
    ],
}


def write_study(folder):
    rng = np.random.default_rng(0)
    ill, kind, age = np.arange(N) % 2, np.arange(N) % 3, rng.uniform(20, 80, N).round(1)
    brain = 10 + rng.standard_normal((*SHAPE, N), np.float32)
    brain[EFFECT] += 4 * ill
    brain[9:11, 3:5, 5:7] += (age - 50) / 5
    brain[2:4, 6:8, 7:9] += 3 * (kind == 1)
    atlas = np.ones(SHAPE, np.int16)
    atlas[:, 8:] = 2
    for name, values, code in (("brain", brain, 4), ("atlas", atlas, 4), ("slice", brain[:, :, :1], 1)):
        image = nb.Nifti1Image(values, AFFINE)
        image.set_sform(AFFINE, code)
        image.to_filename(folder / f"{name}.nii")
    (folder / "atlas.tsv").write_text(f"index\tname\n1\t_{LONG_NAME}\n2\t=1+1\n")
    for side, mesh in load_fsaverage("fsaverage5")["pial"].parts.items():
        mesh.to_gifti(folder / f"pial_{side}.gii")
    points = nb.load(folder / "pial_left.gii").darrays[0].data
    patch = np.linalg.norm(points - (-45, 30, 15), axis=1) < 15
    rows = ["participant_id\tgroup\tkind\tage\tcoin\tscore $a$\tscore <i>b\tsite"]
    for row, coin in enumerate(rng.permutation(ill)):
        scores = rng.standard_normal(2) + np.array([2 * ill[row], 0])
        cells = f"sub-{row}", (WELL, ILL)[ill[row]], ("a", "_b", "c")[kind[row]], age[row], coin, *scores
        cells += (("Oslo", "Lima", "Pune")[row // 12],)
        rows.append("\t".join(map(str, cells)))
        for side, effect in (("L", 4 * patch * ill[row]), ("R", 0)):
            values = nb.gifti.GiftiDataArray((rng.standard_normal(len(points)) + effect).astype(np.float32))
            nb.GiftiImage(darrays=[values]).to_filename(folder / f"sub-{row}_hemi-{side}.func.gii")
        edges = rng.standard_normal((12, 12))
        edges[1, 4] += 6 * ill[row]
        np.save(folder / f"sub-{row}.npy", edges + edges.T)
    fine = rng.standard_normal((*FINE_SHAPE, N), np.float32)
    for sign, corner in zip((1, -1, 1, -1), FINE_CORNERS, strict=True):
        fine[tuple(slice(start, start + 3) for start in corner)] += 3 * sign * ill
    nb.Nifti1Image(fine, nb.affines.from_matvec(np.diag([-1.0, 1, 1]), [15, -17, -13])).to_filename(
        folder / "fine.nii"
    )
    (folder / "samples.tsv").write_text("\n".join(rows) + "\n", encoding="utf-8")


@pytest.fixture(scope="session")
def study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    write_study(folder)
    return folder


@pytest.fixture(scope="session")
def reported(study, request):
    """The results folder of a run in `RUNS`, or of "prediction" or "group"."""

    @cache
    def run(name):
        out = study / name
        if name == "group":
            return write_report(shutil.copytree(request.getfixturevalue("task_group").folder, out)).parent
        if name == "prediction":
            command = ["predict", run("classes"), "samples.tsv", "--image", "brain.nii"]
        else:
            command = ["run", "samples.tsv", "--permutations", 99, *RUNS[name]]
        with pytest.MonkeyPatch.context() as patch:
            patch.chdir(study)
            if name == "fine":
                patch.setattr(viewer, "MOST_BYTES", FINE_ROOM)
            assert main([*command, "--nprocs", 1, "--out", out]) == 0
        return out

    return run


@pytest.fixture
def rewritten(reported, tmp_path):
    """A copy of some results with no report, as if its run had written these entries. `...` drops one."""

    def rewrite(name, **entries):
        source, out = reported(name), tmp_path / "rewritten"
        with publishing(out) as folder:
            dropped = {"clusters.tsv"} if entries.get("n_clusters") is ... else set()
            for file in set(load_manifest(source).files["results"]) - dropped:
                (folder / file).parent.mkdir(exist_ok=True)
                shutil.copyfile(source / file, folder / file)
            summary = {
                key: value for key, value in (Results(source).summary | entries).items() if value is not ...
            }
            (folder / "results.json").write_text(json.dumps(summary))
        return out

    return rewrite


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        give_up = pytest.fail if os.environ.get("NIPYPE_PRONTO_REQUIRE_ALL") == "1" else pytest.skip
        give_up("chromium is not on the PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=BROWSER_FLAGS.split())
