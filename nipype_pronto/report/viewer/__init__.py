"""The data behind the viewer, which draws with NiiVue. The scripts `templates/viewer*.js` read it.

Modules
-------
geometry
    Where the features are: on a grid of voxels, or on a mesh.
layers
    The maps' values, as many as fit in the page.
"""

from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from nipype_pronto.report.figures.overlays import LEAST_SHADE, PALETTE, bar_colours
from nipype_pronto.report.maps import ModalityMaps
from nipype_pronto.report.packing import pack_integers
from nipype_pronto.report.viewer.geometry import Geometry
from nipype_pronto.report.viewer.layers import pack_layers

MOST_BYTES = 5_500_000
"""Of the page, for the data of all its viewers."""


def niivue_path() -> Path:
    """Where nilearn keeps its copy of NiiVue."""
    spec = find_spec("nilearn")
    return Path(spec.origin if spec and spec.origin else "").parent / "_assets/js/niivue.umd.js"


def viewer_data(
    maps: ModalityMaps, geometry: Geometry, parts: list[dict[str, Any]], share: float
) -> dict[str, Any] | None:
    """Everything that one modality's viewer needs.

    Parameters
    ----------
    maps : ModalityMaps
        Every stat of every contrast is offered.
    geometry : Geometry
        Where its features are.
    parts : list of dict
        For each contrast, the `stem` of its files' names, and the `clusters` and `rows` of its tables. The
        viewer opens on the first of those, and can go to each.
    share : float
        How much of `MOST_BYTES` it may take.

    Returns
    -------
    dict or None
        What goes into the page as JSON, or None if there is no room for a map of each contrast.
    """
    listed = [[row["feature"] for row in (*part["clusters"], *part.get("rows", ()))] for part in parts]
    listed = [own or [contrast.peak()] for own, contrast in zip(listed, maps.contrasts, strict=True)]
    data: dict[str, Any] = {
        "geometry": geometry.record,
        "count": len(maps.positions),
        "regions": pack_integers(maps.region_codes) if maps.region_codes.any() else None,
        "regionNames": maps.region_names,
        "palette": np.rint(PALETTE * 255).astype(int).tolist(),
        "bars": [np.rint(bar_colours(p_values) * 255).astype(int).tolist() for p_values in (False, True)],
        "leastShade": LEAST_SHADE,
        "first": next((index for index, part in enumerate(parts) if part["clusters"]), 0),
    }
    data |= pack_layers(maps, geometry, listed, int(share * MOST_BYTES) - len(str(data)))
    for record, part, own in zip(data["contrasts"], parts, listed, strict=True):
        record |= {"stem": part["stem"], "start": own[0]}
    return data if all(record["layers"] for record in data["contrasts"]) else None
