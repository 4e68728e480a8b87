"""The values of the maps, as many as fit in the page.

A map is held whole if there is room. Otherwise it is held at every feature that is significant after any
correction or is in a table, and at an even sample of the rest, whose neighbours borrow their colours. The
viewer gives a number only where it holds one.
"""

from itertools import count
from typing import Any

import numpy as np

from nipype_pronto.core.arrays import Bools, Floats, Ints
from nipype_pronto.core.inference.corrections import LEVEL
from nipype_pronto.report.figures.overlays import stat_overlay
from nipype_pronto.report.maps import P_THRESHOLD, ContrastMaps, ModalityMaps, is_corrected, is_p_value
from nipype_pronto.report.packing import pack_bytes, pack_numbers, pack_steps
from nipype_pronto.report.viewer.geometry import Geometry

BYTES_PER_VALUE = 2.3
"""In the page, for a map of noise."""
JUST_ABOVE_LEVEL = LEVEL * 1.002
"""The least p-value that three digits still show not to be significant."""


def pack_layers(maps: ModalityMaps, geometry: Geometry, listed: list[list[int]], room: int) -> dict[str, Any]:
    """The `contrasts` with their layers in about `room` bytes, and the titles of any that were `left_out`.

    `listed` are each contrast's features that its tables name.
    """
    wanted = sorted(
        ((index, stat) for index, contrast in enumerate(maps.contrasts) for stat in contrast.stats),
        key=lambda one: _rank(maps.contrasts[one[0]], one[1]),
    )
    stand_ins = _stand_ins(geometry.lattice, room / BYTES_PER_VALUE / len(wanted))
    sample = stand_ins == np.arange(len(stand_ins))
    held = [_held(contrast, sample, own) for contrast, own in zip(maps.contrasts, listed, strict=True)]
    contrasts: list[dict[str, Any]] = [
        {"name": contrast.name, "held": pack_bytes(own.tobytes()), "lead": contrast.p_stat}
        for contrast, own in zip(maps.contrasts, held, strict=True)
    ]
    data = {"contrasts": contrasts, "standIns": pack_steps(stand_ins), "threshold": LEVEL}
    room -= len(str(data))
    layers: dict[tuple[int, str], dict[str, Any]] = {}
    for index, stat in wanted:
        values = pack_numbers(_signed(maps.contrasts[index], stat, held[index]))
        if len(values) <= room:
            room -= len(values)
            layers[index, stat] = {"values": values, "whole": bool(held[index].all())}
    for (index, stat), layer in layers.items():
        # Corrected p-values are already held wherever they have a colour.
        if layer["whole"] or is_corrected(stat):
            continue
        values = pack_numbers(_signed(maps.contrasts[index], stat))
        if len(values) - len(layer["values"]) > room:
            break
        room -= len(values) - len(layer["values"])
        layer |= {"values": values, "whole": True}
    for index, (contrast, record) in enumerate(zip(maps.contrasts, contrasts, strict=True)):
        own = [stat for stat in contrast.stats if (index, stat) in layers]
        record["layers"] = [layers[index, stat] | _scale(contrast, stat) for stat in own]
    left_out = list(dict.fromkeys(stat for index, stat in wanted if (index, stat) not in layers))
    return data | {"left_out": left_out, "whole": all(layer["whole"] for layer in layers.values())}


def _rank(contrast: ContrastMaps, stat: str) -> int:
    """The maps of the tables come first, then the other corrected p-values, and then what those test."""
    tested = [contrast.tested_stat(one) for one in contrast.stats if is_corrected(one)]
    return [stat in contrast.leading_stats, is_corrected(stat), stat in tested, True].index(True)


def _stand_ins(lattice: Ints, most: float) -> Ints:
    """(p,) the feature whose colour each one borrows: itself if `most` allows, or else one of its cube.

    The cubes then take a third of the room, which leaves the rest to significant features and whole maps.
    """
    features = np.arange(len(lattice))
    if len(lattice) <= most:
        return features
    for side in count(max(int((3 * len(lattice) / max(most, 3)) ** (1 / 3)), 2)):
        cubes = lattice // side
        codes = np.ravel_multi_index(tuple(cubes.T), cubes.max(axis=0) + 1)
        chosen = np.full(codes.max() + 1, -1)
        chosen[codes] = features
        if np.count_nonzero(chosen >= 0) <= max(most / 3, 1):
            break
    return chosen[codes]


def _held(contrast: ContrastMaps, sample: Bools, listed: list[int]) -> Bools:
    held = sample.copy()
    held[listed] = True
    for stat in filter(is_corrected, contrast.stats):
        held |= contrast.stats[stat] <= P_THRESHOLD
    return held


def _signed(contrast: ContrastMaps, stat: str, where: Bools | slice = slice(None)) -> Floats:
    """A map's values. Significant p-values carry the sign of their effect, which their colour needs."""
    values = contrast.stats[stat][where]
    if not is_p_value(stat):
        return values
    signed = np.maximum(values, np.finfo(values.dtype).tiny) * contrast.signs(stat)[where]
    return np.where(values <= P_THRESHOLD, signed, np.maximum(values, JUST_ABOVE_LEVEL))


def _scale(contrast: ContrastMaps, stat: str) -> dict[str, Any]:
    """The name and colour scale of a map, which are those of the figures."""
    overlay = stat_overlay(contrast, stat)
    return {
        "stat": stat,
        "title": overlay.title,
        "ticks": sorted(overlay.ticks.items()),
        "limit": overlay.limit,
        "centre": contrast.centre(stat),
        "least": overlay.least,
        "corrected": is_corrected(stat),
    }
