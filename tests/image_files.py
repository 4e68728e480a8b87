"""Small image files, and the feature store as one array."""

import nibabel as nb
import numpy as np
from scipy.ndimage import gaussian_filter

from nipype_pronto.io.store.masking import mask_shard
from nipype_pronto.io.store.store import gather_shards
from nipype_pronto.io.study.sources import ModalitySource, SampleFile

AFFINE = np.array([[2.0, 0, 0, -10], [0, 2.5, 0, -12], [0, 0, 3, -6], [0, 0, 0, 1]])
SHAPE = (6, 7, 5)


def noise(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype("f4")


def save(path, data, affine=AFFINE):
    nb.save(nb.Nifti1Image(data, affine), path)
    return str(path)


def save_all(folder, volumes, extension=".nii.gz"):
    return [save(folder / f"s{i}{extension}", volume) for i, volume in enumerate(volumes)]


def lesions(n, seed=0, side=24):
    """Balls of 1 to some 4,000 voxels, as 0/1 masks."""
    rng, places = np.random.default_rng(seed), np.moveaxis(np.indices((side,) * 3), 0, -1)
    centres, radii = rng.integers(8, side - 8, (n, 3)), np.exp(rng.uniform(-0.5, 2.3, n))
    balls = [np.linalg.norm(places - at, axis=-1) < radius for at, radius in zip(centres, radii, strict=True)]
    return np.array(balls, "f4")


def samples_of(kind, n, seed=0):
    """Honest images of one kind: masks, smoothed masks, contrast maps or grey matter."""
    rng = np.random.default_rng(seed)
    if kind == "masks":
        return lesions(n, seed) * (np.arange(n) != 5)[:, None, None, None].astype("f4")
    if kind == "smoothed":
        return gaussian_filter(lesions(n, seed), (0, 1.5, 1.5, 1.5))
    values = noise(n, 10, 10, 10, seed=seed)
    if kind == "contrasts":
        return values * rng.lognormal(0, 0.5, (n, 1, 1, 1)).astype("f4")
    return (0.5 + 0.2 * noise(10, 10, 10, seed=999) + 0.05 * values).clip(0)


def modality_of(paths):
    """One sample per path, or per pair of paths."""
    pairs = [path if isinstance(path, tuple) else (path,) for path in paths]
    return ModalitySource(
        "image", tuple(SampleFile(tuple(map(str, pair)), (i,)) for i, pair in enumerate(pairs))
    )


def build(samples, folder, mask=None, threshold=None, shards=1):
    modality = samples if isinstance(samples, ModalitySource) else modality_of(samples)
    mask, work = mask and str(mask), folder / f"work{shards}"
    return gather_shards(
        [mask_shard(modality, mask, threshold, work, (i, shards)) for i in range(shards)], work
    )


def centred(store):
    return np.hstack([store.read(block) for block in range(len(store.blocks))])


def restored(store):
    return centred(store) + store.mean


def flat(volumes):
    return np.array([np.ravel(volume, "F") for volume in volumes], float)
