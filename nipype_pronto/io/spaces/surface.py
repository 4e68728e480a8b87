"""Values on the vertices of one or both hemispheres: GIFTI, or FreeSurfer overlays."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import prod
from pathlib import Path
from typing import Self

import nibabel as nb
import numpy as np
from isal import igzip

from nipype_pronto.core.arrays import Ints
from nipype_pronto.errors import InputError, reading
from nipype_pronto.io.spaces.base import Overlay, Space, Values, only_volume
from nipype_pronto.io.spaces.contacts import join_contacts, vertex_triangles
from nipype_pronto.io.spaces.mesh import STRUCTURE, Mesh, cortex_side
from nipype_pronto.io.spaces.nifti import MGH_ENDINGS, read_header, read_repetition_time, read_stored
from nipype_pronto.io.study.hemispheres import HEMI, MARKS, SIDES, hemisphere_paths, named_side

CORTEX = {"left": "CortexLeft", "right": "CortexRight"}
NO_REGION = re.compile(r"unknown|background|medial.?wall|\?\?\?", re.IGNORECASE)


def _read_hemisphere(path: str) -> tuple[Values, str, dict[int, str]]:
    """A file's (maps, vertices) values, its GIFTI structure (empty if unknown), and its regions' names."""
    # In a sample's name, "left" is as likely to be a condition as a hemisphere.
    words = set(re.split(r"[._]", Path(path).name.replace("hemi-", ""))) - set(SIDES)
    structure, names = CORTEX.get(named_side(words) or "", ""), {}
    with reading(path, "values on a surface"):
        if path.lower().endswith(".annot"):
            labels, _, texts = nb.freesurfer.read_annot(path)
            names = {code: text.decode() for code, text in enumerate(texts)}
            if not NO_REGION.search(names[0]):  # Code 0 would make it background.
                labels[labels == 0], names[len(texts)] = len(texts), names.pop(0)
            values = np.maximum(labels, 0)[None]
        elif path.lower().endswith(".gii"):
            image = nb.GiftiImage.from_filename(path, mmap=False)
            if not image.darrays or len(image.get_arrays_from_intent("pointset")):
                raise InputError(
                    f"{path} holds a mesh or nothing. Give a file of values, such as a .func.gii."
                )
            if len(image.get_arrays_from_intent("node index")):
                raise InputError(f"{path} holds only some vertices. Save it with a value for every vertex.")
            values = np.vstack([np.transpose(array.data) for array in image.darrays])
            structure = image.meta.get(STRUCTURE) or image.darrays[0].meta.get(STRUCTURE) or structure
            names = {int(label.key): getattr(label, "label", "") for label in image.labeltable.labels}
        else:
            header = read_header(path)
            if prod(header.shape[1:]) > 1:
                raise InputError(f"{path} is a volume of shape {header.shape}, but a surface is expected.")
            values = header.scaled(np.concatenate(list(read_stored(header))))
    return values, structure, names


def _narrow(values: Values) -> Values:
    """Neither format has float64. A tiny p-value must not become 0 on the way to float32."""
    if values.dtype.kind != "f":
        return values.astype(np.uint8 if values.dtype.itemsize == 1 else np.int32)
    tiny = np.finfo(np.float32).tiny
    return np.where(np.abs(values) < tiny, np.sign(values) * tiny, values).astype(np.float32)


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
    endings = (".gii", ".annot")

    @property
    def size(self) -> int:
        return sum(self.sizes)

    @classmethod
    def claims(cls, path: str) -> bool:
        if path.lower().endswith(MGH_ENDINGS):
            return HEMI in path or read_header(path).shape[1:] == (1, 1)
        return super().claims(path)

    @classmethod
    def from_files(cls, paths: Sequence[str]) -> Self:
        values, structures, _ = zip(*map(_read_hemisphere, paths), strict=True)
        endings = (*MGH_ENDINGS, ".shape.gii")
        extension = next((ending for ending in endings if paths[0].lower().endswith(ending)), ".func.gii")
        sizes = tuple(part.shape[1] for part in values)
        return cls(sizes, tuple(CORTEX.values()) if len(paths) == 2 else structures, extension)

    @classmethod
    def count_volumes(cls, path: str) -> int:
        is_mgh = path.lower().endswith(MGH_ENDINGS)
        return read_header(path).count if is_mgh else len(_read_hemisphere(path)[0])

    @classmethod
    def repetition_time(cls, path: str) -> float | None:
        return read_repetition_time(path) if path.lower().endswith(MGH_ENDINGS) else None

    def contacts(self, indices: Ints, meshes: Mapping[str, Mesh] | None = None) -> Ints | None:
        """The triangles around each vertex. If the side is unknown, there must be just one mesh."""
        if not meshes:
            return None
        only_side = next(iter(meshes)) if len(meshes) == 1 else None
        parts = []
        for start, size, structure in zip((0, self.sizes[0]), self.sizes, self.structures, strict=False):
            if len(rows := np.flatnonzero((start <= indices) & (indices < start + size))):
                side = cortex_side(structure) if structure else only_side
                if side is None or side not in meshes:
                    return None
                name = f"the {side} hemisphere"
                parts.append((rows, vertex_triangles(meshes[side], indices[rows] - start, size, name)))
        return join_contacts(parts, len(indices))

    def split(self, values: Values) -> list[Values]:
        """A (size,) vector, by hemisphere."""
        return np.split(values, np.cumsum(self.sizes)[:-1])

    def _read(self, paths: Sequence[str]) -> tuple[Values, tuple[dict[int, str], ...]]:
        """(maps, size) values, and each file's region names."""
        if len(paths) != len(self.sizes):
            raise InputError(
                f"{paths[0]} gives {len(paths)} hemisphere(s), where {len(self.sizes)} are expected. "
                "Write {hemi} in a path to stand for both, as L and R, lh and rh, or left and right."
            )
        parts, structures, names = zip(*map(_read_hemisphere, paths), strict=True)
        for at, (path, part) in enumerate(zip(paths, parts, strict=True)):
            if part.shape[1] != self.sizes[at]:
                raise InputError(
                    f"{path} has {part.shape[1]:,} vertices, where {self.sizes[at]:,} are expected. "
                    "Resample all files to one mesh."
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
            raise InputError(
                f"The samples do not say which hemisphere they are. Fill in the {HEMI} of {path}."
            )
        values, names = self._read(hemisphere_paths(path, sides))
        return Overlay(only_volume(values, path), names)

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
