"""CIFTI-2: values on grayordinates, or on parcels."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, Self
from xml.sax.saxutils import escape

import nibabel as nb
import numpy as np
from nibabel.cifti2.cifti2_axes import BrainModelAxis, from_index_mapping
from nibabel.cifti2.parse_cifti2 import Cifti2Parser

from nipype_pronto.core.arrays import Ints
from nipype_pronto.core.local.spheres import Structure
from nipype_pronto.errors import InputError, reading
from nipype_pronto.io.spaces.base import NamedArray, Overlay, Space, Values, only_volume, single_path
from nipype_pronto.io.spaces.contacts import join_contacts, vertex_triangles, voxel_faces
from nipype_pronto.io.spaces.mesh import Mesh, cortex_side
from nipype_pronto.io.spaces.nifti import Header, check_length, read_stored

PARCEL_MATRIX = ".pconn.nii"
HEADER_BYTES = 540
CIFTI_EXTENSION = 32
PLACES = re.compile(rb"<MatrixIndicesMap[^>]*AppliesToMatrixDimension=.(0, ?)?1[\"']")
END = b"</MatrixIndicesMap>"
ONE_MAP = (
    '<MatrixIndicesMap AppliesToMatrixDimension="0" IndicesMapToDataType="CIFTI_INDEX_TYPE_SCALARS">'
    "<NamedMap><MapName>{}</MapName></NamedMap></MatrixIndicesMap>"
)


def _document(*maps: str) -> bytes:
    return f'<CIFTI Version="2"><Matrix>{"".join(maps)}</Matrix></CIFTI>'.encode()


@lru_cache(maxsize=8)
def _axis(places: str) -> Any:
    """Parsing takes many times longer than reading a file's values, so a study's files share one parse."""
    parser: Any = Cifti2Parser()
    parser.parse(string=_document(places))
    return from_index_mapping(parser.header.matrix[0])


@lru_cache(maxsize=8)
def _same_places(one: str, other: str) -> bool:
    return one == other or bool(_axis(one) == _axis(other))


def _map_axis(path: str) -> Any:
    """nibabel's description of a file's maps: their names, label tables or times."""
    with reading(path, "CIFTI-2"):
        return nb.Cifti2Image.from_filename(path).header.get_axis(0)


def _read(path: str) -> tuple[str, Values]:
    """The XML element that lists a file's places, and its (maps, places) values."""
    with reading(path, "CIFTI-2"), Path(path).open("rb") as file:
        nifti: Any = nb.Nifti2Header(file.read(HEADER_BYTES))
        *_, maps, size = (int(n) for n in nifti.get_data_shape())
        slope, intercept = nifti.get_slope_inter()
        dtype, offset = nifti.get_data_dtype(), nifti.get_data_offset()
        header = Header(path, (maps * size,), np.eye(4), 0, dtype, offset, slope or 1, intercept or 0)
        check_length(header)
        text = file.read(offset)
        if not (start := PLACES.search(text)):
            raise ValueError("it lists no grayordinates or parcels")
        places = text[start.start() : text.index(END, start.end()) + len(END)].decode()
        if len(_axis(places)) != size:
            raise ValueError(f"it lists {len(_axis(places)):,} places, but has values for {size:,}")
        (stored,) = read_stored(header)
    return places, header.scaled(stored).reshape(size, maps).T


def read_parcel_matrix(path: str) -> NamedArray:
    """The connectivity matrix of a .pconn.nii file, with its parcels' names."""
    places, matrix = _read(path)
    return NamedArray(matrix, tuple(map(str, _axis(places).name)))


