"""Bytes and arrays as text that a page can hold. `templates/unpack.js` reads it."""

import zlib
from base64 import b64encode

import numpy as np

from nipype_pronto.core.arrays import Floats, Ints

LEAST_POWER = -300
"""Of ten. Smaller numbers are stored as that."""
MANTISSAS = 900
"""From 100 to 999."""


def pack_bytes(content: bytes, effort: int = 4) -> str:
    """Deflated, and in base 64."""
    return b64encode(zlib.compress(content, effort)).decode()


def pack_integers(values: Ints) -> str:
    """32-bit integers, byte plane by byte plane, so that small ones cost little."""
    return pack_bytes(np.ravel(values).astype("<i4").view(np.uint8).reshape(-1, 4).T.tobytes())


def pack_steps(values: Ints) -> str:
    """Integers that lie near their neighbours, as their differences with the sign in the last bit."""
    steps = np.diff(np.ravel(values), prepend=0).astype(np.int32)
    return pack_integers((steps << 1) ^ (steps >> 31))


def pack_numbers(values: Floats) -> str:
    """Numbers to the three digits that the page shows: each one's rank among such numbers, and its sign.

    0 stands for zero, and 1 for a number that is not defined.
    """
    defined = np.isfinite(values)
    mantissas, powers = _three_digits(np.where(defined, values, 0))
    ranks = (powers - LEAST_POWER) * MANTISSAS + mantissas - 99
    return pack_integers(np.where(defined, (values != 0) * (2 * ranks + (values < 0)), 1))


def rounded(value: float | None) -> float | None:
    """A number as `pack_numbers` keeps it, so that a table and the viewer agree to the last digit."""
    if not value or not np.isfinite(value):
        return value
    mantissa, power = _three_digits(np.array(value))
    return float(f"{'-' * bool(value < 0)}{mantissa}e{power - 2}")


def _three_digits(values: Floats) -> tuple[Ints, Ints]:
    """The first three digits of each number, from 100 to 1000, and the power of ten of the first."""
    sizes = np.maximum(np.abs(values, dtype=np.float64), 10.0**LEAST_POWER)
    powers = np.floor(np.log10(sizes)).astype(np.int32)
    scales = 10.0 ** (2 - np.arange(LEAST_POWER, 309))
    # Tables hold six digits. Rounding as if through those gives a map and its table the same three.
    return (sizes * scales[powers - LEAST_POWER] + 0.5005).astype(np.int32), powers
