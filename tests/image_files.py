"""Small image files, and the feature store as one array."""

from pathlib import Path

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


def stack_of(path, volumes):
    """Some volumes of one file, each a sample."""
    volumes = tuple(volumes)
    return ModalitySource("image", (SampleFile((str(path),), tuple(range(len(volumes))), volumes),))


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


def save_matlab_73(path, variables):
    """Arrays and lists of names as MATLAB's -v7.3 stores them: HDF5, transposed, after its own header."""
    import h5py

    def store(group, name, values, kind):
        dataset = group.create_dataset(name, data=np.atleast_2d(values).T, dtype=values.dtype)
        dataset.attrs["MATLAB_class"] = np.bytes_(kind)
        return dataset.ref

    with h5py.File(path, "w", userblock_size=512) as file:
        for name, value in variables.items():
            if isinstance(value, list):
                texts = file.require_group("#refs#")
                cells = [
                    store(texts, f"{name}{at}", np.array([*map(ord, text)], "u2"), "char")
                    for at, text in enumerate(value)
                ]
                store(file, name, np.array(cells, h5py.ref_dtype), "cell")
            else:
                store(file, name, value, "double")
    with Path(path).open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")


def save_pconn(path, matrix, names):
    vertices = [
        nb.cifti2.BrainModelAxis.from_surface([at], len(names), "CortexLeft") for at in range(len(names))
    ]
    parcels = nb.cifti2.ParcelsAxis.from_brain_models(list(zip(names, vertices, strict=True)))
    nb.Cifti2Image(matrix, (parcels, parcels)).to_filename(path)


def save_label(path, vertices):
    lines = "".join(f"{vertex}  1.5  -2.5  3.5 0.0\n" for vertex in vertices)
    Path(path).write_text(f"#!ascii label\n{len(vertices)}\n{lines}")


def save_cat12(path, values, faces=((0, 1, 2),)):
    """Values and their mesh in one GIFTI file."""
    array = nb.gifti.GiftiDataArray
    mesh = [array(np.array(faces, "i4"), "triangle"), array(noise(max(values.shape), 3), "pointset")]
    nb.save(nb.GiftiImage(darrays=[*mesh, array(values)]), path)


def damaged_copies(whole, trials=40):
    """The file with a byte changed, or cut short."""
    rng = np.random.default_rng(0)
    for trial in range(trials):
        content = bytearray(whole.read_bytes())
        content[rng.integers(len(content))] = (
            rng.integers(256) if trial % 2 else rng.choice(list(b'\n\t ,;"0a'))
        )
        path = whole.with_name(f"{trial}{whole.name}")
        path.write_bytes(content if trial % 4 else content[: rng.integers(len(content))])
        yield path
