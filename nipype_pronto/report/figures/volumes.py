"""Volumes: turned upright, cut into slices, and grouped into clusters."""

from collections.abc import Sequence
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import nibabel as nb
import numpy as np
from matplotlib.figure import Figure
from nibabel.affines import apply_affine, from_matvec
from scipy import ndimage

from nipype_pronto.core.arrays import Floats, Ints
from nipype_pronto.io.spaces.volume import VolumeSpace
from nipype_pronto.report.figures.layers import Contrast, Layer, Mark, ModalityMaps, layer_figure, paint

TEMPLATE = "datasets/data/mni_icbm152_t1_tal_nlin_sym_09a_converted.nii.gz"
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
AXIAL_SLICES = 4
PIXELS_ACROSS = 1100


def is_mni(space: VolumeSpace) -> bool:
    """Whether the header says so, or the grid fills one of the boxes that normalising software writes."""
    if space.code in (MNI_CODE, TALAIRACH_CODE):
        return space.code == MNI_CODE
    ends = np.sort(apply_affine(space.affine, [(0, 0, 0), np.subtract(space.shape, 1)]), axis=0)
    slack = max(space.grid.voxel_sizes.max(), 2)
    straight = np.count_nonzero(np.abs(space.affine[:3, :3]) > 1e-4) == 3
    return bool(straight and any(np.abs(ends - box).max() <= slack for box in MNI_BOXES))


@cache
def _template() -> tuple[Floats, Floats]:
    """The ICBM 152 brain that nilearn ships. Importing nilearn itself would take seconds."""
    package = find_spec("nilearn")
    image = nb.Nifti1Image.from_filename(Path(str(package and package.origin)).parent / TEMPLATE)
    return np.asarray(image.dataobj.get_unscaled()), np.linalg.inv(image.affine)  # type: ignore[attr-defined]


