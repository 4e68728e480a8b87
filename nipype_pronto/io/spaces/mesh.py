"""Cortical meshes, from GIFTI and FreeSurfer files."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import nibabel as nb

from nipype_pronto.core.arrays import Floats, Ints
from nipype_pronto.errors import InputError, reading
from nipype_pronto.io.study.hemispheres import SIDES, hemisphere_paths, named_side

__all__ = ["SIDES", "STRUCTURE", "Mesh", "cortex_side", "read_mesh", "read_meshes"]

STRUCTURE = "AnatomicalStructurePrimary"


@dataclass(frozen=True)
class Mesh:
    """One hemisphere's surface."""

    points: Floats
    """(vertices, 3) coordinates."""
    faces: Ints
    """(triangles, 3) indices into `points`."""

    def checked(self, n_vertices: int, name: str) -> "Mesh":
        """Itself, if it suits the data in `name`, which have `n_vertices`."""
        if len(self.points) != n_vertices:
            raise InputError(
                f"The mesh for {name} has {len(self.points):,} vertices, but the samples have "
                f"{n_vertices:,}. Give --mesh the surface that the samples are on."
            )
        return self


def read_meshes(paths: Sequence[str]) -> dict[str, Mesh]:
    """Read the meshes of one or both hemispheres.

    Parameters
    ----------
    paths
        GIFTI or FreeSurfer files, or one path with `{hemi}`. Files that do not tell their side are taken
        as left and then right.

    Returns
    -------
    dict
        A `Mesh` under "left", "right" or both.
    """
    read = [read_mesh(one) for path in paths for one in hemisphere_paths(str(path))]
    meshes = {side or usual: mesh for (mesh, side), usual in zip(read, SIDES, strict=False)}
    if len(meshes) < len(read):
        raise InputError(f"--mesh is {', '.join(map(str, paths))}. Give one file for each hemisphere.")
    return meshes


def read_mesh(path: str) -> tuple[Mesh, str | None]:
    """A mesh, and its side if its metadata or its name tells."""
    name = Path(path).name
    side = named_side(re.split(r"[._-]", f"{name.lower()}.{name.upper()}"))
    with reading(path, "a GIFTI or FreeSurfer mesh"):
        if path.lower().endswith((".gii", ".gii.gz")):
            image = nb.GiftiImage.from_filename(path)
            (points,), (faces,) = (image.get_arrays_from_intent(one) for one in ("pointset", "triangle"))
            side = cortex_side(points.meta.get(STRUCTURE) or image.meta.get(STRUCTURE) or "") or side
            return Mesh(points.data, faces.data), side
        return Mesh(*nb.freesurfer.read_geometry(path)), side


def cortex_side(structure: str) -> str | None:
    """The side of a GIFTI or CIFTI structure such as `CortexLeft`. None if it is not a cortex."""
    return next(
        (side for side in SIDES if structure.lower().replace("_", "").endswith("cortex" + side)), None
    )
