"""TEMPORARY"""

import numpy as np
from nibabel.affines import apply_affine

from nipype_pronto.core.local.spheres import Structure


def structures(space, indices, meshes):
    if space.kind != "volume":
        return []
    voxels = np.column_stack(np.unravel_index(indices, space.shape, order="F"))
    return [Structure(apply_affine(space.affine, voxels), np.arange(len(indices)))]
