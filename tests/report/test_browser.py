"""Reports as a reader gets them: the page alone, in an empty folder."""

import io
import re
import shutil
import zlib

import nibabel as nb
import numpy as np
import pandas as pd
import pytest
from PIL import Image

from nipype_pronto.io.results.manifest import checksum
from nipype_pronto.io.saved import Results
from nipype_pronto.report.text.names import SCORE_NAMES, stat_name

REPORTS = ["classes", "several", "regression", "mkl", "fine", "nothing", "surface", "untested", "prediction"]
REPORTS += ["group", "local"]
A4_PIXELS = 680
"""Between the margins."""
NO_VIEWER = "window.IntersectionObserver = class { observe() {} }"
"""For tests that do not need the viewer, which takes a while to start."""
CUT_CELLS = """() => [...document.querySelectorAll("td, th")].filter(cell => {
    const box = cell.getBoundingClientRect(), frame = cell.closest(".scroll").getBoundingClientRect();
    const outside = box.right > innerWidth + 1 || box.bottom > frame.bottom + 1;
    return !cell.checkVisibility() || outside || cell.scrollWidth > cell.clientWidth + 1;
}).map(cell => cell.textContent)"""


@pytest.fixture(scope="module")
def context(browser):
    """One for all pages, which then share their compiled shaders."""
    return browser.new_context()


@pytest.fixture
def opened(context, tmp_path):
    """Open a copy of a report. Errors and requests for anything but the page fail the test."""
    page, trouble = context.new_page(), []
    page.on("pageerror", lambda error: trouble.append(error))
    page.on("console", lambda message: message.type == "error" and trouble.append(message.text))
    page.on(
        "request", lambda one: re.match(r"data:|file:.*/report.html$", one.url) or trouble.append(one.url)
    )

    def open_report(folder, script=""):
        (alone := tmp_path / "alone").mkdir()
        shutil.copy(folder / "report.html", alone)
        page.add_init_script(script)
        page.goto((alone / "report.html").as_uri())
        return page

    yield open_report
    page.close()
    assert trouble == []


def start_viewer(page, state="ready"):
    page.locator(".viewer").evaluate("viewer => viewer.scrollIntoView()")
    page.locator(f".viewer[data-state={state}]").wait_for()


def readout(page):
    """The viewer's position, as its fields give it, and its values by title."""
    fields = page.locator(".position input, .position select").evaluate_all(
        "all => all.map(one => one.value)"
    )
    titles, values = (page.locator(f".values {tag}").all_inner_texts() for tag in ("dt", "dd"))
    return fields, dict(zip(titles, values, strict=True))


def type_place(page, mm):
    for axis, value in zip("xyz", mm, strict=True):
        page.fill(f"input[name={axis}]", str(value))
    page.press("input[name=z]", "Enter")


def picture(page):
    """(rows, columns, RGB) of the viewer's canvas."""
    return np.array(Image.open(io.BytesIO(page.locator(".picture").screenshot())).convert("RGB"), int)


def download(page, button):
    with page.expect_download() as started:
        button.dispatch_event("click")
    return started.value.suggested_filename, started.value.path().read_bytes()


def rows(page, selector):
    """The cells of the first table in a part of the page."""
    table = page.locator(f"{selector} tbody").first
    return [row.locator("td").all_text_contents() for row in table.locator("tr").all()]


def as_shown(value):
    """Matches a number that was rounded to three digits, or to three decimals."""
    return pytest.approx(value, rel=0.005, abs=0.0005)


def parsed(text):
    return float(text.rstrip("%").replace(",", "")) / (100 if text.endswith("%") else 1)


def values_on_disk(folder, fields, contrast):
    """Every map's value at the viewer's position, by title, read with nibabel."""
    values = {}
    for record in Results(folder).summary["maps"]:
        title = record["contrast"] + ", searchlight" * record["stat"].startswith("searchlight")
        if title != contrast or record["modality"] not in ("image", "cortex"):
            continue
        if fields[0] in ("left", "right"):
            image = nb.load(folder / record["paths"][fields[0] == "right"])
            value = image.darrays[0].data[int(fields[1])]
        else:
            image = nb.load(folder / record["path"])
            voxel = nb.affines.apply_affine(np.linalg.inv(image.affine), np.array(fields, float))
            np.testing.assert_allclose(voxel, voxel.round(), atol=0.02)
            value = image.dataobj[tuple(voxel.round().astype(int))]
        values[stat_name(record["stat"])] = pytest.approx(value, rel=0.0051)
    return values


def assert_tells_the_truth(page, folder):
    fields, shown = readout(page)
    contrast = page.locator("select[name=contrast]").evaluate("menu => menu.selectedOptions[0].textContent")
    assert {title: float(text) for title, text in shown.items()} == values_on_disk(folder, fields, contrast)
    return fields, shown


