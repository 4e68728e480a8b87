"""Maps on slices of a volume, drawn by nilearn."""

from collections.abc import Sequence
from typing import Any

import nibabel as nb
import numpy as np
from matplotlib.figure import Figure
from matplotlib.gridspec import SubplotSpec
from nibabel.affines import apply_affine, from_matvec, voxel_sizes
from nibabel.processing import resample_from_to

from nipype_pronto.core.arrays import Floats, Ints
from nipype_pronto.io.spaces.volume import VolumeSpace
from nipype_pronto.report.figures.overlays import COLOUR_SCALE, Overlay, overlay_figure
from nipype_pronto.report.maps import ModalityMaps

MNI_CODE, TALAIRACH_CODE = 4, 3
MNI_BOXES = (
    ((-90, -126, -72), (90, 90, 108)),  # FSL, and SPM's templates
    ((-78, -112, -70), (78, 76, 85)),  # SPM12
    ((-78, -112, -50), (78, 76, 85)),  # SPM8 and earlier
    ((-84, -120, -72), (84, 84, 96)),  # CAT12
    ((-96, -132, -78), (96, 96, 114)),  # ICBM 2009c, as in fMRIPrep
    ((-98, -134, -72), (98, 98, 116)),  # ICBM 2009a, as in nilearn
)
BRAIN_BOX = ((-74, -108, -68), (74, 76, 84))
TEMPLATE_MM = 2.1
"""The template is sampled at least this finely."""
MORE_AXIAL_SLICES = 3
PEAKS_IN_A_ROW = 5
CLOSE_VIEW_MM = 80
_SLICES_ONLY: dict[str, Any] = {"annotate": False, "draw_cross": False, "colorbar": False}


def is_mni(space: VolumeSpace) -> bool:
    """Whether the header says so, or the grid fills one of the boxes that normalising software writes."""
    if space.code in (MNI_CODE, TALAIRACH_CODE):
        return space.code == MNI_CODE
    ends = np.sort(apply_affine(space.affine, [(0, 0, 0), np.subtract(space.shape, 1)]), axis=0)
    slack = max(space.grid.voxel_sizes.max(), 2)
    straight = np.count_nonzero(np.abs(space.affine[:3, :3]) > 1e-4) == 3
    return bool(straight and any(np.abs(ends - box).max() <= slack for box in MNI_BOXES))


def upright_grid(maps: ModalityMaps, space: VolumeSpace) -> tuple[Ints, Floats]:
    """The (i, j, k) index of each voxel's feature, or -1, and the affine of that array.

    Its axes run to the right, the front and the top. It is cropped to the mask and, in MNI space, the brain.
    """
    turn = nb.io_orientation(space.affine)
    features = nb.apply_orientation(maps.feature_indices().reshape(space.shape, order="F"), turn)
    affine = space.affine @ nb.orientations.inv_ornt_aff(turn, space.shape)
    corners = _mask_corners(features)
    if is_mni(space):
        corners = np.vstack([corners, apply_affine(np.linalg.inv(affine), BRAIN_BOX)])
    start, stop = np.maximum(corners.min(axis=0).astype(int) - 1, 0), corners.max(axis=0).astype(int) + 2
    return features[tuple(map(slice, start, stop))], affine @ from_matvec(np.eye(3), start)


def _mask_corners(features: Ints) -> Ints:
    """(2, 3): the first and last voxel of the mask along each axis."""
    inside = features >= 0
    return np.array([np.flatnonzero(inside.any(axis=rest))[[0, -1]] for rest in ((1, 2), (0, 2), (0, 1))]).T


def slice_axes(shape: Sequence[int]) -> list[int]:
    """The axes across which a slice is more than a line: all three, or one for a single slice."""
    return [axis for axis in range(3) if min(np.delete(shape, axis)) > 1] or [int(np.argmin(shape))]


def background(mean: Floats, features: Ints, affine: Floats, mni: bool) -> Floats:
    """Greys from 0 to 1 that cover the grid of `features`: the MNI template, or else the (p,) mean.

    For the template, each voxel is divided into a whole number of finer ones along each axis.
    """
    if mni:
        from nilearn.datasets import load_mni152_template

        zoom = np.ceil(voxel_sizes(affine) / TEMPLATE_MM).astype(int)
        fine = tuple(zoom * features.shape), _subdivided(affine, zoom)
        return 0.75 * resample_from_to(load_mni152_template(), fine, order=1).get_fdata(dtype=np.float32)
    low, high = np.percentile(mean, [1, 99])
    share = np.clip((mean[features] - low) / (high - low), 0, 1) if high > low else 0.5
    # A mean around 0, as of detrended runs, shows no anatomy and would only hide the maps.
    contrast = 0.1 if low < -0.2 * high else 0.55
    return np.where(features >= 0, 0.47 + contrast * (share - 0.5), 0).astype(np.float32)


def _subdivided(affine: Floats, zoom: Ints) -> Floats:
    return affine @ from_matvec(np.diag(1 / zoom), 0.5 / zoom - 0.5)


