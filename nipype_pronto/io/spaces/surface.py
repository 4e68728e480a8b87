"""Values on the vertices of one or both hemispheres: GIFTI, or FreeSurfer overlays."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import nibabel as nb
import numpy as np
from isal import igzip

from nipype_pronto.core.arrays import Ints
from nipype_pronto.core.local.spheres import Structure
from nipype_pronto.errors import InputError
from nipype_pronto.io.spaces.base import Overlay, Space, Values, only_volume, single_precision
from nipype_pronto.io.spaces.contacts import join_contacts, vertex_triangles
from nipype_pronto.io.spaces.mesh import STRUCTURE, Mesh, cortex_side
from nipype_pronto.io.spaces.nifti import MGH_ENDINGS, read_header, read_repetition_time
from nipype_pronto.io.spaces.surface_files import (
    CORTEX,
    GIFTI_ENDINGS,
    is_freesurfer_binary,
    label_notes,
    read_hemisphere,
)
from nipype_pronto.io.study.hemispheres import HEMI, MARKS, SIDES, hemisphere_paths


def _narrow(values: Values) -> Values:
    """Neither format has 64-bit numbers."""
    if values.dtype.kind != "f":
        return values.astype(np.uint8 if values.dtype.itemsize == 1 else np.int32)
    return single_precision(values)


@dataclass(frozen=True)
class SurfaceSpace(Space):
    """A flat vector is the left hemisphere's vertices and then the right's, or one hemisphere's."""

    sizes: tuple[int, ...]
    """The vertices of each hemisphere."""
    structures: tuple[str, ...]
    """GIFTI's name for each, or an empty one if the files do not tell."""
    extension: str
    """Of the maps."""

    kind = "surface"
    unit = "vertices"
    formats = "GIFTI or FreeSurfer overlays"
    endings = (*GIFTI_ENDINGS, ".annot", ".label")

    @property
    def size(self) -> int:
        return sum(self.sizes)

    @classmethod
    def claims(cls, path: str) -> bool:
        if path.lower().endswith(MGH_ENDINGS):
            return HEMI in path or read_header(path).shape[1:] == (1, 1)
        return super().claims(path)

    @classmethod
    def recognises(cls, path: str) -> bool:
        return any(map(is_freesurfer_binary, hemisphere_paths(path)))

    @classmethod
    def from_files(cls, paths: Sequence[str]) -> Self:
        values, structures, _ = zip(*map(read_hemisphere, paths), strict=True)
        endings = (*MGH_ENDINGS, ".shape.gii")
        usual = ".func.gii" if paths[0].lower().endswith(cls.endings) else ".mgh"
        extension = next((ending for ending in endings if paths[0].lower().endswith(ending)), usual)
        sizes = tuple(part.shape[1] for part in values)
        return cls(sizes, tuple(CORTEX.values()) if len(paths) == 2 else structures, extension)

    @classmethod
    def count_volumes(cls, path: str) -> int:
        is_mgh = path.lower().endswith(MGH_ENDINGS)
        return read_header(path).count if is_mgh else len(read_hemisphere(path)[0])

    @classmethod
    def repetition_time(cls, path: str) -> float | None:
        return read_repetition_time(path) if path.lower().endswith(MGH_ENDINGS) else None

    def contacts(self, indices: Ints, meshes: Mapping[str, Mesh] | None = None) -> Ints | None:
        """The triangles around each vertex."""
        parts = [
            (rows, vertex_triangles(mesh, at)) for rows, mesh, at in self._on_meshes(indices, meshes or {})
        ]
        return join_contacts(parts, len(indices)) if parts else None

    def places_of(self, indices: Ints, meshes: Mapping[str, Mesh]) -> list[Structure]:
        parts = self._on_meshes(indices, meshes)
        return [Structure.of_mesh(mesh.points, mesh.faces, at, rows) for rows, mesh, at in parts]

    def _on_meshes(self, indices: Ints, meshes: Mapping[str, Mesh]) -> list[tuple[Ints, Mesh, Ints]]:
        """Each hemisphere's features, mesh and vertices. Empty if a mesh is missing, or its side in doubt."""
        if self.structures == ("",) and len(meshes) == 2:
            sizes = tuple(len(meshes[side].points) for side in SIDES)
            return self._as_pair(sizes)._on_meshes(indices, meshes) if sum(sizes) == self.size else []
        only_side = next(iter(meshes)) if len(meshes) == 1 else None
        parts: list[tuple[Ints, Mesh, Ints]] = []
        for start, size, structure in zip((0, self.sizes[0]), self.sizes, self.structures, strict=False):
            if len(rows := np.flatnonzero((start <= indices) & (indices < start + size))):
                side = cortex_side(structure) if structure else only_side
                if side is None or side not in meshes:
                    return []
                parts.append(
                    (rows, meshes[side].checked(size, f"the {side} hemisphere"), indices[rows] - start)
                )
        return parts

    def _as_pair(self, sizes: tuple[int, ...]) -> Self:
        """The same vertices by hemisphere, for files that hold the left and then the right, as CAT12's do."""
        return replace(self, sizes=sizes, structures=tuple(CORTEX.values()))

    def split(self, values: Values) -> list[Values]:
        """A (size,) vector, by hemisphere."""
        return np.split(values, np.cumsum(self.sizes)[:-1])

    def _read(self, paths: Sequence[str], overlay: bool = False) -> tuple[Values, tuple[dict[int, str], ...]]:
        """(maps, size) values, and each file's region names."""
        if len(paths) != len(self.sizes):
            raise InputError(
                f"{paths[0]} gives {len(paths)} hemisphere(s), where {len(self.sizes)} are expected. "
                "Write {hemi} in a path to stand for both, as L and R, lh and rh, or left and right."
            )
        sizes = self.sizes if overlay else (None,) * len(paths)
        parts, structures, names = zip(*map(read_hemisphere, paths, sizes), strict=True)
        for at, (path, part) in enumerate(zip(paths, parts, strict=True)):
            if part.shape[1] != self.sizes[at]:
                raise InputError(
                    f"{path} has {part.shape[1]:,} vertices, where {self.sizes[at]:,} are expected. "
                    "Resample all files to one mesh, as recon-all -qcache or mris_preproc does to fsaverage."
                )
            if {structures[at], self.structures[at]} == set(CORTEX.values()):
                raise InputError(f"{path} is {structures[at]}, where {self.structures[at]} is expected.")
            if len(part) != len(parts[0]):
                raise InputError(f"{path} and {paths[0]} must hold the same number of maps.")
        return np.hstack(parts), names

    def load(self, paths: Sequence[str]) -> Values:
        return self._read(paths)[0]

    def overlay(self, path: str) -> Overlay:
        sides = [side for side in map(cortex_side, self.structures) if side]
        if HEMI in path and not sides:
            return self._as_pair(self._halves(path)).overlay(path)
        paths = hemisphere_paths(path, sides)
        values, names = self._read(paths, overlay=True)
        volume = only_volume(values, path)
        notes = [note for pair in zip(paths, self.split(volume), strict=True) for note in label_notes(*pair)]
        return Overlay(
            volume, names, notes=tuple(notes), left_size=self.sizes[0] if len(paths) == 2 else None
        )

    def _halves(self, path: str) -> tuple[int, ...]:
        """The sizes of a mask's or an atlas's hemispheres, which must add up to the samples' one part."""
        paths = hemisphere_paths(path)
        if not path.lower().endswith(".label") and all(Path(one).exists() for one in paths):
            sizes = tuple(read_hemisphere(one)[0].shape[1] for one in paths)
            if sum(sizes) == self.size:
                return sizes
        raise InputError(f"The samples do not say which hemisphere they are. Fill in the {HEMI} of {path}.")

    def write(self, values: Values, stem: Path) -> list[Path]:
        paths: list[Path] = []
        for part, structure in zip(self.split(_narrow(values)), self.structures, strict=True):
            words = stem.name.split("_")
            if len(self.sizes) == 2:
                words.insert(-1, f"hemi-{MARKS[SIDES[len(paths)]][0]}")
            paths.append(stem.with_name("_".join(words) + self.extension))
            paths[-1].write_bytes(self._encode(part, structure))
        return paths

    def _encode(self, values: Values, structure: str) -> bytes:
        if self.extension in MGH_ENDINGS:
            content = nb.MGHImage(values.reshape(-1, 1, 1), np.eye(4)).to_bytes()
            return igzip.compress(content, 1, mtime=0) if self.extension == ".mgz" else content
        meta = nb.gifti.GiftiMetaData({STRUCTURE: structure} if structure else {})
        return nb.GiftiImage(meta=meta, darrays=[nb.gifti.GiftiDataArray(values)]).to_bytes()
