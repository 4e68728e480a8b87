"""What a report leaves in the results folder."""

import json
import re
import shutil
import subprocess
import sys
from argparse import Namespace
from urllib.parse import unquote
from xml.etree import ElementTree

import matplotlib as mpl
import nibabel as nb
import numpy as np
import pandas as pd
import pytest

from nipype_pronto.cli import predict
from nipype_pronto.io.results.provenance import describe_saved_model
from nipype_pronto.io.saved import Results
from nipype_pronto.io.spaces.cifti import CiftiSpace
from nipype_pronto.io.spaces.grid import Grid
from nipype_pronto.io.spaces.volume import VolumeSpace
from nipype_pronto.report import viewer, write_report
from nipype_pronto.report.figures import performance
from nipype_pronto.report.figures.features import strongest_features
from nipype_pronto.report.figures.surfaces import hemispheres
from nipype_pronto.report.figures.volumes import is_mni
from nipype_pronto.report.maps import ContrastMaps, ModalityMaps

SVG = "{http://www.w3.org/2000/svg}"


@pytest.fixture
def copied(reported, tmp_path):
    return lambda name: shutil.copytree(reported(name), tmp_path / name)


def texts(path):
    return [node.text for node in ElementTree.parse(path).iter(SVG + "text")]


def embedded(folder, but=()):
    """The SVG text of the figures inside the page, by name."""
    page = (folder / "report.html").read_text(encoding="utf-8")
    found = re.findall(r'data-path="figures/([^"]*)\.svg">\s*<div[^>]*><img src="[^,]*,(.*?)"', page, re.S)
    return {name: unquote(source) for name, source in found if name not in but}


def test_cluster_table_finds_the_planted_effect(reported):
    folder = reported("classes")
    results = Results(folder)
    table = results.table("clusters")
    assert sum(map(int, table["voxels"])) == results.summary["significant"]["p_fwe"]
    assert (table["voxels"][0], float(table["volume_mm3"][0]), table["region"][0]) == ("8", 9600, "=1+1")
    image = nb.load(folder / results.records("z")[0]["path"])
    z = image.get_fdata()
    peak = nb.affines.apply_affine(image.affine, np.unravel_index(z.argmax(), z.shape))
    assert [float(table[axis][0]) for axis in "xyz"] == peak.tolist()
    assert peak[0] < 0 and float(table["peak_z"][0]) == pytest.approx(z.max())
    assert Results(reported("nothing")).table("clusters")["voxels"] == []


def test_names_stay_text_in_files(reported):
    folder = reported("classes")
    assert "\t'=1+1\t" in (folder / "clusters.tsv").read_text(encoding="utf-8")
    assert {"<b>ill</b>", "$x^$ 健康 </script>"} <= set(texts(folder / "figures" / "decisions.svg"))
    regions = " ".join(texts(next(folder.glob("figures/*_regions.svg"))))
    assert "=1+1" in regions and Results(folder).summary["modalities"][0]["regions"][0] in regions
    assert "_b" in texts(reported("several") / "figures" / "roc.svg")
    assert r"\<b\>ill\</b\> and 18 \$x\^\$ 健康" in (folder / "methods.md").read_text(encoding="utf-8")


def test_rebuilt_from_the_results_alone_whatever_the_style(reported, copied):
    folder = copied("surface")
    for path in folder.glob("figures/*.svg"):
        path.unlink()
    with mpl.rc_context({"text.usetex": True, "font.size": 30}):
        before = dict(dict.items(mpl.rcParams))
        page = write_report(folder)
        assert dict(dict.items(mpl.rcParams)) == before
    assert page.read_bytes() == (reported("surface") / "report.html").read_bytes()
    assert len(list(folder.glob("figures/*.surf.gii"))) == 2


def test_failures_cost_only_their_own_part(reported, copied, monkeypatch):
    folder = copied("classes")
    saved = (folder / "results.json").read_bytes()
    monkeypatch.setattr(performance, "roc_curve", lambda *_: 1 / 0)
    (folder / "similarity.npy").unlink()
    page = write_report(folder).read_text(encoding="utf-8")
    roc, kernel = re.findall('class="failure">(.*?)</p>', page)
    assert "ROC curve" in roc and "division by zero" in roc
    assert "similarity.npy" in kernel
    assert embedded(folder) == embedded(reported("classes"), but=("roc", "kernel"))
    assert (folder / "results.json").read_bytes() == saved


def test_largest_figure_is_left_to_its_file_if_the_page_is_full(copied, monkeypatch):
    folder = copied("nothing")
    before, page = embedded(folder), (folder / "report.html").read_text(encoding="utf-8")
    most = len(re.sub("<script[^>]*data-content.*", "", page)) + 5000
    monkeypatch.setattr("nipype_pronto.report.page.MOST_BYTES", most)
    monkeypatch.setattr("nipype_pronto.report.page.LEAST_TABLE_BYTES", 10_000)
    page = write_report(folder).read_text(encoding="utf-8")
    assert len(page.encode()) < most + 5000 and 'data-file="methods.md"' in page
    assert "nii.gz</code> (in the results folder)" in page
    largest = max(before, key=lambda name: len(before[name]))
    assert (folder / "figures" / f"{largest}.svg").read_text(encoding="utf-8") == before.pop(largest)
    assert embedded(folder) == before


def test_mesh_of_another_size_is_named_in_the_page(copied, tmp_path):
    nb.freesurfer.write_geometry(tmp_path / "lh.small", np.eye(3), np.array([[0, 1, 2]]))
    page = write_report(copied("surface"), [str(tmp_path / "lh.small")]).read_text(encoding="utf-8")
    assert re.search('class="failure">.*left mesh has 3 vertices.*10,242', page)


