"""Neighbours by shared ids, against scipy.ndimage and networkx."""

from dataclasses import dataclass
from itertools import combinations
from time import process_time

import networkx as nx
import nibabel as nb
import numpy as np
import pytest
from image_files import AFFINE, build, noise, restored
from scipy import ndimage
from scipy.spatial import ConvexHull

from nipype_pronto.errors import InputError
from nipype_pronto.io import spaces
from nipype_pronto.io.spaces.array import ArraySpace
from nipype_pronto.io.spaces.cifti import CiftiSpace
from nipype_pronto.io.spaces.columns import ColumnSpace
from nipype_pronto.io.spaces.grid import Grid
from nipype_pronto.io.spaces.mesh import Mesh
from nipype_pronto.io.spaces.surface import SurfaceSpace
from nipype_pronto.io.spaces.volume import VolumeSpace

BrainModels = nb.cifti2.BrainModelAxis


def neighbours(contacts):
    """The graph that joins the features that share an id."""
    assert contacts.dtype == np.int32 and contacts.min() >= -1
    graph = nx.empty_graph(len(contacts))
    for shared in np.unique(contacts[contacts >= 0]):
        graph.add_edges_from(combinations(np.flatnonzero((contacts == shared).any(axis=1)).tolist(), 2))
    return graph


def pairs(graph, nodes=None):
    """A graph's edges among some nodes, each numbered by its position among them."""
    place = {node: at for at, node in enumerate(graph if nodes is None else nodes)}
    return {frozenset(map(place.get, edge)) for edge in graph.subgraph(place).edges}


def volume(shape):
    return VolumeSpace(Grid(shape, tuple(AFFINE.ravel())), 2)


def sphere(n, seed):
    points = noise(n, 3, seed=seed).astype(float)
    points /= np.linalg.norm(points, axis=1, keepdims=True)
    return Mesh(points, ConvexHull(points).simplices)


def mesh_graph(mesh):
    graph = nx.empty_graph(len(mesh.points))
    graph.add_edges_from(edge for face in mesh.faces.tolist() for edge in combinations(face, 2))
    return graph


def cifti(path, axis):
    nb.save(nb.Cifti2Image(noise(1, len(axis)), (nb.cifti2.ScalarAxis(["map"]), axis)), path)
    return CiftiSpace.from_files([str(path)])


MESHES = {"left": sphere(40, 0), "right": sphere(30, 1)}


@pytest.mark.parametrize("shape", [(7, 5, 6), (9, 8, 1), (1, 1, 12)])
def test_voxels_form_the_clusters_of_ndimage(shape):
    inside = noise(*shape) > 0.2
    indices = np.flatnonzero(inside.ravel("F"))
    contacts = volume(shape).contacts(indices, None)
    labels, count = ndimage.label(inside)
    expected = {frozenset(np.flatnonzero(labels.ravel("F")[indices] == n + 1)) for n in range(count)}
    assert contacts.shape == (len(indices), 6) and contacts.min() >= 0
    assert set(map(frozenset, nx.connected_components(neighbours(contacts)))) == expected
    voxels = list(zip(*np.unravel_index(indices, shape, order="F"), strict=True))
    assert pairs(neighbours(contacts)) == pairs(nx.grid_graph(shape[::-1]), voxels)


def test_two_million_voxels_take_under_a_second():
    space, start = volume((128, 128, 128)), process_time()
    contacts = space.contacts(np.arange(space.size), None)
    assert process_time() - start < 1
    assert np.count_nonzero(np.bincount(contacts.ravel()) == 2) == 3 * 127 * 128**2


def test_vertices_touch_along_the_edges_of_their_own_hemisphere():
    space = SurfaceSpace((40, 30), ("CortexLeft", "CortexRight"), ".func.gii")
    indices = np.random.default_rng(0).permutation(70)[:50]
    both = nx.disjoint_union(*map(mesh_graph, MESHES.values()))
    assert pairs(neighbours(space.contacts(indices, MESHES))) == pairs(both, indices)
    assert space.contacts(indices, None) is space.contacts(indices, {"left": MESHES["left"]}) is None
    with pytest.raises(InputError, match="right hemisphere has 40 vertices, but the samples have 30"):
        space.contacts(indices, dict.fromkeys(MESHES, MESHES["left"]))


