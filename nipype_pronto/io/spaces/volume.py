"""Volumes: NIfTI, Analyze and MGH in, compressed NIfTI out."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from math import isfinite, log, prod
from pathlib import Path
from typing import Any, Self

import nibabel as nb
import numpy as np
from isal import igzip
from nibabel.spatialimages import HeaderDataError

from nipype_pronto.core.arrays import Floats, Ints
from nipype_pronto.core.local.spheres import Structure
from nipype_pronto.errors import InputError
from nipype_pronto.io.spaces.base import (
    Overlay,
    Reader,
    Space,
    Values,
    expect_one_volume,
    pick,
    remark_notes,
    single_path,
)
from nipype_pronto.io.spaces.contacts import voxel_faces
from nipype_pronto.io.spaces.grid import (
    MM_PER_UNIT,
    Grid,
    corner_distance,
    reorient,
    resample,
    same_orientation,
    same_voxels,
)
from nipype_pronto.io.spaces.mesh import Mesh
from nipype_pronto.io.spaces.nifti import MGH_ENDINGS, Header, read_header, read_repetition_time, read_stored
from nipype_pronto.io.study.sources import SampleFile

REORIENTED = "with flipped or swapped axes were reoriented to match the first, without loss"


@dataclass(frozen=True)
class VolumeSpace(Space):
    """A voxel grid. A flat vector is the volume in Fortran order."""

    grid: Grid
    code: int
    """NIfTI's code for what the affine leads to, such as 4 for MNI."""
    length_unit: str = "unknown"
    """The unit of the samples' headers, and so of the maps'. The grid is in mm whatever this is."""

    kind = "volume"
    unit = "voxels"
    formats = "NIfTI, Analyze or MGH volumes"
    endings = (".nii", ".nii.gz", ".hdr", ".img", ".hdr.gz", ".img.gz", *MGH_ENDINGS)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.grid.shape

    @property
    def affine(self) -> Floats:
        return self.grid.affine

    @property
    def size(self) -> int:
        return prod(self.shape)

    @classmethod
    def from_files(cls, paths: Sequence[str]) -> Self:
        header = read_header(single_path(paths))
        return cls(Grid.of(header), header.code, header.length_unit)

    @classmethod
    def from_json(cls, record: dict[str, Any]) -> Self:
        numbers = tuple(np.array(record["affine"], float).reshape(16).tolist())
        return cls(
            Grid(tuple(record["shape"]), numbers), record["code"], record.get("length_unit", "unknown")
        )

    def to_json(self) -> dict[str, Any]:
        return {
            "kind": self.kind,
            "shape": list(self.shape),
            "affine": self.affine.tolist(),
            "code": self.code,
            "length_unit": self.length_unit,
        }

    @classmethod
    def count_volumes(cls, path: str) -> int:
        return read_header(path).count

    @classmethod
    def repetition_time(cls, path: str) -> float | None:
        return read_repetition_time(path)

    def contacts(self, indices: Ints, meshes: Mapping[str, Mesh] | None = None) -> Ints:
        """The 6 faces of each voxel."""
        return voxel_faces(np.unravel_index(indices, self.shape, order="F"), self.shape)

    def places_of(self, indices: Ints, meshes: Mapping[str, Mesh]) -> list[Structure]:
        voxels = np.column_stack(np.unravel_index(indices, self.shape, order="F"))
        return [Structure(nb.affines.apply_affine(self.affine, voxels), np.arange(len(indices)))]

    def matches(self, other: Space) -> bool:
        grids = (other.grid, self.grid) if isinstance(other, VolumeSpace) else None
        return bool(grids and same_voxels(*grids) and same_orientation(*grids))

    def _grid_of(self, header: Header) -> Grid:
        """A file's grid. Where it or the samples state no unit, the field of view tells which is meant."""
        grid, factor = Grid.of(header), MM_PER_UNIT[self.length_unit] / MM_PER_UNIT[header.length_unit]
        if factor == 1 or abs(misfit := log(grid.width / self.grid.width)) <= abs(misfit + log(factor)):
            return grid
        if "unknown" in (self.length_unit, header.length_unit):
            return grid.scaled(factor)
        raise InputError(
            f"{header.path} gives its unit of length as {header.length_unit}, which makes it "
            f"{grid.width:.4g} mm wide. The training images give {self.length_unit}, and are "
            f"{self.grid.width:.4g} mm wide. Correct xyzt_units in the header that is wrong."
        )

    def open(self, source: SampleFile) -> Reader:
        header = read_header(path := single_path(source.paths))
        if not same_voxels(grid := self._grid_of(header), self.grid):
            distance = corner_distance(grid, self.grid)
            gap = f" Corners are up to {distance:.3g} mm apart." if isfinite(distance) else ""
            raise InputError(
                f"{path} is on another grid: {grid}, where the training images have {self.grid}."
                f"{gap} Resample all images to one grid."
            )

        def read(positions: Ints | None) -> Iterator[Values]:
            for stored in read_stored(header):
                yield header.scaled(pick(reorient(stored, grid, self.grid), positions))

        remarks = header.remarks if same_orientation(grid, self.grid) else (*header.remarks, REORIENTED)
        return Reader(source, read, header.count, remarks, header.rounding)

    def load(self, paths: Sequence[str]) -> Values:
        return np.concatenate(list(self.open(SampleFile(tuple(paths), rows=())).read(None)))

    def overlay(self, path: str) -> Overlay:
        header = read_header(path)
        expect_one_volume(header.count, path)
        grid, notes = self._grid_of(header), remark_notes([(path, header.remarks)])
        (stored,) = read_stored(header)
        values = header.scaled(stored)
        if same_voxels(grid, self.grid):
            return Overlay(reorient(values, grid, self.grid)[0], notes=notes)
        resampled, codes = resample(values[0], grid, self.grid), np.unique(values[values != 0])
        if np.nan_to_num(codes).any() and not np.nan_to_num(resampled).any():
            raise InputError(
                f"{path} does not overlap the images: it has {grid}, and they have {self.grid}. "
                "Give one in the images' space."
            )
        note = f"{Path(path).name} was resampled by nearest neighbour from {grid} to the images' {self.grid}."
        return Overlay(resampled, codes=codes, notes=(*notes, note))

    def image(self, values: Values) -> nb.Nifti1Image:
        """A (size,) vector as an image with a fresh header."""
        data = (values.view(np.uint8) if values.dtype == bool else values).reshape(self.shape, order="F")
        kind = nb.Nifti1Image if max(self.shape) < 2**15 else nb.Nifti2Image
        header = kind.header_class()
        header.set_data_shape(self.shape)
        header.set_data_dtype(data.dtype)
        grid = self.grid.scaled(1 / MM_PER_UNIT[self.length_unit])
        header.set_zooms(grid.voxel_sizes)
        header.set_xyzt_units("mm" if self.length_unit == "unknown" else self.length_unit)
        header.set_sform(grid.affine, self.code)
        with suppress(HeaderDataError):  # A qform cannot hold a shear.
            header.set_qform(grid.affine, self.code, strip_shears=False)
        return kind(data, grid.affine, header)

    def write(self, values: Values, stem: Path) -> list[Path]:
        path = Path(f"{stem}.nii.gz")
        header = self.image(values).header
        header.set_data_offset(header.single_vox_offset)
        header.set_slope_inter(1, 0)
        content = b"".join([header.binaryblock, bytes(4), np.ascontiguousarray(values).data])
        path.write_bytes(igzip.compress(content, 1, mtime=0))
        return [path]