def volume_figure(
    features: Ints,
    affine: Floats,
    greys: Floats,
    overlays: Sequence[Overlay],
    peaks: Sequence[Ints] = (),
    small_peaks: Sequence[Ints] = (),
) -> Figure:
    """Slices through the voxels in `peaks`, over the `background`, with the subject's left on the left.

    The p-values get a ring around each of `small_peaks`, which could be overlooked.
    """
    from nilearn.plotting import plot_img

    # nilearn would resample an oblique grid, which can lose a voxel. Its own slices are shown instead.
    sizes, centre = voxel_sizes(affine), (np.array(features.shape) - 1) / 2
    affine = from_matvec(np.diag(sizes), apply_affine(affine, centre) - sizes * centre)
    panels = _cut_coordinates(features, affine, peaks)
    across, along, _ = sizes * features.shape
    widths = [2 * across + along, MORE_AXIAL_SLICES * across][: len(panels)]
    zoom = np.array(greys.shape) // features.shape
    fine_features = features[np.ix_(*(np.arange(n) // by for n, by in zip(greys.shape, zoom, strict=True)))]

    def image(values: Floats) -> nb.Nifti1Image:
        # nilearn needs more than one voxel along each axis.
        return nb.Nifti1Image(np.pad(values, 1), _subdivided(affine, zoom) @ from_matvec(np.eye(3), [-1] * 3))

    def draw(figure: Figure, cell: SubplotSpec, overlay: Overlay) -> None:
        cells = cell.subgridspec(1, len(panels), width_ratios=widths, wspace=0)
        anatomy, values = image(greys), image(overlay.at(fine_features))
        for index, panel in enumerate(panels):
            axes = figure.add_subplot(cells[index])
            display = plot_img(anatomy, axes=axes, vmin=0, vmax=1, black_bg=True, **panel, **_SLICES_ONLY)
            display.add_overlay(values, threshold=None, **COLOUR_SCALE)
            display.annotate(size=8, decimals=int(np.mod(panel["cut_coords"], 1).any()))
            # nilearn's labels would cover voxels, so they go above and below the slices.
            for text in (text for cut in display.axes.values() for text in cut.ax.texts):
                if text.get_text() in ("L", "R"):
                    text.set(y=1, va="bottom")
                else:
                    text.set(x=0.5, ha="center", va="top")
            if overlay.is_p_value and len(small_peaks):
                rings = apply_affine(affine, small_peaks)
                display.add_markers(rings, "none", 120, edgecolors="lime", linewidths=0.8)

    return overlay_figure(overlays, draw, wide=len(panels) > 1)


def peak_figure(
    features: Ints,
    affine: Floats,
    greys: Floats,
    overlay: Overlay,
    peaks: Sequence[Ints],
    names: Sequence[str],
) -> Figure:
    """A close view of the slice through each peak, in which a single voxel can be seen."""
    axis, sizes = slice_axes(features.shape)[-1], voxel_sizes(affine)
    across, up = np.delete(np.arange(3), axis)
    zoom, rows = np.array(greys.shape) // features.shape, -(-len(peaks) // PEAKS_IN_A_ROW)
    extent = (-0.5, features.shape[across] - 0.5, -0.5, features.shape[up] - 0.5)
    look: dict[str, Any] = {"origin": "lower", "extent": extent, "interpolation": "none"}
    look["aspect"] = sizes[up] / sizes[across]
    reach = np.minimum(CLOSE_VIEW_MM, (sizes * features.shape)[[across, up]].max()) / 2 / sizes

    def draw(figure: Figure, cell: SubplotSpec, overlay: Overlay) -> None:
        cells = cell.subgridspec(rows, PEAKS_IN_A_ROW, wspace=0.05, hspace=0.3)
        for index, (peak, name) in enumerate(zip(peaks, names, strict=True)):
            axes = figure.add_subplot(cells[index])
            anatomy = greys.take(peak[axis] * zoom[axis] + zoom[axis] // 2, axis)
            axes.imshow(0.7 * anatomy.T, "gray", vmin=0, vmax=1, **look)
            axes.imshow(overlay.at(features.take(peak[axis], axis)).T, **COLOUR_SCALE, **look)
            axes.plot(peak[across], peak[up], "o", color="lime", fillstyle="none", markersize=16, mew=0.8)
            axes.set_xlim(peak[across] - reach[across], peak[across] + reach[across])
            axes.set_ylim(peak[up] - reach[up], peak[up] + reach[up])
            axes.text(
                0.5, -0.03, name, transform=axes.transAxes, color="white", size=8, ha="center", va="top"
            )
            axes.set_axis_off()

    return overlay_figure([overlay], draw, height=0.35 + 1.75 * rows, below=0.3)


def _cut_coordinates(features: Ints, affine: Floats, peaks: Sequence[Ints]) -> list[dict[str, Any]]:
    """nilearn's arguments for three planes through the first peak, and for axial slices through others."""
    corners, axes = _mask_corners(features), slice_axes(features.shape)
    first = peaks[0] if len(peaks) else corners.sum(axis=0) // 2
    mm = apply_affine(affine, first).round(2)
    if len(axes) == 1:
        return [{"display_mode": "xyz"[axes[0]], "cut_coords": mm[axes].tolist()}]
    low, high = corners[:, 2]
    # Where there are few peaks, the other slices are spread over the mask.
    spread = np.rint(low + (high - low) * np.array([0.5, 0.75, 0.3, 0.62, 0.15, 0.88]))
    levels = [first[2]]
    for level in [*(peak[2] for peak in peaks), *spread]:
        if len(levels) <= MORE_AXIAL_SLICES and np.abs(np.subtract(levels, level)).min() > (high - low) / 12:
            levels.append(level)
    heights = sorted(round(affine[2, 2] * level + affine[2, 3], 2) for level in levels[1:] or levels)
    return [
        {"display_mode": "ortho", "cut_coords": mm.tolist()},
        {"display_mode": "z", "cut_coords": heights},
    ]
