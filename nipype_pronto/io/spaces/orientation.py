"""Headers that leave in doubt where the voxels are, or which side is left."""

from itertools import product

import nibabel as nb
import numpy as np
from nibabel.spatialimages import HeaderDataError

MIRRORED = (
    "whose qform is the mirror image of their sform were placed by the sform. "
    "If that is the wrong one, left and right are swapped; check them and repair their headers"
)
DISAGREE = "whose sform and qform disagree were placed by the sform; other software may use the qform"
UNORIENTED = (
    "with neither an sform nor a qform were taken to be stored from right to left (LAS). "
    "If they are not, left and right are swapped; check them and set their sform"
)
TOLERANCE_VOXELS = 0.5


def orientation_remarks(header: nb.Nifti1Header) -> tuple[str, ...]:
    """What a note should say of a NIfTI header's two affines, in words that follow "3 file(s)"."""
    codes = int(header["sform_code"]), int(header["qform_code"])
    if not all(codes):
        return () if any(codes) else (UNORIENTED,)
    with np.errstate(all="ignore"):
        try:
            sform, qform = header.get_sform(), header.get_qform()
        except (ValueError, HeaderDataError):
            return (DISAGREE,)
        if np.linalg.det(sform) * np.linalg.det(qform) < 0:
            return (MIRRORED,)
        shape = (*header.get_data_shape(), 1, 1)[:3]
        corners = np.array(list(product(*((0, n - 1) for n in shape), [1])))
        gap = np.linalg.norm(corners @ (sform - qform).T, axis=1).max()
        return () if gap <= TOLERANCE_VOXELS * np.linalg.norm(sform[:3, :3], axis=0).min() else (DISAGREE,)