@pytest.mark.parametrize("name", REPORTS)
def test_page_is_whole_and_true_on_a_screen_a_phone_and_paper(reported, opened, name):
    folder = reported(name)
    page = opened(folder, NO_VIEWER)
    assert page.locator(".failure").all_inner_texts() == []
    assert page.eval_on_selector_all("img", "images => images.every(image => image.naturalWidth > 100)")
    links = page.eval_on_selector_all("a", "links => links.map(link => link.getAttribute('href'))")
    dois = re.findall(r"doi = {(.*)}", (folder / "citations.bib").read_text(encoding="utf-8"))
    assert [link for link in links if link[0] != "#"] == [f"https://doi.org/{doi}" for doi in dois]
    assert all(page.locator(link).count() for link in links if link[0] == "#")
    assert page.locator("figure img").count() == len(list(folder.glob("figures/*.svg")))
    assert not re.search(r"\b(nan|undefined)\b|in the results folder", page.inner_text("main"), re.I)
    check = assert_members_are_those_saved if name == "group" else assert_numbers_are_those_saved
    check(page, Results(folder).summary)
    if regions := Results(folder).rows("region_scores"):
        for saved, shown in zip(regions, rows(page, "#region_scores"), strict=True):
            values = [float(saved[key]) for key in ("balanced_accuracy", "accuracy", "auc", "p", "p_fwe")]
            assert (shown[0], list(map(parsed, shown[2:7]))) == (saved["region"], as_shown(values))

    page.set_viewport_size({"width": 375, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 375
    page.set_viewport_size({"width": A4_PIXELS, "height": 1000})
    page.emulate_media(media="print")
    assert page.evaluate(CUT_CELLS) == []


def assert_numbers_are_those_saved(page, summary):
    for (key, value), (title, shown, interval, p) in zip(
        summary["scores"].items(), rows(page, "#performance"), strict=True
    ):
        unit = f", in units of {summary['target']}" * (key in ("mae", "rmse"))
        assert (title, parsed(shown)) == (SCORE_NAMES[key] + unit, as_shown(value))
        assert list(map(parsed, interval.split(" to "))) == as_shown(summary["score_intervals"][key])
        assert (
            parsed(p) == as_shown(summary["score_pvalues"][key]) if summary["score_pvalues"] else p == "n/a"
        )
    score, _, *others = map(parsed, page.locator(".tiles .value").all_inner_texts())
    assert score == as_shown(next(iter(summary["scores"].values())))
    found = summary.get("n_clusters", next(iter(summary.get("significant", {}).values()), None))
    if summary["settings"].get("mkl"):
        found = np.count_nonzero(list(summary["kernel_weights"].values()))
    counts = [found] * (found is not None)
    if summary.get("searchlight"):
        counts += [summary["region_scores"]["n_significant"], summary["significant"]["searchlight_p_fwe"]]
    assert others == as_shown([*summary["score_pvalues"].values()][:1] + counts)
    assert len(page.locator("#answer .caution", has_text="Caution.").all()) == len(summary["cautions"])


def assert_members_are_those_saved(page, summary):
    for (key, value), (_, mean, interval, p, _) in zip(
        summary["scores"].items(), rows(page, "#members"), strict=True
    ):
        shown = list(map(parsed, [mean, *interval.split(" to "), p]))
        assert shown == as_shown([value, *summary["score_intervals"][key], summary["score_pvalues"][key]])
    for member, row in zip(
        summary["members"], page.locator("#members tbody").last.locator("tr").all(), strict=True
    ):
        name, _, *shown = row.locator("td").all_text_contents()
        saved = [*member["scores"].values(), member["score_pvalues"]["balanced_accuracy"]]
        assert (name, list(map(parsed, shown))) == (member["name"], as_shown(saved))


def test_table_wider_than_the_paper_shrinks_for_printing(reported, opened):
    page = opened(reported("prediction"))
    page.locator("#predictions tr").evaluate_all(
        "all => all.forEach(row => (row.innerHTML = row.innerHTML.repeat(4)))"
    )
    assert page.pdf(format="A4").startswith(b"%PDF")
    page.set_viewport_size({"width": A4_PIXELS, "height": 1000})
    page.emulate_media(media="print")
    assert page.evaluate(CUT_CELLS) == []


@pytest.mark.parametrize("name", ["fine", "surface", "several", "mkl", "group", "local"])
def test_each_peak_is_reached_with_the_values_of_its_row(reported, opened, name):
    folder = reported(name)
    page, visited = opened(folder), []
    page.set_viewport_size({"width": 420, "height": 700})  # Software draws a small canvas sooner.
    start_viewer(page)
    opening = readout(page)[0]
    for table in page.locator(".modality:has(.viewer) .clusters").all():
        headings = [one.strip() for one in table.locator("th").all_text_contents()]
        for row in table.locator("tbody tr").all():
            row.locator("td").last.dispatch_event("click")
            row.and_(page.locator("[aria-current]")).wait_for()
            cells = dict(zip(headings, row.locator("td").all_inner_texts(), strict=True))
            fields, shown = assert_tells_the_truth(page, folder)
            place = (
                f"Cortex{fields[0].title()} vertex {fields[1]}" if name == "surface" else ", ".join(fields)
            )
            assert cells[headings[0]] == place
            titles = headings[headings.index("Vertices" if name == "surface" else "mm³") + 1 :]
            assert len(titles) >= 2 + 3 * ("Searchlight" not in titles)
            for title in titles:
                assert float(shown[title]) == parsed(cells[title])
            assert page.inner_text("output") == cells.get("Region at the peak", "")
            visited.append(fields)
    saved = Results(folder).rows("clusters") + Results(folder).rows("searchlight_clusters")
    count = sum(row["modality"] in ("image", "cortex") for row in saved)
    assert len(visited) == count >= 1 + 3 * (name == "fine")
    assert opening == visited[0]
    titles = page.locator("select[name=layer] option").all_inner_texts()
    if name in ("group", "local"):
        page.select_option("select[name=contrast]", index=int("Weight" not in titles))
        page.locator(
            "select[name=layer] option",
            has_text=re.compile("^Searchlight$" if "Weight" in titles else "^Weight$"),
        ).wait_for(state="attached")
        titles += page.locator("select[name=layer] option").all_inner_texts()
    assert set(map(stat_name, Results(folder).summary["significant"])) <= set(titles)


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


def test_left_effect_is_drawn_on_the_left_where_a_click_reads_it(reported, opened):
    folder = reported("classes")
    page = opened(folder)
    start_viewer(page)
    red, green, blue = np.moveaxis(picture(page), 2, 0)
    # The axial slice comes first, and the effect is yellow.
    down, right = np.nonzero(((red > 240) & (green > 200) & (blue < 150))[:, :400])
    brain = np.flatnonzero((red > 100)[int(down.mean())])
    assert 0 < right.mean() - brain[0] < 110
    type_place(page, (-25, 24, 5))
    assert assert_tells_the_truth(page, folder)[0] == ["-25", "24", "5"]
    page.locator(".picture").click(position={"x": int(right.min()) + 4, "y": int(down.min()) + 4})
    assert assert_tells_the_truth(page, folder)[0][:2] == ["-35", "-24"]
    assert page.inner_text("output") == "=1+1"
    type_place(page, (500, 0, 0))
    assert page.inner_text("output") == "Outside the mask" and set(readout(page)[1].values()) == {"–"}
    assert {"<b>ill</b>", "$x^$ 健康 </script>", "=1+1"} <= set(page.locator("td").all_inner_texts())
    assert "ill" not in page.locator("b").all_inner_texts()


def test_click_on_the_cortex_reads_a_vertex_of_the_patch_that_it_shows(reported, opened):
    folder = reported("surface")
    page = opened(folder)
    start_viewer(page)
    red, green, blue = np.moveaxis(picture(page), 2, 0)
    down, right = np.nonzero((blue > red + 30) & (np.abs(blue - green) < 5))
    assert len(down) > 200 and np.median(right) < red.shape[1] / 2, (
        "seen from the left, the front is on the left"
    )
    page.fill("input[name=vertex]", "0")
    page.press("input[name=vertex]", "Enter")
    assert assert_tells_the_truth(page, folder)[1]["Cluster p"] != "0.01"
    page.locator(".clusters [data-feature]").first.click()
    page.locator("[aria-current]").wait_for()
    peak = readout(page)[0]
    middle = np.argsort(right)[len(right) // 4]
    page.locator(".picture").dblclick(
        position={"x": int(right[middle]), "y": int(np.median(down[right == right[middle]]))}
    )
    fields, shown = assert_tells_the_truth(page, folder)
    assert fields != peak and fields[0] == "left" and shown["Cluster p"] == "0.01"


def test_large_maps_are_true_at_every_significant_voxel_and_silent_where_not_held(reported, opened):
    folder = reported("fine")
    page, results = opened(folder), Results(folder)
    start_viewer(page)
    assert "To keep this page small" in page.inner_text(".viewer")
    table = pd.read_csv(io.BytesIO(download(page, page.locator("[name=table]"))[1]), sep="\t")
    whole = pd.read_csv(folder / "features.tsv", sep="\t").set_index(["x_mm", "y_mm", "z_mm"])
    table = table.set_index(whole.index.names)
    assert list(table) == [record["stat"] for record in results.summary["maps"]]
    np.testing.assert_allclose(table, whole.loc[table.index, list(table)], rtol=0.0051)
    for stat, count in results.summary["significant"].items():
        assert np.sum(table[stat] <= 0.05) == count
    absent = whole.drop(table.index).iloc[5000]
    type_place(page, absent.name)
    shown = readout(page)[1]
    assert shown["Cluster p"] == "> 0.05" and "–" in shown.values()
    for stat in table:
        if (text := shown[stat_name(stat)]) not in ("–", "> 0.05"):
            assert float(text) == pytest.approx(absent[stat], rel=0.0051)


def test_one_slice_with_nothing_significant(reported, opened):
    page = opened(reported("nothing"))
    assert "no clear evidence" in page.inner_text("h1") and page.locator(".clusters").count() == 0
    start_viewer(page)
    assert page.input_value("select[name=layer]") == "weight" and np.ptp(picture(page), axis=2).max() > 200
    assert_tells_the_truth(page, reported("nothing"))


def test_searchlight_opens_first_and_is_coloured_from_chance(reported, opened):
    page = opened(reported("local"))
    start_viewer(page)
    shown = assert_tells_the_truth(page, reported("local"))[1]
    assert (shown["Searchlight"], shown["Searchlight family-wise p"]) == ("1", "0.025")
    page.select_option("select[name=layer]", "searchlight")
    assert page.locator(".scale span span").all_inner_texts() == ["0", "0.5", "1"]


def test_without_webgl_the_figures_stay_and_the_page_says_why(reported, opened):
    page = opened(reported("classes"), "HTMLCanvasElement.prototype.getContext = () => null")
    start_viewer(page, "absent")
    assert page.inner_text(".viewer").startswith("The viewer needs JavaScript and WebGL")
    assert page.locator("#maps img").first.is_visible() and not page.locator(".panel").is_visible()


@pytest.mark.parametrize("name", ["fine", "surface", "several", "mkl", "prediction", "group"])
def test_every_file_downloads_from_the_page(reported, opened, name):
    folder = reported(name)
    page = opened(folder, NO_VIEWER)
    # Browsers hold back a burst of downloads, so these are collected just before they start.
    saved = page.evaluate(
        """async () => {
            const saved = {}, hex = byte => byte.toString(16).padStart(2, "0");
            for (const button of document.querySelectorAll("[data-file], [data-format=svg]")) {
                const [name, content] = await new Promise(resolve => {
                    window.saveFile = (...given) => resolve(given);
                    button.click();
                });
                const digest = await crypto.subtle.digest("SHA-256", await new Blob([content]).arrayBuffer());
                saved[name] = [...new Uint8Array(digest)].map(hex).join("");
            }
            return saved;
        }"""
    )
    paths = {path.name: path for path in (*folder.glob("*.*"), *folder.glob("figures/*.svg"))}
    assert saved == {file: checksum(paths[file]) for file in saved}
    wanted = re.compile(r"results.json|(?!mod-).*\.(tsv|md|bib)|.*\.svg|.*stat-pCluster.*")
    assert set(filter(wanted.fullmatch, paths)) <= saved.keys()


def test_figure_downloads_as_png_and_pdf_under_the_name_of_its_class(reported, opened):
    folder = reported("several")
    page = opened(folder, NO_VIEWER)
    assert download(page, page.locator("[data-file='methods.md']").first) == (
        "methods.md",
        (folder / "methods.md").read_bytes(),
    )
    figure = page.locator("figure", has_text="Maps: c vs rest")
    (png_name, png), (pdf_name, pdf) = (download(page, figure.get_by_text(kind)) for kind in ("PNG", "PDF"))
    assert (png_name, pdf_name) == ("contrast-cVsRest_maps.png", "contrast-cVsRest_maps.pdf")
    image = Image.open(io.BytesIO(png)).convert("RGB")
    assert image.width > 9 * 300 and np.ptp(np.array(image.reduce(8)), axis=2).max() > 100
    assert zlib.decompress(pdf.split(b"stream\n")[3].removesuffix(b"\nend")) == image.tobytes()
    assert re.search(rb"MediaBox \[0 0 648 ", pdf)
    places = re.findall(rb"(\d{10}) 00000 n", pdf[int(pdf.split()[-2]) :])
    assert [pdf[int(place) :][:7] for place in places] == [b"%d 0 obj" % count for count in range(1, 6)]


def test_prediction_lists_everyone(reported, opened):
    table = Results(reported("prediction")).table("predictions")
    ids, observed, predicted, decisions = zip(
        *rows(opened(reported("prediction")), "#predictions"), strict=True
    )
    assert [list(ids), list(observed), list(predicted)] == [
        table[key] for key in ("participant_id", "observed", "predicted")
    ]
    assert list(map(parsed, decisions)) == as_shown(list(map(float, table["decision"])))
