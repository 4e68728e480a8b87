"""Maps on a cortical mesh, drawn by nilearn."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import nibabel as nb
import numpy as np
from matplotlib.figure import Figure
from matplotlib.gridspec import SubplotSpec

from nipype_pronto.core.arrays import Floats, Ints
from nipype_pronto.errors import InputError
from nipype_pronto.io.spaces.cifti import CiftiSpace
from nipype_pronto.io.spaces.mesh import SIDES, Mesh, cortex_side, read_mesh
from nipype_pronto.io.spaces.surface import SurfaceSpace
from nipype_pronto.report.figures.files import FOLDER
from nipype_pronto.report.figures.overlays import COLOUR_SCALE, Overlay, overlay_figure
from nipype_pronto.report.maps import ModalityMaps

VIEWS = {"left": ("lateral", "medial"), "right": ("medial", "lateral")}
MOST_VERTICES = 12_000
"""matplotlib draws triangles one at a time, which would take minutes for a mesh such as fsaverage."""
CUBES_ACROSS = 64


def kept_meshes(folder: Path) -> dict[str, Mesh]:
    """The copies that an earlier report made, by side."""
    paths = {side: _kept_path(folder, side) for side in SIDES}
    return {side: read_mesh(str(path))[0] for side, path in paths.items() if path.exists()}


def keep_meshes(meshes: dict[str, Mesh], folder: Path) -> None:
    """Copy the meshes into the results, so that a later report needs no `--mesh`."""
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
    space, features = maps.space, maps.feature_indices()
    if isinstance(space, SurfaceSpace):
        return dict(zip(map(cortex_side, space.structures), space.split(features), strict=True))
    found: dict[str | None, Ints] = {}
    if isinstance(space, CiftiSpace) and isinstance(space.axis, nb.cifti2.BrainModelAxis):
        for name, where, part in space.axis.iter_structures():
            if (side := cortex_side(name)) and name in space.axis.nvertices:
                found[side] = np.full(space.axis.nvertices[name], -1)
                found[side][part.vertex] = features[where]
    return found


def matched_hemispheres(maps: ModalityMaps, meshes: dict[str, Mesh]) -> dict[str, Ints]:
    """The `hemispheres`, each under the side of the mesh that fits it."""
    matched = {}
    for known, features in hemispheres(maps).items():
        side = known or next(iter(meshes))
        if side not in meshes or len(meshes[side].points) != len(features):
            found = f"has {len(meshes[side].points):,} vertices" if side in meshes else "is missing"
            raise InputError(f"The {side} mesh {found}, where the maps need one of {len(features):,}.")
        matched[side] = features
    return matched


def surface_figure(maps: ModalityMaps, meshes: dict[str, Mesh], overlays: Sequence[Overlay]) -> Figure:
    """A lateral and a medial view of each hemisphere."""
    from nilearn.plotting import plot_surf

    views = []
    for side, features in matched_hemispheres(maps, meshes).items():
        mesh, merged = coarsened(meshes[side], MOST_VERTICES, CUBES_ACROSS)
        views += [(side, view, mesh, merged, features) for view in VIEWS[side]]

    def draw(figure: Figure, cell: SubplotSpec, overlay: Overlay) -> None:
        cells = cell.subgridspec(1, len(views), wspace=0)
        for index, (side, view, mesh, merged, features) in enumerate(views):
            axes = figure.add_subplot(cells[index], projection="3d", facecolor="black", proj_type="ortho")
            # Merged vertices show the value of one of them. Of p-values, that is the smallest.
            values = overlay.at(features)
            order = np.argsort(-np.abs(values)) if overlay.is_p_value else np.arange(len(values))
            plot_surf(
                # A copy, since nilearn centres the points in place.
                (mesh.points.astype(float), mesh.faces),
                values[order[np.unique(merged[order], return_index=True)[1]]],
                _shading(mesh),
                hemi=side,
                view=view,
                axes=axes,
                colorbar=False,
                # The mean over a triangle would fade a lone significant vertex away.
                avg_method=partial(max, key=abs) if overlay.is_p_value else "mean",
                **COLOUR_SCALE,
            )
            axes.set_box_aspect(None, zoom=1.7)
            axes.collections[0].set(rasterized=True, clip_on=False)
            axes.text2D(0.5, 0, f"{side} {view}", transform=axes.transAxes, color="white", ha="center")

    return overlay_figure(overlays, draw)


def coarsened(mesh: Mesh, most_vertices: int, cubes_across: int) -> tuple[Mesh, Ints]:
    """A large mesh with one vertex for each small cube, and the new index of each old vertex."""
    if len(mesh.points) <= most_vertices:
        return mesh, np.arange(len(mesh.points))
    cubes = mesh.points // (np.ptp(mesh.points, axis=0).max() / cubes_across)
    merged = np.unique(cubes, axis=0, return_inverse=True)[1].ravel()
    points = np.column_stack([np.bincount(merged, along) / np.bincount(merged) for along in mesh.points.T])
    faces = merged[mesh.faces]
    return Mesh(points, faces[np.all(faces != np.roll(faces, 1, axis=1), axis=1)]), merged


def _shading(mesh: Mesh) -> Floats:
    """(vertices,) darkness from 0 to 1, least where the surface faces the viewer. It shows the folds."""
    corners, normals = mesh.points[mesh.faces], np.zeros(mesh.points.shape)
    np.add.at(normals, mesh.faces, np.cross(*(corners[:, 1:] - corners[:, :1]).swapaxes(0, 1))[:, None])
    return 0.8 - 0.5 * np.abs(normals[:, 0]) / np.maximum(np.linalg.norm(normals, axis=1), 1e-12)
