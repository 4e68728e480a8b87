"""nilearn's ICBM 152 grey-matter template, in large voxels."""

from dataclasses import dataclass
from pathlib import Path

import nibabel as nb
import numpy as np

from nipype_pronto.core.arrays import Bools, Floats

MASK_THRESHOLD = 0.20001
"""One voxel of the template is exactly 0.2. The margin keeps rounding from deciding the mask."""


@dataclass(frozen=True)
class Template:
    """The share of grey matter in each voxel, and the voxels' affine."""

    grey: Floats
    affine: Floats

    @classmethod
    def load(cls, voxel_mm: int) -> "Template":
        """The template, averaged over cubes of this side."""
        from nilearn.datasets import load_mni152_gm_template

        image = load_mni152_gm_template(resolution=1)
        fine = image.get_fdata(dtype=np.float32)
        shape = [side // voxel_mm for side in fine.shape]
        fine = fine[tuple(slice(side * voxel_mm) for side in shape)]
        cubes = fine.reshape([size for side in shape for size in (side, voxel_mm)])
        grey = cubes.mean(axis=(1, 3, 5)) / fine.max()
        step = nb.affines.from_matvec(np.eye(3) * voxel_mm, np.full(3, (voxel_mm - 1) / 2))
        return cls(np.where(grey > 0.02, grey, 0), image.affine @ step)

    @property
    def mask(self) -> Bools:
        return self.grey > MASK_THRESHOLD

    def distances(self, centre: tuple[float, float, float]) -> Floats:
        """Of every voxel from a point, in mm."""
        positions = nb.affines.apply_affine(self.affine, np.moveaxis(np.indices(self.grey.shape), 0, -1))
        return np.linalg.norm(positions - centre, axis=-1)

    def save(self, values: np.ndarray, path: Path, tr: float | None = None) -> None:
        """Write a volume on its grid, or with `tr` a time series."""
        image = nb.Nifti1Image(values, self.affine)
        image.set_sform(self.affine, "mni")
        if tr:
            image.header.set_zooms((*image.header.get_zooms()[:3], tr))
            image.header.set_xyzt_units("mm", "sec")
        nb.save(image, path)
