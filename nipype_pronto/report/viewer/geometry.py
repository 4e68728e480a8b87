"""Where the viewer draws the features: on a grid of voxels, or on a mesh."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from nibabel.affines import voxel_sizes

from nipype_pronto.core.arrays import Floats, Ints
from nipype_pronto.io.spaces.mesh import Mesh
from nipype_pronto.report.figures.surfaces import coarsened, matched_hemispheres
from nipype_pronto.report.figures.volumes import slice_axes
from nipype_pronto.report.maps import ModalityMaps
from nipype_pronto.report.packing import pack_steps

GREYS = 32
MOST_VERTICES = 45_000
"""Of a hemisphere. The triangles of fsaverage alone would fill the page."""
CUBES_ACROSS = 110
MESH_STEPS = 2048
"""Coordinates are kept to this share of the mesh's length."""


@dataclass(frozen=True)
class Geometry:
    """The layout of p features."""

    record: dict[str, Any]
    """For `viewer_volume.js` or `viewer_surface.js`, by its `kind`."""
    lattice: Ints
    """(p, 3) whole numbers that are close for features that are close."""


def volume_geometry(features: Ints, affine: Floats, greys: Floats) -> Geometry:
    """From an `upright_grid` and its `background`."""
    record = {
        "kind": "volume",
        "shape": features.shape,
        "affine": affine[:3].tolist(),
        "inverse": np.linalg.inv(affine)[:3].tolist(),
        "sizes": voxel_sizes(affine).tolist(),
        "planes": slice_axes(features.shape),
        "zoom": np.floor_divide(greys.shape, features.shape).tolist(),
        "greys": GREYS,
        "backdrop": pack_steps(np.rint(greys * GREYS).ravel("F")),
        "features": pack_steps(features.ravel("F")),
    }
    inside = features >= 0
    lattice = np.empty((np.count_nonzero(inside), 3), np.int32)
    lattice[features[inside]] = np.argwhere(inside)
    return Geometry(record, lattice)


def surface_geometry(maps: ModalityMaps, meshes: dict[str, Mesh]) -> Geometry:
    """Each hemisphere's mesh, coarsened if it is large, and the feature at each of its own vertices."""
    records, lattice = [], np.zeros((len(maps.positions), 3), np.int32)
    for index, (side, features) in enumerate(matched_hemispheres(maps, meshes).items()):
        mesh, merged = coarsened(meshes[side], MOST_VERTICES, CUBES_ACROSS)
        step = np.ptp(mesh.points, axis=0).max() / MESH_STEPS
        points = np.rint((mesh.points - mesh.points.min(axis=0)) / step).astype(np.int32)
        inside = features >= 0
        lattice[features[inside]] = (points[merged[inside]] + [2 * MESH_STEPS * index, 0, 0]) // 16
        arrays = {"points": points.T, "faces": mesh.faces.T, "merged": merged, "features": features}
        records.append({"side": side} | {name: pack_steps(values) for name, values in arrays.items()})
    return Geometry({"kind": "surface", "hemispheres": records, "steps": MESH_STEPS}, lattice)
