"""A simulated fMRI study of faces and houses, in the layouts of BIDS and fMRIPrep."""

from pathlib import Path

import numpy as np
from scipy.signal import lfilter
from scipy.stats import gamma

from nipype_pronto.core.arrays import Floats
from nipype_pronto.io.results.documents import write_document
from nipype_pronto.io.results.publish import publishing
from nipype_pronto.io.simulation.template import Template
from nipype_pronto.io.study.tables import write_table

LANDMARKS_MM = {
    "fusiform": (40, -52, -18),
    "occipital": (20, -88, 4),
    "parietal": (30, -56, 48),
    "temporal": (54, -12, -10),
    "motor": (34, -12, 52),
    "frontal": (28, 42, 14),
    "cerebellum": (22, -62, -44),
}
"""Of the right hemisphere. Each region of the made-up atlas is the grey matter nearest to one."""
EFFECT_REGION, EFFECT_RADIUS_MM = "fusiform", 15
SPACE = "MNI152NLin2009cAsym"
TR, BLOCK_SECONDS, REST_SECONDS, BLOCKS = 2.0, 10, 10, 8


def simulate_task_study(
    folder: Path, n_people: int = 12, n_runs: int = 4, voxel_mm: int = 6, effect: float = 0.3, seed: int = 0
) -> Path:
    """Write a BIDS data set with fMRIPrep's output, `atlas.nii.gz` with its names, and `effect.nii.gz`.

    Faces and houses evoke different patterns in the right fusiform gyrus. Each person's pattern is their own,
    so no voxel prefers one class across people. It is the same for photographs and for drawings.

    Parameters
    ----------
    folder : Path
        Where to write the study.
    n_people, n_runs, voxel_mm : int
        Its size.
    effect : float
        The SD of the pattern over the voxels, in SDs of the noise.
    seed : int
        Seeds the designs, the patterns and the noise.

    Returns
    -------
    Path
        fMRIPrep's folder.
    """
    template, rng, fmriprep = Template.load(voxel_mm), np.random.default_rng(seed), "derivatives/fmriprep"
    mask = template.mask
    active = mask & (template.distances(LANDMARKS_MM[EFFECT_REGION]) <= EFFECT_RADIUS_MM)
    with publishing(folder, "study") as staging:
        (staging / fmriprep).mkdir(parents=True)
        for root, kind in ((staging, "raw"), (staging / fmriprep, "derivative")):
            about = {"Name": "Simulated faces and houses", "BIDSVersion": "1.10.0", "DatasetType": kind}
            # pybids refuses a derivative that does not say what made it.
            maker = {"GeneratedBy": [{"Name": "nipype_pronto"}]}
            write_document(root / "dataset_description.json", {**about, **maker})
        _write_atlas(template, staging)
        template.save(active.astype(np.uint8), staging / "effect.nii.gz")
        for person in (f"sub-{number + 1:02d}" for number in range(n_people)):
            raw, derived = (root / person / "func" for root in (staging, staging / fmriprep))
            raw.mkdir(parents=True)
            derived.mkdir(parents=True)
            pattern = effect * rng.standard_normal(mask.sum()) * active[mask]
            for stem in (f"{person}_task-faces_run-{number + 1}" for number in range(n_runs)):
                response = _write_events(rng, raw / f"{stem}_events.tsv")
                motion = np.cumsum(rng.normal(0, 0.02, len(response)))
                write_table(derived / f"{stem}_desc-confounds_timeseries.tsv", {"trans_z": motion})
                noise = lfilter([0.95], [1, -0.3], rng.standard_normal((len(pattern), len(response)), "f4"))
                signal = np.outer(pattern, response) + np.outer(rng.normal(0, 2, len(pattern)), motion)
                series = np.zeros((*mask.shape, len(response)), np.int16, order="F")
                series[mask] = 1000 * template.grey[mask, None] + 10 * (signal + noise)
                prefix = derived / f"{stem}_space-{SPACE}"
                template.save(series, Path(f"{prefix}_desc-preproc_bold.nii.gz"), TR)
                template.save(mask.astype(np.uint8), Path(f"{prefix}_desc-brain_mask.nii.gz"))
    return folder / fmriprep


def _write_events(rng: np.random.Generator, path: Path) -> Floats:
    """Write one run's blocks, and return the response to faces less that to houses at each volume."""
    kinds, period = rng.permutation(BLOCKS) % 4, BLOCK_SECONDS + REST_SECONDS
    onsets = REST_SECONDS + period * np.arange(BLOCKS)
    columns = {"onset": onsets, "duration": np.full(BLOCKS, BLOCK_SECONDS)}
    columns["trial_type"] = np.array(["face", "house"])[kinds % 2]
    write_table(path, columns | {"format": np.array(["photo", "drawing"])[kinds // 2]})
    since = np.arange(0, onsets[-1] + period, TR)[:, None] - onsets
    return (gamma.cdf(since, 6) - gamma.cdf(since - BLOCK_SECONDS, 6)) @ (1 - 2 * (kinds % 2))


def _write_atlas(template: Template, folder: Path) -> None:
    centres = {
        f"{side} {name}": (sign * x, y, z)
        for name, (x, y, z) in LANDMARKS_MM.items()
        for side, sign in (("left", -1), ("right", 1))
    }
    nearest = np.argmin([template.distances(centre) for centre in centres.values()], axis=0)
    template.save(((nearest + 1) * template.mask).astype(np.uint8), folder / "atlas.nii.gz")
    write_table(folder / "atlas.tsv", {"index": range(1, len(centres) + 1), "name": list(centres)})
