"""Simulated grey-matter maps from four scanners, in which patients' brains are older than they are."""

from pathlib import Path

import numpy as np
from scipy.ndimage import gaussian_filter

from nipype_pronto.io.results.publish import publishing
from nipype_pronto.io.simulation.template import Template
from nipype_pronto.io.study.tables import write_table

SITES = {
    # Youngest, oldest, controls, patients. As in real consortia, both age and diagnosis go with the site.
    "north": (20, 60, 60, 10),
    "east": (25, 70, 50, 15),
    "south": (30, 75, 50, 20),
    "west": (40, 85, 20, 45),
}
EXTRA_YEARS = 5
"""How much older a patient's brain is."""
PERSONAL_YEARS = 4
"""The SD of brain age among people of one age and group."""
AGEING_CENTRES_MM = ((-38, 14, 2), (38, 14, 2), (0, 40, 20))
"""Both insulae, and the medial frontal cortex."""
AGEING_RADIUS_MM = 20
VOXEL_MM = 6


def simulate_ageing_study(folder: Path, seed: int = 0) -> Path:
    """Write images, `mask.nii.gz`, `effect.nii.gz` and a table.

    Grey matter shrinks with brain age in three spheres. Each scanner adds a smooth bias of its own, and has
    its own level of noise.

    Parameters
    ----------
    folder : Path
        Where to write the study.
    seed : int
        Seeds the ages, the scanners and the noise.

    Returns
    -------
    Path
        `samples.tsv`, with the columns `participant_id`, `image`, `group`, `site` and `age`, and the
        simulated `true_brain_age`, which no real study has.
    """
    template, rng = Template.load(VOXEL_MM), np.random.default_rng(seed)
    nearest = np.min([template.distances(centre) for centre in AGEING_CENTRES_MM], axis=0)
    effect = template.mask & (nearest <= AGEING_RADIUS_MM)

    def field(smoothness: float) -> np.ndarray:
        values = gaussian_filter(rng.standard_normal(effect.shape, np.float32), smoothness)
        return values / values.std()

    rows: list[dict[str, object]] = []
    with publishing(folder, "study") as staging:
        template.save(template.mask.astype(np.uint8), staging / "mask.nii.gz")
        template.save(effect.astype(np.uint8), staging / "effect.nii.gz")
        for site, (youngest, oldest, n_controls, n_patients) in SITES.items():
            bias, noise_sd = 0.7 * field(3), rng.uniform(0.8, 1.25)
            personal = [rng.normal(0, PERSONAL_YEARS, n) for n in (n_controls, n_patients)]
            # Centred, so that the groups differ by EXTRA_YEARS in this very sample.
            years = np.r_[personal[0] - personal[0].mean(), personal[1] - personal[1].mean() + EXTRA_YEARS]
            for group, extra in zip(["control"] * n_controls + ["patient"] * n_patients, years, strict=True):
                name, age = f"sub-{len(rows) + 1:03d}", round(rng.uniform(youngest, oldest), 1)
                brain_age = round(age + extra, 1)
                deviation = bias + noise_sd * field(0.6) - (brain_age - 50) / 15 * effect
                image = template.grey * (1 + 0.1 * deviation)
                template.save(image.astype(np.float32), staging / f"{name}.nii.gz")
                row = {"participant_id": name, "image": f"{name}.nii.gz", "group": group, "site": site}
                rows.append(row | {"age": age, "true_brain_age": brain_age})
        write_table(staging / "samples.tsv", {column: [row[column] for row in rows] for column in rows[0]})
    return folder / "samples.tsv"
