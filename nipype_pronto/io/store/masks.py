"""Which positions of a space a user's mask keeps."""

import numpy as np

from nipype_pronto.core.arrays import Ints
from nipype_pronto.errors import InputError
from nipype_pronto.io.spaces import Space, space_type

ROUNDING = 1e-4


def read_mask(path: str | None, threshold: float | None, space: Space) -> tuple[Ints | None, tuple[str, ...]]:
    """The positions inside, ascending, or None for all; and notes. Columns of the table take no mask."""
    if path is None or space.kind == "columns":
        return None, ()
    if (kind := space_type(path).kind) != space.kind:
        raise InputError(f"The mask {path} is a {kind} file, but the samples are {space.kind} files.")
    overlay = space.overlay(path)
    positions = np.flatnonzero(overlay.values != 0 if threshold is None else overlay.values > threshold)
    if threshold is None:
        positions = positions[~np.isnan(overlay.values[positions])]
    if not len(positions):
        if threshold is None:
            raise InputError(f"The mask {path} is empty: all its values are 0 or NaN.")
        raise InputError(
            f"The mask {path} is empty: no value is above --mask-threshold {threshold:g}. Lower it."
        )
    if threshold is None:
        values = overlay.values[positions].astype(np.float64)
        top = values.max()
        # Scale factors leave a binary mask's two values slightly off.
        slack = ROUNDING * min(abs(top), 1)
        inside = values >= top - slack
        if not (inside | (np.abs(values) < slack)).all():
            raise InputError(
                f"The mask {path} is not binary: it has values from {values.min():.3g} to {top:.3g}. "
                "Give --mask-threshold, such as 0.5 for probabilities, or 0 to keep every labelled region."
            )
        positions = positions[inside]
    return positions, overlay.notes
