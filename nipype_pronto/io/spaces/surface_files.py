"""The values in one surface file: GIFTI, or FreeSurfer's overlays, morphometry, annotations and labels."""

import re
import warnings
from contextlib import suppress
from math import prod
from pathlib import Path

import nibabel as nb
import numpy as np

from nipype_pronto.errors import InputError, reading
from nipype_pronto.io.spaces.base import Values
from nipype_pronto.io.spaces.mesh import STRUCTURE
from nipype_pronto.io.spaces.nifti import MGH_ENDINGS, read_header, read_stored
from nipype_pronto.io.study.hemispheres import SIDES, named_side

CORTEX = {"left": "CortexLeft", "right": "CortexRight"}
GIFTI_ENDINGS = (".gii", ".gii.gz")
NO_REGION = re.compile(r"unknown|background|medial.?wall|\?\?\?", re.IGNORECASE)
MORPHOMETRY_MAGIC, MESH_MAGIC = b"\xff\xff\xff", b"\xff\xff\xfe"
TEMPLATE_SIZES = (642, 2562, 10242, 40962, 163842)
"""The vertices of fsaverage3 to fsaverage. Each mesh starts with all those of the one before."""


def is_freesurfer_binary(path: str) -> bool:
    """Whether a file is like lh.thickness or lh.pial, whose endings name a measure and not a format."""
    with suppress(OSError), Path(path).open("rb") as file:
        return file.read(3) in (MORPHOMETRY_MAGIC, MESH_MAGIC)
    return False


def read_hemisphere(path: str, n_vertices: int | None = None) -> tuple[Values, str, dict[int, str]]:
    """Read one file of values on vertices.

    Parameters
    ----------
    path
        The file.
    n_vertices
        Those of the mesh, if the file is a mask or an atlas. A .label file does not state them.

    Returns
    -------
    values, structure, names
        (maps, vertices) values, GIFTI's name for the hemisphere (empty if unknown), and regions' names.
    """
    # In a sample's name, "left" is as likely to be a condition as a hemisphere.
    words = set(re.split(r"[._]", Path(path).name.replace("hemi-", ""))) - set(SIDES)
    structure, names = CORTEX.get(named_side(words) or "", ""), dict[int, str]()
    with reading(path, "values on a surface"):
        if path.lower().endswith(".annot"):
            values, names = _read_annotation(path)
        elif path.lower().endswith(".label"):
            values, names = _read_label(path, n_vertices), {1: re.sub(r"^[lr]h\.", "", Path(path).stem)}
        elif path.lower().endswith(GIFTI_ENDINGS):
            values, stated, names = _read_gifti(path)
            structure = stated or structure
        elif is_freesurfer_binary(path) and not path.lower().endswith(MGH_ENDINGS):
            values = _read_morphometry(path)
        else:
            header = read_header(path)
            if prod(header.shape[1:]) > 1:
                raise InputError(f"{path} is a volume of shape {header.shape}, but a surface is expected.")
            values = header.scaled(np.concatenate(list(read_stored(header))))
    return values, structure, names


def _read_annotation(path: str) -> tuple[Values, dict[int, str]]:
    labels, _, texts = nb.freesurfer.read_annot(path)
    names = {code: text.decode() for code, text in enumerate(texts)}
    if not NO_REGION.search(names[0]):  # Code 0 would make it background.
        labels[labels == 0], names[len(texts)] = len(texts), names.pop(0)
    return np.maximum(labels, 0)[None], names


def _read_label(path: str, n_vertices: int | None) -> Values:
    if n_vertices is None:
        raise InputError(
            f"{path} is a FreeSurfer label, which lists some vertices and serves as --mask or --atlas. "
            "To make it a sample, convert it with mri_label2label --outmask."
        )
    with warnings.catch_warnings(action="ignore"):  # An empty label is reported as an empty mask.
        vertices = nb.freesurfer.read_label(path)
    if len(vertices) != (promised := int(Path(path).read_bytes().splitlines()[1])):
        raise EOFError(f"it lists {len(vertices):,} of its {promised:,} vertices")
    if len(outside := vertices[(vertices < 0) | (vertices >= n_vertices)]):
        raise InputError(
            f"{path} lists vertex {outside[0]}, but the samples have vertices 0 to {n_vertices - 1}. "
            "Carry it to the samples' mesh with mri_label2label."
        )
    return np.isin(np.arange(n_vertices), vertices).astype(np.uint8)[None]


def label_notes(path: str, inside: Values) -> list[str]:
    """Warn of a .label that seems drawn on a coarser fsaverage, where it would keep a vertex in four."""
    vertices = np.flatnonzero(inside)
    coarser = max((size for size in TEMPLATE_SIZES if size < len(inside)), default=0)
    if (
        path.lower().endswith(".label")
        and len(inside) in TEMPLATE_SIZES
        and 0 < vertices.max(initial=0) < coarser
    ):
        return [
            f"{path} lists only vertices below {coarser:,}, of the samples' {len(inside):,}. If it was drawn "
            "on a coarser mesh, carry it to theirs with mri_label2label."
        ]
    return []


def _read_morphometry(path: str) -> Values:
    with Path(path).open("rb") as file:
        magic, promised = file.read(3), int.from_bytes(file.read(4), "big")
    if magic == MESH_MAGIC:
        raise InputError(f"{path} is a FreeSurfer mesh, for --mesh. Give values on it, such as lh.thickness.")
    # nibabel returns what there is of a file that is cut short.
    if not promised or Path(path).stat().st_size < 15 + 4 * promised:
        raise EOFError(f"it lacks some of the {promised:,} values that its header promises")
    return nb.freesurfer.read_morph_data(path).astype(np.float32)[None]


def _read_gifti(path: str) -> tuple[Values, str, dict[int, str]]:
    image = nb.GiftiImage.from_filename(path, mmap=False)
    if len(image.get_arrays_from_intent("node index")):
        raise InputError(f"{path} holds only some vertices. Save it with a value for every vertex.")
    # CAT12 and SPM keep the mesh, and perhaps its normals, in the same file as the values.
    points = image.get_arrays_from_intent("pointset")
    intents = ("pointset", "triangle", "vector") if points else ()
    geometry = [id(array) for intent in intents for array in image.get_arrays_from_intent(intent)]
    arrays = [array.data for array in image.darrays if id(array) not in geometry]
    if not arrays:
        raise InputError(f"{path} holds a mesh or nothing. Give a file of values, such as a .func.gii.")
    n_vertices = len(points[0].data) if points else None
    values = np.vstack([_maps_by_vertices(array, n_vertices) for array in arrays])
    if values.ndim != 2 or n_vertices not in (None, values.shape[1]):
        raise InputError(
            f"{path} holds values of shape {arrays[0].shape}, which is not one for each vertex of its mesh. "
            "Save it with a value for every vertex."
        )
    stated = (one.meta.get(STRUCTURE) for one in (image, *image.darrays))
    names = {int(label.key): getattr(label, "label", "") for label in image.labeltable.labels}
    return values, next(filter(None, stated), ""), names


def _maps_by_vertices(array: Values, n_vertices: int | None) -> Values:
    """The standard has a row for each vertex, but CAT12 may write one row of them all."""
    in_rows = (
        array.ndim == 2 and len(array) != n_vertices and (len(array) == 1 or array.shape[1] == n_vertices)
    )
    return array if in_rows else array.T
