"""Simulated strokes of the left hemisphere, and a naming score that depends on one place."""

from pathlib import Path

import numpy as np
from scipy.ndimage import binary_closing, binary_fill_holes, gaussian_filter

from nipype_pronto.io.results.publish import publishing
from nipype_pronto.io.simulation.template import Template
from nipype_pronto.io.study.tables import write_table

EFFECT_CENTRE_MM = (-52, -40, 12)
"""The back of the left superior temporal gyrus."""
EFFECT_RADIUS_MM = 12
TRUNK_MM = (-36, -4, 4)
BRANCH_ENDS_MM = ((-46, 34, 10), (-44, -6, 46), (-46, -54, 42), (-56, -56, 12), (-56, -20, -16))
"""A rough middle cerebral artery. Lesions lie along its branches, so voxels are damaged together."""
POINTS_FOR_EFFECT, POINTS_PER_ML, NOISE_POINTS = 30, 0.2, 5
VOXEL_MM = 4


def simulate_lesion_study(folder: Path, n_patients: int = 150, seed: int = 0) -> Path:
    """Write binary lesion maps, `effect.nii.gz` and a table.

    A patient loses points for the share of one sphere that is damaged, and for the size of the lesion
    wherever it lies.

    Parameters
    ----------
    folder : Path
        Where to write the study.
    n_patients : int
        The number of lesions.
    seed : int
        Seeds the lesions and the noise.

    Returns
    -------
    Path
        `samples.tsv`, with the columns `participant_id`, `image` and `naming`.
    """
    template, rng = Template.load(VOXEL_MM), np.random.default_rng(seed)
    left = template.distances((-1, 0, 0)) < template.distances((1, 0, 0))
    tissue = left & binary_fill_holes(binary_closing(template.mask, iterations=4))
    effect = tissue & (template.distances(EFFECT_CENTRE_MM) <= EFFECT_RADIUS_MM)
    ids, scores = [f"sub-{number + 1:03d}" for number in range(n_patients)], []
    with publishing(folder, "study") as staging:
        template.save(effect.astype(np.uint8), staging / "effect.nii.gz")
        for name in ids:
            risk = _risk(template, rng)
            millilitres = np.clip(rng.lognormal(np.log(35), 0.7), 3, 150)
            threshold = np.sort(risk[tissue])[-round(1000 * millilitres / VOXEL_MM**3)]
            lesion = tissue & (risk >= threshold)
            template.save(lesion.astype(np.uint8), staging / f"{name}.nii.gz")
            lost = POINTS_FOR_EFFECT * lesion[effect].mean() + POINTS_PER_ML * millilitres
            scores.append(round(85 - lost + rng.normal(0, NOISE_POINTS)))
        images = [f"{name}.nii.gz" for name in ids]
        write_table(staging / "samples.tsv", {"participant_id": ids, "image": images, "naming": scores})
    return folder / "samples.tsv"


def _risk(template: Template, rng: np.random.Generator) -> np.ndarray:
    """A map that is highest around a random point on a branch, with ragged contours."""
    end = rng.choice(np.array(BRANCH_ENDS_MM))
    centre = TRUNK_MM + rng.uniform(0.1, 1) * (end - TRUNK_MM) + rng.normal(0, 4, 3)
    ragged = gaussian_filter(rng.standard_normal(template.grey.shape, np.float32), 2)
    return 5 * ragged / ragged.std() - template.distances(tuple(centre))
