"""The data behind the viewer. `templates/viewer.js` reads it."""

import zlib
from base64 import b64encode
from itertools import count
from typing import Any

import numpy as np
from nibabel.affines import voxel_sizes

from nipype_pronto.core.arrays import Floats, Ints
from nipype_pronto.report.figures.overlays import PALETTE, Overlay, contrast_overlays
from nipype_pronto.report.figures.volumes import background, slice_axes
from nipype_pronto.report.maps import ModalityMaps

MOST_BYTES = 3_000_000
BYTES_PER_VOXEL = 6
"""Roughly, for the maps of one contrast."""
DROPPED_BITS = 10
"""Of a float32's 23, which leaves four digits."""


def viewer_data(maps: ModalityMaps, grid: Ints, affine: Floats, mni: bool, share: float) -> dict[str, Any]:
    """The overlays on an `upright_grid`: at every voxel, or every nth to fit in `share` of `MOST_BYTES`."""
    for step in count(1):
        features = grid[::step, ::step, ::step]
        shown = features[features >= 0]
        if len(shown) * len(maps.contrasts) * BYTES_PER_VOXEL <= share * MOST_BYTES:
            break
    affine = affine @ np.diag([step, step, step, 1])
    greys = background(maps.mean, features, affine, mni)
    return {
        "step": step,
        "shape": features.shape,
        "affine": affine[:3].tolist(),
        "sizes": voxel_sizes(affine).tolist(),
        "planes": slice_axes(grid.shape),
        "start": np.argwhere(features >= 0)[maps.contrasts[0].peak(shown)].tolist()
        if len(shown)
        else [0] * 3,
        "zoom": np.floor_divide(greys.shape, features.shape).tolist(),
        "smooth": mni,
        "backdrop": _packed(np.rint(greys * 63).astype(np.uint8) * 4),
        "mask": _packed(features >= 0),
        "regions": _packed_floats(maps.region_codes[shown]),
        "regionNames": maps.region_names,
        "palette": np.rint(PALETTE * 255).astype(int).tolist(),
        "contrasts": [
            {
                "name": contrast.name,
                "layers": [_packed_overlay(one, shown) for one in contrast_overlays(contrast)],
            }
            for contrast in maps.contrasts
        ],
    }


def _packed_overlay(overlay: Overlay, shown: Ints) -> dict[str, Any]:
    """On a linear scale the colours follow from the values, so only the limit is sent."""
    record: dict[str, Any] = {"title": overlay.title, "ticks": sorted(overlay.ticks.items())}
    if overlay.limit:
        return record | {
            "values": _packed_floats(overlay.values[shown], DROPPED_BITS),
            "limit": overlay.limit,
        }
    values = np.maximum(overlay.values[shown], np.finfo(np.float32).tiny)
    shades = np.rint(127 + 127 * overlay.scaled[shown]).astype(np.uint8)
    return record | {"values": _packed_floats(values, DROPPED_BITS), "shades": _packed(shades)}


def _packed_floats(values: Floats | Ints, dropped: int = 0) -> str:
    """Float32 without its last `dropped` bits, stored byte plane by byte plane, which compresses to half."""
    bits = (values.astype(np.float32).view(np.uint32) + (1 << dropped >> 1)) >> dropped << dropped
    return _packed(bits.astype("<u4").view(np.uint8).reshape(-1, 4).T)


def _packed(values: Any) -> str:
    return b64encode(zlib.compress(values.tobytes(), 3)).decode()
