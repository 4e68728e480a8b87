"""Read the voxels of NIfTI, Analyze and MGH files: nibabel's values, without its cost per file."""

import struct
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from io import BufferedIOBase
from math import isfinite, prod
from pathlib import Path
from typing import Any

import deflate
import nibabel as nb
import numpy as np
from isal import igzip
from nibabel.freesurfer.mghformat import MGHHeader
from numpy.typing import NDArray

from nipype_pronto.core.arrays import Floats
from nipype_pronto.errors import InputError, reading
from nipype_pronto.io.spaces.orientation import UNORIENTED, orientation_remarks

MOST_VOXELS = 2**28
WHOLE_FILE_BYTES = 2**26
CHUNK_BYTES = 2**22
BEST_GZIP_RATIO = 1032
GZIP_ENDINGS = (".gz", ".mgz")
MGH_ENDINGS = (".mgh", ".mgz")
NIFTI1_BYTES = 352
SCANNER, ALIGNED = 1, 2
LENGTH_UNITS = {1: "meter", 2: "mm", 3: "micron"}
TIME_UNITS = {8: 1.0, 16: 1e3, 24: 1e6}
"""How many of each NIfTI unit make a second."""


@dataclass(frozen=True)
class Header:
    """Where a file's volumes lie, in space and on disk."""

    path: str
    """The file with the voxels: the .img of a pair."""
    dimensions: tuple[int, ...]
    affine: Floats
    code: int
    dtype: np.dtype[Any]
    offset: int
    slope: float = 1.0
    intercept: float = 0.0
    length_unit: str = "unknown"
    """Of the affine, by nibabel's name."""
    remarks: tuple[str, ...] = ()
    """Warnings about its orientation, from `orientation_remarks`."""

    @property
    def shape(self) -> tuple[int, ...]:
        return (*self.dimensions, 1, 1)[:3]

    @property
    def count(self) -> int:
        return prod(self.dimensions[3:])

    @property
    def end(self) -> int:
        return self.offset + prod(self.dimensions) * self.dtype.itemsize

    @property
    def rounding(self) -> float:
        """How far from 0 a zero may come back. Integers with an intercept have no exact code for it."""
        if self.dtype.kind == "f" or not self.intercept:
            return 0.0
        return 0.51 * abs(self.slope) + 2**-22 * abs(self.intercept)  # Both are single precision.

    def scaled(self, stored: NDArray[Any]) -> NDArray[Any]:
        """The values that stored numbers stand for: in their own type if unscaled, else float64."""
        if (self.slope, self.intercept) == (1, 0):
            return stored.astype(stored.dtype.newbyteorder("="), copy=False)
        with np.errstate(all="ignore"):
            values = np.multiply(stored, self.slope, dtype=np.float64)
            if self.intercept:
                values += self.intercept
        return values


def read_header(path: str) -> Header:
    """Read and check a header, without decompressing the voxels."""
    with reading(path):
        header = _plain_nifti(path) or _any_image(path)
        if min(header.dimensions) < 1:
            raise ValueError(f"its shape is {header.dimensions}")
    if header.dtype.kind not in "iuf" or header.dtype.itemsize > 8:
        kind = "colours" if header.dtype.names else f"values of type {header.dtype}"
        raise InputError(
            f"{path} holds {kind}, not real numbers of up to 64 bits. "
            "Save one number for each voxel, such as the magnitude."
        )
    if sum(n > 1 for n in header.dimensions[3:]) > 1:
        raise InputError(
            f"{path} has shape {header.dimensions}, with several values for each voxel and time point, where "
            "a 3-D or 4-D image is expected. Save each component as an image of its own."
        )
    if prod(header.shape) > MOST_VOXELS:
        raise InputError(
            f"{path} has shape {header.shape}, which is past the limit of {MOST_VOXELS:,} voxels. "
            "Crop it, or resample it to larger voxels."
        )
    check_length(header)
    return header


def read_repetition_time(path: str) -> float | None:
    """The seconds between the volumes of a 4-D file. A step of 1 with no unit states nothing."""
    with reading(path):
        header: Any = nb.load(path).header
        step = float(str(header.get_zooms()[3]))  # Through text, so that a float32 0.72 is 0.72.
    if isinstance(header, MGHHeader):  # FreeSurfer counts milliseconds.
        return step / 1e3
    per_second = TIME_UNITS.get(int(header["xyzt_units"]) & 56) if "xyzt_units" in header else None
    return None if per_second is None and step == 1 else step / (per_second or 1)


def check_length(header: Header) -> None:
    """Refuse a header that promises more than its file can hold, before any memory is set aside."""
    with reading(header.path):
        size = Path(header.path).stat().st_size
        if header.end > size * (BEST_GZIP_RATIO if _is_gzip(header.path) else 1):
            raise EOFError(f"its {size:,} bytes cannot hold the {header.end:,} that its header promises")


