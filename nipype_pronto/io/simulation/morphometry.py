"""A small simulated study on the MNI grey-matter template, with known effects."""

from pathlib import Path

import numpy as np
from scipy.ndimage import gaussian_filter

from nipype_pronto.io.results.publish import publishing
from nipype_pronto.io.simulation.template import Template
from nipype_pronto.io.study.tables import write_table

EFFECT_CENTRE_MM = (-26, -20, -16)
"""The left hippocampus."""
AGE_CENTRE_MM = (38, 14, 2)
EFFECT_RADIUS_MM = 12
VOXEL_MM = 4


def simulate_study(folder: Path, n_subjects: int = 80, seed: int = 0) -> Path:
    """Write images, `mask.nii.gz`, `effect.nii.gz`, `ageing.nii.gz` and a table.

    Patients have less grey matter in the sphere of `effect`, and older people in that of `ageing`.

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
    template, rng = Template.load(VOXEL_MM), np.random.default_rng(seed)
    grey, centres = template.grey, (EFFECT_CENTRE_MM, AGE_CENTRE_MM)
    effect, ageing = (template.distances(centre) <= EFFECT_RADIUS_MM for centre in centres)
    ids = [f"sub-{number + 1:03d}" for number in range(n_subjects)]
    patient, age = np.arange(n_subjects) % 2, rng.uniform(20, 80, n_subjects).round(1)
    with publishing(folder, "study") as staging:
        template.save(template.mask.astype(np.uint8), staging / "mask.nii.gz")
        template.save((effect & template.mask).astype(np.uint8), staging / "effect.nii.gz")
        template.save((ageing & template.mask).astype(np.uint8), staging / "ageing.nii.gz")
        for row, name in enumerate(ids):
            noise = gaussian_filter(rng.standard_normal(grey.shape, np.float32), 0.8)
            deviation = noise / noise.std() - 2.0 * patient[row] * effect - (age[row] - 50) / 12 * ageing
            template.save((grey * (1 + 0.1 * deviation)).astype(np.float32), staging / f"{name}.nii.gz")
        groups = [("control", "patient")[index] for index in patient]
        images = [f"{name}.nii.gz" for name in ids]
        write_table(
            staging / "samples.tsv", {"participant_id": ids, "image": images, "group": groups, "age": age}
        )
    return folder / "samples.tsv"
