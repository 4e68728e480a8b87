"""Reports as a reader gets them."""

import re
import shutil

import nibabel as nb
import numpy as np
import pytest

from nipype_pronto.io.saved import Results
from nipype_pronto.report import viewer, write_report
from nipype_pronto.report.text.names import SCORE_NAMES

REPORTS = ["classes", "several", "regression", "mkl", "nothing", "surface", "untested", "prediction"]


@pytest.fixture
def opened(browser):
    """Open a report. Errors and requests for anything but the page fail the test."""
    page, trouble = browser.new_page(), []
    page.on("pageerror", lambda error: trouble.append(error))
    page.on("console", lambda message: message.type == "error" and trouble.append(message.text))
    page.on(
        "request", lambda one: re.match(r"data:|file:.*/report.html$", one.url) or trouble.append(one.url)
    )

    def open_report(folder):
        page.goto((folder / "report.html").as_uri())
        page.locator(".viewer:not([data-ready])").wait_for(state="detached")
        return page

    yield open_report
    page.close()
    assert trouble == []


def click_and_read(page, right, down):
    """Click in the last plane, and return the position in mm and the other lines of the readout."""
    canvas = page.locator(".planes canvas").last
    box = canvas.bounding_box()
    canvas.click(position={"x": right * box["width"], "y": down * box["height"]})
    place, *lines = page.locator("output span").all_inner_texts()
    return [float(mm) for mm in re.findall(r"= (\S+?),? ", place)], dict(line.split(": ") for line in lines)


def rows(page, selector):
    """The cells of the first table in a part of the page."""
    table = page.locator(f"{selector} tbody").first
    return [row.locator("td").all_text_contents() for row in table.locator("tr").all()]


def as_shown(value):
    """Matches a number that was rounded to three digits, or to three decimals."""
    return pytest.approx(value, rel=0.005, abs=0.0005)


def parsed(text):
    return float(text.rstrip("%").replace(",", "")) / (100 if text.endswith("%") else 1)


def value_on_disk(folder, stat, mm, contrast=0):
    image = nb.load(folder / Results(folder).records(stat)[contrast]["path"])
    voxel = nb.affines.apply_affine(np.linalg.inv(image.affine), mm)
    np.testing.assert_allclose(voxel, voxel.round(), atol=0.02)
    return image.get_fdata()[tuple(voxel.round().astype(int))]


@pytest.mark.parametrize("name", REPORTS)
def test_page_is_whole_and_fits_a_phone(reported, opened, name):
    folder = reported(name)
    page = opened(folder)
    assert page.locator(".failure").all_inner_texts() == []
    assert page.eval_on_selector_all("img", "images => images.every(image => image.naturalWidth > 100)")
    links = page.eval_on_selector_all("a", "links => links.map(link => link.getAttribute('href'))")
    assert all(page.locator(link).count() if link[0] == "#" else (folder / link).is_file() for link in links)
    assert {f"figures/{path.name}" for path in folder.glob("figures/*.svg")} <= set(links)
    assert not re.search(r"\b(nan|undefined)\b", page.inner_text("main"), re.I)
    page.set_viewport_size({"width": 375, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 375


@pytest.mark.parametrize("name", REPORTS)
def test_numbers_on_the_page_are_those_of_results_json(reported, opened, name):
    summary, page = Results(reported(name)).summary, opened(reported(name))
    for (key, value), (title, shown, _, p) in zip(
        summary["scores"].items(), rows(page, "#performance"), strict=True
    ):
        assert (title, parsed(shown)) == (SCORE_NAMES[key], as_shown(value))
        assert (
            parsed(p) == as_shown(summary["score_pvalues"][key]) if summary["score_pvalues"] else p == "n/a"
        )
    score, _, *others = map(parsed, page.locator(".tiles .value").all_inner_texts())
    assert score == as_shown(next(iter(summary["scores"].values())))
    found = (
        summary["n_clusters"]
        if "n_clusters" in summary
        else next(iter(summary.get("significant", {}).values()), None)
    )
    expected = [*summary["score_pvalues"].values()][:1] + [found] * (found is not None)
    assert others == as_shown(expected)
    assert len(page.locator("#answer .caution", has_text="Caution.").all()) == len(summary["cautions"])


@pytest.mark.parametrize(
    ("name", "table", "low", "high"),
    [
        ("classes", ".clusters", (-35, -36, 5), (-25, -24, 15)),
        ("regression", ".clusters", (35, 12, 5), (45, 24, 15)),
        ("several", ".clusters:has-text('_b vs rest')", (5, -72, 25), (15, -60, 35)),
    ],
)
def test_first_peak_is_in_the_planted_effect(reported, opened, name, table, low, high):
    peak = np.array(rows(opened(reported(name)), table)[0][0].split(", "), float)
    assert np.all((low <= peak) & (peak <= high))


@pytest.mark.parametrize("name", ["classes", "several", "regression", "mkl", "nothing"])
def test_viewer_answers_a_click_with_the_values_on_disk(reported, opened, name):
    folder = reported(name)
    page, contrast = opened(folder), 2 * (name == "several")
    if contrast:
        page.select_option("select[name=contrast]", index=contrast)
    mm, lines = click_and_read(page, 0.22, 0.25)
    assert mm[0] < 0 < mm[1], "the upper left of an axial slice is left and anterior"
    for title, stat in (("Weight", "weight"), ("Pattern", "pattern"), ("Cluster p", "p_cluster")):
        assert float(lines[title]) == pytest.approx(value_on_disk(folder, stat, mm, contrast), rel=0.006)


def test_viewer_of_a_large_image_still_tells_the_truth(reported, opened, tmp_path, monkeypatch):
    folder = shutil.copytree(reported("classes"), tmp_path / "results")
    monkeypatch.setattr(viewer, "MOST_BYTES", 4000)
    write_report(folder)
    page = opened(folder)
    assert "one voxel in 2" in page.inner_text("#maps")
    mm, lines = click_and_read(page, 0.7, 0.6)
    assert float(lines["Weight"]) == pytest.approx(value_on_disk(folder, "weight", mm), rel=0.006)


def test_names_stay_text_in_the_page(reported, opened):
    page = opened(reported("classes"))
    cells = page.locator("td").all_inner_texts()
    assert {"<b>ill</b>", "$x^$ 健康 </script>", "=1+1"} <= set(cells)
    assert "ill" not in page.locator("b").all_inner_texts()
    assert click_and_read(page, 0.3, 0.5)[1]["Region"] == "=1+1"


def test_one_slice_with_nothing_significant(reported, opened):
    page = opened(reported("nothing"))
    assert "no clear evidence" in page.inner_text("h1")
    assert page.locator(".planes canvas").count() == 1
    assert page.locator(".clusters").count() == 0
