"""Feature spaces. A new format is a subclass of `Space` in a file of its own, listed in `SPACES`."""

from typing import Any

from nipype_pronto.errors import InputError, raise_problems
from nipype_pronto.io.spaces.array import ArraySpace
from nipype_pronto.io.spaces.base import Space
from nipype_pronto.io.spaces.cifti import CiftiSpace
from nipype_pronto.io.spaces.columns import ColumnSpace
from nipype_pronto.io.spaces.surface import SurfaceSpace
from nipype_pronto.io.spaces.volume import VolumeSpace
from nipype_pronto.io.study.sources import ModalitySource

__all__ = ["SPACES", "Space", "open_space", "space_from_json", "space_type"]

# The first to claim a file gets it.
SPACES: tuple[type[Space], ...] = (CiftiSpace, SurfaceSpace, VolumeSpace, ArraySpace, ColumnSpace)
FIRST_SAMPLES = 5


def space_type(path: str) -> type[Space]:
    """The kind of space that a sample, mask or atlas file lies in."""
    for space in SPACES:
        if space.claims(path):
            return space
    raise InputError(
        f"{path} is not of a known format. Give NIfTI, Analyze, MGH, GIFTI or CIFTI files, "
        "or arrays as .npy, .mat or text."
    )


def open_space(modality: ModalitySource) -> Space:
    """The space of a modality's first file, or of its columns.

    Unreadable files are passed over here, so that they can be listed beside all other problems.
    """
    if modality.values is not None:
        return ColumnSpace(modality.columns)
    problems = []
    for source in modality.sources:
        try:
            space = space_type(source.paths[0]).from_files(source.paths)
        except InputError as error:
            problems.append(str(error))
        else:
            space.check_samples([one.paths[0] for one in modality.sources[:FIRST_SAMPLES]])
            return space
    raise_problems(problems)
    raise InputError(f"{modality.name} has no files.")


def space_from_json(record: dict[str, Any]) -> Space:
    """Rebuild a space from its `to_json`."""
    for space in SPACES:
        if space.kind == record["kind"]:
            return space.from_json(record)
    raise InputError(
        f"The model's features are of an unknown kind, {record['kind']!r}. Upgrade nipype_pronto."
    )