@dataclass(frozen=True)
class CiftiSpace(Space):
    """A flat vector is one map, in the file's order."""

    places: str
    """The standard's own XML element for the grayordinates or parcels."""

    kind = "cifti"
    unit = "grayordinates"
    formats = "CIFTI"
    endings = (".dscalar.nii", ".dlabel.nii", ".dtseries.nii", ".pscalar.nii", ".plabel.nii", ".ptseries.nii")

    @property
    def axis(self) -> Any:
        """nibabel's `BrainModelAxis` or `ParcelsAxis`."""
        return _axis(self.places)

    @property
    def size(self) -> int:
        return len(self.axis)

    @classmethod
    def from_files(cls, paths: Sequence[str]) -> Self:
        return cls(_read(single_path(paths))[0])

    @classmethod
    def count_volumes(cls, path: str) -> int:
        with reading(path, "CIFTI-2"), Path(path).open("rb") as file:
            return int(nb.Nifti2Header(file.read(HEADER_BYTES)).get_data_shape()[-2])

    @classmethod
    def repetition_time(cls, path: str) -> float | None:
        axis = _map_axis(path)
        return float(axis.step) if getattr(axis, "unit", "") == "SECOND" else None

    def contacts(self, indices: Ints, meshes: Mapping[str, Mesh] | None = None) -> Ints | None:
        """Triangles in the cortex, and voxel faces within each subcortical structure. Parcels have none."""
        if not isinstance(axis := self.axis, BrainModelAxis):
            return None
        parts, names = [], axis.name[indices]
        for name in np.unique(names).tolist():
            rows = np.flatnonzero(names == name)
            if name not in axis.nvertices:
                ids = voxel_faces(tuple(axis.voxel[indices[rows]].T), axis.volume_shape)
            elif mesh := (meshes or {}).get(cortex_side(name) or ""):
                ids = vertex_triangles(mesh.checked(axis.nvertices[name], name), axis.vertex[indices[rows]])
            else:
                return None
            parts.append((rows, ids))
        return join_contacts(parts, len(indices))

    def places_of(self, indices: Ints, meshes: Mapping[str, Mesh]) -> list[Structure]:
        """Each hemisphere's cortex, and each subcortical structure."""
        if self.contacts(indices, meshes) is None:
            return []
        axis, parts = self.axis, []
        for name in np.unique(names := axis.name[indices]).tolist():
            rows = np.flatnonzero(names == name)
            if name in axis.nvertices:
                mesh = meshes[cortex_side(name) or ""]
                parts.append(Structure.of_mesh(mesh.points, mesh.faces, axis.vertex[indices[rows]], rows))
            else:
                parts.append(Structure(nb.affines.apply_affine(axis.affine, axis.voxel[indices[rows]]), rows))
        return parts

    def matches(self, other: Space) -> bool:
        return isinstance(other, CiftiSpace) and _same_places(self.places, other.places)

    def load(self, paths: Sequence[str]) -> Values:
        places, values = _read(single_path(paths))
        if not _same_places(places, self.places):
            raise self._mismatch(paths[0], places)
        return values

    def _mismatch(self, path: str, places: str) -> InputError:
        return InputError(
            f"{path} has {len(_axis(places)):,} grayordinates or parcels that are not the {self.size:,} "
            "expected. Resample all files to one CIFTI space."
        )

    def overlay(self, path: str) -> Overlay:
        places, maps = _read(path)
        names, notes = {}, []
        if path.lower().endswith("label.nii"):
            labels = _map_axis(path)
            names = {int(code): name for code, (name, _) in labels.label[0].items()}
            if len(maps) > 1:
                notes.append(
                    f"{Path(path).name} holds {len(maps)} atlases. The first, {labels.name[0]}, was used."
                )
                maps = maps[:1]
        values = only_volume(maps, path)
        if not _same_places(places, self.places):
            if not _same_meshes(_axis(places), self.axis):
                raise self._mismatch(path, places)
            # Atlases often leave out the subcortex, or include the medial wall.
            by_place = dict(zip(_keys(_axis(places)), values.tolist(), strict=True))
            values = np.array([by_place.get(key, 0) for key in _keys(self.axis)], values.dtype)
        return Overlay(values, (names,), np.unique(maps), tuple(notes))

    def write(self, values: Values, stem: Path) -> list[Path]:
        dense = isinstance(self.axis, BrainModelAxis)
        image = nb.Nifti2Image(values.reshape(1, 1, 1, 1, 1, -1), None, dtype=values.dtype)
        intent = "ConnDenseScalar" if dense else "ConnParcelScalr"
        image.header.set_intent(intent, name=intent)
        document = _document(ONE_MAP.format(escape(stem.name)), self.places)
        image.header.extensions.append(nb.nifti1.Nifti1Extension(CIFTI_EXTENSION, document))
        path = Path(f"{stem}.dscalar.nii" if dense else f"{stem}.pscalar.nii")
        path.write_bytes(image.to_bytes())
        return [path]


def _same_meshes(one: Any, other: Any) -> bool:
    if not (isinstance(one, BrainModelAxis) and isinstance(other, BrainModelAxis)):
        return False
    if one.affine is not None and other.affine is not None and not np.allclose(one.affine, other.affine):
        return False
    return all(other.nvertices.get(name, count) == count for name, count in one.nvertices.items())


def _keys(axis: BrainModelAxis) -> list[tuple[Any, ...]]:
    """What identifies each grayordinate: its structure and vertex, or its voxel."""
    rows = zip(axis.name.tolist(), axis.vertex.tolist(), axis.voxel.tolist(), strict=True)
    return [(name, vertex) if vertex >= 0 else tuple(voxel) for name, vertex, voxel in rows]
