"""Follow the guides at full size, and make their pictures in docs/images.

usage: python tests/guide_figures.py SCRATCH_DIR [GUIDE...]

It needs Chromium and Graphviz, and takes about two minutes. It fails if a guide quotes a line that was not
printed. A guide that already has a folder in SCRATCH_DIR is drawn again, and not run again.
"""

import io
import shutil
import sys
from pathlib import Path

import nibabel as nb
import numpy as np
from guides import ROOT, follow, misquoted
from matplotlib import pyplot
from nilearn import datasets, image, plotting
from PIL import Image
from playwright.sync_api import sync_playwright

IMAGES = ROOT / "docs" / "images"
WIDTH = 1000
BROWSER_FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]


def save(png, name):
    """A palette makes the file about a third of the size."""
    picture = Image.open(io.BytesIO(png)).convert("RGB")
    # Median cut alone spends the palette on the greys, and bands the colour bars.
    picture = picture.quantize(256, Image.Quantize.MAXCOVERAGE, kmeans=2, dither=Image.Dither.NONE)
    picture.save(IMAGES / f"{name}.png", optimize=True)


def side_by_side(page, results, name, *figures, width=WIDTH):
    """Figures of the report, at one height."""
    row = "".join(f'<img src="figures/{figure}.svg">' for figure in figures)
    sheet = results / "sheet.html"
    sheet.write_text(f'<div style="display: flex; align-items: start; width: {width}px">{row}</div>')
    page.goto(sheet.as_uri())
    page.evaluate(
        """() => [...document.images].forEach(one => Object.assign(
            one.style, {width: 0, flex: 100 * one.naturalWidth / one.naturalHeight}))"""
    )
    save(page.locator("div").screenshot(), name)


def against_truth(study, name, centre, rows):
    """Slices through `centre` of each row's title, map and colours, with the simulated effect outlined."""
    figure, axes = pyplot.subplots(len(rows), squeeze=False, figsize=(7.5, 2.4 * len(rows)), facecolor="k")
    figure.subplots_adjust(0.01, 0.01, 0.99, 0.99, hspace=0.08)
    template = datasets.load_mni152_template(resolution=1)
    truth = image.resample_to_img(study / "effect.nii.gz", template, "nearest")
    for axis, (title, values, colours) in zip(axes[:, 0], rows, strict=True):
        look = {"threshold": 0.5, "black_bg": True, "dim": 0, "draw_cross": False, **colours}
        slices = plotting.plot_stat_map(
            values, template, centre, axes=axis, resampling_interpolation="nearest", **look
        )
        slices.add_contours(truth, levels=[0.5], colors="lime", linewidths=1.5)
        slices.title(title, size=11, color="w", bgcolor="k")
    figure.savefig(png := io.BytesIO(), dpi=100, facecolor="k")
    save(png.getvalue(), name)


def significant(results, stat, signed_by):
    """The significant voxels, in the report's colours for the two signs."""
    p, signs = (nb.load(next(results.glob(f"*_stat-{one}_statmap.nii.gz"))) for one in (stat, signed_by))
    values = image.new_img_like(p, (p.get_fdata() <= 0.05) * np.sign(signs.get_fdata()))
    return values, {"cmap": "cold_hot", "vmax": 1.8, "symmetric_cbar": True, "colorbar": False}


def vbm(page, folder):
    results = folder / "vbm/study/results"
    side_by_side(page, results, "vbm_scores", "null", "decisions", "confusion")
    side_by_side(page, results, "demo", "contrast-patientVsControl_maps")
    # For the README: the report's headline, over its weights and its tested map.
    page.goto((results / "report.html").as_uri())
    below_headline = page.get_by_text("On samples that it was not trained on").bounding_box()["y"]
    top = Image.open(io.BytesIO(page.screenshot())).crop((0, 0, WIDTH, int(below_headline)))
    maps = Image.open(IMAGES / "demo.png").convert("RGB")
    row = maps.height // 4
    sheet = Image.new("RGB", (WIDTH, top.height + row))
    sheet.paste(top)
    sheet.paste(maps.crop((0, 2 * row, WIDTH, 3 * row)), (0, top.height))
    sheet.save(png := io.BytesIO(), "png")
    save(png.getvalue(), "report")


def lesions(page, folder):
    results = folder / "stroke/study/results"
    side_by_side(page, results, "lesions_scores", "null", "predicted", width=720)
    side_by_side(page, results, "lesions_maps", "contrast-naming_maps")
    tested = {"cmap": "plasma", "threshold": 4.9, "vmin": 5, "cbar_tick_format": "%.0f"}
    rows = [
        ("Patients with a lesion", results / "stat-overlap_statmap.nii.gz", tested),
        ("Cluster of weights", *significant(results, "pCluster", "z")),
        ("Each voxel alone", *significant(results, "associationPFwe", "associationT")),
    ]
    against_truth(results.parent, "lesions_truth", (-52, -40, 12), rows)


def brain_age(page, folder):
    results = folder / "ageing/study/results"
    side_by_side(page, results, "brain_age_gaps", "predicted", "gap_line", "gaps")
    side_by_side(page, results, "brain_age_maps", "contrast-age_maps")


def task_fmri(page, folder):
    results = folder / "faces/study/results"
    side_by_side(page, results, "task_scores", "members", "region_scores", width=850)
    side_by_side(page, results, "task_searchlight", "contrast-faceVsHouseSearchlight_maps")
    rows = [("Searchlight cluster", *significant(results, "searchlightPCluster", "searchlightZ"))]
    against_truth(results.parent, "task_truth", (40, -52, -18), rows)


def pipeline(page, folder):
    for out, script in {"rois": "roi_by_roi", "subjects": "bids_subjects", "outside": "outside_svm"}.items():
        shutil.copy(folder / "demo" / out / "graph/graph.svg", IMAGES / f"{script}.svg")


if __name__ == "__main__":
    scratch, wrong = Path(sys.argv[1]).absolute(), []
    guides = {draw.__name__: draw for draw in (vbm, lesions, brain_age, task_fmri, pipeline)}
    names = sys.argv[2:] or list(guides)
    for name in names:
        if not (scratch / name).exists():
            (scratch / name).mkdir(parents=True)
            quotes = follow(name, scratch / name)
            (scratch / name / "printed.txt").write_text("\n".join(printed for _, printed in quotes))
            wrong += [f"{name}.md quotes what is not in printed.txt: {line}" for line in misquoted(quotes)]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=BROWSER_FLAGS)
        for name in names:
            guides[name](browser.new_page(viewport={"width": WIDTH, "height": 900}), scratch / name)
    sys.exit("\n".join(wrong) or None)