def read_stored(header: Header) -> Iterator[NDArray[Any]]:
    """Yield all volumes in one forward pass, a few at a time: (k, voxels), unscaled, x running fastest."""
    voxels = prod(header.shape)
    step = max(1, CHUNK_BYTES // (voxels * header.dtype.itemsize))
    with reading(header.path):
        if whole := _inflate_whole(header):
            volumes = np.frombuffer(whole, header.dtype, header.count * voxels, header.offset)
            for start in range(0, header.count, step):
                yield volumes.reshape(-1, voxels)[start : start + step]
            return
        with _open(header.path) as file:
            file.seek(header.offset)
            for start in range(0, header.count, step):
                wanted = min(step, header.count - start) * voxels * header.dtype.itemsize
                if len(data := file.read(wanted)) < wanted:
                    raise EOFError("it ends before its last voxel")
                yield np.frombuffer(data, header.dtype).reshape(-1, voxels)
            while file.read(2**16):  # gzip's checksum comes last.
                pass


def _is_gzip(path: str) -> bool:
    return path.lower().endswith(GZIP_ENDINGS)


def _open(path: str) -> BufferedIOBase:
    return igzip.open(path) if _is_gzip(path) else Path(path).open("rb")


def _inflate_whole(header: Header) -> bytearray | None:
    """A small gzip file of one member, by libdeflate, which is twice as fast as any stream."""
    if not _is_gzip(header.path) or header.end > WHOLE_FILE_BYTES:
        return None
    packed = Path(header.path).read_bytes()
    if not header.end <= int.from_bytes(packed[-4:], "little") <= header.end + 2**20:
        return None
    try:
        whole = deflate.gzip_decompress(packed)
    except (deflate.DeflateError, ValueError):
        return None  # The stream will say what is wrong.
    return whole if len(whole) >= header.end else None


def _first_bytes(path: str) -> bytes:
    """As much of a NIfTI-1 header's length as the file's first kilobyte holds."""
    with Path(path).open("rb", buffering=0) as file:
        start = file.read(1024)
    return zlib.decompressobj(31).decompress(start, NIFTI1_BYTES) if _is_gzip(path) else start[:NIFTI1_BYTES]


def _plain_nifti(path: str) -> Header | None:
    """The header of a NIfTI-1 file with no extensions. A study's files share one parse."""
    if not path.lower().endswith((".nii", ".nii.gz")):
        return None
    block = _first_bytes(path)
    order = {b"\x5c\x01\0\0": "<", b"\0\0\x01\x5c": ">"}.get(block[:4])
    if not order or block[344:] != b"n+1\0\0\0\0\0":
        return None
    # Scale factors, the display range and the description differ between files on one grid.
    shared = _parse_nifti(
        block[:112] + bytes(8) + block[120:124] + bytes(8) + block[132:148] + bytes(104) + block[252:348]
    )
    slope, intercept = struct.unpack_from(order + "2f", block, 112)
    if slope == 0 or not isfinite(slope):
        slope, intercept = 1.0, 0.0
    if shared.offset < NIFTI1_BYTES or not isfinite(intercept):
        return None
    return replace(shared, path=path, slope=slope, intercept=intercept)


@lru_cache(maxsize=64)
def _parse_nifti(block: bytes) -> Header:
    return _describe("", nb.Nifti1Header(block))


def _describe(path: str, header: Any) -> Header:
    code = SCANNER if isinstance(header, MGHHeader) else ALIGNED
    dimensions = tuple(int(n) for n in header.get_data_shape())
    affine = np.asarray(header.get_best_affine(), np.float64)
    described = Header(path, dimensions, affine, code, header.get_data_dtype(), header.get_data_offset())
    if not isinstance(header, nb.Nifti1Header):
        return described
    return replace(
        described,
        code=int(header["sform_code"]) or int(header["qform_code"]),
        length_unit=LENGTH_UNITS.get(int(header["xyzt_units"]) & 7, "unknown"),
        remarks=orientation_remarks(header),
    )


def _any_image(path: str) -> Header:
    if path.lower().endswith(MGH_ENDINGS):  # nibabel would decompress all of it to reach the footer.
        with _open(path) as file:
            return _describe(path, MGHHeader(file.read(90)))
    image: Any = nb.load(path)
    if isinstance(image, nb.Cifti2Image):
        raise InputError(
            f"{path} is a CIFTI file, but its name does not say which kind. "
            "End it in .dscalar.nii, .pscalar.nii, .pconn.nii or whichever kind it is."
        )
    if not isinstance(image, nb.AnalyzeImage):
        raise InputError(f"{path} is a {type(image).__name__}. Convert it to NIfTI.")
    proxy: Any = image.dataobj
    if not str(proxy.file_like).lower().endswith((".nii", ".img", ".gz")):
        raise InputError(f"{proxy.file_like} is compressed by something other than gzip. Decompress it.")
    offset = int(proxy.offset)
    if isinstance(image, nb.Nifti1Image):
        # By the standard, an offset of 0 means right after the header. nibabel would read from byte 0.
        if not offset and image.header.extensions:
            raise InputError(
                f"{proxy.file_like} has header extensions and a vox_offset of 0, so it does not say where "
                "its voxels start. Save it again with the program that wrote it, or with fslmaths or 3dcopy."
            )
        offset = offset or image.header.single_vox_offset
        if offset < image.header.single_vox_offset:
            raise ValueError("its voxels start inside its header")
    elif offset < 0:
        raise ValueError("its voxels start before its first byte")
    described = _describe(str(proxy.file_like), image.header)
    # Analyze has no orientation, unless SPM has put one beside it.
    if "mat" in image.file_map and not Path(str(image.file_map["mat"].filename)).exists():
        described = replace(described, remarks=(UNORIENTED,))
    return replace(
        described,
        affine=np.asarray(image.affine, np.float64),
        offset=offset,
        slope=float(proxy.slope),
        intercept=float(proxy.inter),
    )
