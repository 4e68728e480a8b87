"""Maps on a cortical mesh, seen from the side and from the middle."""

from collections.abc import Sequence
from pathlib import Path

import nibabel as nb
import numpy as np
from matplotlib.figure import Figure

from nipype_pronto.core.arrays import Floats, Ints
from nipype_pronto.errors import InputError
from nipype_pronto.io.spaces.cifti import CiftiSpace
from nipype_pronto.io.spaces.mesh import SIDES, Mesh, cortex_side, read_mesh
from nipype_pronto.io.spaces.surface import SurfaceSpace
from nipype_pronto.report.figures.gallery import FOLDER
from nipype_pronto.report.figures.layers import Layer, Mark, ModalityMaps, layer_figure, paint

PIXELS_ACROSS = 280


def kept_meshes(folder: Path) -> dict[str, Mesh]:
    """The copies that an earlier report made, by side."""
    paths = {side: _kept_path(folder, side) for side in SIDES}
    return {side: read_mesh(str(path))[0] for side, path in paths.items() if path.exists()}


def keep_meshes(meshes: dict[str, Mesh], folder: Path) -> None:
    for side, mesh in meshes.items():
        arrays = [
            nb.gifti.GiftiDataArray(mesh.points.astype(np.float32), "pointset"),
            nb.gifti.GiftiDataArray(mesh.faces.astype(np.int32), "triangle"),
        ]
        (folder / FOLDER).mkdir(exist_ok=True)
        nb.GiftiImage(darrays=arrays).to_filename(_kept_path(folder, side))


def _kept_path(folder: Path, side: str) -> Path:
    return folder / FOLDER / f"hemi-{side[0].upper()}_mesh.surf.gii"


def hemispheres(maps: ModalityMaps) -> dict[str | None, Ints]:
    """The feature at each vertex, or -1, by side if that is known. Empty for data not on vertices."""
    space = maps.space
    features = np.full(space.size, -1)
    features[maps.positions] = np.arange(len(maps.positions))
    if isinstance(space, SurfaceSpace):
        return dict(zip(map(cortex_side, space.structures), space.split(features), strict=True))
    found: dict[str | None, Ints] = {}
    if isinstance(space, CiftiSpace) and isinstance(space.axis, nb.cifti2.BrainModelAxis):
        for name, where, part in space.axis.iter_structures():
            if (side := cortex_side(name)) and name in space.axis.nvertices:
                found[side] = np.full(space.axis.nvertices[name], -1)
                found[side][part.vertex] = features[where]
    return found


class Cortex:
    """The views of a modality's hemispheres. Each pixel's vertex is found once, and serves every map."""

    def __init__(self, maps: ModalityMaps, meshes: dict[str, Mesh]) -> None:
        views, self.marks, left = [], list[Mark](), 0
        for known, features in hemispheres(maps).items():
            side = known or next(iter(meshes))
            if side not in meshes or len(meshes[side].points) != len(features):
                found = f"has {len(meshes[side].points):,} vertices" if side in meshes else "is missing"
                raise InputError(f"The {side} mesh {found}, where the maps need one of {len(features):,}.")
            # Each hemisphere is seen from the left and from the right.
            names = ("lateral", "medial") if side == "left" else ("medial", "lateral")
            for name, (grey, vertices) in zip(names, side_views(meshes[side]), strict=True):
                views.append((grey, np.where(vertices >= 0, features[vertices], -1)))
                self.marks.append((left + grey.shape[1] / 2, f"{side} {name}", False))
                left += grey.shape[1] + 10
        height = max(len(grey) for grey, _ in views)
        self.grey, self.features = (
            np.hstack([np.pad(one, ((0, height - len(one)), (0, 10)), constant_values=empty) for one in part])
            for part, empty in zip(zip(*views, strict=True), (0, -1), strict=True)
        )

    def figure(self, layers: Sequence[Layer]) -> Figure:
        light = (0.5 + self.grey / 1.5)[..., None]
        return layer_figure(layers, lambda layer: paint(self.grey, self.features, layer) * light, self.marks)


def side_views(mesh: Mesh) -> list[tuple[Floats, Ints]]:
    """From the left and from the right: the shading, and the vertex at each pixel or -1."""
    points = mesh.points - mesh.points.min(axis=0).astype(float)
    points *= (PIXELS_ACROSS - 1) / points[:, 1:].max()
    corners = points[mesh.faces]
    normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    # Try each pixel in the box around each face.
    low = np.ceil(corners[..., 1:].min(axis=1)).astype(int)
    sides = np.floor(corners[..., 1:].max(axis=1)).astype(int) + 1 - low
    counts = sides.prod(axis=1) * (normals[:, 0] != 0)
    face = np.repeat(np.arange(len(counts)), counts)
    within = np.arange(len(face)) - (np.cumsum(counts) - counts)[face]
    pixels = low[face] + np.column_stack(np.divmod(within, sides[face, 1]))
    y, z = np.moveaxis(corners[face, :, 1:] - pixels[:, None], 2, 0)
    shares = (y[:, [1, 2, 0]] * z[:, [2, 0, 1]] - y[:, [2, 0, 1]] * z[:, [1, 2, 0]]) / normals[face, :1]
    hits = np.flatnonzero((shares > -1e-9).all(axis=1))
    hits = hits[np.argsort(np.sum(shares[hits] * corners[face[hits], :, 0], axis=1))]
    shape = np.ceil(points[:, 1:].max(axis=0)).astype(int) + 1
    views = []
    for towards, order in ((-1, hits), (1, hits[::-1])):
        seen = order[np.unique(pixels[order] @ [shape[1], 1], return_index=True)[1]]
        grey, vertices, facing = np.zeros(shape), np.full(shape, -1), normals[face[seen]]
        grey[*pixels[seen].T] = 0.25 + 0.5 * np.abs(facing[:, 0]) / np.linalg.norm(facing, axis=1)
        vertices[*pixels[seen].T] = mesh.faces[face[seen], shares[seen].argmax(axis=1)]
        views.append((grey.T[::-1, ::towards], vertices.T[::-1, ::towards]))
    return views
