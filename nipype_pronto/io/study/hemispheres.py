"""What `{hemi}` in a path stands for: in samples, masks, atlases and meshes alike."""

import os
from collections.abc import Callable, Collection, Sequence

from nipype_pronto.errors import InputError

HEMI = "{hemi}"
MARKS = {"left": ("L", "lh", "left"), "right": ("R", "rh", "right")}
"""How file names spell each side. Both files of a pair use the same spelling."""
SIDES = tuple(MARKS)


def spellings(path: str, sides: Sequence[str] = SIDES) -> list[list[str]]:
    """For each spelling, the path of each side."""
    return [
        [path.replace(HEMI, mark) for mark in marks] for marks in zip(*map(MARKS.get, sides), strict=True)
    ]


def hemisphere_paths(
    path: str, sides: Sequence[str] = SIDES, exists: Callable[[str], bool] = os.path.lexists
) -> list[str]:
    """The files that a path stands for.

    Parameters
    ----------
    path
        If it has no `{hemi}`, or a file has this very name, it stands for itself.
    sides
        The hemispheres wanted.
    exists
        Whether a filled path names a file.

    Returns
    -------
    list of str
        A path for each side, in the spelling that most files have. One of a pair may be missing,
        which its reader reports. It is an `InputError` if all are.
    """
    if HEMI not in path or exists(path):
        return [path]
    paths = max(spellings(path, sides), key=lambda paths: sum(map(exists, paths)))
    if not any(map(exists, paths)):
        raise InputError(
            f"{path} does not exist with L and R, lh and rh, or left and right for {HEMI}. Check the path."
        )
    return paths


def named_side(words: Collection[str]) -> str | None:
    """The side that the words of a file name spell, if they spell just one."""
    sides = [side for side, marks in MARKS.items() if any(mark in words for mark in marks)]
    return sides[0] if len(sides) == 1 else None
