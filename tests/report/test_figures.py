"""Planted effects are drawn where they are. The tests read the rendered pixels."""

import nibabel as nb
import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg

from nipype_pronto.io.saved import Results
from nipype_pronto.report.figures import surfaces
from nipype_pronto.report.figures.features import matrix_figure
from nipype_pronto.report.figures.overlays import (
    PALETTE,
    bar_colours,
    linear_overlay,
    p_overlay,
    stat_overlay,
)
from nipype_pronto.report.figures.surfaces import kept_meshes, surface_figure
from nipype_pronto.report.figures.volumes import background, peak_figure, upright_grid, volume_figure
from nipype_pronto.report.maps import read_modality


def modality(folder, index=0):
    """A modality's maps, and its p-values as the only overlay."""
    results = Results(folder)
    maps = read_modality(results, results.summary["modalities"][index])
    return maps, [stat_overlay(maps.contrasts[0], maps.contrasts[0].association_stat)]


def coloured_pixels(figure):
    """(n, 2): the pixels that are not grey, from the figure's lower left."""
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    return np.argwhere(np.ptp(np.asarray(canvas.buffer_rgba())[::-1, :, :3], axis=2).T > 50) + 0.5


def within(pixels, axes):
    return pixels[np.all((axes.bbox.min <= pixels) & (pixels <= axes.bbox.max), axis=1)]


def labelled(figure, start):
    """The first axes with a text that starts so."""
    return next(axes for axes in figure.axes if any(one.get_text().startswith(start) for one in axes.texts))


def centre(pixels, axes):
    """Of the pixels in these axes, in their data's units."""
    return axes.transData.inverted().transform(np.median(within(pixels, axes), axis=0))


def test_left_effect_is_drawn_at_its_coordinates_on_the_side_marked_left(reported):
    maps, overlays = modality(reported("classes"))
    features, affine = upright_grid(maps, maps.space)
    peaks = np.argwhere(features == maps.contrasts[0].peak())
    figure = volume_figure(features, affine, background(maps.mean, features, affine, True), overlays, peaks)
    pixels = coloured_pixels(figure)
    for plane, expected in (("x=", (-30, 10)), ("y=", (-30, 10)), ("z=", (-30, -30))):
        assert centre(pixels, labelled(figure, plane)) == pytest.approx(expected, abs=3)
    axial = labelled(figure, "z=")
    mark = next(one for one in axial.texts if one.get_text() == "L").get_window_extent()
    assert max(mark.x1, np.median(within(pixels, axial)[:, 0])) < axial.bbox.intervalx.mean()


@pytest.mark.parametrize("slices", [1, 30])
def test_one_voxel_of_an_oblique_grid_is_drawn(slices):
    features = np.arange(40 * 40 * slices).reshape(40, 40, slices)
    affine = nb.affines.from_matvec(2 * nb.eulerangles.euler2mat(x=0.4), [-39, -39, 0])
    values, peak = np.zeros(features.size), np.array([5, 30, 0])
    values[features[*peak]] = 1
    greys = background(np.ones(features.size), features, affine, False)
    figure = volume_figure(features, affine, greys, [linear_overlay("Weight", values)], [peak])
    assert centre(coloured_pixels(figure), labelled(figure, "z="))[0] == pytest.approx(-29, abs=2)


@pytest.mark.parametrize("most_vertices", [surfaces.MOST_VERTICES, 100])
def test_left_frontal_effect_is_at_the_front_of_the_left_lateral_view(reported, monkeypatch, most_vertices):
    maps, overlays = modality(reported("surface"))
    monkeypatch.setattr(surfaces, "MOST_VERTICES", most_vertices)
    figure = surface_figure(maps, kept_meshes(reported("surface")), overlays)
    pixels, left = coloured_pixels(figure), labelled(figure, "left lateral")
    # Seen from the left, the front of the brain is on the viewer's left.
    front = pixels[pixels[:, 0] < left.bbox.intervalx.mean()]
    assert len(front) > 100 and len(within(pixels, labelled(figure, "right lateral"))) < len(front) / 10


def test_planted_edge_is_drawn_in_its_row_and_column(reported):
    maps, overlays = modality(reported("surface"), 1)
    figure = matrix_figure(maps, maps.space, overlays)
    cells = figure.axes[0].transData.inverted().transform(within(coloured_pixels(figure), figure.axes[0]))
    found, counts = np.unique(np.rint(cells), axis=0, return_counts=True)
    assert found[counts > counts.max() / 2].tolist() == [[1, 4], [4, 1]]


def test_one_significant_voxel_at_1_mm_is_plain_to_see_in_its_close_view():
    features = np.arange(150 * 180 * 20).reshape(150, 180, 20)
    p, peak = np.ones(features.size), np.array([31, 101, 7])
    p[features[*peak]] = 0.049
    greys = background(np.ones(features.size), features, np.eye(4), False)
    figure = peak_figure(features, np.eye(4), greys, p_overlay("p", p, -np.ones(len(p))), [peak], ["1"])
    figure.axes[0].lines[0].remove()
    figure.set_dpi(150)
    pixels = within(coloured_pixels(figure), figure.axes[0])
    assert len(pixels) >= 4 and centre(pixels, figure.axes[0]) == pytest.approx(peak[:2], abs=0.5)


def test_labels_of_the_p_scale_stand_at_the_colours_of_their_values():
    p = np.array([0.05, 0.01, 1e-4, 1e-4, 0.051])
    overlay = p_overlay("p", p, np.array([1, 1, 1, -1, 1]))
    places = {text: place for place, text in sorted(overlay.ticks.items())}
    assert set(places) == {"0.05", "0.01", "0.0001 (+)", "0.0001 (−)"} and overlay.scaled[4] == 0
    bar = bar_colours(p_values=True)
    for text, shade in zip(("0.01", "0.0001 (+)", "0.0001 (−)"), overlay.scaled[1:], strict=False):
        on_bar = bar[round((places[text] + 1) / 2 * (len(bar) - 1))]
        assert on_bar == pytest.approx(PALETTE[round(127 + 127 * shade), :3], abs=0.03)
