"""The data behind the viewer. `templates/viewer.js` reads it."""

import zlib
from base64 import b64encode
from itertools import count
from typing import Any

import numpy as np

from nipype_pronto.core.arrays import Floats, Ints
from nipype_pronto.report.figures.layers import PALETTE, Layer
from nipype_pronto.report.figures.volumes import Brain

MOST_BYTES = 3_000_000
BYTES_PER_VOXEL = 6
"""Roughly, for the maps of one contrast."""
DROPPED_BITS = 10
"""Of a float32's 23, which leaves four digits."""
TEMPLATE_MM = 2.1


def viewer_data(brain: Brain, layers: list[list[Layer]], share: float) -> dict[str, Any]:
    """Each contrast's layers at every voxel or, if that exceeds this share of the page, at every nth."""
    maps, budget = brain.maps, share * MOST_BYTES
    for step in count(1):
        features = brain.features[::step, ::step, ::step]
        shown = features[features >= 0]
        if len(shown) * len(layers) * BYTES_PER_VOXEL <= budget:
            break
    zoom = np.ceil(brain.sizes * step / TEMPLATE_MM).astype(int) if brain.mni else np.ones(3, int)
    places = [
        step * ((np.arange(side * by) + 0.5) / by - 0.5)
        for side, by in zip(features.shape, zoom, strict=True)
    ]
    strongest = np.argmax(maps.contrasts[0].salience[shown]) if len(shown) else None
    return {
        "step": step,
        "shape": features.shape,
        "affine": (brain.affine @ np.diag([step, step, step, 1]))[:3].tolist(),
        "sizes": (brain.sizes * step).tolist(),
        "planes": brain.planes,
        "start": [0, 0, 0] if strongest is None else np.argwhere(features == shown[strongest])[0].tolist(),
        "zoom": zoom.tolist(),
        "smooth": brain.mni,
        "backdrop": _packed(np.rint(brain.backdrop(*places) * 63).astype(np.uint8) * 4),
        "mask": _packed(features >= 0),
        "regions": _packed_floats(maps.region_codes[shown]),
        "regionNames": maps.region_names,
        "palette": np.rint(PALETTE * 255).astype(int).tolist(),
        "contrasts": [
            {"name": contrast.name, "layers": [_layer(one, shown) for one in own]}
            for contrast, own in zip(maps.contrasts, layers, strict=True)
        ],
    }


def _layer(layer: Layer, shown: Ints) -> dict[str, Any]:
    """A linear layer's shades follow from its values, so only its limit is sent."""
    record: dict[str, Any] = {"title": layer.title, "ticks": sorted(layer.ticks.items())}
    if layer.limit:
        return record | {"values": _packed_floats(layer.values[shown], DROPPED_BITS), "limit": layer.limit}
    values = np.maximum(layer.values[shown], np.finfo(np.float32).tiny)
    shades = np.rint(127 + 127 * layer.shades[shown]).astype(np.uint8)
    return record | {"values": _packed_floats(values, DROPPED_BITS), "shades": _packed(shades)}


def _packed_floats(values: Floats | Ints, dropped: int = 0) -> str:
    """Rounded, and with like bytes together, they compress to about half."""
    bits = (values.astype(np.float32).view(np.uint32) + (1 << dropped >> 1)) >> dropped << dropped
    return _packed(bits.astype("<u4").view(np.uint8).reshape(-1, 4).T)


def _packed(values: Any) -> str:
    return b64encode(zlib.compress(values.tobytes(), 3)).decode()