def test_predictions_without_labels_name_their_model(reported, rewritten):
    model = describe_saved_model(reported("classes"))
    folder = rewritten("prediction", n_scored=0, scores={}, score_pvalues={}, score_intervals={}, model=model)
    page = write_report(folder).read_text(encoding="utf-8")
    assert 'id="performance"' not in page and list(embedded(folder)) == ["predictions"]
    assert "support vector machine in “classes”, which was trained on 36 samples" in page
    assert json.loads((reported("classes") / "model/model.json").read_bytes())["sha256"][:12] in page


def test_predict_can_leave_the_report_out(reported, study, tmp_path):
    given = {"results": reported("untested"), "table": study / "samples.tsv", "out": tmp_path, "nprocs": 1}
    predict.main(Namespace(**given, no_report=True))
    assert (tmp_path / "results.json").exists() and not (tmp_path / "report.html").exists()


def test_without_niivue_the_page_says_so(rewritten, monkeypatch, tmp_path):
    monkeypatch.setattr(viewer, "niivue_path", lambda: tmp_path / "absent.js")
    outliers = [
        {"id": "run-1.nii", "source": "/data/run-1.nii, volume 17", "modality": "image", "distance": 3}
    ]
    folder = rewritten(
        "nothing", quality={"identical": [], "near_duplicates": [], "confounds": [], "outliers": outliers}
    )
    (folder / "mine.tsv").write_text("private\n")
    page = write_report(folder).read_text(encoding="utf-8")
    assert "has no copy of NiiVue" in page and 'class="viewer' not in page and 'class="failure"' not in page
    assert any(name.endswith("_maps") for name in embedded(folder))
    assert "<td>volume 17</td>" in page and "mine.tsv" not in page


def test_table_of_features_holds_every_map_of_every_modality(reported):
    results = Results(reported("mkl"))
    table = pd.DataFrame(results.table("features")).replace("n/a", np.nan)
    assert len(table) == results.summary["n_features"]
    assert table.feature.dropna().tolist() == ["score $a$", "score <i>b"]
    for record in results.summary["maps"]:
        own = table[table.modality == record["modality"]]
        if record["modality"] == "image":
            image = nb.load(results.folder / record["path"])
            mm = own[["x_mm", "y_mm", "z_mm"]].to_numpy(float)
            voxels = nb.affines.apply_affine(np.linalg.inv(image.affine), mm).round().astype(int)
            expected = image.get_fdata()[tuple(voxels.T)]
        else:
            expected = results.read(record)
        np.testing.assert_allclose(own[record["stat"]].astype(float), expected, rtol=1e-6)


def test_figures_name_the_sites_and_draw_the_predictive_intervals(reported):
    assert {"site", "Lima (n = 12)"} <= set(texts(reported("fine") / "figures" / "folds.svg"))
    drawing = ElementTree.parse(reported("regression") / "figures" / "predicted.svg")
    assert len(drawing.find(f".//{SVG}g[@id='LineCollection_1']")) == 36


@pytest.mark.parametrize(
    ("shape", "sizes", "origin", "code", "expected"),
    [
        ((91, 109, 91), (-2, 2, 2), (90, -126, -72), 2, True),
        ((157, 189, 136), (-1, 1, 1), (78, -112, -50), 2, True),
        ((47, 56, 31), (-3.4375, 3.4375, 4.5), (79.06, -113.44, -49.5), 2, True),
        ((40, 20, 1), (-3.1, 3.75, 3.75), (60.4, -35.6, 0), 1, False),
        ((91, 109, 91), (2, 2, 2), (0, 0, 0), 2, False),
        ((176, 256, 256), (1, 1, 1), (-88, -128, -128), 1, False),
    ],
)
def test_mni_is_told_from_the_grid(shape, sizes, origin, code, expected):
    affine = nb.affines.from_matvec(np.diag(sizes).astype(float), origin)
    assert is_mni(VolumeSpace(Grid(shape, tuple(affine.ravel())), code)) is expected


def test_grayordinates_go_to_their_vertices_and_have_names(tmp_path):
    models = nb.cifti2.BrainModelAxis
    axis = models.from_surface([1, 3], 5, "CortexLeft") + models.from_surface([0], 4, "CortexRight")
    axis += models.from_mask(np.ones((1, 1, 1)), "ThalamusLeft", np.eye(4))
    path = tmp_path / "one.dscalar.nii"
    nb.Cifti2Image(np.zeros((1, 4)), (nb.cifti2.ScalarAxis(["map"]), axis)).to_filename(path)
    weight = np.array([1.0, -2, 3])
    contrast, space = ContrastMaps("c", {"weight": weight}), CiftiSpace.from_files([str(path)])
    maps = ModalityMaps("m", space, np.array([1, 2, 3]), weight, np.zeros(3, int), [""], [contrast])
    found = {side: features.tolist() for side, features in hemispheres(maps).items()}
    assert found == {"left": [-1, -1, -1, 0, -1], "right": [1, -1, -1, -1]}
    assert [row["name"] for row in strongest_features(maps, contrast)] == [
        "Thalamus left voxel [0, 0, 0]",
        "Cortex right vertex 0",
        "Cortex left vertex 3",
    ]


def test_importing_the_package_is_light():
    code = "import sys, nipype_pronto.report.text.names; "
    code += "print({'matplotlib', 'jinja2', 'numpy', 'nilearn'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
