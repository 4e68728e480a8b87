"""A small simulated study on the MNI grey-matter template, with known effects."""

from pathlib import Path

import nibabel as nb
import numpy as np
from scipy.ndimage import gaussian_filter

from nipype_pronto.core.arrays import Floats
from nipype_pronto.io.results.publish import publishing
from nipype_pronto.io.study.tables import write_table

EFFECT_CENTRE_MM = (-26, -20, -16)
"""The left hippocampus."""
AGE_CENTRE_MM = (38, 14, 2)
EFFECT_RADIUS_MM = 12
VOXEL_MM = 4
MASK_THRESHOLD = 0.20001
"""One voxel of the template is exactly 0.2. The margin keeps rounding from deciding the mask."""


def simulate_study(folder: Path, n_subjects: int = 80, seed: int = 0) -> Path:
    """Write images, `mask.nii.gz`, `effect.nii.gz` and a table.

    Patients have less grey matter in one sphere, and older people in another.

    Parameters
    ----------
    folder : Path
        Where to write the study.
    n_subjects : int
        The number of images. Controls and patients alternate.
    seed : int
        Seeds the ages and the noise.

    Returns
    -------
    Path
        `samples.tsv`, with the columns `participant_id`, `image`, `group` and `age`.
    """
    grey, affine = _template()
    rng = np.random.default_rng(seed)
    positions = nb.affines.apply_affine(affine, np.moveaxis(np.indices(grey.shape), 0, -1))
    effect, ageing = (
        np.linalg.norm(positions - centre, axis=-1) <= EFFECT_RADIUS_MM
        for centre in (EFFECT_CENTRE_MM, AGE_CENTRE_MM)
    )
    ids = [f"sub-{number + 1:03d}" for number in range(n_subjects)]
    patient, age = np.arange(n_subjects) % 2, rng.uniform(20, 80, n_subjects).round(1)
    with publishing(folder, "study") as staging:

        def save(values: Floats, name: str) -> None:
            image = nb.Nifti1Image(values, affine)
            image.set_sform(affine, "mni")
            nb.save(image, staging / f"{name}.nii.gz")

        save((grey > MASK_THRESHOLD).astype(np.uint8), "mask")
        save((effect & (grey > MASK_THRESHOLD)).astype(np.uint8), "effect")
        for row, name in enumerate(ids):
            noise = gaussian_filter(rng.standard_normal(grey.shape, np.float32), 0.8)
            deviation = noise / noise.std() - 2.0 * patient[row] * effect - (age[row] - 50) / 12 * ageing
            save((grey * (1 + 0.1 * deviation)).astype(np.float32), name)
        groups = [("control", "patient")[index] for index in patient]
        images = [f"{name}.nii.gz" for name in ids]
        write_table(
            staging / "samples.tsv", {"participant_id": ids, "image": images, "group": groups, "age": age}
        )
    return folder / "samples.tsv"


def _template() -> tuple[Floats, Floats]:
    """nilearn's ICBM 152 grey-matter template, averaged over cubes of `VOXEL_MM`, and its affine."""
    from nilearn.datasets import load_mni152_gm_template

    image = load_mni152_gm_template(resolution=1)
    fine = image.get_fdata(dtype=np.float32)
    shape = [side // VOXEL_MM for side in fine.shape]
    fine = fine[tuple(slice(side * VOXEL_MM) for side in shape)]
    grey = (
        fine.reshape([size for side in shape for size in (side, VOXEL_MM)]).mean(axis=(1, 3, 5)) / fine.max()
    )
    step = nb.affines.from_matvec(np.eye(3) * VOXEL_MM, np.full(3, (VOXEL_MM - 1) / 2))
    return np.where(grey > 0.02, grey, 0), image.affine @ step