@pytest.mark.parametrize(("structure", "meshes"), [("CortexRight", MESHES), ("", {"left": MESHES["right"]})])
def test_one_hemisphere_finds_its_mesh(structure, meshes):
    contacts = SurfaceSpace((30,), (structure,), ".mgh").contacts(np.arange(30), meshes)
    assert pairs(neighbours(contacts)) == pairs(mesh_graph(MESHES["right"]))


def test_grayordinates_touch_within_one_structure(tmp_path):
    vertices, front = np.arange(5, 40), np.indices((4, 3, 2))[0] < 2
    axis = BrainModels.from_surface(vertices, 40, "CortexLeft")
    axis += BrainModels.from_mask(front, "ThalamusLeft", AFFINE)
    axis += BrainModels.from_mask(~front, "PutamenLeft", AFFINE)
    space = cifti(tmp_path / "a.dscalar.nii", axis)
    expected = nx.empty_graph(len(axis))
    expected.add_edges_from(map(tuple, pairs(mesh_graph(MESHES["left"]), vertices)))
    expected.add_edges_from(
        (a, b)
        for a, b in combinations(range(35, len(axis)), 2)
        if axis.name[a] == axis.name[b] and np.abs(axis.voxel[a] - axis.voxel[b]).sum() == 1
    )
    some, subcortex = np.delete(np.arange(len(axis)), [3, 40]), np.arange(35, len(axis))
    assert pairs(neighbours(space.contacts(some, MESHES))) == pairs(expected, some)
    assert pairs(neighbours(space.contacts(subcortex, None))) == pairs(expected, subcortex)
    assert space.contacts(some, None) is None
    parcels = nb.cifti2.ParcelsAxis.from_brain_models([("a", axis[:10]), ("b", axis[10:20])])
    assert cifti(tmp_path / "a.pscalar.nii", parcels).contacts(np.arange(2), MESHES) is None


def test_edges_touch_at_their_nodes():
    edges, indices = list(combinations(range(7), 2)), np.arange(0, 21, 2)
    contacts = ArraySpace((7, 7), symmetric=True).contacts(indices, None)
    assert pairs(neighbours(contacts)) == pairs(nx.line_graph(nx.Graph(edges)), [edges[at] for at in indices])
    directed = ArraySpace((3, 3), symmetric=False).contacts(np.array([1, 4, 6]), None)
    assert directed.tolist() == [[0, 1], [1, -1], [2, 0]]


@pytest.mark.parametrize(
    "space", [ArraySpace((3, 4), False), ArraySpace((9,), False), ColumnSpace(("a", "b"))]
)
def test_other_features_have_no_neighbours(space):
    assert space.contacts(np.arange(2), MESHES) is None


@dataclass(frozen=True)
class RawSpace(spaces.Space):
    length: int

    kind, formats, endings = "raw", "raw floats", (".raw",)

    @property
    def size(self):
        return self.length

    @classmethod
    def from_files(cls, paths):
        return cls(len(np.fromfile(paths[0])))

    def load(self, paths):
        return np.fromfile(paths[0])[None]

    def write(self, values, stem):
        values.astype(float).tofile(path := stem.with_suffix(".raw"))
        return [path]


def test_a_new_format_is_one_subclass_in_the_list(tmp_path, monkeypatch):
    monkeypatch.setattr(spaces, "SPACES", (*spaces.SPACES, RawSpace))
    X = noise(4, 9)
    store = build([RawSpace(9).write(x, tmp_path / f"s{i}")[0] for i, x in enumerate(X)], tmp_path)
    np.testing.assert_allclose(restored(store), X, atol=1e-6)
    assert spaces.space_from_json(store.space.to_json()) == RawSpace(9)
    with pytest.raises(InputError, match="raw floats"):
        spaces.space_type("a.unknown")
