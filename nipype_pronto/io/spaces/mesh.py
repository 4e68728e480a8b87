"""Cortical meshes."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import nibabel as nb

from nipype_pronto.core.arrays import Floats, Ints
from nipype_pronto.errors import InputError
from nipype_pronto.io.spaces.nifti import reading
from nipype_pronto.io.spaces.surface import STRUCTURE

SIDES = ("left", "right")


@dataclass(frozen=True)
class Mesh:
    points: Floats
    faces: Ints


def read_meshes(paths: Sequence[str]) -> dict[str, Mesh]:
    """By side. Files that do not tell theirs are taken as left and then right."""
    filled = [
        [str(path).replace("{hemi}", mark) for mark in marks]
        for path in paths
        for marks in [("L", "lh", "left"), ("R", "rh", "right")][: 1 + ("{hemi}" in str(path))]
    ]
    found = [read_mesh(next((one for one in some if Path(one).exists()), some[0])) for some in filled]
    meshes = {side or usual: mesh for (mesh, side), usual in zip(found, SIDES, strict=False)}
    if len(meshes) < len(found):
        raise InputError(f"--mesh is {', '.join(map(str, paths))}. Give one file for each hemisphere.")
    return meshes


def read_mesh(path: str) -> tuple[Mesh, str | None]:
    words = set(re.split(r"[._-]", Path(path).name.lower()))
    side = next((side for side in SIDES if words & {side, side[0], side[0] + "h"}), None)
    with reading(path, "a GIFTI or FreeSurfer mesh"):
        if path.lower().endswith((".gii", ".gii.gz")):
            image = nb.GiftiImage.from_filename(path)
            (points,), (faces,) = (image.get_arrays_from_intent(one) for one in ("pointset", "triangle"))
            side = cortex_side(points.meta.get(STRUCTURE) or image.meta.get(STRUCTURE) or "") or side
            return Mesh(points.data, faces.data), side
        return Mesh(*nb.freesurfer.read_geometry(path)), side


def cortex_side(structure: str) -> str | None:
    """Of a GIFTI or CIFTI name for a cortex."""
    return next(
        (side for side in SIDES if structure.lower().replace("_", "").endswith("cortex" + side)), None
    )
