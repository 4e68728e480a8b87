"""Which region each feature belongs to."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from nipype_pronto.core.arrays import Ints
from nipype_pronto.errors import InputError
from nipype_pronto.io.spaces import Space, space_type
from nipype_pronto.io.spaces.base import Values
from nipype_pronto.io.study.region_names import find_region_names, read_region_names

ROUNDING = 0.01
LARGEST_CODE = 2**31


@dataclass(frozen=True)
class Atlas:
    """The regions that hold features, by ascending code."""

    region_of: Ints
    """(p,) index into `codes` and `names`, or -1 outside every region."""
    codes: tuple[int, ...]
    names: tuple[str, ...]
    empty: tuple[str, ...]
    """The names of the regions that hold no feature."""
    notes: tuple[str, ...]


def atlas_fits(path: str | Path, space: Space) -> bool:
    """Whether the file is an atlas for this kind of space."""
    return space_type(str(path)).kind == space.kind


def read_atlas(path: str | Path, labels: str | Path | None, space: Space, indices: Ints) -> Atlas:
    """Assign features to an atlas's regions. Code 0 and NaN are background.

    Parameters
    ----------
    path
        The atlas. A volume on another grid is resampled by nearest neighbour.
    labels
        A file of region names. If None, they come from the atlas itself or a file beside it.
    space, indices
        The samples' space, and the (p,) positions of the features there.

    Returns
    -------
    Atlas
    """
    path = str(path)
    if not atlas_fits(path, space):
        raise InputError(
            f"The atlas {path} is a {space_type(path).kind} file, but the features are {space.unit}."
        )
    overlay, notes = space.overlay(path), list[str]()
    codes = _whole_numbers(overlay.values, path)
    if labels is not None:
        tables = (read_region_names(labels),) * len(overlay.names)
    elif not any(tables := overlay.names) and (labels := find_region_names(path)):
        beside, notes = _names_beside(labels, codes)
        tables = (beside,) * len(overlay.names)
    names = {code: name for table in tables for code, name in table.items() if name}
    if overlay.left_size is not None:
        names, step = _separate_hemispheres(np.split(codes, [overlay.left_size]), tables, names)
        notes += [f"Both hemispheres use the same codes, so {step:,} was added to the right's."] * bool(step)
    # A table of names may list many codes that are not in the file.
    in_file = codes[codes != 0] if overlay.codes is None else _whole_numbers(overlay.codes, path)
    present, region_of = np.unique(codes[indices], return_inverse=True)
    inside = present != 0
    if not inside.any():
        raise InputError(f"No region of the atlas {path} holds a feature. Check that it overlaps the mask.")
    region_of = np.where(inside, np.cumsum(inside) - 1, -1)[region_of]
    used = present[inside].tolist()
    empty = [names.get(code, f"Region {code}") for code in np.setdiff1d(in_file, [0, *used]).tolist()]
    if names and (unnamed := [str(code) for code in used if code not in names]):
        notes.append(f"{len(unnamed)} region(s) have no name in {labels or path}: {', '.join(unnamed[:10])}.")
    if empty:
        notes.append(f"{len(empty)} region(s) of {Path(path).name} hold no feature: {', '.join(empty)}.")
    if outside := np.count_nonzero(region_of < 0):
        notes.append(f"{outside:,} of {len(indices):,} {space.unit} lie outside every region.")
    used_names = tuple(names.get(code, f"Region {code}") for code in used)
    return Atlas(region_of, tuple(used), used_names, tuple(empty), (*overlay.notes, *notes))


def _names_beside(path: str | Path, codes: Ints) -> tuple[dict[int, str], list[str]]:
    """The names in a file that the user did not ask for. It may be a read-me, so a fault is only a note."""
    try:
        names = read_region_names(path)
    except InputError:
        fault = "does not give a code and a name for each region"
    else:
        present = set(np.unique(codes).tolist()) - {0}
        # A read-me's numbered list can look like a few names.
        if Path(path).suffix != ".txt" or 2 * len(present & names.keys()) >= len(present):
            return names, []
        fault = f"names only {len(present & names.keys())} of its {len(present)} regions"
    return {}, [
        f"The regions are numbered, since {path}, beside the atlas, {fault}. "
        "To name them, give --atlas-labels a file with lines such as `1 Precentral_L`."
    ]


def _whole_numbers(values: Values, path: str) -> Ints:
    if values.dtype.kind == "f":
        values = np.where(np.isnan(values), 0, values)
        with np.errstate(invalid="ignore"):
            whole = (np.abs(values - np.rint(values)) <= ROUNDING) & (np.abs(values) < LARGEST_CODE)
        if not whole.all():
            raise InputError(
                f"The atlas {path} holds values such as {values[~whole][0]:.4g}, not whole region codes. "
                "For a probabilistic atlas, give its maximum-probability version. If it was "
                "resampled, do that by nearest neighbour, or give the original."
            )
        values = np.rint(values)
    return values.astype(np.int64)


def _separate_hemispheres(
    halves: list[Ints], tables: tuple[dict[int, str], ...], names: dict[int, str]
) -> tuple[dict[int, str], int]:
    """Where both sides share codes, raise the right's in place. Return the names, and the step added."""
    left, right = (set(np.unique(half).tolist()) - {0} for half in halves)
    if not left & right:
        sides = zip((left, right), tables, strict=True)
        return names | {code: table[code] for side, table in sides for code in side if table.get(code)}, 0
    step = 10 ** max(3, len(str(max(left | right))))
    halves[1][halves[1] != 0] += step
    shared = set(tables[0].values()) & set(tables[1].values())
    return {
        code + offset: f"{side} {name}" if name in shared else name
        for side, offset, table in zip(("Left", "Right"), (0, step), tables, strict=True)
        for code, name in table.items()
        if code and name
    }, step