class Brain:
    """A modality's grid, cropped, with its axes running to the right, the front and the top."""

    def __init__(self, maps: ModalityMaps, space: VolumeSpace) -> None:
        self.maps, self.mni = maps, is_mni(space)
        turn = nb.io_orientation(space.affine)
        features = np.full(space.size, -1, np.int32)
        features[maps.positions] = np.arange(len(maps.positions))
        features = nb.apply_orientation(features.reshape(space.shape, order="F"), turn)
        affine = space.affine @ nb.orientations.inv_ornt_aff(turn, space.shape)
        inside = features >= 0
        used = [np.flatnonzero(inside.any(axis=others)) for others in ((1, 2), (0, 2), (0, 1))]
        self.used = np.array([(one[0], one[-1]) for one in used]).T
        corners = np.vstack([self.used, apply_affine(np.linalg.inv(affine), BRAIN_BOX)[: 2 * self.mni]])
        start = np.maximum(corners.min(axis=0).astype(int) - 1, 0)
        self.used -= start
        self.features: Ints = features[tuple(map(slice, start, corners.max(axis=0).astype(int) + 2))]
        """The feature at each voxel, or -1."""
        self.affine = affine @ from_matvec(np.eye(3), start)
        self.sizes = np.linalg.norm(self.affine[:3, :3], axis=0)

    @property
    def planes(self) -> list[int]:
        """The axes across which a slice is more than a line."""
        shape = self.features.shape
        return [axis for axis in range(3) if min(np.delete(shape, axis)) > 1] or [int(np.argmin(shape))]

    def voxel_of(self, feature: int) -> Ints:
        return np.argwhere(self.features == feature)[0]

    def nearest(self, *places: Floats) -> Ints:
        """The features on a lattice, given in voxels along each axis."""
        return self.features[np.ix_(*(np.rint(along).astype(int) for along in places))]

    def backdrop(self, *places: Floats) -> Floats:
        """Greys from 0 to 1 on such a lattice: the template, or else the mean image."""
        if self.mni:
            template, from_mm = _template()
            points = apply_affine(from_mm @ self.affine, np.stack(np.meshgrid(*places, indexing="ij"), -1))
            return ndimage.map_coordinates(template, np.moveaxis(points, -1, 0), np.float32, order=1) / 340
        features, (low, high) = self.nearest(*places), np.percentile(self.maps.mean, [1, 99])
        share = np.clip((self.maps.mean[features] - low) / (high - low), 0, 1) if high > low else 0.5
        # A mean around 0, as of detrended runs, shows no anatomy and would only hide the maps.
        contrast = 0.1 if low < -0.2 * high else 0.55
        return np.where(features >= 0, 0.47 + contrast * (share - 0.5), 0)

    def figure(self, layers: Sequence[Layer], peaks: Sequence[Ints] = ()) -> Figure:
        """Slices through the peaks, strongest first, with the subject's left on the left."""
        cuts, extents = self._cuts(peaks), self.sizes * self.features.shape
        pixel = sum(extents[int(axis == 0)] for axis, _ in cuts) / min(PIXELS_ACROSS, 300 * len(cuts))
        counts = np.ceil(extents / pixel).astype(int)
        along = [
            (np.arange(n) + 0.5) * side / n - 0.5 for n, side in zip(counts, self.features.shape, strict=True)
        ]
        height = max(counts[1 if axis == 2 else 2] for axis, _ in cuts)
        greys, features, left = [], [], 0
        marks: list[Mark] = []
        for axis, index in cuts:
            places = [np.array([index]) if other == axis else along[other] for other in range(3)]
            grey, feature = (take(*places).squeeze(axis).T[::-1] for take in (self.backdrop, self.nearest))
            spare, width = height - len(grey), grey.shape[1]
            margins = (spare // 2, spare - spare // 2), (0, 8)
            greys.append(np.pad(grey, margins))
            features.append(np.pad(feature, margins, constant_values=-1))
            mm = apply_affine(self.affine, [one.mean() for one in places])[axis]
            marks.append((left + width / 2, f"{'xyz'[axis]} = {mm:z.0f}", False))
            sides = "LR" if axis else "PA"
            marks += [(left + 0.1 * width, sides[0], True), (left + 0.9 * width, sides[1], True)]
            left += width + 8
        return layer_figure(layers, lambda layer: paint(np.hstack(greys), np.hstack(features), layer), marks)

    def _cuts(self, peaks: Sequence[Ints]) -> list[tuple[int, int]]:
        first = peaks[0] if len(peaks) else self.used.sum(axis=0) // 2
        cuts = [(axis, int(first[axis])) for axis in self.planes]
        if len(cuts) < 3:
            return cuts
        low, high = self.used[:, 2]
        levels = [int(first[2])]
        spread = np.rint(low + (high - low) * np.array([0.5, 0.75, 0.3, 0.62, 0.15, 0.88])).astype(int)
        for level in [*(int(peak[2]) for peak in peaks), *spread.tolist()]:
            if len(levels) < AXIAL_SLICES and np.abs(np.subtract(levels, level)).min() > (high - low) / 12:
                levels.append(level)
        return cuts[:2] + [(2, level) for level in sorted(levels)]

    def clusters(self, contrast: Contrast) -> list[dict[str, Any]]:
        """Significant voxels of one sign that touch, if only at a corner. The strongest peak comes first."""
        if contrast.z is None or contrast.p is None:
            return []
        found: list[tuple[Ints, int]] = []
        for side in (contrast.z > 0, contrast.z < 0):
            if not (wanted := side & contrast.significant).any():
                continue
            labels = ndimage.label(np.append(wanted, False)[self.features], np.ones((3, 3, 3)))[0]
            voxels = np.argwhere(labels)
            voxels = voxels[np.argsort(-np.abs(contrast.z[self.features[*voxels.T]]), kind="stable")]
            _, firsts, sizes = np.unique(labels[*voxels.T], return_index=True, return_counts=True)
            found += zip(voxels[firsts], sizes.tolist(), strict=True)
        rows, volume = [], abs(np.linalg.det(self.affine))
        for voxel, size in found:
            peak = self.features[*voxel]
            rows.append(
                dict(zip("xyz", apply_affine(self.affine, voxel).round(2).tolist(), strict=True))
                | {"voxels": size, "volume_mm3": round(size * volume, 2), "peak_z": contrast.z[peak]}
                | {"peak_p": contrast.p[peak], "correction": contrast.p_stat}
                | {"weight": contrast.weight[peak], "pattern": contrast.pattern[peak]}
                | {"region": self.maps.region_names[self.maps.region_codes[peak]] or None, "voxel": voxel}
            )
        return sorted(rows, key=lambda row: -abs(row["peak_z"]))
