"""What single features are called in tables."""

import nibabel as nb
import numpy as np

from nipype_pronto.core.arrays import Ints
from nipype_pronto.io.spaces.base import Space
from nipype_pronto.io.spaces.channels import ChannelSpace
from nipype_pronto.io.spaces.cifti import CiftiSpace
from nipype_pronto.io.spaces.surface import SurfaceSpace


def name_features(space: Space, positions: Ints) -> list[str]:
    """A name for each position in the flat vector: a vertex, parcel, edge, column, or channel and time."""
    if isinstance(space, SurfaceSpace):
        starts = np.cumsum([0, *space.sizes])
        parts = starts.searchsorted(positions, "right") - 1
        return [
            f"{space.structures[k]} vertex {at - starts[k]}".strip()
            for k, at in zip(parts, positions, strict=True)
        ]
    if isinstance(space, CiftiSpace):
        if not isinstance(axis := space.axis, nb.cifti2.BrainModelAxis):
            return axis.name[positions].tolist()
        return [
            axis.name[at].removeprefix("CIFTI_STRUCTURE_").replace("_", " ").capitalize()
            + (f" vertex {axis.vertex[at]}" if axis.vertex[at] >= 0 else f" voxel {axis.voxel[at].tolist()}")
            for at in positions
        ]
    if isinstance(space, ChannelSpace):
        channels, times = divmod(positions, len(space.times))
        return [
            f"{space.channels[channel]} at {1000 * space.times[time]:g} ms"
            for channel, time in zip(channels, times, strict=True)
        ]
    names = getattr(space, "names", None)
    return [names[at] if names else str(at + 1) for at in positions]
